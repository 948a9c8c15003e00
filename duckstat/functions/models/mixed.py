"""Mixed models

Regression for rows that come in groups, each with effects of its own. Small groups borrow from the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from duckstat.accumulators.per_label import Cells
from duckstat.declare import (
    BIGINT,
    BOOLEAN,
    CONFIDENCE,
    DOUBLE,
    NOT_NEGATIVE,
    PRECISION,
    UNLIMITED,
    VARCHAR,
    Blocks,
    Choice,
    Column,
    CoMoments,
    Fields,
    Flag,
    Given,
    List,
    Lists,
    PerLabel,
    Samples,
    Struct,
    Sum,
    Table,
    Values,
    WrongCall,
    interruptible,
    labels_at,
    scalar,
    spell,
)
from duckstat.declare.extending import REQUIRED
from duckstat.functions.models.mixed_fitting import mixed_fields
from duckstat.functions.models.mixed_rows import CELL_WEIGHT, MixedRows, mixed_rows, stand_in_rows
from duckstat.functions.models.ols import log_weight
from duckstat.functions.models.satterthwaite import degrees_of_freedom, joint_degrees_of_freedom
from duckstat.modelling import (
    FORMULA,
    FRAME,
    MISSING,
    PREDICTORS,
    RESPONSE,
    TERM_MOMENTS,
    Description,
    DistinctFits,
    Frame,
    HasCovariance,
    HasLikelihood,
    MaySeparate,
    Roles,
    Scorer,
    Stored,
    Terms,
    WholeModel,
    each_group,
    linear_scorer,
    model,
)
from duckstat.modelling.absorbed import EFFECT_TABLE
from duckstat.modelling.coefficients import SEPARATION
from duckstat.modelling.description import listed, table_lines
from duckstat.modelling.regression import YesOrNo
from duckstat.modelling.row_fits import fields_without_estimates
from duckstat.modelling.scores import together
from duckstat.modelling.stored_effects import StoredEffect, level_names, stored_effects, with_slope
from duckstat.modelling.term_products import rows_with_weight
from duckstat.modelling.term_rows import sum_scorer
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.families import Family, Gaussian, Logit, Poisson
from duckstat.numerics.links import Link
from duckstat.runtime.blas import ONE_BLAS_THREAD

_FAMILIES: dict[str, type[Family]] = {"gaussian": Gaussian, "binomial": Logit, "poisson": Poisson}
_WORTH_THREADS = 20_000  # rows in a group. Smaller fits are mostly Python.


@dataclass(frozen=True)
class _FamilyName(Choice):
    is_always_constant = True  # it decides what is kept


TERMS = PREDICTORS.but(
    takes=("random", "offsets"),
    sample="struct_pack({number}, team := {id} % 4)",
    sample_formula="{a} + {b} + (1 | {label})",
    doc="A STRUCT with the formula's columns, or a whole row.",
)
MIXED_FORMULA = FORMULA.but(
    default=REQUIRED, sample="'x2 + (1 | team)'", doc="The [terms](../mixed-models.md), such as `'x + (1 | group)'`."
)
FAMILY = _FamilyName("family", "gaussian", among=tuple(_FAMILIES), sample="'poisson'", doc="The distribution of y.")
REML = Flag("reml", True, doc="For `'gaussian'`, whether to maximize the restricted likelihood.")
_WEIGHT = PRECISION.but(by_name=True, doc=f"{PRECISION.doc} For `'binomial'`, it is the number of trials.")


def _labels_and_numbers(predictors: Terms, y: list[Column]) -> tuple[list[Column], list[Column]]:
    columns = [*{column.index: column for column in predictors.columns}.values(), *y]
    return [each for each in columns if each.is_label], [each for each in columns if not each.is_label]


def _state(y: list[Column], predictors: Terms, family: str, weight: list[Column]) -> tuple[Any, ...]:
    """Crossed groupings have about as many cells as rows, so only nested ones gain from keeping cells."""
    if not predictors.random:
        raise WrongCall("formula has no random term. Add one, as in 'x + (1 | group)', or use ols or glm.")
    groupings = sorted(({each.column.lower() for each in term.grouping} for term in predictors.formula.random), key=len)
    kept: Any = Values(PREDICTORS, RESPONSE, _WEIGHT)
    if family == "gaussian" and all(each <= groupings[-1] for each in groupings):
        labels, numbers = _labels_and_numbers(predictors, y)
        kept = PerLabel(Given(labels), keep=CoMoments(Given(numbers), weight=_WEIGHT), most=UNLIMITED)
    return kept, rows_with_weight(_WEIGHT, weight), Sum(log_weight(_WEIGHT)) if weight else None


def _check_outcomes(y: np.ndarray, family: str) -> None:
    if family == "binomial":
        outside = y[(y < 0) | (y > 1)]
        allowed = "a share from 0 to 1 (give the trials as weight)"
    elif family == "poisson":
        outside = y[y < 0]
        allowed = "0 or more"
    else:
        return
    if len(outside):
        raise WrongCall(f"y is {spell(float(outside[0]))}, but must be {allowed} for the family {spell(family)}.")


def _parts(name: str) -> frozenset[str]:
    """The same for `a:b` and `B:A`."""
    return frozenset(name.lower().split(":"))


class Mixed(YesOrNo, HasCovariance, HasLikelihood):
    title = "Mixed model"
    reads = (*MaySeparate.reads, "family", "random_terms", "effects_digest")
    behind_digest = ("effects",)
    measures = "residual_sd log_likelihood aic bic"
    same_setting: ClassVar = ("family",)
    tests_by_f = True

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.link = _FAMILIES[stored.text("family", _FAMILIES)].link
        self.ratio_name = {Link.LOG: "rate_ratio", Link.LOGIT: "odds_ratio"}.get(self.link, "")

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("effects")

    @cached_property
    def random_frames(self) -> list[Frame]:
        terms = self.frame.layout.formula.random
        if len(rows := self.stored.rows("random_terms")) != len(terms):
            raise self.stored.wrong("random_terms", "those of model.formula")
        return [Frame.load(row, formula=term.formula) for row, term in zip(rows, terms, strict=True)]

    @cached_property
    def _random_columns(self) -> list[tuple[Frame, int]]:
        """For each of the stored effects, its term's frame and its column there. Column 0 is the intercept."""
        return [
            (frame, column)
            for frame in self.random_frames
            for column in range(0 if frame.intercept else 1, 1 + frame.size)
        ]

    @cached_property
    def random_effects(self) -> list[StoredEffect]:
        pairs = zip(self.frame.layout.formula.random, self.random_frames, strict=True)
        groupings = [term.grouping for term, frame in pairs for _ in range(frame.intercept + frame.size)]
        return stored_effects(self.stored, groupings, "effects")

    def _random_scorer(self, given: list[Column]) -> Scorer:
        total = sum_scorer([], given)
        for effect, (frame, column) in zip(self.random_effects, self._random_columns, strict=True):
            picks = np.eye(1 + frame.size)[column]  # coefficients that give that column's own values
            values = linear_scorer(frame, given, picks[None, 1:], picks[0])
            total = together(total, with_slope(values, effect, given))
        return total

    @property
    def has_offset(self) -> bool:
        return True

    def offset_scorer(self, given: list[Column]) -> Scorer:
        return together(super().offset_scorer(given), self._random_scorer(given))

    def contributions(self, given: list[Column]) -> Scorer:
        return together(super().contributions(given), self._random_scorer(given), name="random effects")

    @property
    def explained_classes(self) -> list[Any]:
        return super().explained_classes if self.link == Link.LOGIT else []

    def log_chances(self, given: list[Column]) -> Scorer:
        if self.link != Link.LOGIT:
            raise WrongCall(
                f"model.family is {spell(self.stored.text('family'))}, but must be 'binomial'. Use predict."
            )
        return super().log_chances(given)

    @cached_property
    def _changes(self) -> np.ndarray:
        width = len(self.parameters)
        count = self.stored.length("covariance_changes") // width**2
        return self.stored.vector("covariance_changes", count * width**2).reshape(count, width, width)

    def dfs_of_each(self, contrasts: np.ndarray) -> np.ndarray:
        return degrees_of_freedom(self.root(), self._changes, contrasts)

    def df_of(self, contrasts: np.ndarray) -> float:
        return joint_degrees_of_freedom(self.root(), self._changes, contrasts)

    @property
    def rank(self) -> int:
        return int(self.stored.number("n_parameters"))

    def check_includes(self, smaller: HasLikelihood) -> None:
        assert isinstance(smaller, Mixed)
        is_restricted = self.stored.flag("reml")
        if smaller.stored.flag("reml") != is_restricted:
            raise WrongCall("only one of the models was fitted by REML. Fit both with reml := false.")
        if is_restricted and set(map(_parts, smaller.coefficient_names)) != set(map(_parts, self.coefficient_names)):
            raise WrongCall(
                "a restricted likelihood compares only with another of the same fixed terms. Fit both with "
                "reml := false, or use term_tests."
            )
        own = self._random_parameters()
        for key, words in smaller._random_parameters().items():
            if key not in own:
                raise WrongCall(f"larger lacks smaller's {words}. Add it, or compare aic.")

    def _random_parameters(self) -> dict[tuple, str]:
        """The words for each variance and correlation, under a key that does not depend on how it was written."""
        found: dict[tuple, str] = {}
        for term, frame in zip(self.frame.layout.formula.random, self.random_frames, strict=True):
            names = ["intercept", *frame.terms] if frame.intercept else frame.terms
            for name in names:
                found[_parts(term.name), _parts(name)] = f"random {name} for {term.name}"
            for a, b in combinations(names, 2) if term.is_correlated else []:
                pair = frozenset([_parts(a), _parts(b)])
                found[_parts(term.name), pair] = f"correlation of {a} and {b} for {term.name}"
        return found

    def named_effects(self) -> Iterator[tuple[StoredEffect, str]]:
        for effect, (frame, column) in zip(self.random_effects, self._random_columns, strict=True):
            yield effect, ["intercept", *frame.terms][column]

    def _variance_lines(self) -> list[str]:
        rows = self.stored.rows("variances")
        correlations = [row.vector("correlations", row.length("correlations"), gaps=True) for row in rows]
        table: dict[str, Any] = {
            "random effect": [f"{row.text('term')} | {row.text('grp')}" for row in rows],
            "levels": [row.figure("n_levels") for row in rows],
            "sd": [row.figure("sd") for row in rows],
            "correlations": [" ".join(f"{each:.2f}" for each in own if not np.isnan(each)) for own in correlations],
        }
        return table_lines(table)

    def _singular_note(self) -> str:
        rows = self.stored.rows("variances")
        if none := [f"{row.text('term')} | {row.text('grp')}" for row in rows if row.figure("sd") == 0]:
            return (
                f"The variance of {listed(none)} is 0: those levels differ no more than chance would make them. That "
                "is a result and no failure, and the fit is the same without the term."
            )
        return (
            "The fit is singular: a variance is next to 0, or some effects are perfectly correlated. The data cannot "
            "tell them all apart. The estimates hold, but a simpler term, such as one with ||, may fit as well."
        )

    def describe(self) -> Description:
        description = super().describe()
        method = "by REML" if self.stored.flag("reml") else "by maximum likelihood"
        kind = {Link.LOG: "Poisson", Link.LOGIT: "Logistic"}.get(self.link, "Linear")
        notes = [*description.notes, *([self._singular_note()] if self.stored.flag("singular") else [])]
        return replace(description, title=f"{kind} mixed model, {method}", notes=notes, lines=self._variance_lines())


