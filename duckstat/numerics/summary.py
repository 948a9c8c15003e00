"""The mean and spread of each group in a batch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


def within_range(ss: np.ndarray, n: np.ndarray | float = 1, mean: np.ndarray | float = 0) -> np.ndarray:
    """Sums of squares, with NaN for each that has lost digits at either end of a double's range, or soon would.

    Around a tiny mean, a sum of 0 over several rows may be squares that vanished.
    """
    has_vanished = (ss == 0) & (n > 1) & (mean != 0) & (np.abs(mean) < 1e-120)
    is_extreme = ((ss > 0) & (ss < 1e-270)) | (ss > 1e290)
    return np.where(has_vanished | is_extreme, np.nan, ss)


@dataclass(frozen=True)
class Summary:
    """The moments of each group. Whatever is undefined is NaN."""

    n: np.ndarray  # the total weight, where there are weights
    center: np.ndarray  # the mean is `center + rest`, kept apart for the sake of differences
    rest: np.ndarray
    ss: np.ndarray  # the sum of squared deviations from the mean

    def __getitem__(self, groups: Any) -> Self:
        return type(self)(self.n[groups], self.center[groups], self.rest[groups], self.ss[groups])

    @property
    def mean(self) -> np.ndarray:
        return self.center + self.rest

    def mean_minus(self, other: "Summary | float") -> np.ndarray:
        """A difference of means that loses nothing to an offset they share."""
        center, rest = (other.center, other.rest) if isinstance(other, Summary) else (other, 0)
        return (self.center - center) + (self.rest - rest)

    def variance(self, ddof: int = 1) -> np.ndarray:
        return np.where(self.n > ddof, self.ss / (self.n - ddof), np.nan)

    def sd(self, ddof: int = 1) -> np.ndarray:
        return np.sqrt(self.variance(ddof))
