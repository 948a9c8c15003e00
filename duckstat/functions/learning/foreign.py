"""A model that was fitted outside duckstat, as its library describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from duckstat.functions.learning.learned import Learned


@dataclass(frozen=True)
class Foreign:
    kind: str
    learned: Learned
    width: int
    names: Sequence[str] | None  # None if it was fitted to an array
    classes: Sequence[Any] | None = None  # None for a regression, or where they are only numbered
    levels: dict[int, list[Any]] = field(default_factory=dict)  # of each categorical predictor


def slot_codes(codes: Sequence[int], unseen: float) -> np.ndarray:
    """A library's code for each slot of a predictor: NaN for missing, one for unseen, and those of the levels."""
    return np.array([np.nan, unseen, *codes], float)
