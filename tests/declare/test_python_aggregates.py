import datetime
import decimal
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import duckstat
from tests.support import assert_close, connect, each, load, one


@duckstat.aggregate(returns="DOUBLE")
def value_range(x: pa.Array) -> float:
    """The largest value less the smallest."""
    return pc.subtract(pc.max(x), pc.min(x))


@duckstat.aggregate(returns="VARCHAR")
def arrived(*columns):
    return repr([(str(column.type), column.to_pylist()) for column in columns])


@duckstat.aggregate(returns="BLOB")
def joined(blobs, lists):
    return b"".join(blobs.to_pylist()) + bytes(lists.flatten().to_pylist())


def test_blobs_and_lists(con):
    assert one(con, "joined(b, n ORDER BY b)", "(VALUES ('\\xFF'::BLOB, [1]), ('a', [2, 3])) t(b, n)") == b"a\xff\2\3\1"


def test_it_is_a_true_aggregate(con):
    x = np.random.default_rng(0).normal(size=30_000)
    load(con, x=x, g=np.arange(30_000) % 3000)
    found = one(con, "list(r ORDER BY g NULLS LAST)", "(SELECT g, value_range(x) AS r FROM t GROUP BY ROLLUP (g))")
    assert_close(found, [*np.ptp(x.reshape(-1, 3000), axis=0), np.ptp(x)])
    assert_close(one(con, "[value_range(x) FILTER (x > 0), value_range(x) FILTER (false)]"), [np.ptp(x[x > 0]), None])
    assert one(con, "description", "duckdb_functions() WHERE function_name = 'value_range'") == value_range.__doc__


def test_rows_arrive_in_order(con):
    x = np.random.default_rng(0).permutation(5000).tolist()
    load(con, x=x)
    assert one(con, "arrived(x ORDER BY x DESC)") == repr([("int64", sorted(x, reverse=True))])
    assert each(con, "arrived(x) OVER (ORDER BY rowid ROWS 700 PRECEDING)")[4000] == repr([("int64", x[3300:4001])])


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1.5, float("nan"), None, -0.0]),
        pa.array([1.5, None], pa.float32()),
        pa.array([2**63 - 1, -(2**63), None, 5]),
        pa.array(["", None, "a text too long to be inlined, é"]),
        pa.array([True, None, False]),
        pa.array([datetime.date(1900, 1, 1), None]),
        pa.array([datetime.datetime(2400, 1, 1, 2, 3, 4, 5), None]),
        pa.array([decimal.Decimal("-1.25"), None]),
    ],
    ids=lambda values: str(values.type),
)
def test_arguments_keep_their_type_and_their_nulls(con, values):
    assert one(con, "arrived(x, 7)", x=values) == repr(
        [(str(values.type), values.to_pylist()), ("int32", [7] * len(values))]
    )


def test_it_can_be_defined_and_redefined_in_an_open_database(con):
    load(con, x=[1, 2, 3])
    duckstat.aggregate(returns="BIGINT", name="changing")(len)
    assert one(con, "py_aggregate('changing', x)") == 3
    later = connect()

    @duckstat.aggregate(returns="STRUCT(total DOUBLE, seen INTEGER[], note VARCHAR)")
    def changing(x, y):
        return {"total": np.dot(x, y), "seen": x}

    assert one(con, "py_aggregate('changing', x, x)") == {"total": 14, "seen": [1, 2, 3], "note": None}
    assert one(later, "changing(2, 4).total", "") == 8


@pytest.mark.raises_in_python
@pytest.mark.parametrize(
    ("returns", "function", "call", "message"),
    [
        ("DOUBLE", lambda x: 1 / 0, "'faulty', 1", "faulty: ZeroDivisionError: division by zero"),
        ("BIGINT", lambda x: 1.5, "'faulty', 1", "returned 1.5, which is no BIGINT"),
        ("DOUBLE", lambda x: "one", "'faulty', 1", "do not fit returns='DOUBLE'"),
        ("STRUCT(a INT[])", lambda x: {"a": [1.5]}, "'faulty', 1", "returned 1.5, which is no INTEGER"),
        ("VARCHAR[]", lambda x: "abc", "'faulty', 1", "returned 'abc'"),
        ("ENUM('a', 'b')", lambda x: "z", "'faulty', 1", "'z' is not a value of ENUM"),
        ("DOUBLE", lambda x: sys.exit(3), "'faulty', 1", r"it called sys.exit\(3\)"),
        ("STRUCT(a INT)", lambda x: {"b": 1}, "'faulty', 1", "must return a dict with keys among"),
        ("DOUBLE", lambda x: 1, "'faulty', 1, 2", r"given 2 arguments, but takes \(x\)"),
        ("DOUBLE", lambda x: 1, "'faulty'", "given no arguments"),
        ("DOUBLE", lambda x: 1, "'faulty', INTERVAL 1 DAY", "argument 2 is INTERVAL"),
        ("DOUBLE", lambda x: 1, "'unknown', 1", "name is 'unknown', but must be one of"),
    ],
)
def test_a_fault_fails_the_query_with_its_message(con, returns, function, call, message):
    duckstat.aggregate(returns=returns, name="faulty")(function)
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"py_aggregate({call})", "")


@pytest.mark.parametrize("name", ["sum", "AVG", "ttest", "coalesce", "order", "py_aggregate", "read_csv", "two words"])
def test_a_name_that_clashes_is_refused(name):
    with pytest.raises(ValueError, match=r"name=\.\.\."):
        duckstat.aggregate(returns="DOUBLE", name=name)(len)


def test_an_unknown_type_is_refused():
    with pytest.raises(ValueError, match="must be a SQL type"):
        duckstat.aggregate(returns="FLOAT64", name="mistyped")(len)


def test_numpy_results(con):
    duckstat.aggregate(returns="STRUCT(day DATE, n INT, x DOUBLE[])", name="from_numpy")(
        lambda day: {"day": day.to_numpy(zero_copy_only=False).max(), "n": np.float64(2), "x": np.arange(2)}
    )
    expected = {"day": datetime.date(2024, 1, 2), "n": 2, "x": [0, 1]}
    assert one(con, "py_aggregate('from_numpy', DATE '2024-01-02')", "") == expected
