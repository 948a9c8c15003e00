"""`duckstat install`, and `LOAD` in DuckDB's own command line and in Python. Each has a scratch home folder."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb_cli
import pytest

from duckstat.cli import installing, main
from duckstat.engine.catalog import listings
from duckstat.loader import building
from tests.support import OFFLINE, ROOT, assert_close, run_python

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the loader is not built on Windows")
DUCKDB = Path(duckdb_cli.__file__).with_name("duckdb")
LOAD = "SET autoinstall_known_extensions = false; LOAD duckstat FROM duckstat;"
R2 = "SELECT r2(i, i) FROM range(3) t(i)"


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    folder = tmp_path / "it's a höme"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def home(empty_home):
    assert main(["install"]) == 0
    return empty_home


def start(home, sql, variables=None):
    """The command line, with no variable set but these."""
    command = [DUCKDB, "-csv", "-noheader", "-c", f"{LOAD} {sql}"]
    environment = {"HOME": str(home)} | (variables or {})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, cwd=home, text=True, **pipes)


def run(home, sql, variables=None):
    process = start(home, sql, variables)
    output, errors = process.communicate(timeout=900)
    return process.returncode, output, errors


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_both_commands_can_be_repeated_and_nothing_is_left(empty_home, capsys, monkeypatch):
    monkeypatch.chdir(empty_home.parent)
    Path("install").write_text("not a database")
    assert main(["install"]) == main(["install"]) == 0
    said = capsys.readouterr().out
    assert "LOAD duckstat FROM duckstat;" in said
    written = re.findall(r"^  (/.*)$", said, re.MULTILINE)
    for path in files_in(empty_home):
        assert str(path).startswith(tuple(written))
        assert b"PRIVATE KEY" not in path.read_bytes()
    assert run(empty_home, R2) == (0, "1.0\n", "")
    assert main(["uninstall"]) == main(["uninstall"]) == 0
    assert not files_in(empty_home)


def test_an_import_installs_nothing(empty_home):
    assert run_python("import duckstat; duckstat.connect()").returncode == 0
    assert not files_in(empty_home)


def test_a_changed_loader_is_refused(home):
    [loader] = home.glob(".duckdb/extensions/**/duckstat.duckdb_extension")
    loader.write_bytes(loader.read_bytes().replace(b"is gone", b"is here"))
    status, _, errors = run(home, R2)
    assert (status, "signature" in errors) == (1, True)


def test_neither_variables_nor_the_working_folder_choose_what_runs(home):
    for name in ("duckstat", "runpy", "numpy", "sitecustomize"):
        (home / f"{name}.py").write_text("print('stray')")
    (home / "pyvenv.cfg").write_text("home = /nowhere")
    variables = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "VIRTUAL_ENV", "PATH"), str(home))
    variables |= dict.fromkeys(("PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__"), str(home / "python"))
    assert run(home, R2, variables) == (0, "1.0\n", "")


@pytest.mark.parametrize(
    ("target", "value", "message"),
    [
        ("sys.executable", "/gone/bin/python", "the Python environment of /gone/bin/python is gone"),
        ("duckstat.cli.installing.find_libpython", lambda: None, "has no libpython"),
        ("duckstat.cli.installing.find_libpython", lambda: "/gone/libpython.so", "libpython does not load"),
    ],
)
def test_a_python_that_cannot_start_is_an_error_with_its_mend(empty_home, monkeypatch, target, value, message):
    monkeypatch.setattr(target, value)
    installing.install()
    status, _, errors = run(empty_home, R2)
    assert (status, message in errors, "duckstat install" in errors) == (1, True, True), errors


def test_an_environment_that_lacks_a_dependency_is_an_error(empty_home, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", empty_home / "bare"], check=True)
    monkeypatch.setattr("sys.executable", str(empty_home / "bare" / "bin" / "python"))
    installing.install()
    status, _, errors = run(empty_home, R2)
    assert (status, "No module named 'duckdb'. Install duckstat in that environment" in errors) == (1, True), errors


def test_another_release_of_duckdb_is_an_error(empty_home, monkeypatch, capsys):
    monkeypatch.setattr("duckdb.__version__", "2.0.2")
    assert main(["install"]) == 1
    assert "pip install duckdb==2.0.1" in capsys.readouterr().err


def test_a_loader_of_another_release_is_refused(empty_home, monkeypatch):
    monkeypatch.setattr(building, "RELEASE_OF_PLACES", "2.0.0")
    installing.install()
    status, _, errors = run(empty_home, R2)
    assert (status, "and not into 2.0.0. Run `duckstat install` again" in errors) == (1, True), errors


def test_another_folder_of_extensions_needs_an_install(home):
    steps = f"SET extension_directory = 'own'; INSTALL duckstat FROM duckstat; {LOAD} {R2}"
    done = subprocess.run([DUCKDB, "-csv", "-noheader", "-c", steps], cwd=home, capture_output=True, text=True)
    assert done.stdout.endswith("1.0\n"), done.stderr


def test_without_a_compiler_the_extra_is_named(empty_home, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(building.importlib.util, "find_spec", lambda name: None)
    assert main(["install"]) == 1
    assert '".[compiler]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    "steps",
    [
        "con = connect(); import duckstat; duckstat.register(duckstat.register(con))",
        f"con = connect(); con.execute({LOAD!r}); import duckstat; duckstat.connect()",
        f"import duckstat; con = connect(); con.execute({LOAD!r})",
        f"connect().execute({LOAD!r}); con = connect()",
    ],
)
def test_in_python_it_uses_the_running_interpreter(home, steps):
    code = f"import duckdb; connect = lambda: duckdb.connect(config={OFFLINE}); {steps}"
    result = run_python(f"{code}; print(con.sql({R2!r}).fetchall())")
    assert (result.stdout, result.stderr) == ("[(1.0,)]\n", "")


def test_in_python_a_stray_file_is_not_run(home):
    (home / "duckstat.py").write_text("print('stray')")
    result = run_python(f"import duckdb; print(duckdb.execute({LOAD + R2!r}).fetchall())", cwd=home)
    assert (result.stdout, result.stderr) == ("[(1.0,)]\n", "")


def words_and_numbers(text):
    """The last digits of a number may depend on how many threads BLAS has."""
    parts = re.split(r"(-?\d+\.\d+(?:e[-+]\d+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def test_every_example_of_the_reference_gives_what_it_does_in_python(home, con, monkeypatch):
    script = "SET threads = 1; SET TimeZone = 'UTC';"
    for name, function in listings.items():
        if function.is_public and function.example and ".functions." in function.module:
            *earlier, last = (each.query.strip(" \n;") for each in con.extract_statements(function.example))
            script += ";".join([*earlier, f"COPY (SELECT COLUMNS(*)::VARCHAR FROM ({last})) TO '{name}.csv';\n"])
    (home / "examples.sql").write_text(script)
    (home / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(home)
    con.execute(script)
    in_python = {path.name: path.read_text() for path in home.glob("*.csv")}
    for name in in_python:
        (home / name).unlink()
    command = [DUCKDB, "-cmd", LOAD, "-f", "examples.sql"]
    done = subprocess.run(command, env={"HOME": str(home)}, capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(in_python) > 200
    for name, expected in in_python.items():
        assert_close(words_and_numbers((home / name).read_text()), words_and_numbers(expected), 1e-7, 1e-12, name)


def test_threads_spilling_and_the_memory_limit(home):
    rows = "FROM range(30000000) t(i)"
    settings = "SET threads = 4; SET memory_limit = '100MB'; SET temp_directory = 'spill';"
    fits = "SELECT ols(i, {i: i + i % 3}).r2 AS v FROM range(500000) t(i) GROUP BY i % 5000"
    queries = f"SELECT min(v) > 0.99 FROM ({fits}); SELECT iqr_fence(i).q1 {rows}; SELECT kendall(i, i) {rows}"
    status, output, errors = run(home, settings + queries)
    assert (status, output) == (1, "true\n7499999.75\n")
    assert "does not fit in memory_limit" in errors


FOREST = "random_forest(sin(i), {{x: hash(i) % 9999, y: i}}, n_estimators := {}).n"


@pytest.mark.parametrize("rows", ["range(200000) t(i)", "range(2000000) t(i) GROUP BY i % 3000"])
def test_one_ctrl_c_ends_a_long_fit_and_the_exit_is_clean(home, rows):
    first = f"SET threads = 4; SELECT {FOREST.format(2)} FROM range(50) t(i); COPY (SELECT 1) TO 'ready.csv'"
    process = start(home, f"{first}; SELECT sum(n) FROM (SELECT {FOREST.format(5000)} AS n FROM {rows})")
    while not (home / "ready.csv").exists() and process.poll() is None:
        time.sleep(0.05)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    try:
        output, errors = process.communicate(timeout=60)  # the fit would take an hour
    finally:
        process.kill()
    assert (process.returncode >= 0, output, "Traceback" in errors) == (True, "50\n", False), errors


def recipe(client):
    """The first block of code under the client's heading in the manual."""
    section = (ROOT / "docs" / "other-clients.md").read_text().partition(f"### {client}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def test_marimo(home):
    result = run_python(f"{recipe('marimo')}\nprint(round(float(list(tests['p_value'])[0]), 2))", cwd=ROOT)
    assert result.stdout.endswith("0.06\n"), result.stderr


def test_jupysql(home):
    code = f"""
from IPython.core.interactiveshell import InteractiveShell
print(InteractiveShell.instance().run_cell({recipe("JupySQL")!r}).result.fetchone())"""
    result = run_python(
        code, cwd=ROOT, env={"PLOOMBER_STATS_ENABLED": "false", "PLOOMBER_VERSION_CHECK_DISABLED": "true"}
    )
    assert "-14.926" in result.stdout, result.stdout + result.stderr


def test_harlequin(home):
    (home / ".duckdbrc").write_text(recipe("Harlequin"))
    code = f"""
from harlequin_duckdb import DuckDbAdapter
print(DuckDbAdapter([":memory:"]).connect().execute({json.dumps(R2)}).fetchall().to_pylist()[0].values())"""
    result = run_python(code)
    assert result.stdout == "dict_values([1.0])\n", result.stderr
