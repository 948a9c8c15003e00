"""A stored regression, and the further protocols that one may have."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import ANY_NUMBER, NOT_NEGATIVE, Domain
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.fits.scorers import Scorer
from duckstat.modelling.description import Description
from duckstat.modelling.frame import Frame
from duckstat.modelling.kinds import OPTIONAL
from duckstat.modelling.protocols import Explains, GivesChances, TakesFormula, WeighsTerms
from duckstat.modelling.regression_notes import coefficient_columns, notes_on_effects, notes_on_errors, notes_on_terms
from duckstat.modelling.scores import log_chances_from, mean_from, together
from duckstat.modelling.standard_errors import stored_root
from duckstat.modelling.stored_effects import StoredEffect, stored_effects, with_effect
from duckstat.modelling.term_rows import linear_scorer, sum_scorer, term_scorer
from duckstat.numerics.families import Family
from duckstat.numerics.links import Link


class Regression(Explains, WeighsTerms, TakesFormula):
    """It predicts a link's mean at a weighted sum of its terms.

    Its fields are `FRAME`, a table of `coefficients`, and `TERM_MOMENTS`.
    """

    reads: ClassVar[tuple[str, ...]] = (
        "predictors",
        "formula",
        "dates",
        "coefficients.estimate",
        "absorbed_digest",
        "knots",
    )
    behind_digest = ("absorbed",)
    since: ClassVar[Mapping[str, float]] = {
        "formula": 3,
        **dict.fromkeys(["dates", "knots", "absorbed", "absorbed_digest"], OPTIONAL),
    }
    is_regression = True
    link = Link.IDENTITY
    measures: ClassVar[str] = ""  # the fields that its summary shows
    ratio_name = ""  # under which its summary shows exp(estimate)

    @cached_property
    def frame(self) -> Frame:
        return Frame.load(self.stored)

    @cached_property
    def effects(self) -> list[StoredEffect]:
        return stored_effects(self.stored, self.frame.layout.formula.absorbed, "absorbed")

    def refuse_effects(self, verb: str, instead: str) -> None:
        if self.frame.layout.formula.absorbed:
            raise WrongCall(f"model has absorbed effects, which {verb} does not take. {instead}")

    @property
    def coefficient_names(self) -> list[str]:
        return ["intercept", *self.frame.terms] if self.frame.lists_intercept else self.frame.terms

    def coefficient_column(self, name: str) -> np.ndarray:
        """With NaN for NULL."""
        return self.stored.columns("coefficients").vector(name, len(self.coefficient_names), gaps=True)

    @property
    def is_fitted(self) -> bool:
        if not self.stored.has("coefficients"):  # no rows, and so no levels and no terms
            return False
        if self.stored.has("absorbed") or not self.stored.length("coefficients"):
            return self.stored.has("absorbed")
        return not np.isnan(self.stored.columns("coefficients").vector("estimate", None, gaps=True)).all()

    @cached_property
    def estimates(self) -> np.ndarray:
        """To predict with. A collinear term has NaN."""
        estimates = self.coefficient_column("estimate")
        table = self.stored.columns("coefficients")
        if table.has("term") and table.texts("term") != self.coefficient_names:
            raise table.wrong("term", "the terms of model.predictors, in their order")
        return estimates

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.estimates)))

    @cached_property
    def constant_and_slopes(self) -> np.ndarray:
        """A term without an estimate has 0."""
        estimates = self.estimates if self.frame.lists_intercept else np.append(0, self.estimates)
        if np.isnan(estimates[0]):
            raise self.stored.columns("coefficients").wrong("estimate", "a list that starts with the intercept")
        return np.nan_to_num(estimates)

    @property
    def has_offset(self) -> bool:
        return bool(self.effects or self.frame.layout.formula.offsets)

    def offset_scorer(self, given: list[Column]) -> Scorer:
        """What eta has beside the terms: any offset, and the effects of the row's levels."""
        offset = sum_scorer(self.frame.layout.formula.offsets, given)
        for effect in self.effects:
            offset = with_effect(offset, effect, given)
        return offset

    def eta_scorer(self, given: list[Column]) -> Scorer:
        eta = linear_scorer(self.frame, given, self.constant_and_slopes[None, 1:], self.constant_and_slopes[0])
        return together(eta, self.offset_scorer(given)) if self.has_offset else eta

    def scorer(self, given: list[Column]) -> Scorer:
        return mean_from(self.eta_scorer(given), self.link)

    def contributions(self, given: list[Column]) -> Scorer:
        """A model that was stored without its terms' means is measured from 0."""
        size = self.frame.size
        means = self.stored.vector("term_means", size) if self.stored.has("term_means") else np.zeros(size)
        parts = term_scorer(self.frame, given, self.constant_and_slopes, means)
        if offsets := self.frame.layout.formula.offsets:
            parts = together(parts, sum_scorer(offsets, given), name="offset")
        for effect in self.effects:
            parts = with_effect(parts, effect, given, is_apart=True)
        return parts

    def importance(self) -> dict[str, float]:
        if not self.stored.has("contribution_sds"):
            raise WrongCall("model.contribution_sds is absent, as in a regression of an earlier release. Fit it again.")
        formula = self.frame.layout.formula
        sds = self.stored.vector("contribution_sds", len(formula.terms), NOT_NEGATIVE, gaps=True)
        separated = {
            own for own, name in zip(self.frame.formula_term, self.frame.terms, strict=True) if name in self.separated
        }
        if not separated.issuperset(np.flatnonzero(np.isnan(sds))):  # one was lost to rounding, so no share is known
            sds[:] = np.nan
        of_terms = dict(zip(map(formula.name_of, formula.terms), sds.tolist(), strict=True))
        return of_terms | {effect.term: effect.sd for effect in self.effects}

    @property
    def separated(self) -> list[str]:
        """The terms that have no finite estimate."""
        return []

    def describe(self) -> Description:
        table = coefficient_columns(self.stored, self.ratio_name)
        notes = [
            *notes_on_effects(self.stored),
            *notes_on_errors(self.stored, table),
            *notes_on_terms(self.frame, table, self.separated),
        ]
        figures = {"F" if name == "statistic" else name: self.stored.figure(name) for name in self.measures.split()}
        return Description(self.title, table, figures, notes)


