"""Summaries, rank correlation, distributions, and how the transforms with large fits scale."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from benchmarks.data import Data, standard
from benchmarks.race import Race


def _pandas_summary(data: Data) -> float:
    x = data.pandas["x"]
    return x.describe()["75%"] + x.skew() + x.kurt()


def _scipy_summary(data: Data) -> float:
    described = stats.describe(data["x"], bias=False)
    return np.quantile(data["x"], [0.25, 0.5, 0.75])[2] + described.skewness + described.kurtosis


def growth(work: str, expression: str, data: Data, tenth: Data) -> Race:
    """Against ten runs on a tenth of the rows. Linear growth gives a speed-up near 1."""
    small = tenth.sql(expression)
    peers = {"10 × a tenth": lambda: sum(small() for _ in range(10))}
    return Race(work, data.sql(expression), peers, dict.fromkeys(peers, 2 / 3), math.inf)


def races(data: Data) -> Iterator[Race]:
    peers = {"pandas": lambda: _pandas_summary(data), "SciPy": lambda: _scipy_summary(data)}
    ours = data.query("SELECT s.q3 + s.skewness + s.kurtosis FROM (SELECT summary_stats(x) AS s FROM t)")
    yield Race("summary_stats", ours, peers, dict.fromkeys(peers, 2))

    peers = {
        "pandas": lambda: data.pandas[["x", "y"]].corr("spearman").iloc[0, 1],
        "SciPy": lambda: stats.spearmanr(data["x"], data["y"]).statistic,
    }
    yield Race("spearman", data.sql("spearman(x, y)"), peers, dict.fromkeys(peers, 2))

    x, five = data["x"], data["five"]
    for call, theirs in {
        "norm_cdf(x)": lambda: stats.norm.cdf(x),
        "norm_pdf(x, five)": lambda: stats.norm.pdf(x, five),
        "t_sf(x, 7)": lambda: stats.t.sf(x, 7),
        "chi2_sf(abs(x), 3)": lambda: stats.chi2.sf(np.abs(x), 3),
        "binom_cdf(five, 9, 0.3)": lambda: stats.binom.cdf(five, 9, 0.3),
        "uniform_cdf(x)": lambda: stats.uniform.cdf(x),
        "poisson_pmf(five, 2)": lambda: stats.poisson.pmf(five, 2),
    }.items():
        yield Race(call, data.sql(call), {"SciPy": lambda theirs=theirs: theirs().sum()}, {"SciPy": 0.5})

    tenth = standard(len(x) // 10)
    for work, expression in {
        "one_hot, 5 levels": "(one_hot(five) OVER ())[2]",
        "label_encode, 100,000 levels": "label_encode('level ' || h) OVER ()",
        "label_encode, 5 levels in 1,000 groups": "label_encode(five) OVER (PARTITION BY g)",
        "mahalanobis, 3 columns": "mahalanobis(struct_pack(x, y, five)) OVER ()",
    }.items():
        yield growth(work, expression, data, tenth)
    yield from _text_to_numbers(data)


def _text_to_numbers(data: Data) -> Iterator[Race]:
    texts = Data(x=data["x"][:1_000_000])
    texts.con.execute("""CREATE OR REPLACE TABLE t AS
        SELECT format('{:.2f}', 1e4 * x) AS plain, format('${:,.2f}', 1e4 * x) AS money FROM t""")
    peers = {"TRY_CAST": texts.sql("TRY_CAST(plain AS DOUBLE)")}
    for column in ("plain", "money"):
        yield Race(f"to_number, 1M {column} amounts", texts.sql(f"to_number({column})"), peers, {"TRY_CAST": 1 / 5})
