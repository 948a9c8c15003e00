"""A progress bar for long queries."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import duckdb

_PATIENCE = 1.5  # seconds before the bar appears


def track_progress(con: duckdb.DuckDBPyConnection) -> None:
    """Have DuckDB measure progress, but not print its own bar, which would go to standard output."""
    con.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")


def progress_bar(con: duckdb.DuckDBPyConnection) -> AbstractContextManager[None]:
    return showing_progress(lambda: max(con.query_progress(), 0) / 100)


@contextmanager
def showing_progress(share_done: Callable[[], float], wanted: bool | None = None) -> Iterator[None]:
    """On standard error. Unless it is `wanted` or not, only for long work in a terminal or a notebook."""
    done = threading.Event()
    start = time.monotonic()

    def draw() -> None:
        if not wanted and done.wait(_PATIENCE):
            return
        from rich.console import Console  # which a quick query is spared
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        console = Console(stderr=True, force_terminal=True, force_jupyter=False)
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
        task = bar.add_task("", total=1)
        bar.tasks[0].start_time = start
        with bar:
            while not done.is_set():
                bar.update(task, completed=share_done())
                done.wait(0.2)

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