class MaySeparate(Regression):
    """It also has the fields `SEPARATION`."""

    reads: ClassVar[tuple[str, ...]] = (*Regression.reads, "separated", "stand_ins")
    since: ClassVar[Mapping[str, float]] = {**Regression.since, "separated": 2, "stand_ins": 2}

    @property
    def is_fitted(self) -> bool:
        return super().is_fitted or (self.stored.has("coefficients") and self.stored.has("stand_ins"))

    @property
    def separated(self) -> list[str]:
        return self.stored.texts("separated") if self.stored.has("separated") else []

    @cached_property
    def estimates(self) -> np.ndarray:
        """A separated term has its stand-in."""
        estimates = super().estimates
        if self.separated or self.stored.has("stand_ins"):
            is_separated = np.isin(self.coefficient_names, self.separated) & np.isnan(estimates)
            if list(itertools.compress(self.coefficient_names, is_separated)) != self.separated:
                raise self.stored.wrong("separated", "terms that have no estimate, in their order")
            estimates[is_separated] = self.stored.vector("stand_ins", len(self.separated))
        return estimates


class YesOrNo(MaySeparate, GivesChances):
    """A regression whose mean is the chance of yes."""

    @property
    def explained_classes(self) -> list[Any]:
        return [False, True]

    def log_chances(self, given: list[Column]) -> Scorer:
        return log_chances_from(self.eta_scorer(given), self.link).with_notes(pa.array([False, True]))


class PredictsMean(Regression):
    """And not a class."""


class Staircase(NamedTuple):
    """A mean as a base, plus for each step its height times the link's mean at eta less its threshold."""

    base: float
    thresholds: np.ndarray
    heights: np.ndarray


