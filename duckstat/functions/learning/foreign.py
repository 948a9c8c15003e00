"""A model that was fitted outside duckstat, as its library describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from duckstat.functions.learning.learned import Learned


@dataclass(frozen=True)
class Foreign:
    kind: str
    learned: Learned
    width: int
    names: Sequence[str] | None  # None if it was fitted to an array
    classes: Sequence[Any] | None = None  # None for a regression, or where they are only numbered
    levels: dict[int, list[Any]] = field(default_factory=dict)  # of each categorical predictor
