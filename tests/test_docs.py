"""The docs' examples run, and what they show is what they give."""

import re
import shutil
import subprocess
import sys

import pytest

from docs import generate
from duckstat.cli import main
from tests.support import ROOT, assert_close


def words(page):
    """Numbers as numbers, since their last digit may differ between machines."""
    number = r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
    return [float(each) if re.fullmatch(number, each) else each for each in re.findall(rf"{number}|\w+", page)]


def assert_current(path, text):
    assert_close(words(path.read_text("utf-8")), words(text), rel=1e-4, abs=1e-9, where=f"run `make docs`: {path.name}")


def test_the_reference_is_current():
    pages = generate.reference()
    assert set(pages) == set(generate.REFERENCE.iterdir())
    for path, text in pages.items():
        assert_current(path, text)


@pytest.mark.parametrize("path", generate.guides(), ids=lambda path: path.name)
def test_a_guide_is_current(path):
    assert_current(path, generate.with_outputs(path.read_text("utf-8")))


def anchors(path):
    """Of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "path", [*generate.guides(), *sorted(generate.REFERENCE.iterdir())], ids=lambda path: path.name
)
def test_links_lead_to_a_file_and_a_heading(path):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    ("name", "shown"), [("ab_readout", "p_adjusted"), ("cross_validation", "NULL  20190"), ("monitoring", "true")]
)
def test_sql_examples(monkeypatch, capfd, name, shown):
    monkeypatch.chdir(ROOT)
    assert main(["-f", f"examples/{name}.sql"]) == 0
    assert shown in capfd.readouterr().out


def test_python_examples(tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-X", "utf8", *arguments], cwd=ROOT, capture_output=True, check=True
        ).stdout

    assert re.search(rb"rate_ratio.*2026-01-07", run("-m", "examples.demo"), re.DOTALL)
    run("-m", "examples.pictures", tmp_path / "pictures.png")
    assert (tmp_path / "pictures.png").read_bytes().startswith(b"\x89PNG")


def test_the_worked_examples_of_the_architecture(tmp_path):
    """Each is saved where its first line says, in a copy of the project. Then it must pass the common tests."""
    for folder in ("duckstat", "sql", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    for path, code in re.findall(r"^```py\n# (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / path).write_text(code, "utf-8")
    (tmp_path / "tests" / "test_answers.py").write_text(
        """from tests.calls import BY_NAME
from tests.support import assert_close

def test_variation_and_waiting(con):
    for name, expected in {"variation": 0.5, "waiting": 30.0}.items():
        assert_close(con.sql(BY_NAME[name].example).fetchall(), [(expected,)])
"""
    )
    tests = ["tests/test_answers.py", "tests/functions/test_common.py", "tests/functions/test_verbs.py"]
    tests += ["-k", "variation or waiting"]
    result = subprocess.run([sys.executable, "-m", "pytest", *tests], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
