"""What `table_one` says of one column. An arm is a label of its `grp`, and a group is one of the query's."""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import Cells, Column, Factor, Fields, HigherSummary, Ordered, Summary
from duckstat.declare.extending import Id, reserve
from duckstat.functions.hypothesis.anova import anova
from duckstat.functions.hypothesis.rank_tests import kruskal
from duckstat.functions.hypothesis.two_by_two import fisher_test_2x2
from duckstat.numerics.pearson import Margin, independence_test
from duckstat.numerics.quantiles import quantiles_of
from duckstat.numerics.segments import Segments

_MOST_LEVELS = 10
_SKEWED = 1
_LEAST_EXPECTED = 5
_NOTHING = "–"


class Line(NamedTuple):
    level: str
    cells: list[str]  # one for each arm


class Described(NamedTuple):
    """A column in one group."""

    n: np.ndarray  # of each arm
    lines: list[Line]
    comparison: Fields


class LevelTexts:
    """A factor's levels as text, by their codes. Python's copies count against `memory_limit`."""

    def __init__(self, factor: Factor) -> None:
        texts = factor.levels.cast(pa.large_string())
        self._reservation = reserve(2 * texts.nbytes + 200 * len(texts))
        self._texts: list[str] = texts.to_pylist()

    def __getitem__(self, code: int) -> str:
        return self._texts[code]


def line_of_counts(level: str, counts: np.ndarray, totals: np.ndarray) -> Line:
    pairs = zip(counts, totals, strict=True)
    return Line(level, [f"{count:,.0f} ({count / total:.1%})" if total else _NOTHING for count, total in pairs])


def _places(cells: Cells, texts: LevelTexts, group: int, arms: list[str]) -> tuple[slice, np.ndarray]:
    """The group's cells, and the place of each one's arm."""
    own = slice(cells.starts[group], cells.starts[group + 1])
    codes, which = np.unique(cells.factor.codes[own], return_inverse=True)
    return own, np.array([arms.index(texts[code]) for code in codes], np.int64)[which]


def _mean_over_pairs(differences: list[float]) -> float:
    return float(np.mean(differences)) if differences else np.nan


def _difference_of_shares(a: np.ndarray, b: np.ndarray) -> float:
    """Yang and Dalton's distance √(d'S⁻¹d), in a form that needs no matrix. It is infinite if no level is shared."""
    is_used = a + b > 0
    q = np.sum((a - b)[is_used] ** 2 / ((a + b)[is_used] / 2))
    return np.sqrt(q / (1 - q / 4)) if (a * b).any() else np.inf


