"""`duckstat install` and `duckstat uninstall`, which put the loader in an extension repository of its own."""

import os
import shutil
from pathlib import Path

import duckdb
from find_libpython import find_libpython

from duckstat.cli.errors import UserError
from duckstat.engine.api.capi import RELEASE_OF_PLACES
from duckstat.engine.api.sqltypes import quote_text
from duckstat.loader.building import compiled_loader, signed

_NO_LIBPYTHON = (
    "This Python has no libpython, so only Python programs can load duckstat. To use other clients, install libpython, "
    "or use a Python that has it, such as uv's. Then run `duckstat install` again."
)


def _duckdbs_folder() -> Path:
    return Path.home() / ".duckdb"


def _repository() -> Path:
    return _duckdbs_folder() / "duckstat"


def _installed() -> list[Path]:
    """The repository, its public key, and the folders into which each release of DuckDB has copied the loader."""
    copies = _duckdbs_folder().glob("extensions/*/*/repositories/duckstat")
    keys = _duckdbs_folder().glob("extension_repositories/duckstat.*")
    return [each for each in (_repository(), *keys, *copies) if each.exists()]


def _connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "allow_extension_repositories": "allowed"})


def _remove() -> list[Path]:
    paths = _installed()
    with _connect() as con:
        con.execute("DROP EXTENSION REPOSITORY IF EXISTS duckstat")
    for folder in filter(Path.is_dir, paths):
        shutil.rmtree(folder)
    return paths


def install() -> None:
    if os.name != "posix":
        raise UserError("the loader cannot be built on Windows. Use duckstat from Python, or through this command.")
    if duckdb.__version__ != RELEASE_OF_PLACES:
        raise UserError(
            f"the loader is for DuckDB {RELEASE_OF_PLACES}, but {duckdb.__version__} is installed. "
            f"Run: pip install duckdb=={RELEASE_OF_PLACES}"
        )
    libpython = find_libpython() or ""
    library = compiled_loader(libpython)
    _remove()
    with _connect() as con:
        [(platform,)] = con.execute("PRAGMA platform").fetchall()
        release = f"v{duckdb.__version__}"
        loader = signed(library, release, platform)
        folder = _repository() / release / platform
        folder.mkdir(parents=True)
        (folder / "duckstat.duckdb_extension").write_bytes(loader.contents)
        prefix = quote_text(str(_repository()))
        key = quote_text(loader.public_key)
        con.execute(f"CREATE EXTENSION REPOSITORY duckstat WITH PREFIX {prefix} USING PUBLIC KEY {key}")
        con.execute("FORCE INSTALL duckstat FROM duckstat")
    print("Wrote", *_installed(), sep="\n  ")
    print(f"\nIn DuckDB {duckdb.__version__}, run this line, or add it to ~/.duckdbrc:\n  LOAD duckstat FROM duckstat;")
    print("\nEach function compiles at its first use, for some seconds. `duckstat warm` compiles them all now.")
    if not libpython:
        print(f"\n{_NO_LIBPYTHON}")


def uninstall() -> None:
    if paths := _remove():
        print("Removed", *paths, sep="\n  ")
        print("\nIf ~/.duckdbrc loads duckstat, take that line out.")
    else:
        print("The loader is not installed.")
