"""The values of a model's terms in each row of some groups. Only the dummies that are 1 are kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.double_double import add, multiply, pair_at, set_pair
from duckstat.numerics.segments import Segments
from duckstat.numerics.sweep import ROUNDING_OF_VALUES, Rounding
from duckstat.runtime.intrinsics import add_unordered, borrowed
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

_VALUES_AT_ONCE = 1 << 16  # so that a block of rows stays in the processor's cache
_TOTALS_AT_ONCE = 1 << 22
_ROWS_AT_ONCE = 512
_FEW_COLUMNS = 10  # up to so many, plain loops multiply them faster than BLAS


def _blocks(rows: int, size: int) -> Iterator[slice]:
    return interruptible(slice(start, min(start + size, rows)) for start in range(0, rows, size))


class _Arrays(NamedTuple):
    """A `TermMatrix` for compiled code."""

    numeric: np.ndarray
    numbers: np.ndarray
    dummy_columns: np.ndarray
    dummy_values: np.ndarray
    starts: np.ndarray


@inlined
def dummy_value(x: _Arrays, slot: int, row: int) -> float:
    return x.dummy_values[slot, row] if len(x.dummy_values) else 1.0


@inlined
def _dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    total = 0.0
    for row in range(count):
        total = add_unordered(total, a[row] * b[row])
    return total


@inlined
def _add_dense_products(
    dense: np.ndarray, weighted: np.ndarray, columns: np.ndarray, count: int, gram: np.ndarray
) -> None:
    """Each has a row for each of the columns, whose first `count` items are filled."""
    if len(columns) <= _FEW_COLUMNS:
        for i in range(len(columns)):
            for j in range(i + 1):
                gram[columns[i], columns[j]] += _dot(weighted[i], dense[j], count)
        return
    products = np.ascontiguousarray(weighted[:, :count]) @ np.ascontiguousarray(dense[:, :count]).T
    for i in range(len(columns)):
        for j in range(i + 1):
            gram[columns[i], columns[j]] += products[i, j]


@inlined
def _add_to_items(target: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """A place of -1 is none."""
    for row in range(len(places)):
        if places[row] >= 0:
            target[np.uint64(places[row])] += values[row]


class _Factors(NamedTuple):
    """What X is multiplied by, in X'WX and X'v."""

    weights: np.ndarray
    values: np.ndarray
    centers: np.ndarray


class _Room(NamedTuple):
    """To work on a block of rows in."""

    columns: np.ndarray  # the intercept's and the numeric ones
    dense: np.ndarray  # a row for each of those, less its centre
    weighted: np.ndarray  # the same times the weights
    scaled: np.ndarray  # one row times a dummy's values


@inlined
def _add_dummy_products(
    x: _Arrays, first: int, values: np.ndarray, room: _Room, gram: np.ndarray, products: np.ndarray
) -> None:
    last = first + len(values)
    columns, _, weighted, scaled = room
    for slot in range(len(x.dummy_columns)):
        own = x.dummy_columns[slot][first:last]
        for place in range(len(columns) + 1):  # each dense column, and then the values
            source = weighted[place] if place < len(columns) else values
            if len(x.dummy_values):
                for row in range(len(own)):
                    scaled[row] = source[row] * x.dummy_values[slot, first + row]
                source = scaled
            if place < len(columns):
                _add_to_items(gram[columns[place]], own, source)
            else:
                _add_to_items(products, own, source)
        for other_slot in range(slot + 1):
            others = x.dummy_columns[other_slot][first:last]
            for row in range(len(own)):
                if own[row] >= 0 and others[row] >= 0:
                    product = dummy_value(x, slot, first + row) * dummy_value(x, other_slot, first + row)
                    gram[np.uint64(own[row]), np.uint64(others[row])] += weighted[0, row] * product


@compiled
def _add_products(
    x: _Arrays, first: int, stop: int, factors: _Factors, room: _Room, grams: np.ndarray, products: np.ndarray
) -> None:
    """Add some rows' X'v, and their X'WX for each pair of columns in one order only."""
    x, (weights, values, centers), room, grams, products = borrowed((x, factors, room, grams, products))
    columns, dense, weighted, _ = room
    group = np.searchsorted(x.starts, first, side="right") - 1
    while first < stop:
        while x.starts[group + 1] <= first:
            group += 1
        last = min(first + _ROWS_AT_ONCE, stop, x.starts[group + 1])
        own_weights = weights[first:last]
        own_values = values[first:last]
        for place in range(len(columns)):
            if place:
                numbers = x.numbers[place - 1][first:last]
                center = centers[group, columns[place]]
                for row in range(len(numbers)):
                    dense[place, row] = numbers[row] - center
            for row in range(len(own_weights)):
                weighted[place, row] = dense[place, row] * own_weights[row]
            products[group, columns[place]] += _dot(dense[place], own_values, last - first)
        _add_dense_products(dense, weighted, columns, last - first, grams[group])
        _add_dummy_products(x, first, own_values, room, grams[group], products[group])
        first = last


