"""Effects in plain units

What a regression says of each predictor on the scale of the outcome, averaged over rows: chances, not log-odds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckstat.accumulators.fit_sums import FitSums, SumsOfFit
from duckstat.declare import (
    CONFIDENCE,
    DOUBLE,
    VARCHAR,
    Blocks,
    Column,
    Constants,
    Fields,
    Lists,
    Struct,
    Table,
    WrongCall,
    aggregate,
    interruptible,
    spell,
)
from duckstat.declare.extending import Id
from duckstat.declare.matching import columns_named
from duckstat.declare.options import AnyText
from duckstat.functions.models.scenarios import Scenario, summing_scorer
from duckstat.modelling import NEW_PREDICTORS, TESTED, HasCovariance, Scorer
from duckstat.modelling.inputs import codes_in
from duckstat.modelling.model_argument import SummingModel
from duckstat.modelling.stored_fills import with_fills
from duckstat.modelling.wald import SINGLE_TEST, single_tests


@dataclass(frozen=True)
class _Name(AnyText):
    is_always_constant = True  # it decides what is added up


MODEL = SummingModel("model", can=HasCovariance, doc="A regression that has standard errors.")
ROW = NEW_PREDICTORS.but(name="row")
COLUMN = _Name("column", sample="'x2'", doc="The name of one of the model's columns.")
AT = Constants("at", None, by_name=True, sample=("[20, 60]",) * 2, doc="For a number, the values to give it.")
_NEGLIGIBLE = 1e-9  # of an item of a gradient, relative to the largest


class _Predictor(NamedTuple):
    """A column of the model, however many of the formula's terms it is in."""

    name: str
    column: Column
    levels: list[str] | None
    is_binary: bool  # a number that was only ever 0 or 1
    is_in_term: np.ndarray  # for each parameter

    @property
    def effect_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]] if self.levels else [self.name]

    def at_levels(self) -> list[Scenario]:
        values = codes_in(self.column, self.levels) if self.levels else [0.0, 1.0]
        if np.isnan(values).any():
            raise WrongCall(f"{self.name} is {self.column.type}, which lacks a fitted level. Cast it with ::VARCHAR.")
        return [Scenario(self.column, value) for value in values]


def _predictors(model: HasCovariance, given: list[Column]) -> Iterator[_Predictor]:
    frame = model.frame
    formula = frame.layout.formula
    levels = {
        formula.variables[place].column.lower(): own
        for place, own in zip(frame.layout.factors, frame.levels, strict=True)
    }
    flags = model.stored.flags("term_is_binary", frame.size) if model.stored.has("term_is_binary") else []
    binary = {name.lower() for name, flag in zip(frame.terms, flags, strict=False) if flag}
    of_terms = [
        {each.column.lower() for place in term for each in formula.variables[place].sources} for term in formula.terms
    ]
    names = list({source.column.lower(): source.column for source in formula.sources}.values())
    for name, column in zip(names, columns_named(names, given), strict=True):
        key = name.lower()
        is_in_term = np.zeros(len(model.parameters), bool)
        is_in_term[1 : 1 + frame.size] = [key in of_terms[number] for number in frame.formula_term]
        yield _Predictor(name, column, levels.get(key), key in binary or column.type.id == Id.BOOLEAN, is_in_term)


class _Report(NamedTuple):
    """How the rows of a result follow from the scenarios."""

    model: HasCovariance
    names: list
    scenarios: np.ndarray  # for each row, the place of its scenario
    references: np.ndarray  # for each row, the place of the scenario that is subtracted, or -1
    is_own_term: np.ndarray  # for each row, whether each parameter is of its predictor
    base: float = 0  # which is added to each estimate


def _effects_scorer(model: HasCovariance, given: list[Column]) -> Scorer:
    scenarios: list[Scenario] = []
    names: list[str] = []
    places: list[int] = []
    references: list[int] = []
    is_own_term: list[np.ndarray] = []
    for predictor in _predictors(model, given):
        first = len(scenarios)
        own_names = predictor.effect_names
        if predictor.levels or predictor.is_binary:
            scenarios += predictor.at_levels()
            places += range(first + 1, len(scenarios))
            references += [first] * len(own_names)
        else:
            scenarios.append(Scenario(predictor.column))
            places.append(first)
            references.append(-1)
        names += own_names
        is_own_term += [predictor.is_in_term] * len(own_names)
    report = _Report(model, names, np.array(places, np.int64), np.array(references, np.int64), np.array(is_own_term))
    return summing_scorer(model, given, scenarios).with_notes(report)


