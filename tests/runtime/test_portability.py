"""What other platforms lack is hidden here."""

from duckstat.runtime import c_library
from tests.support import OFFLINE, run_python

SPILLS = f"""
con = duckstat.connect(config={OFFLINE})
con.execute("SET memory_limit = '100MB'; SET enable_progress_bar = false")
print(con.sql("SELECT iqr_fence(i).q1 FROM range(20000000) t(i)").fetchall())
"""


def test_spilling_needs_no_positioned_reads_or_writes(tmp_path):
    hidden = "import os\nfor name in ('pread', 'preadv', 'pwrite', 'pwritev'): vars(os).pop(name, None)"
    result = run_python(f"{hidden}\nimport duckstat{SPILLS}", cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("[(4999999.75,)]\n", "")


def test_a_duckdb_without_its_cpp_symbols_still_serves(tmp_path):
    hidden = """
import ctypes
find = ctypes.PyDLL.__getattr__
def without_cpp(library, name):
    if name.startswith("_ZN"):
        raise AttributeError(name)
    return find(library, name)
ctypes.PyDLL.__getattr__ = without_cpp
import duckstat
from duckstat.engine.api import client
print(client.CAN_READ_CONTEXT)"""
    result = run_python(hidden + SPILLS, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("False\n[(4999999.75,)]\n", "")


def test_the_c_library_may_have_the_names_of_windows(monkeypatch):
    own = c_library._library
    expected = [c_library.address_of(name) for name in ("close", "timespec_get")]
    monkeypatch.setattr(
        c_library, "_library", type("Runtime", (), {"_close": own.close, "_timespec64_get": own.timespec_get})
    )
    monkeypatch.setattr("ctypes.pythonapi", object())
    assert [c_library.address_of(name) for name in ("close", "timespec_get", "absent")] == [*expected, 0]
    assert all(expected)