@compiled
def _add_exact_products(x: _Arrays, start: int, stop: int, has_intercept: bool, grams: np.ndarray) -> None:
    """Add some rows' X'X in double-double precision, to the lower triangle."""
    x, grams = borrowed((x, grams))
    group = np.searchsorted(x.starts, start, side="right") - 1
    first_dummy = 1 + len(x.numeric)
    columns: np.ndarray = np.zeros(first_dummy + len(x.dummy_columns), np.int64)  # a row's own, from the intercept's on
    values = np.full(len(columns), 1.0 if has_intercept else 0.0)
    for row in range(start, stop):
        while x.starts[group + 1] <= row:
            group += 1
        gram = grams[group]
        for index in range(len(x.numeric)):
            columns[1 + index] = x.numeric[index]
            values[1 + index] = x.numbers[index, row]
        for slot in range(len(x.dummy_columns)):
            columns[first_dummy + slot] = x.dummy_columns[slot, row]
            values[first_dummy + slot] = dummy_value(x, slot, row)
        for a, i in enumerate(columns):
            for b, j in enumerate(columns):
                if 0 <= j <= i:
                    set_pair(gram, i, j, add(pair_at(gram, i, j), multiply((values[a], 0.0), (values[b], 0.0))))


@compiled
def _write_times(x: _Arrays, coefficients: np.ndarray, has_intercept: bool, out: np.ndarray) -> None:
    x, coefficients, out = borrowed((x, coefficients, out))
    for group in range(len(coefficients)):
        own = coefficients[group]
        for first in range(x.starts[group], x.starts[group + 1], _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, x.starts[group + 1])
            block = out[first:last]
            block[:] = own[0] if has_intercept else 0.0
            for index in range(len(x.numbers)):
                values = x.numbers[index][first:last]
                coefficient = own[x.numeric[index]]
                for row in range(len(block)):
                    block[row] += coefficient * values[row]
            for slot in range(len(x.dummy_columns)):
                columns = x.dummy_columns[slot][first:last]
                for row in range(len(block)):
                    if columns[row] >= 0:
                        block[row] += own[np.uint64(columns[row])] * dummy_value(x, slot, first + row)


@compiled
def _add_transposed_times(x: _Arrays, values: np.ndarray, out: np.ndarray) -> None:
    x, values, out = borrowed((x, values, out))
    for group in range(len(out)):
        first = x.starts[group]
        own = values[first : x.starts[group + 1]]
        total = 0.0
        for row in range(len(own)):
            total = add_unordered(total, own[row])
        out[group, 0] = total
        for index in range(len(x.numeric)):
            out[group, x.numeric[index]] += _dot(x.numbers[index, first:], own, len(own))
        for slot in range(len(x.dummy_columns)):
            for row in range(first, first + len(own)):
                if x.dummy_columns[slot, row] >= 0:
                    out[group, x.dummy_columns[slot, row]] += values[row] * dummy_value(x, slot, row)


@compiled
def _add_to_totals(x: _Arrays, factors: np.ndarray, levels: np.ndarray, first: int, totals: np.ndarray) -> None:
    """Add each row times its factor to the total of its level, if that is among those from `first` on."""
    x, totals = borrowed((x, totals))
    for row, level in enumerate(levels):
        if 0 <= level - first < len(totals):
            totals[level - first, 0] += factors[row]
            for index in range(len(x.numeric)):
                totals[level - first, x.numeric[index]] += factors[row] * x.numbers[index, row]
            for slot in range(len(x.dummy_columns)):
                if x.dummy_columns[slot, row] >= 0:
                    totals[level - first, x.dummy_columns[slot, row]] += factors[row] * dummy_value(x, slot, row)


