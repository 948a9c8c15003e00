"""What is known about each item, as a vector of length 1. The product of two is how alike the items are."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import Column, Samples, WrongCall
from duckstat.declare.extending import Argument, Call, Id, Parameter, arrays
from duckstat.declare.fields import MOST_COLUMNS
from duckstat.functions.recommend.tables import Sparse, rows_of_cells, sparse, with_unit_rows, with_values
from duckstat.numerics.libraries import scipy
from duckstat.numerics.sorting import numbered


@dataclass(frozen=True)
class Features(Parameter):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if self.is_left_out(argument):
            return []
        fields = argument.type.children
        if argument.type.id != Id.STRUCT or not 0 < len(fields) <= MOST_COLUMNS:
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be a STRUCT of up to {MOST_COLUMNS} columns about the item, "
                "as in struct_pack(genre, price)."
            )
        columns = []
        for field, (name, type) in enumerate(fields):
            if not (type.element if type.id == Id.LIST else type).is_label:
                raise WrongCall(
                    f"{self.name}.{name} is {type}, but must be a number, a date, a label or a LIST of such. "
                    "Cast an array to a LIST, as with ::FLOAT[]."
                )
            is_label = type.is_text or type.id in (Id.BOOLEAN, Id.LIST)
            columns.append(call.add_column(name, argument, field=field, as_label=is_label))
        return columns


def midrank_shares(values: np.ndarray) -> np.ndarray:
    """For each value, the share of all that are below it, with half of those that equal it."""
    _, places = numbered(values)
    counts = np.bincount(places)
    return ((np.cumsum(counts) - counts / 2) / len(values))[places]


def _of_numbers(items: np.ndarray, values: np.ndarray, item_count: int) -> Sparse:
    """By the rank of the item's largest value, so that no wild value or unit matters.

    The product of two rows is (1 + cos(π·d)) / 2, where d is the share of the items between them.
    """
    largest = np.full(item_count, np.nan)
    np.fmax.at(largest, items, values)
    known = np.flatnonzero(~np.isnan(largest))
    angles = np.pi * midrank_shares(largest[known])
    coordinates = np.concatenate([np.cos(angles), np.sin(angles), np.ones(len(known))]) / np.sqrt(2)
    return sparse(coordinates, np.tile(known, 3), np.repeat([0, 1, 2], len(known)), (item_count, 3))


def _of_labels(items: np.ndarray, labels: np.ndarray, item_count: int) -> Sparse:
    """A column for each label. Among an item's labels, a rare one counts more."""
    has = sparse(np.ones(len(items), bool), items, labels, (item_count, labels.max(initial=0) + 1))
    return with_unit_rows(with_values(has, np.log1p(item_count / np.bincount(has.indices)[has.indices])))


def _of_lists(items: np.ndarray, lists: np.ndarray, item_count: int, column: Column) -> Sparse:
    """From the code of each row's list. A list of fractions is a vector, such as an embedding. Any other has tags."""
    codes, places = numbered(lists)
    distinct = sparse(np.ones(len(items), bool), items, places, (item_count, len(codes)))
    decoded = column.decode(codes[distinct.indices])
    members = decoded.flatten()
    parents = arrays.numbers(pc.list_parent_indices(decoded))
    known = np.flatnonzero(arrays.validity(members))
    members = arrays.take(members, known)
    owners = rows_of_cells(distinct)[parents[known]]
    if column.type.element.id not in (Id.FLOAT, Id.DOUBLE, Id.DECIMAL):
        tags = arrays.numbers(pc.rank(members.cast(pa.large_string()), tiebreaker="dense"))
        return _of_labels(owners, tags.astype(np.int64), item_count)
    values = np.nan_to_num(arrays.numbers(members.cast(pa.float64())), posinf=0, neginf=0)
    positions = known - arrays.numbers(decoded.offsets)[parents[known]]
    return with_unit_rows(sparse(values, owners, positions, (item_count, positions.max(initial=0) + 1)))


def number_labels(x: Samples, first: int) -> None:
    """Replace the codes of the labels from column `first` on by numbers that follow their order."""
    for index in range(first, len(x.columns)):
        if x.columns[index].is_label and x.columns[index].type.id != Id.LIST:
            codes = x.factor(index).codes
            x.data[index] = np.where(codes < 0, np.nan, codes)


def item_features(items: np.ndarray, item_count: int, data: np.ndarray, columns: list[Column]) -> Sparse:
    """Each column counts alike. `data` has a row for each, and has been through `number_labels`."""
    parts = []
    for values, column in zip(data, columns, strict=True):
        is_known = ~np.isnan(values)
        if not column.is_label:
            parts.append(_of_numbers(items, values, item_count))
        elif column.type.id == Id.LIST:
            parts.append(_of_lists(items[is_known], values[is_known], item_count, column))
        else:
            parts.append(_of_labels(items[is_known], numbered(values[is_known])[1], item_count))
    features = with_unit_rows(scipy.sparse.hstack(parts, "csr"))
    return features[:, np.unique(features.indices)]