def _means_scorer(model: HasCovariance, given: list[Column], column: str, at: list[float] | None) -> Scorer:
    predictors = {each.name.lower(): each for each in _predictors(model, given)}
    if (predictor := predictors.get(column.lower())) is None:
        names = spell([each.name for each in predictors.values()])
        raise WrongCall(f"column is {spell(column)}, but must be one of the columns in the model's terms, {names}.")
    if predictor.levels and at:
        raise WrongCall(f"{column} has levels, and each gets a mean. Leave at out.")
    if not predictor.levels and not predictor.is_binary and not at:
        raise WrongCall(f"{column} is a number, so say at which values, as in at := [10, 20, 30].")
    scenarios = [Scenario(predictor.column, value) for value in at] if at else predictor.at_levels()
    of_flag = ["false", "true"] if predictor.column.type.id == Id.BOOLEAN else ["0", "1"]
    count = len(scenarios)
    report = _Report(
        model,
        at or predictor.levels or of_flag,
        np.arange(count),
        np.full(count, -1),
        np.tile(predictor.is_in_term, (count, 1)),
        model.staircase.base,
    )
    return summing_scorer(model, given, scenarios).with_notes(report)


def _table(found: SumsOfFit, name: str, fields: str, confidence: float) -> Lists:
    report: _Report = found.scorer.notes
    model = report.model
    has_rows = (found.sums[:, 0] > 0) & bool(report.names)
    if not has_rows.any():
        return Lists(np.zeros(len(has_rows), np.int64), None)
    sums = found.sums[has_rows]
    means = (sums[:, 1:] / sums[:, :1]).reshape(len(sums), -1, 1 + len(model.parameters))
    references = np.where(report.references[:, None] >= 0, means[:, report.references], 0)
    differences = means[:, report.scenarios] - references
    gradients = differences[..., 1:]
    own = np.abs(gradients) * report.is_own_term
    depends_on = own > _NEGLIGIBLE * own.max(axis=2, keepdims=True)
    is_estimated = (depends_on & ~model.is_collinear).any(axis=2) | ~depends_on.any(axis=2)
    estimates = np.where(is_estimated, differences[..., 0] + report.base, np.nan)
    has_error = ~(depends_on & model.lacks_error).any(axis=2)
    tests = single_tests(model, estimates.ravel(), np.vstack(gradients), has_error.ravel(), confidence)
    table: Fields = {field: tests[field] for field in fields.split()}
    return Lists(has_rows * len(report.names), table | {name: report.names * len(sums)})


def _tables(sums: tuple[int, list[SumsOfFit]], name: str, fields: str, confidence: float) -> Blocks:
    count, of_fits = sums
    places = np.concatenate([np.empty(0, np.int64), *(each.places for each in of_fits)])
    without_fit = np.setdiff1d(np.arange(count), places)
    blocks = [(len(each.places), _table(each, name, fields, confidence)) for each in interruptible(of_fits)]
    return Blocks([*blocks, (len(without_fit), None)], np.argsort(np.append(places, without_fit)))


def _effects_state(model: list[Column], row: list[Column]) -> FitSums:
    return MODEL.sums(
        model, lambda fitted: with_fills(fitted.stored, row, lambda given: _effects_scorer(fitted, given))
    )


@aggregate(MODEL, ROW, CONFIDENCE.but(by_name=True), state=_effects_state, returns=TESTED)
def marginal_effects(sums: tuple[int, list[SumsOfFit]], confidence: float) -> Blocks:
    """For each of the model's columns, how much the prediction changes with it, on average over the rows.

    For a number that is the slope, through all its terms. For a level it is the change from the reference, and for a
    BOOLEAN, or a term of its own that was only 0 or 1, the change from 0 to 1. These are R's `avg_slopes`. With GROUP
    BY, each segment gets its own. The errors follow from the model's by the delta method, and the tests use its t or z.

    A row without a prediction is skipped. For `ordinal`, the prediction is the mean rating. A step such as
    `I(age > 65)` has a slope of 0, so make it a column to see its effect.

    Example:
        WITH t AS (SELECT i // 2 AS hours, i % 5 + i / 4 > 4 AS passed FROM range(20) r(i))
        SELECT marginal_effects((SELECT logistic(passed, struct_pack(hours)) FROM t), t) FROM t
    """
    return _tables(sums, "term", SINGLE_TEST, confidence)


def _means_state(model: list[Column], row: list[Column], column: str, at: list[float] | None) -> FitSums:
    def of_model(fitted: HasCovariance) -> Scorer:
        return with_fills(fitted.stored, row, lambda given: _means_scorer(fitted, given, column, at))

    return MODEL.sums(model, of_model)


_MEAN = "estimate std_error ci_low ci_high"


@aggregate(
    MODEL, ROW, COLUMN, AT, CONFIDENCE.but(by_name=True),
    state=_means_state,
    returns=lambda at: Table(Struct(level=DOUBLE if at else VARCHAR), _MEAN),
)  # fmt: skip
def adjusted_means(sums: tuple[int, list[SumsOfFit]], confidence: float) -> Blocks:
    """The average prediction if every row had a level of one column, or a value in `at`, and kept all else.

    So the levels are compared on the same rows, as by R's `avg_predictions` with `variables`. Beside absorbed effects,
    the errors take the mean of all rows as known.

    Example:
        WITH t AS (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) r(i))
        SELECT adjusted_means((SELECT ols(y, struct_pack(x, kind)) FROM t), t, 'kind') FROM t
    """
    return _tables(sums, "level", _MEAN, confidence)
