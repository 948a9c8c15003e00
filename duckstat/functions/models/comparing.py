"""Comparing models

Whether more terms explain more.
"""

import numpy as np

from duckstat.declare import Struct, WrongCall, interruptible, scalar, spell
from duckstat.modelling import DistinctFits, HasCovariance, HasLikelihood, Stored, WholeModel
from duckstat.modelling.description import as_text
from duckstat.modelling.formula import Variable
from duckstat.modelling.layout import Layout
from duckstat.modelling.wald import joint_test, selecting
from duckstat.numerics.inference import chi2_result, f_result, ratio
from duckstat.numerics.libraries import special

SMALLER = WholeModel(
    "smaller",
    can=HasLikelihood,
    sample="ols({number}, struct_pack({number}))",
    doc="A model from a fit by least squares or likelihood, such as `ols`, `glm` or `cox`.",
)
LARGER = SMALLER.but(
    name="larger",
    sample="ols({number}, struct_pack({number}, {number}))",
    doc="A model of the same kind and rows, with more terms.",
)


def _is_poisson_in_negative_binomial(smaller: HasLikelihood, larger: HasLikelihood) -> bool:
    families = [model.stored.text("family") for model in (smaller, larger) if "family" in model.same_setting]
    if families == ["negative_binomial", "poisson"]:
        raise WrongCall("smaller is negative binomial and larger is Poisson, which it includes. Swap them.")
    return families == ["poisson", "negative_binomial"]


def _check_comparable(inner: HasLikelihood, outer: HasLikelihood) -> None:
    smaller = inner.stored
    larger = outer.stored
    for name in ("kind", *outer.same_setting):
        if name == "family" and _is_poisson_in_negative_binomial(inner, outer):
            continue
        if (a := smaller.text(name)) != (b := larger.text(name)):
            raise WrongCall(f"the models' {name} is {spell(a)} and {spell(b)}, but must be the same.")
    rows = [model.figure("n") for model in (smaller, larger)]
    if rows[0] != rows[1]:
        raise WrongCall(
            f"the models were fitted on different rows, {as_text(rows[0])} and {as_text(rows[1])}. "
            "A gap in a predictor drops its row, so fit both on the rows that the larger one can use."
        )
    means = [model.figure("outcome_mean") for model in (smaller, larger)]
    if abs(means[0] - means[1]) > 1e-10 * max(
        np.abs(means).max(), np.sqrt(np.nan_to_num(inner.estimated_dispersion or 0))
    ):
        raise WrongCall(f"the models were fitted on different rows, outcomes or weights: y's mean is {spell(means)}.")
    for model in (inner, outer):
        if model.is_penalized:
            raise WrongCall("a model is penalized, so it has no test. Fit both without alpha.")


def _check_same_null_model(smaller: HasLikelihood, larger: HasLikelihood) -> None:
    """Fits of the same outcomes agree once their terms are left out."""
    for name in larger.same_rows:
        a = smaller.stored.figure(name)
        b = larger.stored.figure(name)
        if abs(a - b) > 1e-6 * max(abs(a), abs(b), 1):
            raise WrongCall(
                f"the models were fitted on different outcomes, weights or exposures: {name} is {spell([a, b])}."
            )


def _powers_of(variable: Variable) -> list[str]:
    return [f"i({variable.column.lower()}^{power})" for power in range(2, variable.degree + 1)]


def _includes(larger: Layout, outer_place: int, smaller: Layout, inner_place: int) -> bool:
    """Whether one variable can fit whatever another can, as a factor or a curve can fit a line."""
    outer = larger.formula.variables[outer_place]
    inner = smaller.formula.variables[inner_place]
    if outer.column.lower() != inner.column.lower():
        return outer.function == "poly" and inner.column.lower() in _powers_of(outer)
    if outer_place in larger.factors:
        return True
    if inner_place in smaller.factors:
        return False
    if outer.function == "ns" and not inner.function:
        return True
    if "ns" in (outer.function, inner.function):  # whose knots are quantiles
        return outer.function == inner.function and outer.degree % inner.degree == 0
    are_powers = {outer.function, inner.function} <= {"", "poly"}
    return (
        outer.degree >= inner.degree
        if are_powers
        else outer.function.replace("log", "ln") == inner.function.replace("log", "ln")
    )


def _check_nested(smaller: Layout, larger: Layout) -> None:
    def covers(outer_term: tuple[int, ...], term: tuple[int, ...]) -> bool:
        return all(any(_includes(larger, outer, smaller, inner) for outer in outer_term) for inner in term)

    for term in smaller.formula.terms:
        if not any(covers(outer_term, term) for outer_term in larger.formula.terms):
            raise WrongCall(
                f"larger lacks smaller's term {smaller.formula.name_of(term)}, but must have all of them. "
                "Add it, even if it is collinear, or compare the models' aic."
            )


def _needs_walds_test(model: HasLikelihood) -> bool:
    return isinstance(model, HasCovariance) and (model.is_robust or model.frame.layout.formula.first_stage is not None)


