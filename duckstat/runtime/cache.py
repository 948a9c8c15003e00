"""What is kept on disk to start quickly: compiled code, and the list of functions.

Each entry is one file that starts with a checksum of its contents and of all the source that it may follow from. An
entry that is stale or damaged fails that check, and is made again. Numba's own cache would miss an edit to an inlined
function, and fail for good on a damaged file.
"""

import hashlib
import linecache
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
SQL_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"  # a wheel, or a checkout
_LOWER_LAYERS = ("runtime", "numerics", "engine", "accumulators")  # they import nothing from the rest of the package


def _checksum(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _checksum_of_files(folder: Path, ending: str) -> bytes:
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        paths += [os.path.join(parent, name) for name in names if name.endswith(ending)]
    return _checksum(*(Path(path).read_bytes() for path in sorted(paths)))


# Read now, so that they match the code that this process runs even if a file is edited later.
_LOWER_SOURCES = _checksum(*(_checksum_of_files(_PACKAGE / layer, ".py") for layer in _LOWER_LAYERS))
_SHARED_SOURCES = _checksum(_LOWER_SOURCES, _checksum_of_files(_PACKAGE / "declare", ".py"))
_MODELLING_SOURCES = _checksum(_SHARED_SOURCES, _checksum_of_files(_PACKAGE / "modelling", ".py"))
_CHAPTER_SOURCES = {  # no chapter imports another
    marker.parent.name: _checksum(_MODELLING_SOURCES, _checksum_of_files(marker.parent, ".py"))
    for marker in sorted(_PACKAGE.glob("functions/*/__init__.py"))
}
_PYTHON_SOURCES = _checksum(_SHARED_SOURCES, *_CHAPTER_SOURCES.values())
ALL_SOURCES = _checksum(_PYTHON_SOURCES, _checksum_of_files(SQL_FOLDER, ".sql"))


def sources_of(function: Callable[..., Any]) -> bytes:
    """A checksum of all that may be compiled into a function."""
    match function.__module__.split("."):
        case ["duckstat", layer, *_] if layer in _LOWER_LAYERS:
            return _LOWER_SOURCES
        case ["duckstat", "declare", *_]:
            return _SHARED_SOURCES
        case ["duckstat", "modelling", *_]:
            return _MODELLING_SOURCES
        case ["duckstat", "functions", chapter, *_]:
            return _CHAPTER_SOURCES[chapter]
    own_file = "".join(linecache.getlines(function.__code__.co_filename))
    return _checksum(_PYTHON_SOURCES, own_file.encode(), function.__code__.co_code)


@cache
def folders() -> list[Path]:
    """An entry is written to the first that takes it, and read from any."""
    installation = f"duckstat-{_checksum(bytes(_PACKAGE)).hex()[:16]}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, installation)]
    users_own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    beside_the_package = _PACKAGE / "__pycache__" / "compiled"
    has_a_home = os.path.isabs(users_own)
    return [beside_the_package, Path(users_own, installation)] if has_a_home else [beside_the_package]


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


class Entry:
    def __init__(self, name: str, variant: str, sources: bytes) -> None:
        self._file_name = f"{name}.{_checksum(variant.encode()).hex()[:16]}"
        self._sources = sources

    def read(self) -> bytes | None:
        for folder in folders():
            with suppress(OSError):
                stored = (folder / self._file_name).read_bytes()
                checksum = stored[:32]
                contents = stored[32:]
                if checksum == _checksum(self._sources, contents):
                    return contents
        return None

    def write(self, contents: bytes) -> None:
        """A read-only or full disk costs the next start its speed, not this query its answer."""
        if (folder := writable_folder()) is None:
            return
        unfinished = folder / f"{os.urandom(8).hex()}.tmp"
        with suppress(OSError):
            try:
                unfinished.write_bytes(_checksum(self._sources, contents) + contents)
                unfinished.replace(folder / self._file_name)
            finally:
                unfinished.unlink(missing_ok=True)
