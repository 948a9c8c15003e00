"""Many tests

Among twenty tests of nothing, one is significant at 5%. Adjusted p-values allow for that.
"""

import numpy as np

from duckstat.accumulators import Samples, Values
from duckstat.accumulators.scoring import exact_match, table
from duckstat.engine.fits import Fit, Stored
from duckstat.engine.options import Choice
from duckstat.engine.parameters import PROBABILITY, Number
from duckstat.engine.results import Lists
from duckstat.engine.sqltypes import DOUBLE
from duckstat.functions.shared.declare import aggregate, applies_fit
from duckstat.functions.shared.results import Fields, List, Struct
from duckstat.functions.shared.stored import numbers

P = Number("p", domain=PROBABILITY, doc="A p-value.")
METHOD = Choice(
    "method",
    "holm",
    among=("holm", "bonferroni", "bh", "by"),
    doc="The first two bound the chance of any false finding; the last two, the expected share of false ones.",
)


def _adjust(p: np.ndarray, method: str) -> np.ndarray:
    """Of sorted p-values."""
    m, rank = len(p), np.arange(1, len(p) + 1)
    if method == "bonferroni":
        return p * m
    if method == "holm":
        return np.maximum.accumulate(p * (m + 1 - rank))
    dependence = np.sum(1 / rank) if method == "by" else 1
    return np.minimum.accumulate((p * m / rank * dependence)[::-1])[::-1]


@aggregate(P, METHOD, state=Values(P, workspace=4), returns=Struct(p=List(DOUBLE), adjusted=List(DOUBLE)), shelved=True)
def p_adjust_fit(p: Samples, method: str) -> Fields:
    """A family's p-values in order, and the adjusted value of each.

    Example:
        SELECT p_adjust_fit(p) FROM (VALUES (0.04), (0.01), (0.3)) t(p)
    """
    p.sort()
    adjusted = np.minimum(np.concatenate([_adjust(family, method) for family in p]), 1)
    return {"p": Lists(p.n, p.values), "adjusted": Lists(p.n, adjusted)}


@applies_fit(P, Fit("fit", made_by="p_adjust_fit", required=("p", "adjusted")), kernel=exact_match, returns=DOUBLE)
def p_adjust_apply(fit: Stored) -> np.ndarray:
    """The adjusted value of p in a stored `p_adjust_fit`, or NULL if p is not in that family.

    Example:
        SELECT p_adjust_apply(0.01, {p: [0.01, 0.04], adjusted: [0.02, 0.04]})
    """
    return table(numbers(fit["p"]), numbers(fit["adjusted"]))