def _walds_test(smaller: HasLikelihood, larger: HasLikelihood) -> dict[str, float]:
    assert isinstance(larger, HasCovariance)
    if not _needs_walds_test(larger):
        raise WrongCall("smaller has robust errors, but the test is by those of larger. Give both the same.")
    if smaller.rank > larger.rank:
        raise WrongCall(f"smaller has {smaller.rank - larger.rank} more coefficients than larger. Swap them.")
    shared = {frozenset(name.lower().split(":")) for name in smaller.coefficient_names}
    own = [frozenset(name.lower().split(":")) for name in larger.coefficient_names]
    if smaller.frame.intercept != larger.frame.intercept or not shared <= set(own):
        raise WrongCall(
            "under robust errors, larger must have each of smaller's coefficients by name. Write those terms alike in "
            "both formulas."
        )
    is_added = np.array([name not in shared for name in own[len(own) - larger.frame.size :]], bool)
    return joint_test(larger, selecting(larger, is_added))


def _test_at_the_edge(smaller: HasLikelihood, larger: HasLikelihood, gain: float, added_terms: int) -> dict[str, float]:
    """Poisson's variance is the least that a negative binomial can have, so half of the time nothing is gained."""
    if _needs_walds_test(smaller) or _needs_walds_test(larger):
        raise WrongCall("Poisson and negative binomial are compared by their likelihoods. Leave out se and cluster.")
    statistic = gain if gain > 1e-8 else 0.0
    tails = [special.chdtrc(df, statistic) if df else float(statistic == 0) for df in (added_terms, added_terms + 1)]
    return {"statistic": statistic, "df": added_terms + 1, "p_value": sum(tails) / 2}


def _compare(stored_smaller: Stored | None, stored_larger: Stored | None) -> dict[str, float] | None:
    if stored_smaller is None or stored_larger is None:
        return None
    smaller = SMALLER.load(stored_smaller)
    larger = LARGER.load(stored_larger)
    _check_comparable(smaller, larger)
    if not smaller.is_fitted or not larger.is_fitted:
        return {}
    if smaller.rank <= larger.rank:
        larger.check_includes(smaller)
    formulas = [model.frame.layout.formula for model in (smaller, larger)]
    if len({frozenset(map(str.lower, formula.absorbed_names)) for formula in formulas}) > 1:
        raise WrongCall("the models absorb different effects, but must absorb the same.")
    if len({frozenset(each.column.lower() for each in formula.offsets + formula.strata) for formula in formulas}) > 1:
        raise WrongCall("the models have different offsets or strata, but must have the same.")
    is_overdispersed = _is_poisson_in_negative_binomial(smaller, larger)
    if not is_overdispersed and (_needs_walds_test(smaller) or _needs_walds_test(larger)):
        return _walds_test(smaller, larger)
    if smaller.frame.intercept == larger.frame.intercept and not is_overdispersed:
        _check_same_null_model(smaller, larger)
    df = larger.rank - smaller.rank
    gain = smaller.misfit - larger.misfit
    if df < 0:
        raise WrongCall(f"smaller has {-df} more coefficients than larger. Swap them.")
    _check_nested(smaller.frame.layout, larger.frame.layout)
    if df > 0 and gain < -1e-6 * abs(smaller.misfit):
        raise WrongCall("larger fits worse than smaller, so its terms do not include the smaller one's, as they must.")
    if is_overdispersed:
        return _test_at_the_edge(smaller, larger, gain, df)
    if (dispersion := larger.estimated_dispersion) is None:
        test = chi2_result(np.array(gain), np.array(df))
    else:
        df_resid = np.array(larger.stored.figure("df_resid"))
        test = f_result(ratio(ratio(max(gain, 0), df), dispersion), np.array(df), df_resid)
    return {name: float(test[name]) for name in ("statistic", "df", "p_value")}


@scalar(SMALLER, LARGER, returns=Struct("statistic df p_value"))
def compare_models(_: np.ndarray, smaller: DistinctFits, larger: DistinctFits) -> list[dict[str, float] | None]:
    """The test of the terms that a larger model adds, as R's `anova` of the two.

    It is the F test for `ols` and for families that estimate a dispersion, and otherwise the likelihood-ratio test.
    With robust errors or instruments it is Wald's, under the larger model's errors. A Poisson `glm` may be compared
    with a negative binomial one, and any model with its own null, whose formula is `'1'`.

    Fits that differ in their number of rows or their outcomes are an error, and so is a term that only `smaller` has.

    Example:
        SELECT compare_models(ols(y, t, formula := 'x'), ols(y, t, formula := 'poly(x, 2)'))
        FROM (SELECT i AS x, i * i + i % 3 AS y FROM range(8) r(i)) t
    """
    pairs = list(zip(smaller.which.tolist(), larger.which.tolist(), strict=True))
    tests = {(a, b): _compare(smaller.fits[a], larger.fits[b]) for a, b in interruptible(set(pairs))}
    return [tests[pair] for pair in pairs]
