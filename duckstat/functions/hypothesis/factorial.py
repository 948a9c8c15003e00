"""ANOVA with several factors or outcomes

These stream: memory grows with the cells, which are the combinations of labels, and not with the rows. The terms
may have 2,000 levels in all, counting each combination in an interaction.
"""

import itertools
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
    Fields,
    Flag,
    Given,
    Lists,
    PerLabel,
    Products,
    Struct,
    Table,
    WrongCall,
    X,
    aggregate,
    equal_lists,
    interruptible,
    whole_numbers,
)
from duckstat.declare.aggregates import Reviser
from duckstat.declare.extending import Call
from duckstat.functions.hypothesis.design import MOST_INDICATORS, Effect, Part, designs, levels_of
from duckstat.modelling import FORMULA, Terms
from duckstat.modelling.formula import Formula
from duckstat.modelling.layout import Layout
from duckstat.modelling.predictors import Predictors
from duckstat.modelling.revising import without_outcome
from duckstat.numerics.inference import f_result, f_test_of_squares, ratio
from duckstat.numerics.matrices import inverse_roots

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


def _listed_effects(cells: Cells[Products], covariates: list[Column], interactions: bool = False) -> list[Effect]:
    factors = cells.factors
    highest_order = len(factors) if interactions else 1
    terms = [term for order in range(1, highest_order + 1) for term in itertools.combinations(factors, order)]
    effects = []
    for term in terms:
        names = [factor.name for factor in term]
        effects.append(Effect(":".join(names), frozenset(names), levels=levels_of(cells, term)))
    for place, column in enumerate(covariates):
        effects.append(Effect(column.name, frozenset(), frozenset([column.name]), sources=(place,)))
    return effects


def _formula_effects(cells: Cells[Products], layout: Layout) -> list[Effect]:
    formula = layout.formula
    effects = []
    for number, term in enumerate(formula.terms):
        slots = [slot for slot in layout.slots if slot.term == number]
        own = [cells.factors[factor] for factor in slots[0].factors]
        effects.append(
            Effect(
                formula.name_of(term),
                frozenset(formula.variables[place].name for place in term if place in layout.factors),
                frozenset(formula.variables[place].name for place in term if place in layout.numbers),
                levels_of(cells, own) if own else None,
                tuple(layout.values.index(slot.powers) for slot in slots if slot.powers),
            )
        )
    return effects


def _tables(is_fitted: np.ndarray, key: str, names: list[str], columns: Fields) -> Lists:
    """A table for each group that was fitted, with a row for each name. `columns` have a row for every group."""
    rows = {name: column[is_fitted].ravel() for name, column in columns.items()}
    return equal_lists(len(names), is_fitted, {key: names * is_fitted.sum()} | rows)


def _anova_tables(cells: Cells[Products], effects: list[Effect], ss_type: int) -> Lists:
    ss = np.full((len(cells.sizes), len(effects) + 1), np.nan)  # the last column is the residual's
    df = ss.copy()
    for design in designs(cells, effects):
        for number in interruptible(range(len(effects) + 1)):
            part = design.explained_by(number, ss_type) if number < len(effects) else design.residual
            ss[design.groups, number] = part.ss
            df[design.groups, number] = part.df
    rss = ss[:, -1:]
    explained = np.where(df > 0, ss, np.nan)
    explained[:, -1] = np.nan
    tests = f_test_of_squares(explained, df, rss, df[:, -1:])
    columns = {
        "ss": ss,
        "df": df,
        "statistic": tests["statistic"],
        "p_value": tests["p_value"],
        "effect_size": ratio(explained, explained + rss),
    }
    return _tables(~np.isnan(df[:, -1]), "term", [*(effect.name for effect in effects), "residual"], columns)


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


def _reviser(factors: Terms) -> Reviser | None:
    if not factors.formula.dotted_text:
        return None
    return partial(without_outcome, terms_name=FACTORS.name, outcome_names=(X.name,), takes_renamed=False)


@aggregate(
    X, FACTORS, COVARIATES, SS_TYPE, INTERACTIONS, FORMULA,
    state=lambda factors: PerLabel(Given(factors.labels), keep=CoMoments(Given(factors.values), COVARIATES, X)),
    returns=ANOVA_TABLE,
    check=_check_terms,
    reviser=_reviser,
)  # fmt: skip
def anova_nway(
    cells: Cells[Products],
    factors: Terms,
    covariates: list[Column],
    ss_type: int,
    interactions: bool,
    formula: Formula | None,
) -> Lists:
    """The ANOVA table of several factors: main effects, interactions such as `a:b`, covariates, then `residual`.

    Type 1 adjusts each term for those above it, type 2 for all that do not contain it, and type 3 for all others,
    as with sum-to-zero contrasts. Empty cells reduce the degrees of freedom. The effect size is partial eta squared.

    A `formula` such as `'block + n*p*k'` chooses the terms. As in R, a number in it is a covariate unless it stands in
    `factor()`.

    Example:
        SELECT anova_nway(y, struct_pack(a, b))
        FROM (SELECT i % 2 AS a, i % 3 AS b, i % 5 + 2 * a + b AS y FROM range(20) t(i))
    """
    if formula is None:
        return _anova_tables(cells, _listed_effects(cells, covariates, interactions), ss_type)
    return _anova_tables(cells, _formula_effects(cells, factors.layout), ss_type)


