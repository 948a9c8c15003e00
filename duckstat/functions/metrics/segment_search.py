"""Finding the segments that explain a change, one after another.

A change in one segment shows in every segment that shares rows with it. That is its echo. So once a segment is found,
the others are tested again, each without as much of its excess as could be an echo.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckstat.declare import interruptible
from duckstat.functions.metrics.segment_tests import (
    Rates,
    rate_statistic,
    shift_statistic,
    statistics_of,
    variance_of_shift,
)
from duckstat.functions.metrics.segments import NO_BOUND, NO_ROWS, SegmentTable, Sums
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered

# Evidence is -2 ln p. For the two statistics of a segment, that is their sum.
ENOUGH = -2 * np.log(0.05)
_CLEAR = -2 * np.log(0.01)
_MOST_ROUNDS = 20
_MOST_CANDIDATES = 20_000
_FOR_EACH_LEVEL = 2  # the evidence that a deeper segment needs beyond its parent's
_SEVERAL = 3  # children, for which their parent stands
_NEARLY_ALL = 0.85  # of the rows
_LEAST_REST = 0.2  # of the rows outside the first segment, by which the common change is measured
_MARGIN = 2  # standard deviations, by which an echo may pass what its covers show
_AGREEMENT = 0.05  # the variance of paired counts, as a share of that of independent ones
_MOSTLY = 0.75  # of the rows, whose counts must agree
_ROUNDING = 1e-12
_MEDIAN_OF_CHI2 = 0.455  # with one degree of freedom
_EFFICIENCY_OF_MEDIAN = 0.37  # as an estimate of a variance, against the mean of the squares


def penalties_of(segments: SegmentTable) -> np.ndarray:
    """Bonferroni's, as evidence. The depths share the chance equally, as do the tables of a depth and their cells."""
    _, table_in_group = numbered(segments.group * (segments.table.max(initial=0) + 1) + segments.table)
    tables_of_depth = np.bincount(segments.depths[np.unique(segments.table, return_index=True)[1]])
    tests = segments.members.shape[1] * tables_of_depth[segments.depths] * np.bincount(table_in_group)[table_in_group]
    return 2 * np.log(tests)


def are_paired(segments: SegmentTable, totals: Sums, groups: Segments) -> np.ndarray:
    """Whether each group's periods seem to have the same rows, such as one for each shop. Their counts then agree.

    If some shops are new or gone, the others' counts stay as they were, while a month's grow with the total.
    """
    before, after = segments.sums.n

    def agrees_with(growth: np.ndarray | float) -> np.ndarray:
        return (after - growth * before) ** 2 < _AGREEMENT * growth * (before + after)

    agrees = agrees_with((totals.n[1] / totals.n[0])[segments.group]) | agrees_with(1)
    return groups.sums((before + after) * agrees) > _MOSTLY * groups.sums(before + after)


class _Spread(NamedTuple):
    """Of paired rows, which vary less than the tests assume. It is measured by the usual segment's two statistics."""

    dispersions: np.ndarray
    df: float

    @classmethod
    def of(cls, segments: SegmentTable, totals: Sums, statistics: np.ndarray) -> "_Spread":
        contrasts = min(len(segments) - len(np.unique(segments.table)), totals.n.min() - 1)
        dispersions = np.median(statistics, axis=1, keepdims=True) / _MEDIAN_OF_CHI2
        if dispersions[0] < _ROUNDING:  # the counts agree exactly, but one stray row is still no segment
            dispersions[0] = _AGREEMENT
        return cls(np.maximum(dispersions, _ROUNDING), _EFFICIENCY_OF_MEDIAN * contrasts)

    def evidence(self, statistics: np.ndarray) -> np.ndarray:
        """From the F distribution."""
        return self.df * np.log1p((statistics / self.dispersions).sum(axis=0) / self.df)


def expected_sums(sums: Sums, common: Sums) -> np.ndarray:
    """Of d and of x in the comparison, if the rows had changed as the `common` ones did."""
    growth = common.d[1] / common.d[0]
    rates = Rates.of(common)
    by_amount = sums.x[0] + sums.d[0] * (rates.rate[1] - rates.rate[0])
    return growth * np.array([sums.d[0], np.where(np.isnan(rates.factor), by_amount, sums.x[0] * rates.factor)])


