"""Sparse tables: making them, keeping them in a model's BLOB, and finding the best of each row."""

from typing import Any

import numpy as np

from duckstat.declare import Domain, compiled, inlined, whole_numbers
from duckstat.modelling.contents import Contents, damaged
from duckstat.numerics.libraries import scipy

Sparse = Any  # a `scipy.sparse.csr_array`, which is imported on first use
MODERATE = Domain("a number of moderate size", -1e15, 1e15)  # so that no product overflows


def sparse(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Sparse:
    """The values of one cell are added up."""
    return scipy.sparse.csr_array((values, (rows, columns)), shape)


def with_values(table: Sparse, values: np.ndarray) -> Sparse:
    return scipy.sparse.csr_array((values, table.indices, table.indptr), table.shape)


def rows_of_cells(table: Sparse) -> np.ndarray:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def with_only(table: Sparse, is_kept: np.ndarray) -> Sparse:
    return sparse(table.data[is_kept], rows_of_cells(table)[is_kept], table.indices[is_kept], table.shape)


def with_unit_rows(table: Sparse) -> Sparse:
    rows = rows_of_cells(table)
    lengths = np.sqrt(np.bincount(rows, table.data**2))
    return with_values(table, table.data / np.where(lengths > 0, lengths, 1)[rows])


def as_parts(name: str, table: Sparse) -> dict[str, Any]:
    return {
        f"{name}_width": table.shape[1],
        f"{name}_starts": table.indptr,
        f"{name}_columns": table.indices,
        f"{name}_values": table.data.astype(np.float32),
    }


def stored_table(contents: Contents, name: str, rows: int, width: int | None = None) -> Sparse:
    """Without a `width`, it may have no more columns than cells."""
    starts = contents.array(f"{name}_starts", rows + 1, domain=whole_numbers(0))
    if starts[0] or (np.diff(starts) < 0).any():
        raise damaged(f"{name}_starts must rise from 0")
    widths = whole_numbers(0, int(starts[-1])) if width is None else whole_numbers(width, width)
    width = contents.number(f"{name}_width", widths)
    columns = contents.array(f"{name}_columns", starts[-1], domain=whole_numbers(0, width - 1))
    values = contents.array(f"{name}_values", starts[-1], domain=MODERATE)
    return scipy.sparse.csr_array((values, columns, starts), (rows, width))


@inlined
def _is_worse(scores: np.ndarray, a: int, b: int) -> bool:
    return scores[a] < scores[b] or (scores[a] == scores[b] and a > b)


@inlined
def _sink(scores: np.ndarray, heap: np.ndarray, size: int, node: int, place: int) -> None:
    """Put a place at or below a node of a heap, whose top is the worst."""
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += child + 1 < size and _is_worse(scores, heap[child + 1], heap[child])
        if not _is_worse(scores, heap[child], place):
            break
        heap[node] = heap[child]
        node = child
    heap[node] = place


@compiled
def _keep_best(scores: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        heap = out[row]
        first = starts[row]
        size = min(len(heap), starts[row + 1] - first)
        for node in range(size - 1, -1, -1):
            _sink(scores, heap, size, node, first + node)
        for place in range(first + size, starts[row + 1]):
            if scores[place] > scores[heap[0]]:
                _sink(scores, heap, size, 0, place)
        for last in range(size - 1, 0, -1):
            moved = heap[last]
            heap[last] = heap[0]
            _sink(scores, heap, last, 0, moved)


def best_of_each_row(scores: np.ndarray, starts: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of the k highest scores between each two starts, best first, and how many each row has.

    A score of -inf is left out. Scores are compared in float32, so that rounding breaks no tie, and the earlier wins.
    """
    places = np.full((len(starts) - 1, max(min(k, np.diff(starts).max()), 1)), -1)
    _keep_best(scores.astype(np.float32), starts.astype(np.int64), places)
    is_kept = places >= 0
    is_kept[is_kept] = scores[places[is_kept]] > -np.inf
    return places[is_kept], is_kept.sum(axis=1)
