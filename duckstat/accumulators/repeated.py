"""Values with weights, in the order that they would have if each were repeated so many times."""

import numpy as np

from duckstat.accumulators.ordered import Ordered, runs_if_too_large
from duckstat.numerics.quantiles import Ranked
from duckstat.numerics.ragged import Ragged
from duckstat.numerics.segments import Segments
from duckstat.runtime.jit import compiled

_ROWS_AT_ONCE = 1 << 16


@compiled
def _find_values(
    values: np.ndarray, running_weights: np.ndarray, starts: np.ndarray, targets: np.ndarray, found: np.ndarray
) -> None:
    """For each target, the first value of its group whose running weight reaches it. If none does, it is left."""
    for group in range(len(targets)):
        own = running_weights[starts[group] : starts[group + 1]]
        for place in range(targets.shape[1]):
            row = np.searchsorted(own, targets[group, place])
            if targets[group, place] > 0 and row < len(own):
                found[group, place] = values[starts[group] + row]


class Repeated:
    """Weights that are not whole are scaled, so that they add up to a whole number and to at least 1 for each row."""

    def __init__(self, values: Ordered) -> None:
        self._runs = runs_if_too_large([values], values.n, copies=3)
        self._values = values
        if self._runs:
            self._total = np.array([sum(weights.sum() for _, weights in values.chunks(_ROWS_AT_ONCE))])
        else:
            self._total = values.samples.total_weights
            values.samples.sort()
        self.n = np.maximum(np.round(self._total), values.n)

    def order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these 0-based ranks, given as a row for each group. An empty group gives NaN."""
        n = self.n[:, None]
        shares = (np.clip(ranks, 0, n - 1) + 0.5) / n  # the middle of each case, which no rounding moves to another
        targets = np.ascontiguousarray(np.minimum(shares, 1 - 1e-12) * self._total[:, None])
        found = np.full(targets.shape, np.nan)
        for rows in (block.samples[0] for block in self._runs.blocks()) if self._runs else [self._values.samples]:
            _find_in(rows, targets, found)
            targets -= rows.total_weights[:, None]
        return found


def _find_in(rows: Ragged, targets: np.ndarray, found: np.ndarray) -> None:
    _find_values(rows.values, Segments(rows.n).running(np.add, rows.data[1]), rows.starts, targets, found)


def repeated(values: Ordered) -> Ranked:
    """Of `Sortable(x, weight)`, whose weights are above 0 if it has any."""
    return values if values.width == 1 else Repeated(values)
