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
    transform,
)
from duckstat.declare.lookups import exact_lookup
from duckstat.declare.transforms import REDRAWN
from duckstat.modelling import Fit, Scorer, Stored, applies_fit
from duckstat.numerics.adjusting import adjust

P = Number("p", domain=PROBABILITY, doc="A p-value.")
METHOD = Choice(
    "method",
    "holm",
    among=("holm", "hochberg", "bonferroni", "bh", "by"),
    doc="The first three bound the chance of any false finding; the last two, the expected share of false ones.",
)
ADJUST = METHOD.but(name="adjust", doc="How `p_adjusted` is found, as in `p_adjust`.")
FAMILY = Fit("fit", made_by="p_adjust_fit", fields=("p", "adjusted"))


@aggregate(P, METHOD, state=Values(P), returns=Struct(p=List(DOUBLE), adjusted=List(DOUBLE)))
def p_adjust_fit(p: Samples, method: str) -> Fields:
    """A family's p-values in order, and the adjusted value of each.

    Example:
        SELECT p_adjust_fit(p) FROM (VALUES (0.04), (0.01), (0.3)) t(p)
    """
    p.sort()
    families = [adjust(family, method) for family in p]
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
