"""Helpers for the tests of clusterings."""

import numpy as np

from tests.r import data
from tests.support import each, load

ARRESTS = "struct_pack(Murder, Assault, UrbanPop, Rape)"


def load_points(con, x):
    """As the table t, whose rows serve as the STRUCT of columns."""
    load(con, **{f"x{place}": column for place, column in enumerate(np.transpose(x))})


def clusters(con, fit):
    return np.array(each(con, f"predict((SELECT {fit} FROM t), t)"))


def by_first_row(labels):
    """The same partition, numbered in the order of the rows."""
    numbers = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


def arrests(standardize=False):
    x = data("arrests").to_numpy(float)
    return (x - x.mean(axis=0)) / x.std(axis=0, ddof=1) if standardize else x
