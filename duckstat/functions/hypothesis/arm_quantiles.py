"""The difference of a quantile between two arms.

How many of an arm's rows lie below its true quantile is nearly normal, whatever the values are. So each value that the
quantile may have is so many standard deviations from the estimate, by rank. The interval has the differences that
leave the two arms' distances within a circle. Its ends are sought at two angles: where they lie if the arms' values are
spread alike, and where they lie if each is spread as it seems to be. Ties only make that cautious.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from duckstat.declare import Fields, Samples, Sides, interruptible
from duckstat.numerics.inference import bounded, p_value, ratio, t_critical, tail_share
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered

_BISECTIONS = 44


def _design_effects(rows: Samples, quantile: float) -> tuple[np.ndarray, np.ndarray]:
    """By how much the units widen the variance of the count below the quantile, and the degrees of freedom of that.

    The rows are sorted. Tied ones share their part below the quantile.
    """
    groups = Segments(rows.n)
    place = np.arange(len(rows.values)) - groups.spread(groups.starts[:-1])
    is_below = np.clip(groups.spread(quantile * rows.n) - place, 0, 1)
    tie = np.cumsum(groups.run_starts(rows.values)) - 1
    residuals = (np.bincount(tie, is_below) / np.bincount(tie))[tie] - quantile
    unit, counts = groups.numbered(numbered(rows.data[1])[1])
    units = Segments(counts)
    squares = np.bincount(unit + groups.spread(units.starts[:-1]), residuals, counts.sum()) ** 2
    of_rows = groups.sums(residuals**2)
    effects = np.where(of_rows > 1e-12 * rows.n, units.sums(squares) / of_rows, 1) * ratio(counts, counts - 1)
    # Satterthwaite's, which is small if a few units have most of the rows beyond the quantile.
    df = 2 / (units.sums(squares**2) / units.sums(squares) ** 2 - 1 / counts)
    return effects, np.fmin(np.abs(df), counts - 1)


@dataclass(frozen=True)
class _Arm:
    rows: Samples  # sorted
    quantile: float
    sd: np.ndarray  # of the arcsine of the root of the share below the quantile, which is nearly normal even in a tail
    df: np.ndarray

    @classmethod
    def of(cls, rows: Samples, quantile: float) -> Self:
        rows.sort()
        effects, df = _design_effects(rows, quantile) if len(rows.data) > 1 else (1, rows.n - 1.0)
        return cls(rows, quantile, np.sqrt(effects / rows.n) / 2, df)

    def at(self, distance: np.ndarray | float) -> np.ndarray:
        """The value so many standard deviations from the quantile. Past the rows, it is infinite."""
        n = self.rows.n
        if not n.any():
            return np.full(np.broadcast(n, distance).shape, np.nan)
        angle = np.arcsin(np.sqrt(self.quantile)) + distance * self.sd
        place = (n - 1) * np.where(distance == 0, self.quantile, np.sin(angle) ** 2)
        within = np.clip(np.nan_to_num(place), 0, np.maximum(n - 1, 0))
        below, above = (
            self.rows.values.take(self.rows.starts[:-1] + ranks.astype(np.int64), mode="clip")
            for ranks in (np.floor(within), np.ceil(within))
        )
        value = np.where(below == above, below, below + within % 1 * (above - below))
        return np.select([(n == 0) | np.isnan(place), angle < 0, angle > np.pi / 2], [np.nan, -np.inf, np.inf], value)


class _Circle:
    def __init__(self, a: _Arm, b: _Arm) -> None:
        self._a = a
        self._b = b
        if_alike = np.arctan2(b.sd, a.sd)
        as_they_seem = np.arctan2(b.at(2) - b.at(-2), a.at(2) - a.at(-2))
        angles = np.array([if_alike, np.where(np.isnan(as_they_seem), if_alike, as_they_seem)])
        self._of_a = -np.cos(angles)
        self._of_b = np.sin(angles)

    def at(self, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each angle, at which a is lower and b higher than its estimate. A negative radius swaps that."""
        return self._a.at(radius * self._of_a), self._b.at(radius * self._of_b)

    def radius_of_zero(self, sign: np.ndarray) -> np.ndarray:
        """Of the least circle that has a difference of 0. It has the sign of the estimate."""
        low = np.zeros(len(sign))
        high = np.pi * np.hypot(1 / self._a.sd, 1 / self._b.sd)
        for _ in interruptible(range(_BISECTIONS)):
            middle = (low + high) / 2
            of_a, of_b = self.at(-sign * middle)
            has_zero = (sign * (of_b - of_a) <= 0).any(axis=0)
            low = np.where(has_zero, low, middle)
            high = np.where(has_zero, middle, high)
        return sign * low


def _lifts(of_a: np.ndarray, of_b: np.ndarray, baseline: np.ndarray, if_unbounded: float) -> np.ndarray:
    lifts = np.where(np.isinf(of_a), -np.sign(of_a), (of_b - of_a) / np.abs(of_a))
    return np.where((of_a * baseline > 0) | np.isnan(of_a + baseline), lifts, if_unbounded)


def quantile_readout(arms: Sides[Samples], quantile: float, alternative: str, confidence: float) -> Fields:
    """The fields of `ab_test` that are of its metric."""
    a = _Arm.of(arms.baseline, quantile)
    b = _Arm.of(arms.comparison, quantile)
    circle = _Circle(a, b)
    baseline = a.at(0)
    estimate = b.at(0) - baseline
    df = (a.sd**2 + b.sd**2) ** 2 / (ratio(a.sd**4, a.df) + ratio(b.sd**4, b.df))

    def ends(tail: float) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        return tuple(circle.at(sign * t_critical(tail, df)) for sign in (-1, 1))

    def differences(tail: float) -> tuple[np.ndarray, np.ndarray]:
        (high_a, low_b), (low_a, high_b) = ends(tail)
        return (low_b - high_a).min(axis=0), (high_b - low_a).max(axis=0)

    tail = tail_share(alternative, confidence)
    lower, upper = ends(tail)
    lift = ratio(estimate, np.abs(baseline))
    lowest_lift = np.where(np.isnan(lift), np.nan, _lifts(*lower, baseline, -np.inf).min(axis=0))
    lift_interval = bounded(lowest_lift, _lifts(*upper, baseline, np.inf).max(axis=0), alternative, -np.inf, np.inf)
    statistic = np.where(np.isnan(df), np.nan, circle.radius_of_zero(np.sign(estimate)))
    usual_low, usual_high = differences(0.025)
    return {
        "statistic": statistic,
        "df": df,
        "p_value": p_value(statistic, df, alternative),
        "estimate": estimate,
        "std_error": (usual_high - usual_low) / 2 / t_critical(0.025, df),
        **bounded(*differences(tail), alternative, -np.inf, np.inf),
        "mean_baseline": baseline,
        "mean_comparison": b.at(0),
        "lift": lift,
        "lift_ci_low": lift_interval["ci_low"],
        "lift_ci_high": lift_interval["ci_high"],
    }
