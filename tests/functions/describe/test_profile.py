import numpy as np
import pytest

from tests.support import assert_close


def profile(con, source):
    return {row["column_name"]: row for row in con.sql("FROM profile(?)", params=[str(source)]).to_dicts()}


@pytest.fixture
def mixed(con):
    con.execute("""
        CREATE TABLE "my table" AS SELECT
            [1, 2, 2, 3, 50, NULL][i + 1] AS "a ""quoted"" name",
            ['0.5', 'NaN', '1.5', '1.5', '0.5', '2'][i + 1]::DOUBLE AS c,
            9007199254740992 + i AS "select",
            ['007', '9', '007', '10', NULL, '9'][i + 1] AS column_name,
            DATE '2024-01-01' + (i > 1)::INT AS x,
            [i % 2] AS source, {k: i} AS "größe", uuid() AS "a.b", i > 3 AS flag, (i / 4)::DECIMAL(5, 2) AS s,
            INTERVAL (i) DAY AS gap, 'x'::BLOB AS bytes, NULL AS nothing, 'b'::ENUM('b', 'a') AS level, i::BIGNUM AS big
        FROM range(6) t(i)
    """)
    return '"my table"'


def test_every_column_of_any_name_and_type_gets_a_row_in_order(con, mixed):
    rows = profile(con, mixed)
    assert [(name, row["column_type"]) for name, row in rows.items()] == [
        row[:2] for row in con.execute(f"DESCRIBE {mixed}").fetchall()
    ]
    x = np.array([1, 2, 2, 3, 50])
    expected = {
        'a "quoted" name': {"n": 5, "n_missing": 1, "n_distinct": 4, "sd": x.std(ddof=1), "n_outliers": 1, "top": "2"},
        "c": {"n": 5, "n_missing": 1, "n_distinct": 3, "median": 1.5, "top": "0.5", "top_count": 2},
        "select": {"n_distinct": 6, "top": "9007199254740992"},
        "column_name": {"n": 5, "mean": None, "n_outliers": None, "top": "007"},
        "x": {"n_distinct": 2, "top": "2024-01-02", "top_count": 4},
        "source": {"n_distinct": 2, "top": "[0]"},
        "flag": {"mean": 1 / 3, "top": "false", "n_outliers": None},
        "s": {"max": 1.25, "top": "0.00"},
        "nothing": {"n": 0, "n_missing": 6, "n_distinct": 0, "top": None},
        "big": {"n_distinct": 6, "mean": 2.5},
    }
    assert_close(rows, expected)


@pytest.mark.parametrize("name", ["it's here.v2.parquet", "plain.csv"])
def test_a_file(con, tmp_path, name):
    con.execute("COPY (SELECT i AS x FROM range(5) t(i)) TO ?", [str(tmp_path / name)])
    assert_close(profile(con, tmp_path / name), {"x": {"n": 5, "mean": 2}})


def test_an_empty_table(con):
    con.execute("CREATE TABLE t (x INT, y TEXT)")
    assert_close(profile(con, "t"), {"x": {"n": 0, "mean": None}, "y": {"column_type": "VARCHAR", "n_missing": 0}})


def test_a_wide_table_needs_no_more_memory_than_summarize_does(con):
    columns = ", ".join(f"i + {k} AS c{k}" for k in range(400))
    con.execute(f"CREATE TABLE wide AS SELECT {columns} FROM range(1001) t(i); SET memory_limit = '150MB'")
    assert [row["median"] for row in profile(con, "wide").values()] == list(range(500, 900))
