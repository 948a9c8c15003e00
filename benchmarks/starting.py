"""Starting Python, connecting and answering a first query."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckstat
from benchmarks.data import Data
from benchmarks.race import Race

FIRST_RELEASE = "b492300"
FIRST_QUERY = "import duckstat; duckstat.connect().sql('SELECT ttest(i, i % 2) FROM range(9) t(i)').fetchall()"
DUCKDB_ALONE = "import duckdb; duckdb.connect().sql('SELECT 1').fetchall()"
LIBRARIES = f"{DUCKDB_ALONE}; import llvmlite.binding, numpy, pyarrow.compute, scipy.special"


def _python(code: str, cached: bool = True, folder: str | None = None) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as empty:
        environment |= {} if cached else {"NUMBA_CACHE_DIR": empty}
        return subprocess.run([sys.executable, "-c", code], env=environment, cwd=folder, check=True).returncode


def _connect() -> float:
    duckstat.connect().close()
    return 0


def races(_: Data) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        peers = {
            "DuckDB alone": lambda: _python(DUCKDB_ALONE),
            "libraries alone": lambda: _python(LIBRARIES),
            "0.1.0": lambda: _python(FIRST_QUERY, folder=release),
        }
        yield Race("start-up, cached", lambda: _python(FIRST_QUERY), peers, {"DuckDB alone": 1 / 3})
        peers = {"0.1.0": lambda: _python(FIRST_QUERY, cached=False, folder=release)}
        yield Race("start-up, first ever", lambda: _python(FIRST_QUERY, cached=False), peers, {"0.1.0": 2})
    yield Race("start-up, a connection", _connect, {"40 ms": lambda: time.sleep(0.04) or 0}, {"40 ms": 1})
