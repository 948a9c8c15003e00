"""Work on threads."""

import threading

import pytest

from duckstat.runtime.threads import Interrupted, checking_with, map_on_threads
from tests.support import run_python


def test_work_that_cannot_look_for_an_interrupt_is_left_behind():
    started, release = threading.Event(), threading.Event()

    def check():
        if started.is_set():
            raise Interrupted

    with checking_with(check), pytest.raises(Interrupted):
        map_on_threads(lambda _: (started.set(), release.wait()), [0], threads=1)
    release.set()


def test_the_first_import_waits_for_no_thread_that_imports_a_part_of_duckstat(tmp_path):
    """From Python 3.15, such a thread would in turn wait for the import."""
    code = """
import sys, threading
importers = {}

class Watcher:
    def find_spec(self, name, *_):
        importers[name] = threading.current_thread().name

sys.meta_path.insert(0, Watcher())
import duckstat
assert "duckstat.runtime.compiler" in importers
print({thread for name, thread in importers.items() if name.startswith("duckstat")})
"""
    result = run_python(code, env={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert result.stdout.strip() == "{'MainThread'}", result.stderr
