"""Files in DuckDB's `temp_directory`, for values that do not fit in memory.

They have no names, so that the system frees them when they are closed, however the process ends. A call has one for its
states. Python opens and writes it, and compiled code closes it once no state refers to it.
"""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from duckstat.engine.api.capi import DuckDBError, Error
from duckstat.engine.api.client import Client, bytes_in
from duckstat.engine.api.native import Address, at, record
from duckstat.engine.memory.budgets import Budget
from duckstat.engine.memory.heap import CALL, close_spill_file, lock, unlock
from duckstat.runtime.jit import inlined
from duckstat.runtime.threads import Interrupted

SPILL_FILE = record("spill_file spill_size")  # as in a CALL
_LOCK = CALL.fields["spill_lock"][1]  # type: ignore[index]
_BYTES_BETWEEN_CHECKS = 1 << 20


@inlined
def count_spill_users(call: Address, change: int) -> None:
    lock(call + _LOCK)
    at(call, CALL).spill_users += change
    if not at(call, CALL).spill_users:
        close_spill_file(call)
    unlock(call + _LOCK)


def _size_of_duckdbs_files(folder: Path) -> int:
    total = 0
    for path in folder.glob("duckdb_temp_*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


class SpillFile:
    """`record` has the file's descriptor plus 1, or 0 until it is opened, and its size."""

    def __init__(self, client: Client, disk: Budget, record: np.ndarray) -> None:
        self._client = client
        self._disk = disk
        self._record = record
        self._lock = threading.Lock()
        self._position_lock = threading.Lock()
        self._is_closed = False

    @contextmanager
    def _file_at(self, start: int) -> Iterator[io.BufferedRandom]:
        """A copy of the descriptor, since a thread that an interrupt left behind may use it after the file was closed.

        All copies share one position, so they take turns.
        """
        with self._lock:
            if self._is_closed:
                raise Interrupted
            copy = os.dup(int(self._record["spill_file"]) - 1)
        with self._position_lock, open(copy, "r+b") as file:
            file.seek(start)
            yield file

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._record["spill_file"]:
                os.close(int(self._record["spill_file"]) - 1)
                self._disk.charge(-int(self._record["spill_size"]))

    def _failure(self, reason: str) -> DuckDBError:
        return DuckDBError(
            Error.RESOURCE_OUT_OF_MEMORY,
            f"its values do not fit in memory_limit ({self._client.spelled_memory_limit}), and cannot be written to "
            f"temp_directory ({self._client.temp_directory}): {reason}",
        )

    def _open(self) -> None:
        """DuckDB makes and removes its folder itself. While that is absent, its parent is on the same disk."""
        folder = Path(self._client.temp_directory).expanduser()
        self._folder = folder
        existing = folder if folder.is_dir() else folder.parent
        with tempfile.TemporaryFile(dir=existing) as file:
            self._record["spill_file"] = os.dup(file.fileno()) + 1
        limit = bytes_in(self._client.max_temp_directory_size)
        self._most = int(0.9 * shutil.disk_usage(existing).free) + self._disk.used if limit is None else limit
        self._is_shared = limit is not None  # with DuckDB's own files

    def _reserve(self, size: int) -> int:
        with self._lock:
            if self._is_closed:
                raise Interrupted
            if not self._record["spill_file"]:
                self._open()
            start = int(self._record["spill_size"])
            if not start or (start + size) // _BYTES_BETWEEN_CHECKS > start // _BYTES_BETWEEN_CHECKS:
                self._disk.set_limit(self._most - (_size_of_duckdbs_files(self._folder) if self._is_shared else 0))
            try:
                self._disk.charge(size)
            except MemoryError:
                most = self._client.max_temp_directory_size
                raise self._failure(f"they pass max_temp_directory_size ({most}). Raise either limit.") from None
            self._record["spill_size"] = start + size
            return start

    def append(self, array: np.ndarray) -> int:
        """Returns where it starts."""
        try:
            start = self._reserve(array.nbytes)
            with self._file_at(start) as file:
                file.write(array.data.cast("B"))
        except OSError as error:
            raise self._failure(
                f"{error.strerror}. Check that folder and its free space, or SET another temp_directory."
            ) from None
        return start

    def read_into(self, array: np.ndarray, start: int) -> None:
        with self._file_at(start) as file:
            if file.readinto(array.data.cast("B")) < array.nbytes:
                raise OSError("a temporary file was cut short")

    @contextmanager
    def another(self) -> Iterator["SpillFile"]:
        """One more file in the same place, until the block ends."""
        other = SpillFile(self._client, self._disk, np.zeros((), SPILL_FILE))
        try:
            yield other
        finally:
            other._close()