@dataclass(frozen=True)
class TermMatrix:
    """Column 0 is the intercept's, and is all zeros if there is none. The terms follow.

    Whatever a method takes or gives for the columns, such as coefficients, has one more axis for the groups.
    """

    width: int
    groups: Segments
    numeric: np.ndarray  # the column of each row of `numbers`
    numbers: np.ndarray  # a row for each term that depends on no level
    dummy_columns: np.ndarray  # a row for each set of dummies, with the one column that is not 0 there, or -1
    dummy_values: np.ndarray  # the values in those columns, or no rows if all are 1
    has_intercept: bool = True
    rounding: Rounding = ROUNDING_OF_VALUES

    @classmethod
    def of_intercept(cls, groups: Segments) -> Self:
        rows = groups.starts[-1]
        return cls(
            1, groups, np.empty(0, np.int64), np.empty((0, rows)), np.empty((0, rows), np.int32), np.empty((0, rows))
        )

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, groups: Segments) -> Self:
        """From a row for each term, and without an intercept."""
        numeric = np.arange(1, len(numbers) + 1)
        plain = cls.of_intercept(groups)
        return replace(plain, width=len(numbers) + 1, numeric=numeric, numbers=numbers, has_intercept=False)

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def of_rows(self, rows: np.ndarray | slice, groups: Segments) -> Self:
        """Some rows, which make up these groups."""
        numbers, columns, values = (
            np.ascontiguousarray(each[:, rows]) if isinstance(rows, slice) else each.take(rows, axis=1)
            for each in (self.numbers, self.dummy_columns, self.dummy_values)
        )
        return replace(self, groups=groups, numbers=numbers, dummy_columns=columns, dummy_values=values)

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.groups.take(groups)
        return self.of_rows(rows, taken)

    @property
    def is_finite(self) -> np.ndarray:
        """Of each group."""
        return ~self.groups.any(~np.isfinite(self.numbers).all(axis=0) | ~np.isfinite(self.dummy_values).all(axis=0))

    @property
    def arrays(self) -> _Arrays:
        return _Arrays(self.numeric, self.numbers, self.dummy_columns, self.dummy_values, self.groups.starts)

    def with_levels_only(self, number: float) -> Self:
        """With this number in all the numeric columns, and with every dummy's value 1."""
        return replace(self, numbers=np.full_like(self.numbers, number), dummy_values=self.dummy_values[:0])

    def without(self, columns: np.ndarray) -> Self:
        """With 0 throughout these columns."""
        stays = ~np.isin(self.numeric, columns)
        dummy_columns = np.where(np.isin(self.dummy_columns, columns), -1, self.dummy_columns)
        return replace(self, numeric=self.numeric[stays], numbers=self.numbers[stays], dummy_columns=dummy_columns)

    def zeroed_in(self, is_zeroed: np.ndarray) -> Self:
        """With 0 throughout some columns, which may differ between the groups."""
        if not is_zeroed[:, 1:].any():
            return self
        owners = self.groups.owners
        numbers = np.ascontiguousarray(np.where(is_zeroed[:, self.numeric][owners].T, 0, self.numbers))
        dummy_columns = np.where(is_zeroed[owners, self.dummy_columns], np.int32(-1), self.dummy_columns)
        return replace(self, numbers=numbers, dummy_columns=np.ascontiguousarray(dummy_columns))

    def with_columns(self, columns: np.ndarray, values: list[np.ndarray]) -> Self:
        """With other values in these columns."""
        rest = self.without(columns)
        return replace(rest, numeric=np.append(rest.numeric, columns), numbers=np.vstack([rest.numbers, *values]))

    def less(self, origin: np.ndarray) -> Self:
        """With each group's numeric columns measured from its origin."""
        if not origin.any():
            return self
        return replace(self, numbers=np.ascontiguousarray(self.numbers - self.groups.spread(origin[:, self.numeric]).T))

    def column(self, column: int) -> np.ndarray:
        if column in self.numeric:
            return self.numbers[self.numeric.tolist().index(column)]
        return self.times(np.tile(np.eye(1, self.width, column), (len(self.groups), 1)))

    def totals(self, factors: np.ndarray, levels: np.ndarray, count: int) -> Iterator[tuple[slice, np.ndarray]]:
        """For a few of so many levels at a time, the sum of their rows times each one's factor."""
        for some in _blocks(count, _TOTALS_AT_ONCE // self.width):
            totals = np.zeros((some.stop - some.start, self.width))
            _add_to_totals(self.arrays, np.ascontiguousarray(factors, float), levels, some.start, totals)
            totals[:, 0] *= self.has_intercept
            yield some, totals

    def dense(self, rows: slice = slice(None)) -> np.ndarray:
        """As an ordinary matrix."""
        columns = self.dummy_columns[:, rows]
        slots, places = np.nonzero(columns >= 0)
        matrix = np.zeros((columns.shape[1], self.width))
        matrix[:, 0] = self.has_intercept
        matrix[:, self.numeric] = self.numbers[:, rows].T
        matrix[places, columns[slots, places]] = (
            self.dummy_values[:, rows][slots, places] if len(self.dummy_values) else 1
        )
        return matrix

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time."""
        for rows in _blocks(len(self), max(_VALUES_AT_ONCE // self.width, 2 * self.width)):
            yield rows, self.dense(rows)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Xb"""
        product = np.empty(len(self))
        _write_times(self.arrays, np.ascontiguousarray(coefficients), self.has_intercept, product)
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """X'v"""
        products = np.zeros((len(self.groups), self.width))
        _add_transposed_times(self.arrays, np.ascontiguousarray(values, float), products)
        products[:, 0] *= self.has_intercept
        return products

    def products(
        self, weights: np.ndarray, values: np.ndarray, centers: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """X'WX and X'v, once the numeric columns have lost their `centers`."""
        products = np.zeros((len(self.groups), self.width))
        halves = np.zeros((len(self.groups), self.width, self.width))
        factors = _Factors(
            np.ascontiguousarray(weights, float),
            np.ascontiguousarray(values, float),
            np.zeros_like(products) if centers is None else centers,
        )
        dense = np.ones((1 + len(self.numeric), _ROWS_AT_ONCE))
        room = _Room(np.append(0, self.numeric), dense, np.empty_like(dense), np.empty(_ROWS_AT_ONCE))
        for rows in _blocks(len(self), _VALUES_AT_ONCE):
            _add_products(self.arrays, rows.start, rows.stop, factors, room, halves, products)
        grams = halves + halves.mT
        columns = np.arange(self.width)
        grams[:, columns, columns] = halves[:, columns, columns]
        if not self.has_intercept:
            grams[:, 0] = grams[:, :, 0] = products[:, 0] = 0
        return grams, products

    def gram(self) -> np.ndarray:
        """X'X"""
        ones = np.ones(len(self))
        return self.products(ones, ones)[0]

    def exact_gram(self) -> np.ndarray:
        """The lower triangle of X'X, in double-double precision."""
        grams = np.zeros((len(self.groups), self.width, self.width, 2))
        for rows in _blocks(len(self), 8 * _ROWS_AT_ONCE):
            _add_exact_products(self.arrays, rows.start, rows.stop, self.has_intercept, grams)
        return grams

    def centers(self, weights: np.ndarray) -> np.ndarray:
        """The numeric columns' weighted means if there is an intercept to take them up, and otherwise 0."""
        centers = np.zeros((len(self.groups), self.width))
        if self.has_intercept:
            totals = self.groups.sums(weights)
            totals[totals == 0] = 1
            for column, values in zip(self.numeric, self.numbers, strict=True):
                centers[:, column] = self.groups.weighted_sums(weights, values) / totals
        return centers

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms' weighted means and covariances, without the intercept's column."""
        x = replace(self, has_intercept=True)
        centers = x.centers(weights)
        grams, _ = x.products(weights, weights, centers)
        grams /= grams[:, :1, :1].copy()
        offsets = grams[:, 0, 1:]
        return centers[:, 1:] + offsets, grams[:, 1:, 1:] - offsets[:, :, None] * offsets[:, None, :]
