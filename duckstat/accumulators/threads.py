"""Spreads the work on one batch over threads, since DuckDB often finalizes all groups on a single one."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_on_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`list(map(function, items))`. Unlike an executor, it still works once the main thread has ended."""
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                if failures:
                    return
                results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)

    helpers = [
        threading.Thread(target=contextvars.copy_context().run, args=(work,))  # the context has NumPy's errstate
        for _ in range(min(threads, len(items)) - 1)
    ]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if failures:
        raise failures.pop()
    return results
