"""Every verb is asked of every kind of model. It answers if the kind has its protocol, and otherwise says why not."""

import re
from functools import cache
from pathlib import Path

import duckdb
import pytest

from duckstat.modelling.kinds import FORMAT_VERSION, all_kinds
from duckstat.modelling.model_argument import verbs
from tests.calls import BY_NAME, LEARNERS, SampleCall, load_sample
from tests.support import assert_close, connect, leaves, one, run_connected

FITTED_IN_SQL = sorted(set(all_kinds()) & set(BY_NAME) - {"compact"})
# What follows the model, in a verb that needs more.
ARGUMENTS = {
    **dict.fromkeys(["predict", "predict_proba", "contributions", "predict_interval"], ", sample"),
    "diagnose": ", sample, {outcome}",
    "compare_models": ", model",
    "forecast": ", 2",
    "predict_survival": ", sample, 50",
    "marginal_effects": ", sample",
    "adjusted_means": ", sample, '{predictor}', \"at\" := [50]",
    "contrast": ", {{{predictor}: 1}}",
}
every_kind = pytest.mark.parametrize("kind", FITTED_IN_SQL)


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        load_sample(connection)
        yield connection


@cache
def call_of(kind):
    """One that gives chances, if the kind can."""
    call = SampleCall(BY_NAME[kind])
    if kind == "glm":
        call.arguments["y"] = "p1"
        call.columns.append("p1")
        call.options["family"] = "'binomial'"
    if kind == "mixed":
        call.arguments["y"] = "yes"
        call.columns.append("yes")
        call.options["family"] = "'binomial'"
    if kind in LEARNERS:
        call.arguments["y"] = call.arguments["predictors"].replace("struct_pack", "greatest") + " > 70"
    return call


def ask(con, verb, kind, source="sample"):
    call = call_of(kind)
    con.execute(f"CREATE OR REPLACE TABLE fit AS SELECT {call} AS model FROM {source}")
    others = ARGUMENTS.get(verb, "").format(
        outcome=call.arguments.get("y", 1),
        predictor=re.findall(r"x\d|$", call.arguments.get("predictors", ""))[0] or "x",
    )
    return one(con, f"{verb}(model{others})", "fit, sample WHERE i = 7")


@every_kind
@pytest.mark.parametrize("verb", verbs())
def test_a_verb_answers_or_names_the_kind_that_it_refuses(con, verb, kind):
    if issubclass(all_kinds()[kind], verbs()[verb]):
        answer = ask(con, verb, kind)
        assert verb == "compare_models" or None not in leaves(answer)  # a model adds nothing to itself
        assert answer is not None
    else:
        with pytest.raises(
            duckdb.Error, match=rf"{verb}: \w+ is (from {kind}|a STRUCT without the field \w+), but must"
        ):
            ask(con, verb, kind)


@every_kind
@pytest.mark.parametrize("verb", sorted(set(verbs()) - {"model_summary"}))
def test_a_group_without_a_fit_gives_null(con, verb, kind):
    if issubclass(all_kinds()[kind], verbs()[verb]):
        assert set(leaves(ask(con, verb, kind, "sample WHERE false"))) == {None}


@every_kind
def test_every_model_has_the_header(con, kind):
    call = call_of(kind)
    with_gaps = call.replacing("if(i % 10 = 3, NULL, {})", call.columns)
    model = one(con, call, with_gaps)
    assert_close(model, {"kind": kind, "version": FORMAT_VERSION, "n": 108, "n_missing": 12})
    assert "108 rows used, 12 dropped for a missing value" in one(con, f"model_summary({call})", with_gaps)


@every_kind
@pytest.mark.parametrize("rows", ["false", "i = 5"])
def test_a_model_predicts_or_its_note_says_why_not(con, kind, rows):
    model = one(con, call_of(kind), f"sample WHERE {rows}")
    summary = " ".join(one(con, f"model_summary({call_of(kind)})", f"sample WHERE {rows}").split())
    assert "Nothing could be estimated" in summary or rows != "false"
    if "Nothing could be estimated" in summary:
        assert model["note"].endswith(".")
        assert model["note"] in summary


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("*/stored_*.parquet")), ids=lambda path: path.stem)
def test_a_stored_models_fields_keep_their_places(con, file):
    stored = con.read_parquet(str(file))
    for kind, type in zip(stored.columns, stored.types, strict=True):
        if kind in FITTED_IN_SQL:
            old = [name for name, _ in type.children if name != "classes"]
            new = [name for name in one(con, call_of(kind), "sample") if name != "classes"]
            assert [name for name in new if name in old] == old


GREEDY = """
from duckstat.declare import DOUBLE, Moments, Struct, X
from duckstat.modelling import Description, Frame, Predicts, additive_scorer, model
from duckstat.modelling.kinds import all_kinds
from tests.calls import BY_NAME, SampleCall, load_sample
import numpy as np

load_sample(con)
calls = [str(SampleCall(BY_NAME[kind])) for kind in all_kinds() if kind in BY_NAME and kind != "compact"]
calls.append("compact(ols(x1, struct_pack(x2)))")
names = {name for call in calls for name, _ in con.sql(f"SELECT {call} FROM sample").types[0].children}
names = sorted(names - {"kind", "version", "n", "n_missing", "note", "predicts"})

def answers(con):
    for call in calls:
        con.execute(f"CREATE OR REPLACE TABLE fit AS SELECT {call} AS model FROM sample")
        for use in ("model_summary(model)", "predict(model, sample)", "contributions(model, sample)"):
            try:
                yield con.sql(f"SELECT {use} FROM fit, sample WHERE i < 3 ORDER BY i").fetchall()
            except duckdb.Error:
                yield "refused"

before = list(answers(con))

class Greedy(Predicts):
    title = "The sum of all fields"
    reads = tuple(names)
    is_fitted = True

    @property
    def total(self):
        return sum(map(self.stored.number, names))

    def describe(self):
        return Description(self.title, measures={"total": self.total})

    def scorer(self, given):
        return additive_scorer(Frame.of_numbers([]).inputs(given), np.empty((1, 0)), constants=self.total)

@model(X, kind=Greedy, state=Moments(X), returns=Struct(**dict.fromkeys(names, DOUBLE)))
def greedy(x):
    "Each field is the mean."
    return dict.fromkeys(names, x.mean)

con = duckstat.connect(config={"autoinstall_known_extensions": False})
con.execute("SET threads = 1")
load_sample(con)
assert list(answers(con)) == before
con.execute("CREATE TABLE mine AS SELECT greedy(0) AS model")
for name in names:
    edited = f'struct_update(model, "{name}" := i::DOUBLE)'
    uses = f"predict({edited}, sample), model_summary({edited})"
    found = con.sql(f"SELECT {uses} FROM mine, sample WHERE i < 3 ORDER BY i")
    assert [(value, text.split()[-1]) for value, text in found.fetchall()] == [(i, str(i)) for i in range(3)], name
print(len(names))
"""


def test_a_kind_may_use_the_names_of_all_other_kinds_fields():
    """Its models are told apart by each of them, and all other models give what they gave."""
    result = run_connected(GREEDY)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.split()[-1]) > 100
