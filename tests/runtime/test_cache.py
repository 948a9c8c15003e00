"""The cache of compiled code, tried in a copy of the package that holds only the compiler and two small modules."""

import shutil

import pytest

from tests.support import ROOT, run_python

CALLER = """
from duckstat.runtime.jit import compiled
from duckstat.{layer}.deep.helper import helper

@compiled
def answer():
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
    shutil.copytree(ROOT / "duckstat" / "runtime", folder.with_name("runtime"), ignore=shutil.ignore_patterns("*.nb?"))
    (folder / "deep").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "caller.py").write_text(CALLER.format(layer=folder.name))
    (folder / "deep" / "helper.py").write_text(HELPER.format(value=1))
    return folder


def answer_and_cache_hits(layer):
    code = f"from duckstat.{layer.name}.caller import answer; print(answer(), len(answer.stats.cache_hits))"
    result = run_python(code, cwd=layer.parents[1], env={"NUMBA_CACHE_DIR": str(layer / "cache")})
    assert result.stderr == ""
    return tuple(map(int, result.stdout.split()))


def test_an_edit_to_an_inlined_function_makes_the_cache_stale(layer):
    assert answer_and_cache_hits(layer) == (1, 0)
    assert answer_and_cache_hits(layer) == (1, 1)
    (layer / "deep" / "helper.py").write_text(HELPER.format(value=22))
    assert answer_and_cache_hits(layer) == (22, 0)


@pytest.mark.parametrize("layer", ["functions"], indirect=True)
def test_a_damaged_file_is_replaced(layer):
    answer_and_cache_hits(layer)
    [path] = (each for each in (layer / "cache").rglob("*") if each.is_file())
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:-200] + bytes(100) + whole[-100:]):
        path.write_bytes(damaged)
        assert answer_and_cache_hits(layer) == (1, 0)
    assert answer_and_cache_hits(layer) == (1, 1)
