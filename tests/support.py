"""Helpers for testing through SQL."""

import importlib.util
import json
import math
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import duckstat
from duckstat.engine.memory.budgets import Memory

ROOT = Path(__file__).parent.parent
STATSMODELS_SIDE = {"two-sided": "two-sided", "less": "smaller", "greater": "larger"}
ALTERNATIVES = tuple(STATSMODELS_SIDE)
NIST = Path(os.environ.get("DUCKSTAT_NIST", ROOT.parent / "shared" / "nist"))
OFFLINE = {"autoinstall_known_extensions": False}


def connect(database=":memory:"):
    return duckstat.connect(database, config=OFFLINE)


def load(con, name="t", **columns):
    """Create a table from sequences. None is NULL, and NaN stays NaN."""
    con.execute(f"DROP TABLE IF EXISTS {name}")
    con.from_arrow(pa.table(columns)).create(name)


def one(con, expression, source="t", **columns):
    """The value of an expression over `source`, which is loaded first if columns are given."""
    if columns:
        load(con, **columns)
    [(value,)] = con.execute(f"SELECT {expression} {source and 'FROM'} {source}").fetchall()
    return value


def each(con, expression, source="t", **columns):
    """The value of an expression for each row of a table, in order."""
    if columns:
        load(con, **columns)
    return [value for (value,) in con.execute(f"SELECT {expression} FROM {source} ORDER BY {source}.rowid").fetchall()]


def field(table, name):
    """One field of a LIST of STRUCTs."""
    return [row[name] for row in table]


def assert_close(actual, expected, rel=1e-10, abs=0.0, where="result"):
    """Compare nested results. An expected dict may name only some fields, and an expected NaN means NULL."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), f"{where}: {actual!r} is not a STRUCT"
        for name, value in expected.items():
            assert_close(actual[name], value, rel, abs, f"{where}.{name}")
    elif isinstance(expected, list | tuple) or np.ndim(expected):
        assert actual is not None, f"{where} is NULL"
        assert len(actual) == len(expected), f"{where}: {actual!r} != {expected!r}"
        for index, (mine, theirs) in enumerate(zip(actual, expected, strict=True)):
            assert_close(mine, theirs, rel, abs, f"{where}[{index}]")
    elif isinstance(expected, float | np.floating):
        if math.isnan(expected):
            assert actual is None, f"{where}: {actual!r} should be NULL"
        else:
            assert actual is not None, f"{where} is NULL, not {expected!r}"
            assert math.isclose(actual, expected, rel_tol=rel, abs_tol=abs), f"{where}: {actual!r} != {expected!r}"
    else:
        assert actual == expected, f"{where}: {actual!r} != {expected!r}"


def without_hashes(value):
    """A hash of computed numbers changes with their rounding. The numbers themselves are compared."""
    if isinstance(value, dict):
        hashes = {"baseline_digest", "effects_digest", "absorbed_digest"}
        return {name: field for name, field in value.items() if name not in hashes}
    return list(map(without_hashes, value)) if isinstance(value, list | tuple) else value


def nist_sets(kind):
    """Parameters (file, certified answers) for NIST's reference data, which is not part of the project."""
    if not NIST.is_dir():
        reason = "NIST's reference data is absent; set DUCKSTAT_NIST to its folder"
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=reason))]
    certified = json.loads((NIST / "certified.json").read_text())[kind]
    return [pytest.param(NIST / kind / f"{name}.csv", answers, id=name) for name, answers in certified.items()]


def correct_digits(value, certified):
    error = abs(value - float(certified)) / (abs(float(certified)) or 1)
    return min(-math.log10(error), 15) if error else 15


def is_installed(library):
    """Of the boosting libraries, only CatBoost may be absent: it has no wheel for Python 3.15."""
    return library != "catboost" or importlib.util.find_spec("catboost") is not None


def run_python(code, **options):
    """Run a script in a new interpreter. The time limit only turns a hang into a failure."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment, **options)


def run_connected(code):
    """Run a script that has `duckdb`, `duckstat` and a connection `con`."""
    return run_python(f"import duckdb, duckstat\ncon = duckstat.connect(config={OFFLINE})\n{code}")


@contextmanager
def interrupted_midway(con):
    """The query must end in an interrupt. DuckDB reports one even after work that ignored it, so this also checks that
    a long batch of results, which was under way when it came, was not computed to its end."""
    in_pieces, finished_after_it, was_sent = Memory.in_pieces, [], threading.Event()

    def note_a_late_finish(*arguments):
        began_before_it = not was_sent.is_set()
        in_pieces(*arguments)
        finished_after_it.append(began_before_it and was_sent.is_set())

    threading.Timer(0.7, lambda: (was_sent.set(), con.interrupt())).start()
    with mock.patch.object(Memory, "in_pieces", note_a_late_finish), pytest.raises(duckdb.InterruptException):
        yield
    assert not finished_after_it or not all(finished_after_it)


def load_groups(con, *samples):
    """A table t(x, g), in which g numbers the samples from 0."""
    load(con, x=np.concatenate(samples), g=np.repeat(np.arange(len(samples)), list(map(len, samples))))


def result_of(test):
    """A SciPy test result as our fields."""
    return {"statistic": float(test.statistic), "p_value": float(test.pvalue)}


def load_predictors(con, rows=300):
    """A table t with predictors of very different scale, and outcomes. Returns it, and its terms as a matrix."""
    random = np.random.default_rng(0)
    base = random.normal(size=(rows, 3)) @ [[1, 0.5, 0.2], [0, 1, 0.3], [0, 0, 1]]
    region = random.choice(["east", "north", "west"], rows)
    signal = base @ [1, -0.5, 0.05] + (region == "north")
    columns = {"a": base[:, 0] / 1e3, "region": region, "b": base[:, 1], "c": 5e4 + 1e4 * base[:, 2]}
    columns |= {"y": signal + random.normal(size=rows) * (1 + np.abs(base[:, 1])), "w": random.random(rows)}
    columns |= {
        "yes": signal > random.logistic(size=rows),
        "kind": np.array(list("xyz"))[np.digitize(columns["y"], [-1, 1])],
    }
    load(con, **columns)
    return columns, np.column_stack([columns["a"], region == "north", region == "west", columns["b"], columns["c"]])


PREDICTORS = "struct_pack(a, region, b, c)"


def predictions(con, fit, function="predict", predictors=PREDICTORS):
    return each(con, f"{function}((SELECT {fit} FROM t), {predictors})")


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)]
    return [value]


def floats(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, float)]


def assert_classifies_as(con, fit, model, x):
    """As a fitted scikit-learn classifier does on the matrix of `load_predictors`."""
    assert predictions(con, fit) == model.predict(x).tolist()
    expected = [dict(zip(model.classes_, row, strict=True)) for row in model.predict_proba(x)]
    assert_close(predictions(con, fit, "predict_proba"), expected, rel=1e-8)


def assert_regresses_as(con, fit, model):
    """As a scikit-learn linear model does on the table of `load_predictors`."""
    data, x = load_predictors(con)
    model.fit(x, data["y"])
    assert_close(field(one(con, f"{fit}.coefficients"), "estimate"), [model.intercept_, *model.coef_], rel=1e-7)
    assert_close(predictions(con, fit), model.predict(x), abs=1e-8)


def table_of(rows, names="estimate std_error statistic p_value"):
    """Some fields of a LIST of STRUCTs, as a matrix."""
    return [[row[name] for name in names.split()] for row in rows]
