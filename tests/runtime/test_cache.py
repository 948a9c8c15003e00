"""The cache of compiled code, tried in a copy of the package that holds only the compiler and two small modules."""

import shutil

import pytest

from duckstat.runtime import cache
from tests.support import ROOT, run_python

CALLER = """
from duckstat.runtime.jit import Kernel, compiled
from duckstat.{helper} import helper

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


@pytest.fixture
def package(tmp_path):
    shutil.copytree(
        ROOT / "duckstat" / "runtime", tmp_path / "duckstat" / "runtime", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "duckstat" / "__init__.py").touch()
    return tmp_path / "duckstat"


def write(package, module, code):
    path = package / f"{module.replace('.', '/')}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("__init__.py").touch()
    path.write_text(code)


def answer_and_compilations(package, caller):
    code = f"""
import logging
from duckstat.{caller} import answer, kernel
logging.basicConfig(level=logging.INFO)
assert answer() == kernel()
print(answer())
"""
    result = run_python(code, cwd=package.parent, env={"NUMBA_CACHE_DIR": str(package.parent / "cache")})
    assert all("Compiling" in line for line in result.stderr.splitlines())
    return int(result.stdout), len(result.stderr.splitlines())


@pytest.mark.parametrize(
    ("caller", "helper"),
    [
        ("accumulators.caller", "accumulators.deep.helper"),
        ("declare.caller", "numerics.helper"),
        ("functions.one.caller", "functions.one.deep.helper"),
        ("functions.one.caller", "declare.helper"),
    ],
)
def test_an_edit_to_an_inlined_function_makes_the_cache_stale(package, caller, helper):
    write(package, caller, CALLER.format(helper=helper))
    write(package, helper, HELPER.format(value=1))
    assert answer_and_compilations(package, caller) == (1, 2)
    assert answer_and_compilations(package, caller) == (1, 0)
    write(package, helper, HELPER.format(value=22))
    assert answer_and_compilations(package, caller) == (22, 2)


@pytest.mark.parametrize("caller", ["declare.caller", "functions.one.caller"])
def test_an_edit_to_another_chapter_compiles_nothing(package, caller):
    write(package, caller, CALLER.format(helper="numerics.helper"))
    write(package, "numerics.helper", HELPER.format(value=1))
    write(package, "functions.other.module", "# A comment")
    assert answer_and_compilations(package, caller) == (1, 2)
    write(package, "functions.other.module", "# Another comment")
    assert answer_and_compilations(package, caller) == (1, 0)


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
