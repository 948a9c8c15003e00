"""A wrong declaration is an error on import or, where it depends on the call, at bind time."""

import re

import duckdb
import pytest

from duckstat.declare import (
    DDOF,
    DOUBLE,
    GRP,
    VARCHAR,
    WEIGHT,
    Choice,
    Count,
    Moments,
    Number,
    PerLabel,
    Sum,
    Table,
    Values,
    X,
    Y,
    aggregate,
    derived,
    rowwise,
    scalar,
)
from duckstat.declare.fits import Fit
from duckstat.declare.scalars import applies_fit
from duckstat.declare.vocabulary import BASELINE, COLUMNS, NEW_COLUMNS
from duckstat.engine.calls.messages import WrongDeclaration
from duckstat.engine.catalog import listings
from tests.support import one

FIT = Fit("fit", made_by="a test", fields=("mean",))


@derived
def difference(a: float, b: float) -> float:
    return a - b


def of(*parameters, state=Moments(X), returns=DOUBLE, **others):
    return aggregate(*parameters, state=state, returns=returns, **others)


@pytest.mark.parametrize(
    ("decorator", "said"),
    [
        (of(NEW_COLUMNS, state=Values(NEW_COLUMNS)), "columns is for a scalar that applies a fit"),
        (of(COLUMNS, state=Values(NEW_COLUMNS)), "state reads columns, which is for a scalar"),
        (of(X, FIT), "fit is for a scalar that applies a fit"),
        (of(X, state=Moments(Y)), "state reads y, but the parameters are (x)"),
        (of(X, state=Moments(X, weight=WEIGHT)), "state reads weight"),
        (of(X, state=Count(requires=[Y])), "state reads y"),
        (of(GRP, state=PerLabel(GRP, keep=Moments(X))), "state reads x"),
        (of(X, state=[Sum(difference(X, Y))]), "state reads y"),
        (of(X, state=X), "state has a Number, which is no accumulator"),
        (of(X, state=(Moments(X), Count())), "the function is given 2 arguments before any option, but takes 1"),
        (of(X, state=lambda method: Moments(X)), "state asks for method"),
        (of(X, returns=Table(label=GRP)), "returns has the type of grp"),
        (of(X, returns="DOUBLE"), "returns has 'DOUBLE', which is no type"),
        (of(X, returns=lambda y: DOUBLE), "returns asks for y"),
        (of(X, check=lambda ddof: None), "check asks for ddof"),
        (of(X, Number("X")), "two parameters named X"),
        (of(X, DDOF, Y), "y is required, so it must come before the optional ddof"),
        (of(X, WEIGHT.but(by_name=True), DDOF), "ddof has a position, so it must come before the named-only weight"),
        (of(X, BASELINE), "baseline is a label of grp"),
        (of(X, DDOF.but(default=-1)), "ddof cannot have the default -1"),
        (of(X, Choice("method", "c", among=("a", "b"))), "method cannot have the default 'c'"),
        (of(X, Number("y", (1, 2))), "y cannot have the default (1, 2)"),
        (scalar(NEW_COLUMNS, returns=DOUBLE), "columns is read only with @applies_fit"),
        (scalar(X, FIT, returns=DOUBLE), "fit is read only with @applies_fit"),
        (applies_fit(X, returns=DOUBLE), "needs one Fit among the parameters, but there are 0"),
        (applies_fit(X, FIT, returns=DOUBLE, then=lambda scored, k: None), "then asks for k"),
        (rowwise(X, Y), "the function takes 1 numbers, but the parameters are (x, y)"),
        (rowwise(X, check=difference(X, Y)), "check reads y"),
        (rowwise(X, returns=VARCHAR), "returns is VARCHAR"),
    ],
)
def test_is_refused_on_import(decorator, said):
    def duckstat_test_wrong(x): ...

    with pytest.raises(WrongDeclaration, match=f"duckstat_test_wrong is declared wrongly: .*{re.escape(said)}"):
        decorator(duckstat_test_wrong)
    assert "duckstat_test_wrong" not in listings


@pytest.mark.parametrize("decorator", [of(X), scalar(X, returns=DOUBLE), applies_fit(X, FIT, returns=DOUBLE)])
def test_a_function_that_asks_for_no_parameter_is_refused(decorator):
    with pytest.raises(WrongDeclaration, match="the function asks for ddof"):
        decorator(lambda x, ddof: None)


def test_a_name_that_another_module_has_is_refused():
    @of(X)
    def duckstat_test_taken(x): ...

    duckstat_test_taken.__module__ = "another"
    with pytest.raises(WrongDeclaration, match="duckstat_test_taken is declared in both"):
        of(X)(duckstat_test_taken)


STATES = {
    "lazy": (Values(NEW_COLUMNS), "state reads columns, but the parameters are"),
    "unknown": (Moments(Y), "state reads y, but the parameters are"),
    "option": (Moments(DDOF), "Moments takes one column, but is given 0"),
    "weight": (Values(WEIGHT), "Values is given no column"),
    "operands": (Sum(difference(X)), "difference takes 2 numbers, but is given 1"),
    "two": ((Moments(X), Count()), "the function is given 2 arguments"),
}


@of(X, Choice("which", among=tuple(STATES)), DDOF, WEIGHT, state=lambda which: STATES[which][0])
def duckstat_test_wrong_state(x): ...


@pytest.mark.parametrize("which", STATES)
def test_a_state_that_depends_on_the_call_is_refused_at_bind_time(con, which):
    with pytest.raises(duckdb.BinderException, match=STATES[which][1]):
        one(con, f"duckstat_test_wrong_state(x, '{which}')", "range(5) t(x)")
