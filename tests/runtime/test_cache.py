"""The cache of compiled code, tried in a copy of the package that holds only the compiler and two small modules."""

import shutil

import pytest

from duckstat.runtime import cache
from tests.support import ROOT, run_python

CALLER = """
from duckstat.runtime.jit import Kernel, compiled
from duckstat.{layer}.deep.helper import helper

@compiled
def answer():
    return helper()

@Kernel
def kernel() -> int:
    return helper()
"""
HELPER = """
from duckstat.runtime.jit import inlined

@inlined
def helper():
    return {value}
"""


@pytest.fixture(params=["accumulators", "functions"])
def layer(request, tmp_path):
    folder = tmp_path / "duckstat" / request.param
    shutil.copytree(
        ROOT / "duckstat" / "runtime", folder.with_name("runtime"), ignore=shutil.ignore_patterns("__pycache__")
    )
    (folder / "deep").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "caller.py").write_text(CALLER.format(layer=folder.name))
    (folder / "deep" / "helper.py").write_text(HELPER.format(value=1))
    return folder


def answer_and_compilations(layer):
    code = f"""
import logging
from duckstat.{layer.name}.caller import answer, kernel
logging.basicConfig(level=logging.INFO)
assert answer() == kernel()
print(answer())
"""
    result = run_python(code, cwd=layer.parents[1], env={"NUMBA_CACHE_DIR": str(layer / "cache")})
    assert all("Compiling" in line for line in result.stderr.splitlines())
    return int(result.stdout), len(result.stderr.splitlines())


def test_an_edit_to_an_inlined_function_makes_the_cache_stale(layer):
    assert answer_and_compilations(layer) == (1, 2)
    assert answer_and_compilations(layer) == (1, 0)
    (layer / "deep" / "helper.py").write_text(HELPER.format(value=22))
    assert answer_and_compilations(layer) == (22, 2)


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:-1], lambda whole: whole[:-1] + b"?"])
def test_a_damaged_file_is_not_read_and_is_replaced(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path])
    entry = cache.Entry("name", "", b"sources")
    entry.write(b"code")
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert entry.read() is None
    entry.write(b"code")
    assert (entry.read(), list(tmp_path.iterdir())) == (b"code", [path])


def test_a_folder_that_cannot_be_written_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file" / "folder", tmp_path / "other"])
    cache.Entry("name", "", b"sources").write(b"code")
    assert cache.Entry("name", "", b"sources").read() == b"code"
    assert cache.Entry("name", "", b"edited sources").read() is None
