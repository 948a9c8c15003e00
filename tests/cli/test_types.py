"""Each of DuckDB's types, in a profile, in the report and in the formats of output. DuckDB is the oracle."""

import csv
import io
import json

import pytest

from duckstat.cli.profile_page import profile_page

NUMBERS = [f"{sign}{size}" for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT") for sign in ("", "U")]
NUMBERS += ["FLOAT", "DOUBLE", "DECIMAL(38, 10)", "BIGNUM", "VARCHAR", "VARIANT"]
DATES = ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ", "TIMESTAMPTZ_NS"]
VALUES = {type: f"i::{type}" for type in [*NUMBERS, "BOOLEAN", "BIT", "JSON"]}
VALUES |= {type: f"('2024-01-0' || i + 1)::{type}" for type in DATES}
VALUES |= {type: f"('10:00:0' || i)::{type}" for type in ("TIME", "TIME_NS", "TIMETZ")}
VALUES |= {
    "UUID": "md5(i::TEXT)::UUID",
    "INTERVAL": "to_days(i)",
    "BLOB": r"('\xFF' || i)::BLOB",
    "ENUM": "['a', 'b', 'c'][i + 1]::ENUM('c', 'b', 'a')",
    "LIST": "[i::VARIANT]",
    "ARRAY": "[i, i]::INT[2]",
    "MAP": "MAP {i: 'x'}",
    "STRUCT": "{x: i}",
    "TUPLE": "(i, 'x')",
    "UNION": "union_value(k := i)",
    "GEOMETRY": "('POINT(' || i || ' 1)')::GEOMETRY",
    "TYPE": "make_type('INTEGER')",
    "NULL": "NULL",
    "mixed VARIANT": "if(i > 0, {a: i}::VARIANT, 'x'::VARIANT)",
}


def rows_of(type):
    return f"SELECT {VALUES[type]} AS x FROM unnest([0, 0, 1, 2]::BIGINT[]) t(i) UNION ALL SELECT NULL"


@pytest.mark.parametrize("type", VALUES)
def test_the_profile_and_the_report(con, type):
    con.execute(f"CREATE VIEW t AS {rows_of(type)}; CREATE TABLE p AS FROM profile('t')")
    [row] = con.table("p").to_dicts()
    [counts] = con.execute("SELECT count(x), 5 - count(x), count(DISTINCT x::VARCHAR) FROM t").fetchall()
    assert (row["n"], row["n_missing"], row["n_distinct"]) == counts
    assert row["mean"] == (0.75 if type in NUMBERS else 0.5 if type == "BOOLEAN" else None)
    if type in DATES:
        assert [(row["earliest"], row["latest"])] == con.execute("SELECT min(x)::TEXT, max(x)::TEXT FROM t").fetchall()
    assert ("Histogram" in profile_page(con, "t", "p", "")) == (type in NUMBERS)


@pytest.mark.parametrize("type", VALUES)
def test_the_formats(cli, con, type):
    out = {each: cli("-c", rows_of(type), "--format", each)[1] for each in ("csv", "json", "table", "markdown")}
    texts = con.execute(f"SELECT coalesce(x{'.x' * (type == 'STRUCT')}::TEXT, '') FROM ({rows_of(type)})").fetchall()
    assert [row or [""] for row in csv.reader(io.StringIO(out["csv"]))] == [["x"], *map(list, texts)]
    assert [row["x"] is None for row in json.loads(out["json"])] == [not text for (text,) in texts]
    assert len(out["table"].splitlines()) == len(out["markdown"].splitlines()) == 7
