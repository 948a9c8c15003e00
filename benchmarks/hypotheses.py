"""ANOVA, rank and chi-square tests, experiments, and adjusted p-values."""

from collections.abc import Iterator

import ibis
import tea_tasting
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from benchmarks.data import GROUPINGS, Data, standard
from benchmarks.race import Race


def races(data: Data) -> Iterator[Race]:
    for groups, by in list(GROUPINGS.items())[:2]:
        peers = {"ClickHouse": data.clickhouse("analysisOfVariance(x, toUInt8(five)).1", by)}
        yield Race(
            f"anova, {groups}", data.sql("anova(x, five).statistic", by), peers, {"ClickHouse": 1.5 if by else 1}, 1e-6
        )
        peers = {"ClickHouse": data.clickhouse("mannWhitneyUTest(x, 1 - arm).1", by)}
        ours = data.sql("mannwhitney(x, arm, baseline := 0).statistic", by)
        yield Race(f"mannwhitney, {groups}", ours, peers, {"ClickHouse": 1})

    peers = {"GROUP BY a, b": data.sql("count(*)", "arm, five")}
    yield Race("chi2_test", data.sql("chi2_test(arm, five).n"), peers, dict.fromkeys(peers, 1 / 1.5))

    users = Data(arm=data["arm"], spend=data["x"] + 10, visits=data["five"] + 1, earlier=data["y"])
    table = ibis.duckdb.from_connection(users.con).table("t")
    metric = tea_tasting.RatioOfMeans("spend", "visits", "earlier")
    peers = {"tea-tasting": lambda: metric.analyze(table, 0, 1, "arm").statistic}
    ours = users.sql("ab_test(spend, arm, earlier, denominator := visits).statistic")
    yield Race("ab_test, a ratio with a covariate", ours, peers, {"tea-tasting": 1})

    million = standard(1_000_000)
    peers = {"statsmodels": lambda: anova_lm(ols("x ~ C(arm) * C(five) + y", million.pandas).fit(), typ=2)["F"].iloc[2]}
    ours = million.sql("anova_nway(x, struct_pack(arm, five), struct_pack(y))[3].statistic")
    yield Race("anova_nway, 1M rows", ours, peers, {"statsmodels": 10})

    for rows, source in (("1M", million), ("10M", data)):
        p = Data(p=stats.norm.sf(source["x"] + 2))
        peers = {"statsmodels": lambda p=p: multipletests(p["p"], method="fdr_bh")[1].sum()}
        yield Race(f"p_adjust, {rows} rows", p.sql("p_adjust(p, 'bh') OVER ()"), peers, {"statsmodels": 1})