class HasCovariance(Regression):
    """It also has the fields `UNCERTAINTY`, and `TESTED` coefficients.

    Its parameters are the constant, even if it has none, then the slopes, and last any of its own.
    """

    tests_by_f: ClassVar[bool] = False  # and not by chi-square

    @property
    def parameters(self) -> np.ndarray:
        return self.constant_and_slopes

    @property
    def staircase(self) -> Staircase:
        """Its thresholds, if they are estimated, are the last parameters."""
        return Staircase(0, np.zeros(1), np.ones(1))

    def _for_each_parameter(self, of_coefficients: np.ndarray) -> np.ndarray:
        before = len(self.constant_and_slopes) - len(of_coefficients)
        return np.pad(of_coefficients, (before, len(self.parameters) - len(self.constant_and_slopes)))

    @property
    def is_collinear(self) -> np.ndarray:
        return self._for_each_parameter(np.isnan(self.estimates))

    @property
    def lacks_error(self) -> np.ndarray:
        """For each parameter: whether it is separated, or rests on one cluster or row."""
        return self._for_each_parameter(np.isnan(self.coefficient_column("std_error")) & ~np.isnan(self.estimates))

    def df_of(self, contrasts: np.ndarray) -> float:
        """Of the test that some weighted sums of the parameters, one in each row, are all 0."""
        return self.stored.figure("df_tests")

    def dfs_of_each(self, contrasts: np.ndarray) -> np.ndarray:
        """The same for each row alone."""
        return np.full(len(contrasts), self.stored.figure("df_tests"))

    def root(self, name: str = "covariance_root") -> np.ndarray:
        """A stored triangular matrix, which is NaN if the field is NULL."""
        if not self.stored.has("se"):
            raise WrongCall(
                "model.se is absent, so it was stored without its covariance, by an earlier release. Fit it again."
            )
        width = len(self.parameters)
        return stored_root(self.stored, name, width) if self.stored.has(name) else np.full((width, width), np.nan)

    @property
    def is_robust(self) -> bool:
        return self.stored.has("se") and self.stored.text("se") != "classic"


class HasIntervals(HasCovariance, PredictsMean):
    @property
    def noise_sd(self) -> float | None:
        """How far a new value with a weight of 1 strays from its mean, if that is normally distributed."""
        return None


class HasResiduals(HasIntervals):
    """With robust errors, it also has a `leverage_root`."""

    family: type[Family]
    outcomes: Domain = ANY_NUMBER  # the values that y may have
    has_deviance_residuals: ClassVar[bool] = True  # and not y less its mean

    @property
    def dispersion(self) -> float:
        raise NotImplementedError

    @property
    def theta(self) -> float:
        """Of a negative binomial."""
        return np.nan

    @property
    def has_exposure(self) -> bool:
        return False

    def leverage_root(self) -> np.ndarray:
        """The root of the inverse of X'WX."""
        if not self.is_robust:
            return self.root() / np.sqrt(self.dispersion)
        if self.stored.has("covariance_root") and not self.stored.has("leverage_root"):
            raise WrongCall("model.leverage_root is absent, as in a robust model of an earlier release. Fit it again.")
        return self.root("leverage_root")


class HasLikelihood(Regression):
    """Two such models of the same rows can be compared by how well they fit."""

    same_setting: ClassVar[tuple[str, ...]] = ()  # the fields that must be equal for that
    same_rows: tuple[str, ...] = ()  # the figures that do not depend on the terms, but for the intercept

    def check_includes(self, smaller: "HasLikelihood") -> None:
        """Raise for any reason of the kind's own that a smaller model cannot be tested against this one."""

    @property
    def is_penalized(self) -> bool:
        return False

    @property
    def estimated_dispersion(self) -> float | None:
        """None if it is known, so that the test is by chi-square and not by F."""
        return None

    @property
    def misfit(self) -> float:
        """What the test compares."""
        return -2 * self.stored.figure("log_likelihood")
