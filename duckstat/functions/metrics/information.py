"""Information and drift

How mixed labels are, and how far two distributions lie apart. For entropy itself, use DuckDB's `entropy`.
"""

import math
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    BASELINE,
    DOUBLE,
    GRP,
    LABEL,
    NOT_NEGATIVE,
    UNLIMITED,
    WEIGHT,
    Accumulator,
    Argument,
    Call,
    Cells,
    Column,
    Constant,
    Count,
    Id,
    Label,
    Number,
    PerLabel,
    Sides,
    Sum,
    TwoGroups,
    Values,
    aggregate,
    derived,
    shared_codes,
    whole_numbers,
)
from duckstat.numerics.inference import if_positive, ratio
from duckstat.numerics.quantiles import quantiles_of
from duckstat.numerics.ragged import sort_together

FEATURE = Label("feature", doc="The label that the rows are split by.")
P = Number("p", domain=NOT_NEGATIVE, doc="An outcome's true probability. Counts are scaled to add up to 1.")
Q = Number("q", domain=NOT_NEGATIVE, doc="Its probability under the model, scaled likewise.")
BINS = Constant("bins", 10, domain=whole_numbers(2, 10_000), doc="How many bins, of equal count in the baseline.")
SMALLEST_SHARE = 1e-4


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
    counts, total = table.states, table.sums(table.states)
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


@dataclass(frozen=True, kw_only=True)
class _NumberOrText(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id in (Id.VARCHAR, Id.ENUM):
            return Label(self.name).bind(call, argument)
        return super().bind(call, argument)


NUMBER_OR_LABEL = _NumberOrText("x", doc="A number, or a label that is text or ENUM.")


def _values_or_counts(x: list[Column]) -> Accumulator:
    keep = PerLabel(NUMBER_OR_LABEL, keep=Count(), most=UNLIMITED) if x[0].is_label else Values(NUMBER_OR_LABEL)
    return TwoGroups(GRP, BASELINE, keep=keep)


def _shifts(baseline: np.ndarray, comparison: np.ndarray) -> np.ndarray:
    """What each bin adds to the index, from its two shares."""
    b, c = (np.where(shares > 0, shares, SMALLEST_SHARE) for shares in (baseline, comparison))
    return (c - b) * np.log(c / b)


def _psi_of_labels(a: Cells[np.ndarray], b: Cells[np.ndarray]) -> np.ndarray:
    labels, width = np.concatenate(shared_codes(a.factor, b.factor)), len(a.factor.levels) + len(b.factor.levels)
    bins, which = np.unique(np.concatenate([a.group, b.group]) * width + labels, return_inverse=True)
    shares = [
        np.bincount(own, side.states / side.sums(side.states)[side.group], len(bins))
        for side, own in zip((a, b), np.split(which, [len(a.group)]), strict=True)
    ]
    return np.where(a.sizes * b.sizes > 0, np.bincount(bins // width, _shifts(*shares), len(a.sizes)), np.nan)


@aggregate(NUMBER_OR_LABEL, GRP, BINS, BASELINE, state=_values_or_counts, returns=DOUBLE)
def psi(groups: Sides, bins: int) -> np.ndarray:
    """The population stability index, Σ (c - b)·ln(c / b) over the comparison's and baseline's shares of each bin.

    By convention it uses the natural logarithm; below 0.1 is stable and above 0.25 a clear shift. The bins are cut
    at the baseline's quantiles, and a value that is a cut more than once gets a bin to itself. Each label is a bin,
    whatever `bins` is, so cast numeric codes to VARCHAR. An empty bin counts as a share of 0.0001.

    Example:
        SELECT psi(i % 50 + 5 * (i // 500), i // 500) FROM range(1000) t(i)
    """
    if isinstance(groups.baseline, Cells):
        return _psi_of_labels(groups.baseline, groups.comparison)
    quantiles = quantiles_of(groups.baseline, np.arange(bins + 1) / bins).T
    sort_together(groups.baseline, groups.comparison)

    def index(edges: np.ndarray, *samples: np.ndarray) -> float:
        if not all(map(len, samples)):
            return np.nan
        repeated = edges[1:][edges[1:] == edges[:-1]]
        cuts = np.unique(np.r_[edges[1:-1], np.nextafter(repeated, np.inf)])
        shares = np.array([np.diff(np.r_[0, np.searchsorted(each, cuts), len(each)]) / len(each) for each in samples])
        return _shifts(*shares).sum()

    return np.array(list(map(index, quantiles, groups.baseline, groups.comparison)))