def _comparison_of_counts(table: np.ndarray) -> Fields:
    """With a row for each arm and a column for each level."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if not table.size:
        return {}
    rows = table.sum(axis=1)
    columns = table.sum(axis=0)
    expected = np.outer(rows, columns) / table.sum()
    pairs = itertools.combinations(table / rows[:, None], 2)
    fields = {"std_difference": _mean_over_pairs([_difference_of_shares(*pair) for pair in pairs])}
    if table.shape == (2, 2) and expected.min() < _LEAST_EXPECTED:
        found = np.empty(5)
        fisher_test_2x2(table.ravel(), 0.025, found)
        return fields | {"test": "Fisher", "p_value": found[2]}
    statistic = np.sum((table - expected) ** 2 / expected, keepdims=True)[0]
    row_margin = Margin.of_totals(rows, Segments.of_one(len(rows)))
    column_margin = Margin.of_totals(columns, Segments.of_one(len(columns)))
    [p] = independence_test(statistic, row_margin, column_margin, rows.sum(keepdims=True))["p_value"]
    return fields | {"test": "chi-square", "p_value": p}


class LabelColumn:
    def __init__(self, counts: Cells[np.ndarray]) -> None:
        self._counts = counts
        self._arms, self._levels = map(LevelTexts, counts.factors)

    def in_group(self, group: int, arms: list[str]) -> Described:
        own, places = _places(self._counts, self._arms, group, arms)
        codes, levels = np.unique(self._counts.factors[1].codes[own], return_inverse=True)
        table = np.zeros((len(arms), len(codes)))
        table[places, levels] = self._counts.states[own]
        n = table.sum(axis=1)
        shown = np.arange(len(codes))
        if len(codes) > _MOST_LEVELS + 1:
            shown = np.argsort(-table.sum(axis=0), kind="stable")[:_MOST_LEVELS]
        names = [self._levels[code] for code in codes[shown]]
        table = table[:, shown]
        if len(shown) < len(codes):
            names.append(f"({len(codes) - len(shown):,} others)")
            table = np.column_stack([table, n - table.sum(axis=1)])
        lines = [line_of_counts(name, counts, n) for name, counts in zip(names, table.T, strict=True)]
        return Described(n, lines, _comparison_of_counts(table))


def _decimals_for(spread: float) -> int:
    """So that the spread has three digits."""
    return int(np.clip(2 - math.floor(math.log10(spread)), 0, 12)) if 0 < spread < np.inf else 2


class NumberColumn:
    def __init__(
        self, column: Column, moments: Cells[Summary], shapes: Cells[HigherSummary], values: Cells[Ordered]
    ) -> None:
        self._type = column.type
        self._moments = moments
        self._shapes = shapes.states
        self._values = values
        self._arms = LevelTexts(moments.factor)

    @cached_property
    def _quartiles(self) -> np.ndarray:
        return quantiles_of(self._values.states, [0.25, 0.5, 0.75])

    @cached_property
    def _by_ranks(self) -> np.ndarray:
        return kruskal(self._values)["p_value"]

    @cached_property
    def _by_means(self) -> np.ndarray:
        return anova(self._moments, equal_var=False)["p_value"]

    def _text(self, value: float, decimals: int) -> str:
        if np.isnan(value):
            return _NOTHING
        if self._type.is_date and abs(value) < 1e7:
            return str(np.datetime64(math.floor(value), "D"))
        return f"{round(value, decimals) + 0.0:,.{decimals}f}" if abs(value) < 1e15 else f"{value:.3g}"

    def _are_0_or_1(self, own: slice) -> bool:
        """Between 0 and 1, only the two ends give a variance as large as mean · (1 - mean)."""
        x = self._moments.states[own]
        is_within = self._shapes.min[own].min() >= 0 and self._shapes.max[own].max() <= 1
        return is_within and np.allclose(x.ss / x.n, x.mean * (1 - x.mean), rtol=1e-9, atol=0)

    def _is_skewed(self, own: slice) -> bool:
        """By the skewness of all rows, each less its own arm's mean."""
        x = self._moments.states[own]
        relative_variances = x.ss / x.ss.sum() * x.n.sum() / x.n
        cubes = x.n * np.nan_to_num(self._shapes.skewness[own]) * relative_variances**1.5
        has_infinity = np.isinf([self._shapes.min[own], self._shapes.max[own]]).any()
        return bool(abs(cubes.sum() / x.n.sum()) > _SKEWED or has_infinity)

    def _by_median(self, own: slice, group: int) -> tuple[str, list[str], Fields]:
        q1, median, q3 = quartiles = self._quartiles[:, own]
        decimals = _decimals_for(np.max(q3 - q1)) if (quartiles % 1).any() else 0
        texts = ([self._text(value, decimals) for value in each] for each in zip(median, q1, q3, strict=True))
        cells = ["{} [{}, {}]".format(*each) for each in texts]
        return "median [q1, q3]", cells, {"test": "Kruskal-Wallis", "p_value": self._by_ranks[group]}

    def _by_mean(self, own: slice, group: int) -> tuple[str, list[str], Fields]:
        x = self._moments.states[own]
        decimals = _decimals_for(np.fmax.reduce(x.sd()))
        cells = [f"{self._text(a, decimals)} ({self._text(b, decimals)})" for a, b in zip(x.mean, x.sd(), strict=True)]
        test = "Welch t" if len(cells) <= 2 else "Welch ANOVA"
        return "mean (sd)", cells, {"test": test, "p_value": self._by_means[group]}

    def in_group(self, group: int, arms: list[str]) -> Described:
        own, places = _places(self._moments, self._arms, group, arms)
        x = self._moments.states[own]
        n = np.bincount(places, x.n, len(arms))
        if not len(places):
            return Described(n, [], {})
        if self._are_0_or_1(own) and not self._type.is_date:
            ones = np.bincount(places, np.round(x.n * x.mean), len(arms))
            line = line_of_counts("true" if self._type.id == Id.BOOLEAN else "1", ones, n)
            return Described(n, [line], _comparison_of_counts(np.column_stack([n - ones, ones])))

        describe = self._by_median if self._type.is_date or self._is_skewed(own) else self._by_mean
        level, cells, test = describe(own, group)
        by_place = dict(zip(places.tolist(), cells, strict=True))
        a, b = (x[side] for side in np.triu_indices(len(places), 1))
        differences = np.abs(a.mean_minus(b)) / np.sqrt((a.variance() + b.variance()) / 2)
        line = Line(level, [by_place.get(place, _NOTHING) for place in range(len(arms))])
        return Described(n, [line], test | {"std_difference": _mean_over_pairs(differences.tolist())})
