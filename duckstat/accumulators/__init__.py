"""The few mergeable states that all statistics share, and what each looks like once a batch is read."""

from duckstat.accumulators.base import Accumulator
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.moments import Moments, Summary
from duckstat.accumulators.per_label import PerLabel
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.sums import Count, Sum
from duckstat.accumulators.two_groups import PerOutcome, Sides, TwoGroups
from duckstat.accumulators.values import Values

__all__ = [
    "Accumulator",
    "Cells",
    "Count",
    "Factor",
    "Moments",
    "PerLabel",
    "PerOutcome",
    "Samples",
    "Sides",
    "Sum",
    "Summary",
    "TwoGroups",
    "Values",
]