@model(
    RESPONSE, TERMS, MIXED_FORMULA, FAMILY, REML, _WEIGHT, CONFIDENCE.but(by_name=True), MISSING,
    kind=Mixed,
    state=_state,
    returns=Struct(
        Struct(
            coefficients=Table("term estimate std_error statistic df p_value ci_low ci_high"),
            variances=Table(Struct(grp=VARCHAR), "term variance sd", correlations=List(DOUBLE), n_levels=BIGINT),
        ),
        "residual_sd log_likelihood aic bic",
        Struct(converged=BOOLEAN, singular=BOOLEAN, family=VARCHAR, reml=BOOLEAN, n_parameters=BIGINT, se=VARCHAR),
        "outcome_mean", Struct(covariance_root=List(DOUBLE), covariance_changes=List(DOUBLE)), SEPARATION, FRAME,
        TERM_MOMENTS,
        Struct(
            random_terms=Table(predictors=FRAME.fields["predictors"], dates=List(VARCHAR)),
            effects_digest=BIGINT, effects=EFFECT_TABLE, effect_errors=List(List(DOUBLE)),
        ),
    ),
)  # fmt: skip
def mixed(
    kept: Samples | Cells,
    counts: np.ndarray,
    log_weights: np.ndarray | None,
    y: list[Column],
    predictors: Terms,
    family: str,
    reml: bool,
    weight: list[Column],
    confidence: float,
    threads: int,
) -> Fields:
    """A regression with random effects, as lme4's `lmer` and `glmer`. `log_likelihood` is R's `logLik`.

    For `'gaussian'`, each term has its own `df` by Satterthwaite's method, as in lmerTest. The other families have the
    logit and the log link, Laplace's approximation, and z tests. `variances` has each random effect's spread, and its
    `correlations` with those before it in its term. The fit is `singular` if a variance is 0, or if some effects
    are perfectly correlated.

    `predict` uses a known level's own effects, and 0 for a new or missing one. A linear model whose groupings are
    nested, as in `a/b`, keeps sums for each combination of labels. Any other keeps its rows. One level may have 20
    effects. The largest grouping may have any number of levels, and the others may have 5,000 effects in all.

    Example:
        SELECT mixed(y, t, 'x + (1 | shop)').variances
        FROM (SELECT i % 5 AS shop, i // 5 AS x, 2 * x + shop * shop + sin(i * i) AS y FROM range(40) r(i)) t
    """
    if isinstance(kept, Cells):
        samples = stand_in_rows(kept, *_labels_and_numbers(predictors, y), threads)
        weight = [CELL_WEIGHT]
    else:
        samples = kept
        outcomes = samples.values_of(y[0])
        if weight:
            outcomes = outcomes[samples.values_of(weight[0]) > 0]
        _check_outcomes(outcomes, family)
    log_weights = np.zeros(len(counts)) if log_weights is None else log_weights
    groups = list(mixed_rows(samples, predictors, Roles(y, weight), counts, log_weights))
    reml = reml and family == "gaussian"

    def header(rows: MixedRows) -> Fields:
        nothing = fields_without_estimates(rows.fixed.frames)
        return rows.fixed.frames.stored() | nothing | {"n": rows.n}

    fit = partial(mixed_fields, kind=_FAMILIES[family], reml=reml, confidence=confidence)
    with ONE_BLAS_THREAD:
        fields = each_group(fit, groups, threads if samples.n.mean() > _WORTH_THREADS else 1, about=header)
    return fields | {"family": family, "reml": reml, "se": "classic"}


