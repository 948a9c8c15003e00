import numpy as np
import pytest
from scipy import stats

from tests.support import assert_close, load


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


def test_numbers_stored_as_text_are_profiled_as_scipy_has_them(con):
    x = np.random.default_rng(0).exponential(900, 500).round(1)
    texts = [f"${each:,}" for each in x] + ["NA", " ", None]
    load(con, money=texts, euros=[each and each.translate(str.maketrans(",.$", ".,€")) for each in texts])
    q1, median, q3 = np.quantile(x, [0.25, 0.5, 0.75])
    expected = {"n": 500, "n_missing": 3, "n_distinct": len(set(x)), "mean": x.mean(), "sd": x.std(ddof=1)} | {
        "median": median, "max": x.max(), "n_outliers": (x > q3 + 1.5 * (q3 - q1)).sum(),
        "skewness": stats.skew(x, bias=False), "kurtosis": stats.kurtosis(x, bias=False),
    }  # fmt: skip
    assert_close(
        profile(con, "t"),
        {
            "money": expected | {"column_type": "VARCHAR (numbers as text)"},
            "euros": expected | {"column_type": "VARCHAR (numbers as text, decimal comma)"},
        },
    )


@pytest.mark.parametrize("odd", ["0123", "12345678901234567", "many", "31 Feb 2024"])
def test_one_code_or_word_anywhere_keeps_a_column_text(con, odd):
    others = [f"{day % 28 + 1} Feb {1900 + day}" for day in range(200)] if "Feb" in odd else map(str, range(200))
    load(con, x=[*others, odd, "NA"], marks=["NA"] * 202)
    expected = {"column_type": "VARCHAR", "n": 202, "mean": None, "latest": None}
    assert_close(profile(con, "t"), {"x": expected, "marks": expected})


def test_dates_get_their_range(con):
    con.execute("""
        CREATE TABLE t AS FROM (VALUES
            (DATE '2024-06-11', TIMESTAMP '2024-06-11 10:00', '11 Jun 2024'), (NULL, NULL, 'n/a'),
            (DATE '987-07-02', TIMESTAMP 'infinity', 'July 2, 2023')
        ) t(day, time, typed)
    """)
    found = [(row["earliest"], row["latest"], row["n_missing"]) for row in profile(con, "t").values()]
    assert found == [
        ("0987-07-02", "2024-06-11", 1), ("2024-06-11 10:00:00", "infinity", 1), ("2023-07-02", "2024-06-11", 1),
    ]  # fmt: skip


def test_a_name_may_be_bare_or_a_list(con):
    con.execute("CREATE TABLE t AS SELECT 1 AS x; CREATE TABLE u AS SELECT 3 AS x")
    assert [con.sql(f"SELECT mean FROM profile({name})").fetchall() for name in ("t", "['t', 'u']")] == [[(1,)], [(2,)]]
