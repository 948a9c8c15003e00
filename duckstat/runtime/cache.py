"""The disk cache of compiled code. It replaces the files of Numba's own cache, through classes that are private.

Numba's goes stale only when the function's own file changes, and fails for good on a damaged file. Here each entry
is one file that starts with a checksum of its contents and of all the source that may have been compiled into it.
An entry that is stale or damaged fails that check, and is compiled and written again.
"""

import hashlib
import pickle
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache, NullCache

_PACKAGE = Path(__file__).parent.parent
_LOWER_LAYERS = ("runtime", "numerics", "engine", "accumulators")  # they import nothing from the rest of the package


def _checksum(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _checksum_of_sources(*folders: Path) -> bytes:
    return _checksum(*(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))))


_LOWER_SOURCES = _checksum_of_sources(*(_PACKAGE / layer for layer in _LOWER_LAYERS))
_ALL_SOURCES = _checksum_of_sources(_PACKAGE)


class _Entries:
    """The files of one function: one for each signature and processor."""

    def __init__(self, folder: Path, name: str, sources: bytes) -> None:
        self._folder, self._name, self._sources = folder, name, sources

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{_checksum(repr(key).encode()).hex()[:16]}.nbc"

    def load(self, key: Any) -> Any:
        try:
            contents = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = contents[:32], contents[32:]
        return pickle.loads(code) if checksum == _checksum(self._sources, code) else None

    def save(self, key: Any, compiled: Any) -> None:
        code, unfinished = serialize.dumps(compiled), self._folder / f"{secrets.token_hex(8)}.tmp"
        try:
            unfinished.write_bytes(_checksum(self._sources, code) + code)
            unfinished.replace(self._path(key))
        finally:
            unfinished.unlink(missing_ok=True)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        is_lower = function.__module__.startswith(tuple(f"duckstat.{layer}." for layer in _LOWER_LAYERS))
        own_file = self._impl.locator.get_source_stamp()  # which matters for a function outside the package
        sources = (_LOWER_SOURCES if is_lower else _ALL_SOURCES) + f"{numba.__version__} {own_file}".encode()
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, sources)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start its speed, not this query its answer
            super().save_overload(signature, result)


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _Cache(function)
    except RuntimeError:  # no folder is writable
        return NullCache()
