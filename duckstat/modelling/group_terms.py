"""Each group's terms as plain columns with gaps, for a model that is fitted one group at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.modelling.frame import Frame
from duckstat.modelling.frame_batches import GroupLevels, frame_batches
from duckstat.modelling.predictors import Terms
from duckstat.numerics.segments import Segments

_NO_LEVEL = -1


@dataclass(frozen=True)
class GroupTerms:
    frame: Frame
    values: list[np.ndarray]  # one for each of the layout's values
    levels: list[np.ndarray]  # each row's place among the levels of each factor

    def write_columns(self, out: Sequence[np.ndarray]) -> None:
        """`out` has an array for each term. As in scoring, a gap makes all the terms that depend on it missing."""
        layout = self.frame.layout
        for slot in layout.slots:
            value = self.values[layout.values.index(slot.powers)] if slot.powers else np.float64(1)
            has_gap = np.isnan(value)
            for factor in slot.factors:
                has_gap = has_gap | (self.levels[factor] == _NO_LEVEL)
            own_columns = self.frame.columns_of(slot, self.levels)
            for term in self.frame.terms_in(slot)[0]:
                out[term][:] = np.where(has_gap, np.nan, np.where(own_columns == term + 1, value, 0))


def _with_a_level(frame: Frame) -> Frame:
    """A factor that has only gaps gets one, since a frame's factor must have a reference."""
    if all(frame.levels):
        return frame
    return Frame(frame.layout, [levels or [""] for levels in frame.levels], frame.intercept, frame.dates)


def group_terms(
    terms: Terms, rows: Sequence[np.ndarray], groups: Segments, is_used: np.ndarray | bool = True
) -> list[GroupTerms]:
    """`rows` has an array for each of the terms' values, and then for each of their labels.

    A group has the levels of its used rows. In any other row, a label counts as a gap.
    """
    layout = terms.layout
    values = rows[: len(terms.values)]
    levels = []
    places = []
    for variable, column, codes in zip(layout.factors, terms.labels, rows[len(values) :], strict=True):
        is_known = is_used & ~np.isnan(codes)
        factor = Factor.of(column, codes[is_known]).baseline_first()
        levels.append(GroupLevels(layout.formula.variables[variable], factor, groups.where(is_known)))
        places.append(np.full(len(codes), _NO_LEVEL))
        places[-1][is_known] = levels[-1].level_of_row

    found = {}
    for frames in frame_batches(terms, levels, len(groups)):
        for number, group in enumerate(frames.places.tolist()):
            span = slice(groups.starts[group], groups.starts[group + 1])
            frame = _with_a_level(frames.frame(number))
            found[group] = GroupTerms(frame, [each[span] for each in values], [each[span] for each in places])
    return [found[group] for group in range(len(groups))]
