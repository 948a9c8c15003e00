"""Real series as the table t(y, i), and as R's x."""

import numpy as np

from tests import r
from tests.support import load

PERIODS = {"accidents": 12, "approval": 4, "huron": 1, "nile": 1, "passengers": 12}  # approval has gaps


def load_series(con, name):
    """The rows are shuffled. It returns the values in order."""
    y = r.data(name)["value"].to_numpy(float)
    order = np.random.default_rng(0).permutation(len(y))
    load(con, y=y[order], i=order)
    return y


def in_r(name, code, columns=None):
    return r.r(name, f"x <- ts(d$value, frequency = {PERIODS[name]}); {code}", columns)
