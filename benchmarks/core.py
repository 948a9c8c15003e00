"""The t-test, AUC, fences, winsorizing, z-scores and R²."""

from collections.abc import Iterator

import polars as pl
import polars_ds as pds
import rapidstats
from scipy import stats
from sklearn import metrics

from benchmarks.data import GROUPINGS, Data
from benchmarks.race import Race

X = pl.col("x")
WELCH = """(avg(x) FILTER (arm = 1) - avg(x) FILTER (arm = 0)) / sqrt(
    var_samp(x) FILTER (arm = 1) / count(x) FILTER (arm = 1)
    + var_samp(x) FILTER (arm = 0) / count(x) FILTER (arm = 0))"""
RANKED_AUC = """SELECT sum(v) FROM (
    SELECT (sum(r * arm) - sum(arm) * (sum(arm) + 1) / 2) / sum(arm) / sum(1 - arm) AS v
    FROM (SELECT g, arm, rank() OVER ({} ORDER BY x) AS r FROM t) {})"""


def _ttest(data: Data, groups: str, by: str) -> Race:
    peers = {"ClickHouse": data.clickhouse("-welchTTest(x, arm).1", by), "SQL": data.sql(WELCH, by)}
    if not by:
        x, arm = data["x"], data["arm"]
        peers["SciPy"] = lambda: stats.ttest_ind(x[arm == 1], x[arm == 0], equal_var=False).statistic
    target = 1.5 if by == "g" else 1
    ours, floor = data.sql("ttest(x, arm).statistic", by), data.sql("sum(x + arm)", by)
    return Race(f"ttest, {groups}", ours, peers, {"ClickHouse": target}, floor=floor)


def _auc(data: Data, groups: str, by: str) -> Race:
    peers = {
        "SQL": data.query(RANKED_AUC.format(by and f"PARTITION BY {by}", by and f"GROUP BY {by}")),
        "ClickHouse": data.clickhouse("arrayAUC(groupArray(x), groupArray(arm))", by),
        "polars-ds": data.polars_sum(pds.query_roc_auc("arm", "x"), by),
    }
    if not by:
        peers["rapidstats"] = lambda: rapidstats.metrics.roc_auc(data.polars["arm"], data.polars["x"])
        peers["scikit-learn"] = lambda: metrics.roc_auc_score(data["arm"], data["x"])
    return Race(f"auc, {groups}", data.sql("auc(arm, x)", by), peers, dict.fromkeys(peers, 2 if by else 3), 1e-6)


def _iqr_fence(data: Data, groups: str, by: str) -> Race:
    peers = {
        "quantile_cont": data.sql("list_dot_product(quantile_cont(x, [0.25, 0.75]), [-1, 1])", by),
        "ClickHouse": data.clickhouse("arrayDifference(quantilesExactInclusive(0.25, 0.75)(x))[2]", by),
        "Polars": data.polars_sum(X.quantile(0.75, "linear") - X.quantile(0.25, "linear"), by),
    }
    targets = {"quantile_cont": 2, "Polars": 1}
    return Race(f"iqr_fence, {groups}", data.sql("iqr_fence(x).iqr", by), peers, targets)


def _winsor(data: Data, groups: str, by: str) -> Race:
    window = f"OVER ({by and 'PARTITION BY'} {by})"
    clipped = X.clip(X.quantile(0.05, "linear"), X.quantile(0.95, "linear"))
    bounds = f"SELECT {by or 0} AS key, quantile_cont(x, [0.05, 0.95]) AS q FROM t GROUP BY ALL"
    peers = {
        "SQL": data.query(f"SELECT sum(least(greatest(x, q[1]), q[2])) FROM t JOIN ({bounds}) ON {by or 0} = key"),
        "Polars": data.polars_sum(clipped.over(by) if by else clipped),
    }
    targets = {"SQL": 2} | ({"Polars": 1} if by else {})
    return Race(f"winsor, {groups}", data.sql(f"winsor(x, method := 'linear') {window}"), peers, targets)


def _zscore(data: Data, groups: str, by: str) -> Race:
    window = f"OVER ({by and 'PARTITION BY'} {by})"
    scaled = ((X - X.mean()) / X.std(0)).abs()
    peers = {
        "SQL": data.sql(f"abs((x - avg(x) {window}) / stddev_pop(x) {window})"),
        "Polars": data.polars_sum(scaled.over(by) if by else scaled),
    }
    return Race(f"zscore, {groups}", data.sql(f"abs(zscore(x) {window})"), peers, {"SQL": 1.3})


def _r2(data: Data, groups: str, by: str) -> Race:
    peers = {
        "SQL": data.sql("1 - avg((y - x) * (y - x)) / var_pop(y)", by),
        "polars-ds": data.polars_sum(pds.query_r2("y", "x"), by),
    }
    return Race(f"r2, {groups}", data.sql("r2(y, x)", by), peers, {"SQL": 1.3}, floor=data.sql("sum(x + y)", by))


def races(data: Data) -> Iterator[Race]:
    for race in (_ttest, _auc, _iqr_fence, _winsor, _zscore, _r2):
        for groups, by in GROUPINGS.items():
            if by != "h" or race is _ttest:
                yield race(data, groups, by)
