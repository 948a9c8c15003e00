"""What an author can declare that no function uses yet. Names that start with `duckstat_` stay out of the manual."""

import threading
from datetime import date, datetime
from typing import NamedTuple

import duckdb
import numpy as np
import pytest

from duckstat.accumulators.series import Series
from duckstat.accumulators.values import Values
from duckstat.declare.aggregates import aggregate
from duckstat.declare.fits import Fit
from duckstat.declare.parameters import Blob, ListOf, Time
from duckstat.declare.scalars import applies_fit, scalar
from duckstat.declare.shapes import Struct, Table
from duckstat.declare.vocabulary import X
from duckstat.engine.api.sqltypes import BIGINT, BLOB, DOUBLE, INTEGER
from duckstat.engine.calls.results import Lists
from duckstat.engine.fits.scorers import Batch, column_of, output_of, scorer
from duckstat.runtime.jit import Vector
from duckstat.runtime.threads import map_on_threads
from tests.support import each, load, one

DATA, ITEMS, WHEN = Blob("data"), ListOf("items"), Time("time")


@scalar(DATA, ITEMS, returns=Struct(backwards=BLOB, items=ITEMS))
def duckstat_test_echo(_, data, items):
    return {"backwards": [None if each is None else each[::-1] for each in data.to_pylist()], "items": items}


@aggregate(DATA, ITEMS, state=Values(DATA, ITEMS), returns=Table(data=BLOB, items=ITEMS))
def duckstat_test_rows(rows):
    return Lists(rows.n, {"data": rows.arrow(0), "items": rows.arrow(1)})


@aggregate(X, WHEN, state=Series(X, time=WHEN), returns=Table(time=WHEN, value=DOUBLE))
def duckstat_test_series(series):
    times, values = map(np.concatenate, zip(*series, strict=True))
    return Lists(series.values.n, {"time": series.in_time_type(times), "value": values})


@aggregate(X, state=Values(X), returns=BIGINT)
def duckstat_test_threads(x, threads):
    """How many threads fitted the groups. Each waits until all the threads have a group."""
    together = threading.Barrier(threads, timeout=60)
    names = map_on_threads(lambda _: (together.wait(), threading.get_ident())[1], list(x), threads)
    return len(set(names))


class Digits(NamedTuple):
    column: int
    digits: Vector


@scorer
def digit_at(fit: Digits, batch: Batch):
    x, out = column_of(batch, fit.column), output_of(batch, 0)
    for row in range(batch.size):
        out[row] = fit.digits[int(x[row]) % len(fit.digits)]


@applies_fit(X, Fit("fit", made_by="a test", fields=("digits",)), returns=INTEGER)
def duckstat_test_digit(fit, x):
    return digit_at(Digits(x[0].index, np.frombuffer(fit.blob("digits"), np.uint8)))


@pytest.mark.parametrize("item", ["i", "'text that is long ' || i", "{k: i, v: [i / 2]}", "DATE '2020-01-01' + i::INT"])
def test_blobs_and_lists_cross_unchanged(con, item):
    con.execute(f"""
        CREATE TABLE t AS SELECT
            n AS id,
            CASE WHEN n % 11 > 0 THEN repeat('\\x00\\xFF'::BLOB, n % 9) || encode((n % 50)::VARCHAR) END AS data,
            CASE WHEN n % 13 > 0 THEN [if(i = 2, NULL, {item}) FOR i IN range(n % 5)] END AS items
        FROM range(5000) t(n)
    """)
    given = con.execute("SELECT data, items FROM t").fetchall()
    expected = [{"backwards": data and data[::-1], "items": items} for data, items in given]
    assert each(con, "duckstat_test_echo(data, items)") == expected

    groups = con.execute("SELECT duckstat_test_rows(data, items) FROM t GROUP BY id % 7").fetchall()
    found = [(row["data"], row["items"]) for (rows,) in groups for row in rows or []]
    assert sorted(map(repr, found)) == sorted(repr(row) for row in given if None not in row)


def test_a_blob_in_a_fit_is_told_from_another(con):
    fit = "{digits: encode('a long beginning ' || i % 3)}"
    assert each(con, f"duckstat_test_digit(17, {fit})", i=range(6)) == [ord(digit) for digit in "012012"]
    with pytest.raises(duckdb.InvalidInputException, match=r"fit\.digits is 'text', but must be a BLOB"):
        one(con, "duckstat_test_digit(0, {digits: 'text'})")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("t", [1, 2, 5]),
        ("t + (1::BIGINT << 60)", [2**60 + each for each in (1, 2, 5)]),
        ("DATE '2025-12-31' + t::INT", [date(2026, 1, day) for day in (1, 2, 5)]),
        ("TIMESTAMP '2026-01-01' + INTERVAL (t) HOUR", [datetime(2026, 1, 1, hour) for hour in (1, 2, 5)]),
    ],
)
def test_a_series_is_sorted_by_time_and_keeps_its_gaps(con, time, expected):
    load(con, t=[5, 1, None, 2, 2], x=[50, 10, 99, None, 7], g=[0, 0, 0, 0, 1])
    found = con.execute(f"SELECT duckstat_test_series(x, {time}) FROM t GROUP BY g ORDER BY g").fetchall()
    assert [[tuple(row.values()) for row in rows] for (rows,) in found] == [
        list(zip(expected, [10, None, 50], strict=True)),
        [(expected[1], 7)],
    ]
    with pytest.raises(duckdb.InvalidInputException, match="in two rows of one series"):
        one(con, f"duckstat_test_series(x, {time})")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batchs_groups_are_fitted_on_duckdbs_number_of_threads(con, threads):
    con.execute(f"SET threads = {threads}")
    assert each(con, "duckstat_test_threads(x) OVER (ORDER BY x ROWS 1 PRECEDING)", x=range(6)) == [threads] * 6
