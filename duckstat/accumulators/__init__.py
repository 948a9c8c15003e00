"""The few mergeable states that all statistics share, and what each looks like once a batch is read."""

from duckstat.accumulators.base import Accumulator
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.comoments import CoMoments
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.higher_moments import HigherMoments, Shape
from duckstat.accumulators.moments import Moments, Summary
from duckstat.accumulators.pairwise import Pairs, Pairwise
from duckstat.accumulators.per_label import PerLabel
from duckstat.accumulators.products import Products
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.sums import Count, Sum
from duckstat.accumulators.two_groups import PerOutcome, Sides, TwoGroups
from duckstat.accumulators.values import Values

__all__ = [
    "Accumulator",
    "Cells",
    "CoMoments",
    "Count",
    "Factor",
    "HigherMoments",
    "Moments",
    "Pairs",
    "Pairwise",
    "PerLabel",
    "PerOutcome",
    "Products",
    "Samples",
    "Shape",
    "Sides",
    "Sum",
    "Summary",
    "TwoGroups",
    "Values",
]
