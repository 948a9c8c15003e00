"""What every comparison of two groups reports about the groups."""

from typing import Any

from duckstat.declare import GRP, Fields, Sides, Struct, Summary

SIZES = Struct("n", Struct(baseline=GRP, comparison=GRP), "n_baseline n_comparison")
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
