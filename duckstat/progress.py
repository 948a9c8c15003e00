"""A progress bar for long queries."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import duckdb

_PATIENCE = 1.5  # seconds before the bar appears
_BAR = 30


def track_progress(con: duckdb.DuckDBPyConnection) -> None:
    """Have DuckDB measure progress, but not print its own bar, which would go to standard output."""
    con.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")


def progress_bar(con: duckdb.DuckDBPyConnection) -> AbstractContextManager[None]:
    return showing_progress(lambda: max(con.query_progress(), 0) / 100)


@contextmanager
def showing_progress(share_done: Callable[[], float], wanted: bool | None = None) -> Iterator[None]:
    """On standard error. Unless it is `wanted` or not, only for long work in a terminal or a notebook."""
    done, start = threading.Event(), time.monotonic()

    def draw() -> None:
        if not wanted and done.wait(_PATIENCE):
            return
        while not done.is_set():
            share = share_done()
            bar = "#" * round(share * _BAR)
            print(
                f"\r[{bar:{_BAR}}] {share:4.0%} {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True
            )
            done.wait(0.2)
        print("\r" + " " * (_BAR + 20) + "\r", end="", file=sys.stderr, flush=True)

    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not (is_watched if wanted is None else wanted):
        yield
        return
    painter = threading.Thread(target=draw)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
