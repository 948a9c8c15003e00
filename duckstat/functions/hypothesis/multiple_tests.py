"""Many tests

Among twenty tests of nothing, one is significant at 5%. Adjusted p-values allow for that.
"""

import numpy as np

from duckstat.declare import (
    DOUBLE,
    PROBABILITY,
    Choice,
    Column,
    Fields,
    List,
    Lists,
    Needs,
    Number,
    Samples,
    Struct,
    Values,
    aggregate,
    interruptible,
    transform,
)
from duckstat.declare.lookups import exact_lookup
from duckstat.declare.transforms import REDRAWN
from duckstat.modelling import Fit, Scorer, Stored, applies_fit

P = Number("p", domain=PROBABILITY, doc="A p-value.")
METHOD = Choice(
    "method",
    "holm",
    among=("holm", "hochberg", "bonferroni", "bh", "by"),
    doc="The first three bound the chance of any false finding; the last two, the expected share of false ones.",
)
ADJUST = METHOD.but(name="adjust", doc="How `p_adjusted` is found, as in `p_adjust`.")
FAMILY = Fit("fit", made_by="p_adjust_fit", fields=("p", "adjusted"))


def _adjust(p: np.ndarray, method: str) -> np.ndarray:
    """Of sorted p-values. A family may be large, so each step works in place."""
    m = len(p)
    if method == "bonferroni":
        adjusted = np.full(m, float(m))
    elif method in ("holm", "hochberg"):
        adjusted = np.arange(m, 0, -1, dtype=float)
    else:
        adjusted = np.arange(1.0, m + 1)
        np.divide(m, adjusted, out=adjusted)
        if method == "by":
            adjusted *= adjusted.sum() / max(m, 1)  # 1 + 1/2 + ... + 1/m
    adjusted *= p
    if method == "holm":
        np.maximum.accumulate(adjusted, out=adjusted)
    else:
        np.minimum.accumulate(adjusted[::-1], out=adjusted[::-1])
    return np.minimum(adjusted, 1, out=adjusted)


def adjusted_within(p: np.ndarray, sizes: np.ndarray, method: str) -> np.ndarray:
    """Of families that lie end to end. NaN is no test."""
    adjusted = np.full(len(p), np.nan)
    for family in interruptible(np.split(np.arange(len(p)), np.cumsum(sizes)[:-1])):
        tests = family[np.argsort(p[family])][: np.count_nonzero(~np.isnan(p[family]))]
        adjusted[tests] = _adjust(p[tests], method)
    return adjusted


@aggregate(P, METHOD, state=Values(P), returns=Struct(p=List(DOUBLE), adjusted=List(DOUBLE)))
def p_adjust_fit(p: Samples, method: str) -> Fields:
    """A family's p-values in order, and the adjusted value of each.

    Example:
        SELECT p_adjust_fit(p) FROM (VALUES (0.04), (0.01), (0.3)) t(p)
    """
    p.sort()
    families = [_adjust(family, method) for family in p]
    adjusted = families[0] if len(families) == 1 else np.concatenate(families)  # one may be too large to copy
    return {"p": Lists(p.n, p.values), "adjusted": Lists(p.n, adjusted)}


def _scorer(fit: Stored, given: Column, redrawn: Column | None = None) -> Scorer:
    p = fit.large_vector("p", None, PROBABILITY)
    adjusted = fit.large_vector("adjusted", len(p), PROBABILITY)
    if (p[1:] < p[:-1]).any():
        raise fit.wrong("p", "in rising order")
    if (adjusted[1:] < adjusted[:-1]).any():
        raise fit.wrong("adjusted", "in rising order")
    return exact_lookup(given, p, adjusted, redrawn)


@applies_fit(P, FAMILY, returns=DOUBLE)
def p_adjust_apply(fit: Stored, p: list[Column]) -> Scorer:
    """The adjusted value of p in a stored `p_adjust_fit`, or NULL if p is not in that family.

    Example:
        SELECT p_adjust_apply(0.01, {p: [0.01, 0.04], adjusted: [0.02, 0.04]})
    """
    return _scorer(fit, p[0])


@applies_fit(P, FAMILY.but(takes_handle=True), REDRAWN, returns=DOUBLE)
def duckstat_p_adjust(fit: Stored, p: list[Column], redrawn: list[Column]) -> Scorer:
    """As `p_adjust_apply`, but a redrawn value is taken for its neighbour in the family."""
    return _scorer(fit, p[0], redrawn[0])


@transform(p_adjust_fit, "duckstat_p_adjust", Needs.WHOLE_PARTITION, large=True)
def p_adjust() -> None:
    """Adjusts each p-value for the others in its partition. A missing p-value is not counted as a test.

    The method is Holm's, Hochberg's, Bonferroni's, Benjamini and Hochberg's (`'bh'`) or Benjamini and Yekutieli's
    (`'by'`).

    Example:
        SELECT p, p_adjust(p, 'bh') OVER () FROM (VALUES (0.04), (0.01), (0.3)) t(p)
    """
