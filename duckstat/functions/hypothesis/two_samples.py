"""What every comparison of two groups reports about the groups."""

from typing import Any

import numpy as np

from duckstat.declare import GRP, Cells, Fields, Sides, Struct, Summary

MOST_PAIRED = 100  # groups, of which every pair is compared
PAIR = Struct(baseline=GRP, comparison=GRP)
SIZES = Struct("n", PAIR, "n_baseline n_comparison")
MEANS = Struct(SIZES, "mean_baseline mean_comparison")


def sizes(groups: Sides[Any]) -> Fields:
    return {
        "n": groups.baseline.n + groups.comparison.n,
        "baseline": groups.baseline_label,
        "comparison": groups.comparison_label,
        "n_baseline": groups.baseline.n,
        "n_comparison": groups.comparison.n,
    }


def means(groups: Sides[Summary]) -> Fields:
    return sizes(groups) | {"mean_baseline": groups.baseline.mean, "mean_comparison": groups.comparison.mean}


def all_pairs(cells: Cells[Any]) -> tuple[np.ndarray, np.ndarray, Fields]:
    """The two cells of each pair within a group, and the fields of `PAIR`."""
    pairs = [rows.start + np.array(np.triu_indices(rows.stop - rows.start, 1)) for rows in cells.slices()]
    first, second = np.hstack(pairs)
    return first, second, {"baseline": cells.factor[first].labels, "comparison": cells.factor[second].labels}
