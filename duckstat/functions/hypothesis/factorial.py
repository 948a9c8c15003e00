"""ANOVA with several factors or outcomes

These stream: memory grows with the cells, which are the combinations of labels, and not with the rows. The terms
may have 2,000 levels in all, counting each combination in an interaction.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from duckstat.declare import (
    F_TEST,
    GRP,
    VARCHAR,
    Cells,
    Column,
    Columns,
    CoMoments,
    Constant,
    Factor,
    Flag,
    Given,
    PerLabel,
    Products,
    Rows,
    Struct,
    Table,
    WrongCall,
    X,
    aggregate,
    rows_of,
    whole_numbers,
)
from duckstat.declare.extending import Call
from duckstat.functions.hypothesis.design import MOST_INDICATORS, Design, Effect
from duckstat.modelling import FORMULA, Terms
from duckstat.modelling.formula import Formula
from duckstat.modelling.layout import Layout
from duckstat.modelling.predictors import Predictors
from duckstat.numerics.inference import f_result, f_test_of_squares, ratio
from duckstat.numerics.matrices import inverse_root

MOST_INTERACTING = 6


@dataclass(frozen=True, kw_only=True)
class _Factors(Predictors):
    def boolean_needs_levels(self, call: Call, layout: Layout, place: int) -> bool:
        """Type 3 would test what interacts with a number where that is 0, and not on average."""
        interacts = any(place in term and len(term) > 1 for term in layout.formula.terms)
        return super().boolean_needs_levels(call, layout, place) or (interacts and call.values["ss_type"] not in (1, 2))


FACTORS = _Factors("factors", labels="all", doc="A STRUCT of label columns or, with `formula`, a whole row.")
COVARIATES = Columns("covariates", None, doc="A STRUCT of numeric columns to adjust for.")
OUTCOMES = Columns("outcomes", doc="A STRUCT of the measured columns.")
SS_TYPE = Constant("ss_type", 2, domain=whole_numbers(1, 3), doc="The type of the sums of squares.")
INTERACTIONS = Flag("interactions", True, doc="Whether to include every interaction of the factors.")
ANOVA_TABLE = Table("term ss df statistic p_value effect_size")


def _combinations(factors: Sequence[Factor], rows: slice) -> np.ndarray:
    return np.unique([factor.codes[rows] for factor in factors], axis=1, return_inverse=True)[1].ravel()


def _listed_effects(factors: list[Factor], rows: slice, covariates: list[Column], interactions: bool) -> list[Effect]:
    highest_order = len(factors) if interactions else 1
    terms = [term for order in range(1, highest_order + 1) for term in itertools.combinations(factors, order)]
    effects = []
    for term in terms:
        names = [factor.name for factor in term]
        effects.append(Effect(":".join(names), frozenset(names), levels=_combinations(term, rows)))
    for place, column in enumerate(covariates):
        effects.append(Effect(column.name, frozenset(), frozenset([column.name]), sources=(place,)))
    return effects


def _formula_effects(factors: list[Factor], rows: slice, layout: Layout) -> list[Effect]:
    formula = layout.formula
    effects = []
    for number, term in enumerate(formula.terms):
        slots = [slot for slot in layout.slots if slot.term == number]
        own = [factors[factor] for factor in slots[0].factors]
        effects.append(
            Effect(
                formula.name_of(term),
                frozenset(formula.variables[place].name for place in term if place in layout.factors),
                frozenset(formula.variables[place].name for place in term if place in layout.numbers),
                _combinations(own, rows) if own else None,
                tuple(layout.values.index(slot.powers) for slot in slots if slot.powers),
            )
        )
    return effects


def _designs(
    cells: Cells[Products], effects: Callable[[list[Factor], slice], list[Effect]], outcomes: int = 1
) -> Iterator[Design | None]:
    for rows in cells.slices():
        design = Design(cells.states[rows], effects(cells.factors, rows), outcomes) if rows.stop > rows.start else None
        yield design if design and design.is_defined else None


def _anova_table(design: Design, ss_type: int) -> Rows:
    effects = [design.explained_by(number, ss_type) for number in range(len(design.effects))]
    ss = np.array([np.sum(effect**2) for effect in effects])
    df = np.array([len(effect) for effect in effects])
    rss = np.sum(design.residuals**2)
    tests = f_test_of_squares(ss, df, rss, design.df_resid)
    eta_squared = np.where(df > 0, ratio(ss, ss + rss), np.nan)
    columns = {"term": [each.name for each in design.effects], "ss": ss, "df": df, "effect_size": eta_squared}
    terms = rows_of(columns | {"statistic": tests["statistic"], "p_value": tests["p_value"]})
    return [*terms, {"term": "residual", "ss": rss, "df": design.df_resid}]


def _check_names(factors: list[Column], covariates: list[Column], interactions: bool) -> None:
    if shared := {column.name for column in factors} & {column.name for column in covariates}:
        raise WrongCall(f"{shared.pop()} is both a factor and a covariate. Leave one out, or rename it.")
    if interactions and len(factors) > MOST_INTERACTING:
        raise WrongCall(
            f"factors has {len(factors)} columns, but the limit with interactions is {MOST_INTERACTING}. "
            "Pass interactions := false."
        )


def _check_terms(factors: Terms, covariates: list[Column], interactions: bool, formula: Formula | None) -> None:
    if formula is None:
        _check_names(factors.labels, covariates, interactions)
    elif covariates or not interactions:
        raise WrongCall("formula says which terms there are, so leave out covariates and interactions.")
    elif not factors.labels or not formula.intercept:
        raise WrongCall(
            "formula must have a factor, and keep the intercept. For a label that is a number, write factor(x)."
        )


@aggregate(
    X, FACTORS, COVARIATES, SS_TYPE, INTERACTIONS, FORMULA,
    state=lambda factors: PerLabel(Given(factors.labels), keep=CoMoments(Given(factors.values), COVARIATES, X)),
    returns=ANOVA_TABLE,
    check=_check_terms,
)  # fmt: skip
def anova_nway(
    cells: Cells[Products],
    factors: Terms,
    covariates: list[Column],
    ss_type: int,
    interactions: bool,
    formula: Formula | None,
) -> list[Rows | None]:
    """The ANOVA table of several factors: main effects, interactions such as `a:b`, covariates, then `residual`.

    Type 1 adjusts each term for those above it, type 2 for all that do not contain it, and type 3 for all others,
    as with sum-to-zero contrasts. Empty cells reduce the degrees of freedom. The effect size is partial eta squared.

    A `formula` such as `'block + n*p*k'` chooses the terms. As in R, a number in it is a covariate unless it stands in
    `factor()`.

    Example:
        SELECT anova_nway(y, struct_pack(a, b))
        FROM (SELECT i % 2 AS a, i % 3 AS b, i % 5 + 2 * a + b AS y FROM range(20) t(i))
    """
    effects = partial(_listed_effects, covariates=covariates, interactions=interactions)
    designs = _designs(cells, effects if formula is None else partial(_formula_effects, layout=factors.layout))
    return [_anova_table(design, ss_type) if design else None for design in designs]


@aggregate(
    X, GRP, Columns("covariates", doc=COVARIATES.doc),
    state=PerLabel(GRP, keep=CoMoments(COVARIATES, X), most=MOST_INDICATORS),
    returns=ANOVA_TABLE,
    check=lambda grp, covariates: _check_names(grp, covariates, False),
)  # fmt: skip
def ancova(cells: Cells[Products], covariates: list[Column]) -> list[Rows | None]:
    """Analysis of covariance: the table of `anova_nway` for one factor, whose row `grp` comes first.

    Example:
        SELECT ancova(y, arm, struct_pack(age))
        FROM (SELECT i % 2 AS arm, 20 + i AS age, i % 5 + 2 * arm + age / 4 AS y FROM range(20) t(i))
    """
    designs = _designs(cells, partial(_listed_effects, covariates=covariates, interactions=False))
    return [_anova_table(design, 2) if design else None for design in designs]


def _multivariate_tests(design: Design) -> Rows:
    effect = design.explained_by(0, 2)
    v = design.df_resid
    q, p = np.array(effect.shape, float)
    whiten = inverse_root(design.residuals.T @ design.residuals) if q and v >= p else None
    roots = np.array([np.nan]) if whiten is None else np.linalg.svd(effect @ whiten.T, compute_uv=False) ** 2
    s = min(p, q)
    m = (abs(p - q) - 1) / 2
    n = (v - p - 1) / 2
    r = max(p, q)
    log_wilks = -np.log1p(roots).sum()
    pillai = np.sum(roots / (1 + roots))
    hotelling = roots.sum()
    roy = roots.max()

    t = np.sqrt((p**2 * q**2 - 4) / (p**2 + q**2 - 5)) if p**2 + q**2 > 5 else 1  # Rao
    if n > 0:  # McKeon
        b = (p + 2 * n) * (q + 2 * n) / (2 * (2 * n + 1) * (n - 1))
        hotelling_df = p * q, 4 + (p * q + 2) / (b - 1)
        hotelling_odds = hotelling * 2 * n / (hotelling_df[1] - 2)
    else:  # Pillai and Samson
        hotelling_df = (s * (2 * m + s + 1), 2 * (s * n + 1))
        hotelling_odds = hotelling / s
    estimate, odds, df, df_resid = np.transpose(
        [
            (np.exp(log_wilks), np.expm1(-log_wilks / t), p * q, (v - (p - q + 1) / 2) * t - (p * q - 2) / 2),
            (pillai, pillai / np.sum(1 / (1 + roots)), s * (2 * m + s + 1), s * (2 * n + s + 1)),
            (hotelling, hotelling_odds, *hotelling_df),
            (roy, roy, r, v - r + q),
        ]
    )
    methods = {"method": ["wilks", "pillai", "hotelling", "roy"], "estimate": estimate}
    return rows_of(methods | f_result(odds * df_resid / df, df, df_resid))


@aggregate(
    OUTCOMES, GRP, COVARIATES,
    state=PerLabel(GRP, keep=CoMoments(COVARIATES, OUTCOMES), most=MOST_INDICATORS),
    returns=Table(Struct(method=VARCHAR), "estimate", F_TEST),
    check=lambda grp, covariates: _check_names(grp, covariates, False),
)  # fmt: skip
def manova(cells: Cells[Products], outcomes: list[Column], covariates: list[Column]) -> list[Rows | None]:
    """Whether groups differ on several outcomes at once; with covariates, a MANCOVA.

    Each row's estimate is Wilks's lambda, Pillai's trace, the Hotelling-Lawley trace or Roy's root, and its
    statistic the F approximation that SAS and statsmodels use. Roy's p-value is a lower bound.

    Example:
        SELECT manova(struct_pack(u, v), g) FROM (SELECT i % 3 AS g, i % 5 + g AS u, i % 7 - g AS v FROM range(30) t(i))
    """
    designs = _designs(cells, partial(_listed_effects, covariates=covariates, interactions=False), len(outcomes))
    return [_multivariate_tests(design) if design else None for design in designs]
