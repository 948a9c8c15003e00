"""A progress bar for long queries."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

_PATIENCE = 1.5  # seconds before the bar appears
_BAR = 30


def track_progress(con: duckdb.DuckDBPyConnection) -> None:
    """Have DuckDB measure progress, but not print its own bar, which would go to standard output."""
    con.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")


@contextmanager
def progress_bar(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Show the progress of long queries on standard error, if that is a terminal."""
    done, start = threading.Event(), time.monotonic()

    def draw() -> None:
        if done.wait(_PATIENCE):
            return
        while not done.is_set():
            share = max(con.query_progress(), 0) / 100
            bar = "#" * round(share * _BAR)
            print(
                f"\r[{bar:{_BAR}}] {share:4.0%} {time.monotonic() - start:.0f} s", end="", file=sys.stderr, flush=True
            )
            done.wait(0.2)
        print("\r" + " " * (_BAR + 20) + "\r", end="", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield
        return
    painter = threading.Thread(target=draw)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