@aggregate(
    X, GRP, Columns("covariates", doc=COVARIATES.doc),
    state=PerLabel(GRP, keep=CoMoments(COVARIATES, X), most=MOST_INDICATORS),
    returns=ANOVA_TABLE,
    check=lambda grp, covariates: _check_names(grp, covariates, False),
)  # fmt: skip
def ancova(cells: Cells[Products], covariates: list[Column]) -> Lists:
    """Analysis of covariance: the table of `anova_nway` for one factor, whose row `grp` comes first.

    Example:
        SELECT ancova(y, arm, struct_pack(age))
        FROM (SELECT i % 2 AS arm, 20 + i AS age, i % 5 + 2 * arm + age / 4 AS y FROM range(20) t(i))
    """
    return _anova_tables(cells, _listed_effects(cells, covariates), 2)


def _roots(effect: Part, residual: Part) -> np.ndarray:
    """The eigenvalues of E⁻¹H, largest first, where H and E are the parts' sums of products. NaN if E is singular."""
    p = residual.columns.shape[2]
    whiten, is_kept = inverse_roots(residual.columns.mT @ residual.columns)
    roots = np.linalg.svd(effect.columns @ whiten.mT, compute_uv=False) ** 2
    is_defined = is_kept.all(axis=1) & (effect.df > 0) & (residual.df >= p)
    return np.where(is_defined[:, None], roots, np.nan)


def _multivariate_tests(roots: np.ndarray, q: np.ndarray, v: np.ndarray) -> Fields:
    """A column for each method. There are p outcomes, the effect has q degrees of freedom, and the residual v."""
    p = roots.shape[1]
    s = np.minimum(p, q)
    m = (np.abs(p - q) - 1) / 2
    n = (v - p - 1) / 2
    r = np.maximum(p, q)
    counts = np.arange(p) < np.maximum(s, 1)[:, None]  # the other roots are 0, but for rounding

    log_wilks = -np.sum(np.log1p(roots), axis=1, where=counts)
    t = np.where(p**2 + q**2 > 5, np.sqrt((p**2 * q**2 - 4) / (p**2 + q**2 - 5)), 1)  # Rao
    wilks = np.exp(log_wilks), np.expm1(-log_wilks / t), p * q, (v - (p - q + 1) / 2) * t - (p * q - 2) / 2

    trace = np.sum(roots / (1 + roots), axis=1, where=counts)
    rest = np.sum(1 / (1 + roots), axis=1, where=counts)
    pillai = trace, trace / rest, s * (2 * m + s + 1), s * (2 * n + s + 1)

    total = np.sum(roots, axis=1, where=counts)
    b = (p + 2 * n) * (q + 2 * n) / (2 * (2 * n + 1) * (n - 1))
    mckeon_df = 4 + (p * q + 2) / (b - 1)
    mckeon = total, total * 2 * n / (mckeon_df - 2), p * q, mckeon_df
    pillai_and_samson = total, total / s, s * (2 * m + s + 1), 2 * (s * n + 1)
    hotelling = np.where(n > 0, mckeon, pillai_and_samson)

    roy = roots[:, 0], roots[:, 0], r, v - r + q

    estimate, odds, df, df_resid = np.dstack([wilks, pillai, hotelling, roy])
    return {"estimate": estimate} | f_result(odds * df_resid / df, df, df_resid)


@aggregate(
    OUTCOMES, GRP, COVARIATES,
    state=PerLabel(GRP, keep=CoMoments(COVARIATES, OUTCOMES), most=MOST_INDICATORS),
    returns=Table(Struct(method=VARCHAR), "estimate", F_TEST),
    check=lambda grp, covariates: _check_names(grp, covariates, False),
)  # fmt: skip
def manova(cells: Cells[Products], outcomes: list[Column], covariates: list[Column]) -> Lists:
    """Whether groups differ on several outcomes at once; with covariates, a MANCOVA.

    Each row's estimate is Wilks's lambda, Pillai's trace, the Hotelling-Lawley trace or Roy's root, and its
    statistic the F approximation that SAS and statsmodels use. Roy's p-value is a lower bound.

    Example:
        SELECT manova(struct_pack(u, v), g) FROM (SELECT i % 3 AS g, i % 5 + g AS u, i % 7 - g AS v FROM range(30) t(i))
    """
    roots = np.full((len(cells.sizes), len(outcomes)), np.nan)
    df = np.full(len(roots), np.nan)
    df_resid = df.copy()
    for design in designs(cells, _listed_effects(cells, covariates), len(outcomes)):
        effect = design.explained_by(0, 2)
        roots[design.groups] = _roots(effect, design.residual)
        df[design.groups] = effect.df
        df_resid[design.groups] = design.residual.df
    tests = _multivariate_tests(roots, df, df_resid)
    return _tables(~np.isnan(df), "method", ["wilks", "pillai", "hotelling", "roy"], tests)
