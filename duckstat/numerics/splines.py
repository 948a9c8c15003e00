"""Natural cubic splines, in the basis that R's `ns` has. They go on as straight lines beyond their outer knots."""

import numpy as np

from duckstat.numerics.libraries import scipy
from duckstat.runtime.jit import compiled, inlined

_ROW = 5  # of a table: where a piece starts, and its four coefficients


def knots_of(x: np.ndarray, curves: int) -> np.ndarray:
    """The ends, with quantiles between them. As in R, one that falls on an end moves an eighth of the way in."""
    knots = np.quantile(x, np.linspace(0, 1, curves + 1)) if len(x) else np.zeros(curves + 1)
    inner = knots[1:-1]
    others = inner[(inner > knots[0]) & (inner < knots[-1])]
    inner[inner == knots[0]] += (others.min(initial=knots[-1]) - knots[0]) / 8
    inner[inner == knots[-1]] -= (knots[-1] - others.max(initial=knots[0])) / 8
    return knots


def spline_tables(knots: np.ndarray) -> np.ndarray:
    """A table of pieces for each curve. They are 0 throughout if the knots are all the same."""
    curves = len(knots) - 1
    span = knots[-1] - knots[0]
    if not 0 < span < np.inf:
        return np.zeros((curves, _ROW))
    shares = (knots - knots[0]) / span
    b_splines = scipy.interpolate.BSpline(np.pad(shares, 3, "edge"), np.eye(curves + 3)[:, 1:], 3)
    straight_at_ends = np.linalg.qr(b_splines([0, 1], 2).T, "complete")[0][:, 2:]
    starts = np.append(0, np.unique(shares))  # the first piece is the line before all knots
    derivatives = np.array(
        [b_splines(starts, order) @ straight_at_ends / factorial for order, factorial in enumerate([1, 1, 2, 6])]
    )
    derivatives[2:, [0, -1]] = 0
    tables = np.concatenate([np.broadcast_to(starts[:, None], (1, *derivatives.shape[1:])), derivatives]).T
    return np.column_stack([tables.reshape(curves, -1), np.tile([knots[0], span], (curves, 1))])


@inlined
def spline_at(table: np.ndarray, x: float) -> tuple[float, float]:
    """A curve's value and derivative. Its table ends with the first knot and the span, in shares of which it counts."""
    if len(table) == _ROW:
        return 0 * x, 0.0
    share = (x - table[-2]) / table[-1]
    row = 0
    while row + 2 * _ROW < len(table) and table[row + _ROW] <= share:
        row += _ROW
    step = share - table[row]
    value = table[row + 1] + step * (table[row + 2] + step * (table[row + 3] + step * table[row + 4]))
    return value, (table[row + 2] + step * (2 * table[row + 3] + 3 * step * table[row + 4])) / table[-1]


@compiled
def write_curves(tables: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for curve, table in enumerate(tables):
        for row in range(len(x)):
            out[curve, row], _ = spline_at(table, x[row])
