import duckdb
import numpy as np
import pytest
from scipy import optimize

from tests.support import assert_close, one


def forecasts(con, grouping, noise):
    con.execute(f"""
        CREATE TABLE t AS SELECT time, region, kind,
            greatest(sum(y) + {noise} * sin(hash(time, region, kind) % 999), 0) AS estimate,
            (1 + hash(kind, region) % 9)::INT AS variance
        FROM (SELECT time, 'r' || r AS region, k AS kind, 1 + (r * 7 + k * 3 + time) % 10 AS y
            FROM range(3) a(time), range(4) b(r), range(3) c(k) WHERE r + k < 5)
        GROUP BY time, {grouping}""")


@pytest.mark.parametrize(
    "grouping", ["ROLLUP (region, kind)", "CUBE (region, kind)", "GROUPING SETS ((), (region, kind))"]
)
@pytest.mark.parametrize("variance", ["NULL", "variance"])
@pytest.mark.parametrize("noise", [0.5, 20])
def test_it_is_least_squares_without_negatives(con, grouping, variance, noise):
    forecasts(con, grouping, noise)
    call = f"reconcile(estimate, struct_pack(region, kind), {variance}) OVER (PARTITION BY time)"
    for _, rows in con.sql(f"SELECT *, {call} AS found FROM t").df().groupby("time"):
        parts = rows.dropna()
        sums = np.ones((len(rows), len(parts)))
        for key in ("region", "kind"):
            sums *= rows[key].isna().to_numpy()[:, None] | (
                rows[key].astype(str).to_numpy()[:, None] == parts[key].astype(str).to_numpy()
            )
        sds = np.sqrt(sums.sum(axis=1) if variance == "NULL" else rows.variance.to_numpy())
        expected = sums @ optimize.nnls(sums / sds[:, None], rows.estimate / sds)[0]
        assert_close(rows.found.tolist(), expected, abs=1e-8)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("('a', -4), ('b', 1), (NULL, -9)", [-4 - 5 / 3, 0.0, -4 - 5 / 3]),
        ("('a', 4), ('b', NULL), (NULL, 9)", [4.0, None, 9.0]),
        ("('a', 4), ('NULL', 2), (NULL, NULL)", [4.0, 2.0, None]),
        ("('a', 10), ('b', NULL), (NULL, -30)", [10.0, None, -30.0]),
        ("(NULL::TEXT, 3)", [3.0]),
        ("('a', 'inf'::DOUBLE), (NULL, 1)", [None, None]),
    ],
)
def test_odd_partitions(con, rows, expected):
    found = con.sql(f"SELECT reconcile(estimate, struct_pack(key)) OVER () FROM (VALUES {rows}) t(key, estimate)")
    assert_close([each for (each,) in found.fetchall()], expected, abs=1e-4)


def test_100_000_series_add_up(con):
    con.execute("""
        CREATE TABLE t AS
        SELECT a, b, c, reconcile(sum(y) * (1 + sin(hash(a, b, c) % 999) / 3), struct_pack(a, b, c)) OVER ()
            AS found
        FROM (SELECT *, (hash(a, b, c) % 20)::INT AS y FROM range(50) x(a), range(50) y(b), range(40) z(c))
        GROUP BY CUBE (a, b, c)""")
    added = "(SELECT a, b, c, sum(found) AS added FROM t WHERE a + b + c IS NOT NULL GROUP BY CUBE (a, b, c)) s"
    joined = f"t JOIN {added} ON (t.a, t.b, t.c) IS NOT DISTINCT FROM (s.a, s.b, s.c)"
    assert one(con, "(count(*), bool_and(abs(added - found) <= 1e-9 * found), min(found) >= 0)", joined) == (
        51 * 51 * 41,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("window", "rows", "message"),
    [
        ("OVER ()", "t", r"in two rows. Use OVER \(PARTITION BY time\)"),
        ("OVER (PARTITION BY time ORDER BY estimate)", "t", "Drop ORDER BY"),
        ("OVER (PARTITION BY time)", "t WHERE region IS NULL OR kind IS NULL", "no row has all the keys"),
        ("OVER (PARTITION BY time)", "t WHERE region IS DISTINCT FROM 'r0' OR kind IS NULL", "Add those rows"),
    ],
)
def test_slips(con, window, rows, message):
    forecasts(con, "CUBE (region, kind)", 1)
    with pytest.raises(duckdb.InvalidInputException, match=message):
        con.execute(f"SELECT reconcile(estimate, struct_pack(region, kind)) {window} FROM {rows}").fetchall()


def test_a_branch_may_end_early(con):
    rows = "('US', 'CA', 10), ('US', 'NY', 20), ('US', NULL, 34), ('Monaco', NULL, 50), (NULL, NULL, 90)"
    found = con.sql(f"SELECT reconcile(y, struct_pack(a, b)) OVER () FROM (VALUES {rows}) t(a, b, y)").fetchall()
    sums = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 1, 1]])
    sds = np.sqrt(sums.sum(axis=1))
    expected = sums @ np.linalg.lstsq(sums / sds[:, None], [10, 20, 34, 50, 90] / sds)[0]
    assert_close([each for (each,) in found], expected)