@dataclass(frozen=True)
class Found:
    segment: int
    evidence: float  # after the penalty
    covers: np.ndarray  # of the rows that it shares with each candidate: see `SegmentTable.covers`


class Search:
    """The search in one group. `run` fills `found`."""

    def __init__(self, segments: SegmentTable, totals: Sums, penalties: np.ndarray, is_paired: bool) -> None:
        self._segments = segments
        self._totals = totals
        self._penalties = penalties
        outside = totals.minus(segments.sums)
        statistics = statistics_of(segments.sums, outside)
        self._spread = _Spread.of(segments, totals, statistics) if is_paired else None
        strength = self._evidence(statistics) - penalties
        self._candidates = np.sort(np.argsort(-strength, kind="stable")[:_MOST_CANDIDATES])
        self._inside = segments.sums.at(self._candidates)
        self._outside = outside.at(self._candidates)
        self.found: list[Found] = []

    def _evidence(self, statistics: np.ndarray) -> np.ndarray:
        plain = statistics.sum(axis=0)
        return np.fmax(plain, self._spread.evidence(statistics)) if self._spread else plain

    def _share_within(self, segment: int, other: Found) -> float:
        """Of a segment's rows. Where no table has it, the two are taken for independent."""
        covers = other.covers[:, np.searchsorted(self._candidates, segment)]
        if NO_ROWS in covers:
            return 0.0
        rows = self._segments.sums.n.sum(axis=0)
        covers = covers[covers != NO_BOUND]
        at_most = rows[covers].min() / rows[segment]
        return at_most if len(set(covers)) == 1 else min(at_most, rows[other.segment] / self._totals.n.sum())

    def rest(self, found: list[Found]) -> Sums:
        """The rows that are in none of these segments."""
        rest = self._totals
        for place, each in enumerate(found):
            new = np.prod([1 - self._share_within(each.segment, earlier) for earlier in found[:place]])
            rest = rest.minus(self._segments.sums.at([each.segment]), float(new))
        return rest

    def _echo_bounds(self, common: Sums) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that the found segments may have added to each candidate's d, and to its x."""
        sums = self._segments.sums
        excess = np.array([sums.d[1], sums.x[1]]) - expected_sums(sums, common)
        growth = common.d[1] / common.d[0]
        noise = np.sqrt([squares[1] + growth**2 * squares[0] for squares in (sums.dd, sums.xx)])
        margins = _MARGIN * noise * (np.sqrt(min(self._spread.dispersions.max(), 1)) if self._spread else 1)
        low = np.zeros((2, len(self._candidates)))
        high = np.zeros_like(low)
        for each in self.found:
            is_segment = each.covers >= 0
            least = np.where(is_segment, (excess - margins)[:, each.covers], 0)
            most = np.where(is_segment, (excess + margins)[:, each.covers], 0)
            is_bound = each.covers != NO_BOUND
            low += np.minimum(np.max(least, axis=1, where=is_bound, initial=-np.inf), 0)
            high += np.maximum(np.min(most, axis=1, where=is_bound, initial=np.inf), 0)
        return low, high

    def _statistics(self) -> np.ndarray:
        """Of each candidate, without its echoes."""
        inside = self._inside
        outside = self._outside
        if not self.found:
            return statistics_of(inside, outside)
        common = self.rest(self.found)
        (low_d, low_x), (high_d, high_x) = self._echo_bounds(common)
        expected_d, expected_x = expected_sums(inside, common)
        d = inside.d[1] - np.clip(inside.d[1] - expected_d, low_d, high_d)
        expected_rate = expected_x / expected_d
        with_d = np.array([low_d, high_d]) * expected_rate
        excess = inside.x[1] - inside.d[1] * expected_rate
        rate = (inside.x[1] - np.clip(excess, low_x - with_d.max(axis=0), high_x - with_d.min(axis=0))) / inside.d[1]

        outside_d, outside_x = expected_sums(outside, common)
        shift = shift_statistic(
            np.array([inside.d[0], d]), np.array([outside.d[0], outside_d]), variance_of_shift(inside, outside)
        )
        inside_rates = Rates.of(inside).with_later_rate(rate)
        return np.array([shift, rate_statistic(inside_rates, Rates.of(outside).with_later_rate(outside_x / outside_d))])

    def _differ(self, inside: Sums, outside: Sums) -> float:
        """The evidence, before any penalty."""
        return self._evidence(statistics_of(inside, outside))[0]

    def _repeats(self, child: int, parent: int) -> bool:
        """Whether it lies within the parent, and changed as the rest of that did."""
        if child == parent or not self._segments.is_within(child, parent):
            return False
        inside = self._segments.sums.at([child])
        return self._differ(inside, self._segments.sums.at([parent]).minus(inside)) - self._penalties[child] < ENOUGH

    def _widest(self, segment: int, eligible: np.ndarray) -> int:
        """The segment, or else a parent that it repeats and whose other rows changed too."""
        sums = self._segments.sums
        for parent in eligible[self._segments.is_within(segment, eligible)].tolist():
            others = sums.at([parent]).minus(sums.at([segment]))
            if self._repeats(segment, parent) and self._differ(others, self._totals.minus(sums.at([parent]))) > _CLEAR:
                return parent
        return segment

    def _mover(self, segment: int, eligible: np.ndarray) -> int:
        """If two segments have nearly all the rows between them, each differs from the other. This one moved more."""
        segments = self._segments
        rows = segments.sums.n.sum(axis=0) / self._totals.n.sum()
        siblings = eligible[(segments.table[eligible] == segments.table[segment]) & (eligible != segment)]
        if not len(siblings) or rows[segment] + rows[siblings].max() < _NEARLY_ALL:
            return segment
        pair = np.sort([segment, siblings[rows[siblings].argmax()]])
        sums = segments.sums.at(pair)
        shift, rate = statistics_of(sums, self._totals.minus(sums)).sum(axis=1)
        before, after = sums.d if shift > rate else sums.x / sums.d
        return int(pair[np.argmax(np.abs(after - before) / (np.abs(after) + np.abs(before)))])

    def _direction(self, segment: int) -> tuple[bool, bool]:
        """Whether its share changed more clearly than its rate, and whether that one rose."""
        inside = self._segments.sums.at([segment])
        outside = self._totals.minus(inside)
        [shift], [rate] = statistics_of(inside, outside)
        if shift > rate:
            [before], [after] = inside.d / self._totals.d
        else:
            [before], [after] = inside.x / inside.d - outside.x / outside.d
        return shift > rate, after > before

    def _found(self, segment: int, evidence: np.ndarray) -> Found:
        own_evidence = evidence[np.searchsorted(self._candidates, segment)]
        return Found(segment, own_evidence, self._segments.covers(segment, self._candidates))

    def _gathered(self, found: list[Found], first_evidence: np.ndarray) -> list[Found]:
        """A parent stands for several of its children that moved the same way as it did, however unevenly."""
        standing_out = self._candidates[first_evidence > ENOUGH]
        chosen = np.array([each.segment for each in found])
        for parent in standing_out[self._segments.is_within(chosen[-1], standing_out)].tolist():
            children = chosen[self._segments.is_within(chosen, parent)].tolist()
            alike = [child for child in children if self._direction(child) == self._direction(parent)]
            if len(alike) >= _SEVERAL and parent not in children:
                return [each for each in found if each.segment not in alike] + [self._found(parent, first_evidence)]
        return found

    def run(self) -> None:
        candidates = self._candidates
        is_small = self._inside.n.sum(axis=0) < _NEARLY_ALL * self._totals.n.sum()
        first_evidence = self._evidence(self._statistics()) - self._penalties[candidates]
        for _ in interruptible(range(_MOST_ROUNDS)):
            evidence = self._evidence(self._statistics()) - self._penalties[candidates]
            is_eligible = (evidence > ENOUGH) & (is_small | (not self.found))
            if not is_eligible.any():
                return
            scores = np.where(is_eligible, evidence - _FOR_EACH_LEVEL * self._segments.depths[candidates], -np.inf)
            best = np.argmax(scores >= scores.max() - 1e-7 * abs(scores.max()))  # so that rounding decides nothing
            eligible = candidates[is_eligible]
            segment = self._mover(self._widest(int(candidates[best]), eligible), eligible)
            found = [each for each in self.found if not self._repeats(each.segment, segment)]
            found = self._gathered([*found, self._found(segment, evidence)], first_evidence)
            if (self.rest(found).n < _LEAST_REST * self.rest(found[:1]).n).any():
                return
            self.found = found
