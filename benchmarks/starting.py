"""Starting Python, connecting and answering a first query."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import duckstat
from benchmarks.data import Data
from benchmarks.race import Race

FIRST_QUERY = "import duckstat; duckstat.connect().sql('SELECT ttest(i, i % 2) FROM range(9) t(i)').fetchall()"
DUCKDB_ALONE = "import duckdb; duckdb.connect().sql('SELECT 1').fetchall()"
LIBRARIES = f"{DUCKDB_ALONE}; import llvmlite.binding, numpy, pyarrow.compute, scipy.special"


def _python(code: str, cached: bool = True) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as empty:
        environment |= {} if cached else {"NUMBA_CACHE_DIR": empty}
        return subprocess.run([sys.executable, "-c", code], env=environment, check=True).returncode


def _connect() -> float:
    duckstat.connect().close()
    return 0


def races(_: Data) -> Iterator[Race]:
    peers = {"DuckDB alone": lambda: _python(DUCKDB_ALONE), "libraries alone": lambda: _python(LIBRARIES)}
    yield Race("start-up, cached", lambda: _python(FIRST_QUERY), peers, {"DuckDB alone": 1 / 3})
    peers = {"2 s": lambda: time.sleep(2) or 0}
    yield Race("start-up, first ever", lambda: _python(FIRST_QUERY, cached=False), peers, {"2 s": 1})
    yield Race("start-up, a connection", _connect, {"40 ms": lambda: time.sleep(0.04) or 0}, {"40 ms": 1})
