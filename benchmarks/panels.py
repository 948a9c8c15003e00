"""Absorbed effects of people, years and firms, against R's fixest."""

import os
from collections.abc import Iterator

import numpy as np

from benchmarks.data import Data
from benchmarks.in_r import peer_in_r
from benchmarks.race import Race

_THREADS = f"setFixest_nthreads({os.cpu_count()}); setFixest_notes(FALSE)"


def _panel(rows: int) -> Data:
    """Each person has ten years, and each firm 23 people. Firms are `drawn` at random, or `dealt` in turn."""
    random = np.random.default_rng(0)
    row = np.arange(rows)
    firms = rows // 230
    effects = {"person": row // 10, "year": row % 10, "drawn": random.integers(0, firms, rows), "dealt": row % firms}
    x, z, noise = random.normal(size=(3, rows))
    y = x + z / 20 + noise + sum(random.normal(size=each.max() + 1)[each] for each in effects.values())
    return Data(**effects, x=x, z=z, y=y, count=random.poisson(np.exp(1 + y / 4)))


def races(_: Data) -> Iterator[Race]:
    for rows in (1_000_000, 10_000_000):
        data = _panel(rows)
        for ours, theirs, y, firm, target in [
            ("ols", "feols", "y", "drawn", 1.5),
            ("ols", "feols", "y", "dealt", 5),
            ("glm", "fepois", "count", "drawn", 2),
        ]:
            formula = f"x + z | person + year + {firm}"
            peers = peer_in_r("fixest", data, f"coef({theirs}({y} ~ {formula}, d))[1]", _THREADS)
            call = data.sql(f"{ours}({y}, t, formula := '{formula}').coefficients[1].estimate")
            yield Race(f"absorbed {ours}, {rows // 10**6}M rows, firms {firm}", call, peers, {"fixest": target}, 1e-4)
