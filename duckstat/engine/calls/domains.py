"""The ranges that numbers are checked against."""

import math
import sys
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Domain:
    """The numbers that an argument may take, and the words for them in an error."""

    wording: str
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and (not self.whole or value == np.floor(value))


ANY_NUMBER = Domain("a number")
_TINY = math.ulp(0)
_HUGE = sys.float_info.max
FINITE = Domain("a finite number", -_HUGE, _HUGE)
ABOVE_ZERO = Domain("a finite number above 0", _TINY, _HUGE)
NOT_NEGATIVE = Domain("a finite number, 0 or more", 0, _HUGE)
PROBABILITY = Domain("from 0 to 1", 0, 1)
OPEN_PROBABILITY = Domain("above 0 and below 1", _TINY, math.nextafter(1, 0))


def whole_numbers(low: int, high: int | None = None) -> Domain:
    wording = f"a whole number, {low} or more" if high is None else f"a whole number from {low} to {high:,}"
    return Domain(wording, low, 2**63 if high is None else high, whole=True)