MODEL = WholeModel("model", can=Mixed, made_by="mixed", doc="A model from `mixed`.")


def _levels_of(fitted: Mixed | None) -> Lists:
    if fitted is None:
        return Lists(np.zeros(1, np.int64), None)
    effects, names = zip(*fitted.named_effects(), strict=True)
    sizes = [len(effect.estimates) for effect in effects]
    errors = fitted.stored.items("effect_errors", len(effects))
    which = np.repeat(np.arange(len(effects)), sizes)
    table = {
        "grp": labels_at(text_array([effect.term for effect in effects]), which),
        "level": pa.concat_arrays(list(map(level_names, effects))),
        "term": labels_at(text_array(names), which),
        "estimate": np.concatenate([effect.estimates for effect in effects]),
        "std_error": np.concatenate(
            [errors.vector(str(place), size, NOT_NEGATIVE) for place, size in enumerate(sizes, 1)]
        ),
    }
    return Lists(np.array([len(which)]), table)


@scalar(MODEL, returns=Table(Struct(grp=VARCHAR, level=VARCHAR), "term estimate std_error"))
def random_effects(_: np.ndarray, model: DistinctFits) -> Blocks:
    """How far each level lies from the population, on the scale of the link. A level with few rows is shrunk toward 0.

    These are lme4's `ranef`. `std_error` is the spread that the data leave, if the fixed terms and the variances are
    taken as known.

    Example:
        SELECT unnest(random_effects(mixed(y, t, 'x + (1 | shop)')), recursive := true)
        FROM (SELECT i % 5 AS shop, i // 5 AS x, 2 * x + shop * shop + sin(i * i) AS y FROM range(40) r(i)) t
    """
    return Blocks([(1, _levels_of(MODEL.fitted(each))) for each in interruptible(model.fits)], model.which)
