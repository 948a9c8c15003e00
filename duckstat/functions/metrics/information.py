"""Information

How mixed labels are, and how far two distributions lie apart. For entropy itself, use DuckDB's `entropy`.
"""

import math

import numpy as np

from duckstat.declare import (
    DOUBLE,
    LABEL,
    NOT_NEGATIVE,
    UNLIMITED,
    WEIGHT,
    Cells,
    Count,
    Label,
    Number,
    PerLabel,
    Sum,
    aggregate,
    derived,
)
from duckstat.numerics.inference import if_positive, ratio

FEATURE = Label("feature", doc="The label that the rows are split by.")
P = Number("p", domain=NOT_NEGATIVE, doc="An outcome's true probability. Counts are scaled to add up to 1.")
Q = Number("q", domain=NOT_NEGATIVE, doc="Its probability under the model, scaled likewise.")


@aggregate(LABEL, WEIGHT, state=PerLabel(LABEL, keep=Count(weight=WEIGHT), most=UNLIMITED), returns=DOUBLE)
def gini_impurity(counts: Cells[np.ndarray]) -> np.ndarray:
    """The chance that two rows drawn at random have different labels.

    Example:
        SELECT gini_impurity(label) FROM unnest(['a', 'a', 'a', 'b']) t(label)
    """
    total = counts.sums(counts.states)
    return ratio(counts.sums(counts.states * (total[counts.group] - counts.states)), total**2)


@aggregate(LABEL, FEATURE, WEIGHT, state=PerLabel(LABEL, FEATURE, keep=Count(weight=WEIGHT)), returns=DOUBLE)
def information_gain(table: Cells[np.ndarray]) -> np.ndarray:
    """The bits of the label's entropy that knowing the feature removes: their mutual information.

    Example:
        SELECT information_gain(played, windy)
        FROM (VALUES (true, false), (true, false), (true, true), (false, true)) t(played, windy)
    """
    table = table.where(table.states > 0)
    counts = table.states
    total = table.sums(table.states)
    (of_label, _), (of_feature, _) = (table.margin(factor, counts) for factor in table.factors)
    return np.maximum(
        ratio(table.sums(counts * np.log2(counts * total[table.group] / (of_label * of_feature))), total), 0
    )


@derived
def p_log_q(p: float, q: float) -> float:
    return p * math.log2(q) if p > 0 else 0.0


@aggregate(P, Q, state=(Sum(p_log_q(P, Q)), Sum(P), Sum(Q)), returns=DOUBLE)
def cross_entropy(total: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """-Σ p·log2(q), over a row for each outcome. Infinite if q is 0 where p is not.

    Example:
        SELECT cross_entropy(p, q) FROM (VALUES (0.5, 0.25), (0.5, 0.75)) t(p, q)
    """
    return np.log2(if_positive(q)) - ratio(total, p)


@derived
def p_log_ratio(p: float, q: float) -> float:
    return p * (math.log2(p) - math.log2(q)) if p > 0 else 0.0


@aggregate(P, Q, state=(Sum(p_log_ratio(P, Q)), Sum(P), Sum(Q)), returns=DOUBLE)
def kl_divergence(total: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The Kullback-Leibler divergence Σ p·log2(p / q), over a row for each outcome.

    Example:
        SELECT kl_divergence(p, q) FROM (VALUES (0.5, 0.25), (0.5, 0.75)) t(p, q)
    """
    return np.maximum(ratio(total, p) + np.log2(if_positive(q) / p), 0)
