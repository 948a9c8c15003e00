"""The bins of a histogram, for the plots and the report."""

import math
from dataclasses import dataclass
from typing import Self

RANGE_OF_X = "min(x), max(x), bool_and(x = round(x))"  # the aggregates that `Bins.covering` takes


@dataclass(frozen=True)
class Bins:
    start: float
    width: float
    count: int
    is_whole: bool

    @classmethod
    def covering(cls, low: float, high: float, is_whole: bool, most: int) -> Self:
        """Whole numbers get bins of a whole width, with edges halfway between them. So does a constant."""
        if not is_whole and low < high:
            return cls(low, (high - low) / most, most, False)
        width = float(math.ceil((high - low + 1) / most))
        return cls(low - 0.5, width, min(int((high - low) // width) + 1, most), True)

    @property
    def number_of_x(self) -> str:
        """The SQL for the bin of the column x, from 0."""
        return f"least(floor((x - '{self.start!r}'::DOUBLE) / '{self.width!r}'::DOUBLE), {self.count - 1})::INT"

    def edge(self, number: int) -> float:
        return self.start + number * self.width

    def values_in(self, number: int) -> tuple[float, float]:
        """The least and the greatest that a bin can hold."""
        margin = 0.5 if self.is_whole else 0
        return self.edge(number) + margin, self.edge(number + 1) - margin
