"""The table of coefficients that every regression reports, and scoring from it."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import DOUBLE, VARCHAR, Column, Fields, List, Lists, Struct, Table, WrongCall, Y
from duckstat.modelling import Description, Frame, Gives, Scorer, Stored, linear_scorer
from duckstat.modelling.kinds import kind_of, model_kind
from duckstat.modelling.scores import mean_from
from duckstat.modelling.term_rows import term_scorer
from duckstat.numerics.inference import estimate_test
from duckstat.numerics.links import Link

RESPONSE = Y.but(doc="The value to predict.")
ESTIMATES = Table("term estimate")
TESTED = Table("term estimate std_error statistic p_value ci_low ci_high")
SEPARATION = Struct(separated=List(VARCHAR), stand_ins=List(DOUBLE))
SEPARATION_FIELDS = ("converged", "separated", "stand_ins")


def term_names(frame: Frame) -> list[str]:
    return ["intercept", *frame.terms] if frame.intercept else frame.terms


def coefficient_table(names: list[str], columns: Fields) -> Lists:
    """Each of the columns has a row for each group. Its first item is the intercept's, even if `names` lacks that."""
    groups, width = columns["estimate"].shape
    table = {name: values[:, width - len(names) :].ravel() for name, values in columns.items()}
    return Lists(np.full(groups, len(names)), table | {"term": names * groups})


def wald_tests(estimates: np.ndarray, std_errors: np.ndarray, df: np.ndarray | None, confidence: float) -> Fields:
    """The columns of a `TESTED` table. `df` has an item for each group, or is None for z tests."""
    tests = estimate_test(estimates, std_errors, None if df is None else df[:, None], "two-sided", confidence)
    tests.pop("df", None)
    return tests


def tested_table(
    names: list[str],
    is_estimated: np.ndarray,
    estimates: Any,
    std_errors: Any,
    df: np.ndarray | None,
    confidence: float,
) -> Lists:
    """The `TESTED` table of one fit. A term that is not estimated is NULL throughout."""
    estimates = np.where(is_estimated, estimates, np.nan)
    std_errors = np.where(is_estimated, std_errors, np.nan)
    return coefficient_table(names, wald_tests(estimates[None], std_errors[None], df, confidence))


def separation_fields(frame: Frame, is_separated: np.ndarray, values: np.ndarray | None) -> Fields:
    separated = list(itertools.compress(["intercept", *frame.terms], is_separated))
    count = np.array([len(separated)])
    return {
        "separated": Lists(count, separated, valid=np.array([True])),
        "stand_ins": None if values is None else Lists(count, values[is_separated]),
    }


@dataclass(frozen=True)
class Linear:
    """A stored model whose prediction is a link's mean at a weighted sum of its terms."""

    frame: Frame
    weights: np.ndarray  # the constant, and then one for each term
    link: Link = Link.IDENTITY

    def eta_scorer(self, given: list[Column]) -> Scorer:
        return linear_scorer(self.frame, given, self.weights[None, 1:], constants=self.weights[0])


def has_estimates(model: Stored) -> bool:
    if not model.has("coefficients"):  # no rows, and so no levels and no terms
        return False
    return (
        model.has("stand_ins") or not np.isnan(model.columns("coefficients").vector("estimate", None, gaps=True)).all()
    )


def stored_estimates(model: Stored, names: list[str]) -> np.ndarray:
    """A separated term has its stand-in. One that is still NaN is collinear."""
    table = model.columns("coefficients")
    estimates = table.vector("estimate", len(names), gaps=True)
    if table.has("term") and table.texts("term") != names:
        raise table.wrong("term", "the terms of model.predictors, in their order")
    separated = model.texts("separated") if model.has("separated") else []
    if separated or model.has("stand_ins"):
        is_separated = np.isin(names, separated) & np.isnan(estimates)
        if list(itertools.compress(names, is_separated)) != separated:
            raise model.wrong("separated", "terms that have no estimate, in their order")
        estimates[is_separated] = model.vector("stand_ins", len(separated))
    return estimates


def load_linear(model: Stored, intercept: bool = True, link: Link = Link.IDENTITY) -> Linear | None:
    if not has_estimates(model):
        return None
    frame = Frame.load(model, intercept)
    estimates = stored_estimates(model, term_names(frame))
    if not frame.intercept:
        estimates = np.append(0, estimates)
    if np.isnan(estimates[0]):
        raise model.columns("coefficients").wrong("estimate", "a list that starts with the intercept")
    return Linear(frame, np.nan_to_num(estimates), link)


LoadLinear = Callable[[Stored], Linear | None]
_LINEAR_KINDS: dict[str, LoadLinear] = {}


def linear_kind(
    fit: Callable[..., Any],
    describe: Callable[[Stored], Description],
    also_reads: tuple[str, ...] = (),
    gives: Gives = Gives.NUMBER,
    recognised_by: str = "coefficients",
) -> Callable[[LoadLinear], LoadLinear]:
    """As `model_kind`, for a regression. Its loader returns a `Linear`, from which the scorer follows."""

    def register(load: LoadLinear) -> LoadLinear:
        def load_scorer(model: Stored, given: list[Column]) -> Scorer | None:
            if (linear := load(model)) is None:
                return None
            return (
                linear.eta_scorer(given)
                if gives == Gives.LOG_ODDS
                else mean_from(linear.eta_scorer(given), linear.link)
            )

        def explain(model: Stored, given: list[Column]) -> Scorer | None:
            return None if (linear := load(model)) is None else term_scorer(linear.frame, given, linear.weights)

        model_kind(fit, gives, recognised_by, also_reads, describe=describe, explain=explain)(load_scorer)
        _LINEAR_KINDS[fit.__name__] = load
        return load

    return register


def linear_of(model: Stored, among: Collection[str] | None = None) -> Linear | None:
    """A stored regression, which must be of one of some kinds."""
    kind_of(model)
    *others, last = among = list(among or _LINEAR_KINDS)
    if (kind := model.text("kind")) not in among:
        wanted = f"{', '.join(others)} or {last}" if others else last
        raise WrongCall(f"model is from {kind}, but must be from {wanted}.")
    return _LINEAR_KINDS[kind](model)


def rank_of(model: Stored) -> int:
    """How many coefficients a stored model has that are not collinear."""
    estimated = np.count_nonzero(~np.isnan(model.columns("coefficients").vector("estimate", None, gaps=True)))
    return int(estimated) + (len(model.texts("separated")) if model.has("separated") else 0)
