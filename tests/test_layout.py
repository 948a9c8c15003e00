"""Each folder imports only from those before it, and the tests mirror the package."""

import ast
import re

import pytest

from duckstat import declare
from duckstat.engine.catalog import listings
from tests.support import ROOT

PACKAGE = ROOT / "duckstat"
LAYERS = ["runtime", "numerics", "engine", "accumulators", "declare", "modelling", "reading", "functions"]
CHAPTERS = {path.parent.name for path in PACKAGE.glob("functions/*/__init__.py")}


def sources(folder):
    paths = sorted((PACKAGE / folder).rglob("*.py"))
    assert paths
    return paths


def imports(path):
    """The modules of duckstat that a file imports, anywhere in it, each as the parts of its name after `duckstat`."""
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"duckstat.{alias.name}" for alias in node.names] if node.module == "duckstat" else [node.module]
    return [name.split(".")[1:] for name in names if name.startswith("duckstat.")]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    for path in sources(layer):
        assert {parts[0] for parts in imports(path)} <= set(LAYERS[: LAYERS.index(layer) + 1]), path


@pytest.mark.parametrize("chapter", sorted(CHAPTERS))
def test_a_chapter_imports_neither_the_engine_nor_another_chapter(chapter):
    for path in sources(f"functions/{chapter}"):
        for parts in imports(path):
            assert parts[0] not in ("engine", "functions") or parts[:2] == ["functions", chapter], path


def test_declare_offers_no_more_names_than_an_author_can_learn():
    assert len(declare.__all__) <= 100


def test_only_the_engine_uses_the_c_api():
    for path in set(sources(".")) - set(sources("engine")):
        assert not re.search(r"\bcapi\.\w|\bduckdb_function\b", path.read_text("utf-8")), path


def test_the_engine_knows_no_option_by_name():
    for path in sources("engine") + sources("accumulators"):
        assert not re.search(r'(values|options)(\[|\.get\()"|" in \S*(values|options)\b', path.read_text("utf-8")), path


def test_the_tests_and_the_macros_mirror_the_package():
    for path in (ROOT / "tests" / "functions").glob("*/test_*.py"):
        assert (PACKAGE / "functions" / path.parent.name / path.name.removeprefix("test_")).exists(), path
    for path in (ROOT / "sql").glob("*/*.sql"):
        assert (PACKAGE / "functions" / path.parent.name / f"{path.stem}.py").exists(), path
    for module in {
        each.module for each in listings.values() if each.is_public and each.module.split(".")[1] == "functions"
    }:
        chapter, topic = module.split(".")[2:]
        assert (ROOT / "tests" / "functions" / chapter / f"test_{topic}.py").exists(), module


def is_packed(node):
    """Whether it assigns several values at once, other than two that each need the other's old value."""
    if not isinstance(node, ast.Assign) or not all(isinstance(side, ast.Tuple) for side in (*node.targets, node.value)):
        return False
    targets, values = node.targets[0].elts, node.value.elts
    if any(isinstance(each, ast.Starred) for each in targets + values):
        return False
    return len(targets) > 2 or ast.unparse(targets[0]) not in ast.unparse(values[1])


def test_unrelated_assignments_have_a_line_each():
    for path in sources("."):
        assert not [node.lineno for node in ast.walk(ast.parse(path.read_text("utf-8"))) if is_packed(node)], path
