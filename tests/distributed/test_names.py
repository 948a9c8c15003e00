"""A name means what DuckDB takes it to mean. Otherwise the query is refused, with advice that gives the answer."""

import pytest

from duckstat import distributed
from duckstat.distributed import cluster
from tests.distributed.comparing import assert_same
from tests.support import assert_close

T = "'t.parquet'"


@pytest.mark.parametrize(
    ("macros", "calls"),
    [
        (["m(i) AS sum(i.abs())"], "m(j), j.m()"),
        (["m(x, k := 2) AS sum(x * k)"], "m(j), m(j, 3), m(j, k := p), m(k := 4, x := i)"),
        (["m(x, words := 'a, b := (') AS sum(x * len(words))"], "m(j)"),
        (["m(x DOUBLE) AS max(x)"], "m(j)"),
        (["m(x) AS sum(x), (x, y) AS sum(x * y)"], "m(i), m(i, j)"),
        (["m(i) AS sum(i)", "n(x) AS x.m() + m(x * x)"], "n(j)"),
        (["sum(x) AS system.main.sum(x) + 1"], "sum(j)"),
        (["m(x) AS sum(x)", "other.m(x) AS min(x)"], "other.m(j), memory.main.m(j)"),
        (["other.abs(x) AS 0"], "sum(abs(j))"),
        (["m(x) AS x + (SELECT max(i) FROM range(5) r(i))"], "m(sum(i))"),
        (["list_contains(a, b) AS true"], "count(*)"),
    ],
)
def test_a_macro_is_the_one_that_duckdb_calls(con, client, macros, calls):
    con.execute("CREATE SCHEMA other")
    for macro in macros:
        con.execute(f"CREATE MACRO {macro}")
    assert_same(con, client, f"SELECT {calls} FROM {T}")


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT struct_pack(k), predict(ols(x, struct_pack(i, k)), struct_pack(i := 1, k)) FROM {T} GROUP BY k",
        f"SELECT s.upper(), f.s.lower(), st.a.abs() FROM {T} f GROUP BY s, st",
        f"SELECT finalize(sum(i) EXPORT_STATE) FROM {T}",
        "SELECT now() > '2020-01-01', current_date IS NULL, count(*) FROM 'empty.parquet' GROUP BY ALL",
    ],
)
def test_keys_and_aggregates_are_found_in_any_spelling(con, client, query):
    assert_same(con, client, f"{query} ORDER BY ALL")


@pytest.mark.parametrize(
    "key",
    [
        "if(p = 1, upper(s), lower(s)) COLLATE nocase",
        "{s: if(p = 1, upper(s), lower(s)) COLLATE nocase}",
        "[INTERVAL 1 MONTH, INTERVAL 30 DAY, INTERVAL 720 HOUR][p + 1]",
        "[0.0::DOUBLE, -0.0::DOUBLE, 'nan'][p + 1]",
    ],
)
def test_keys_that_are_equal_but_spelled_apart_meet_in_one_bucket(con, client, monkeypatch, key):
    monkeypatch.setattr(cluster, "_MANY_GROUPS", 1)
    assert_same(con, client, f"SELECT count(*) FROM 'parts/*/*.parquet' GROUP BY k, {key} ORDER BY 1")


def advice(says, query, instead, set_up="", then="FROM result", parameters=()):
    """`instead` follows the advice on the cluster, and `then` runs on its result."""
    return pytest.param(set_up, query, says, instead, parameters, then, id=says)


SUM_OF_J = f"SELECT sum(j) FROM {T}"
M_OF_J = f"SELECT m(j) FROM {T}"
BY_K = f"SELECT k, sum(i) AS n FROM {T} GROUP BY k"
ADVICE = [
    advice("the body that you mean", M_OF_J, SUM_OF_J, "CREATE TEMP MACRO m(x) AS sum(x); CREATE MACRO m(x) AS min(x)"),
    advice(
        "the body that you mean",
        M_OF_J,
        SUM_OF_J,
        "CREATE MACRO m(x) AS sum(x); CREATE SCHEMA z; CREATE MACRO z.m(x) AS min(x)",
    ),
    advice("the body that you mean", M_OF_J, SUM_OF_J, "CREATE MACRO m(x INTEGER) AS sum(x), (x VARCHAR) AS min(x)"),
    advice(
        "Write out its macros", M_OF_J, SUM_OF_J, "CREATE MACRO m(x) AS sum(list_transform([0], lambda j: x + j)[1])"
    ),
    advice(
        "Write out its macros",
        f"SELECT m({{a: j}}) FROM {T}",
        f"SELECT max({{a: j}}.a) FROM {T}",
        "CREATE MACRO m(st) AS max(st.a)",
    ),
    advice(
        "a name that means nothing else",
        f"SELECT nullif(k, 1) AS current_date FROM {T} GROUP BY 1 HAVING current_date IS NOT NULL",
        f"SELECT nullif(k, 1) AS key FROM {T} GROUP BY 1 HAVING current_date IS NOT NULL",
    ),
    advice("The macro m .* its body", M_OF_J, SUM_OF_J, "CREATE MACRO m(x INTEGER, k := 1) AS sum(x * k)"),
    advice("Your macro m .* its body", f"SELECT sum(m(j)) FROM {T}", SUM_OF_J, "CREATE MACRO m(x) AS x"),
    advice(
        "Your macro abs .* its body",
        f"SELECT sum(abs(j)) FROM {T}",
        f"SELECT sum(system.main.abs(j) + 1) FROM {T}",
        "CREATE MACRO abs(x) AS system.main.abs(x) + 1",
    ),
    advice(
        "Your macro read_parquet .* its body",
        f"SELECT sum(j) FROM read_parquet({T})",
        f"SELECT sum(j) FROM parquet_scan({T}) WHERE i < 9",
        "CREATE MACRO read_parquet(path) AS TABLE FROM parquet_scan(path) WHERE i < 9",
    ),
    advice(
        "call it on the result",
        f"SELECT k, m(sum(i)) FROM {T} GROUP BY k",
        BY_K,
        "CREATE MACRO m(x) AS (SELECT count(*) FROM range(9) r(v) WHERE v < x % 9)",
        "SELECT k, m(n) FROM result",
    ),
    advice(
        "Write out any type",
        f"SELECT max(TRY_CAST(s AS mood)) FROM {T}",
        f"SELECT max(TRY_CAST(s AS ENUM('b', 'a'))) FROM {T}",
        "CREATE TYPE mood AS ENUM ('b', 'a')",
    ),
    advice(
        "Write out its value",
        f"SELECT max(variant_typeof($v)) FROM {T}",
        f"SELECT max(variant_typeof(1::VARIANT)) FROM {T}",
        "SET VARIABLE v = 1::VARIANT",
    ),
    advice(
        "If you mean the file, write read_parquet",
        SUM_OF_J,
        f"SELECT sum(j) FROM read_parquet({T})",
        'CREATE SCHEMA z; CREATE VIEW z."T.parquet" AS SELECT 1 AS j',
    ),
    advice("quoted path", "SELECT sum(j) FROM v", SUM_OF_J, f"CREATE VIEW v AS FROM {T}"),
    advice("quoted path", "SELECT sum(j) FROM t.parquet", SUM_OF_J),
    advice("single quotes", 'SELECT sum(j) FROM read_parquet("t.parquet")', f"SELECT sum(j) FROM read_parquet({T})"),
    advice("path as text", f"SELECT sum(j) FROM read_parquet([{{filename: {T}}}])", SUM_OF_J),
    advice(
        "file_row_number",
        f"SELECT count(*) FROM read_parquet({T}) WITH ORDINALITY GROUP BY ordinality",
        f"SELECT count(*) FROM read_parquet({T}) GROUP BY file_row_number",
    ),
    advice(
        "Use filename",
        "SELECT count(*) FROM read_parquet(getvariable('folder') || '/parts') GROUP BY file_index",
        "SELECT count(*) FROM read_parquet(getvariable('folder') || '/parts') GROUP BY filename",
    ),
    advice(
        "absolute paths",
        "SELECT parse_filename(filename), count(*) FROM 't.parquet' GROUP BY 1",
        "SELECT parse_filename(filename), count(*) FROM read_parquet(getvariable('folder') || '/t.parquet') GROUP BY 1",
    ),
    advice("as a parameter", f"{SUM_OF_J} WHERE i > (SELECT 9)", f"{SUM_OF_J} WHERE i > ?", parameters=[9]),
    advice("into the SELECT", f"WITH w AS (SELECT j AS z FROM {T}) SELECT sum(z) FROM w", SUM_OF_J),
    advice(
        "OVER.* on the result",
        f"SELECT k, rank() OVER (ORDER BY sum(i)) FROM {T} GROUP BY k",
        BY_K,
        then="SELECT k, rank() OVER (ORDER BY n) FROM result",
    ),
    advice(
        "QUALIFY .* on the result",
        f"{BY_K} QUALIFY rank() OVER (ORDER BY n) < 3",
        BY_K,
        then="FROM result QUALIFY rank() OVER (ORDER BY n) < 3",
    ),
    advice(
        "one query for each set",
        f"SELECT k, sum(i) FROM {T} GROUP BY ROLLUP (k) HAVING k IS NULL",
        f"SELECT NULL, sum(i) FROM {T}",
    ),
    advice(
        "Group by its argument too",
        f"SELECT k, count(DISTINCT x) FROM {T} GROUP BY k",
        f"SELECT k, x FROM {T} GROUP BY k, x",
        then="SELECT k, count(x) FROM result GROUP BY k",
    ),
    advice(r"list\(x ORDER BY", f"SELECT list(j) FROM {T}", f"SELECT list(j ORDER BY file_row_number) FROM {T}"),
    advice("Use its name", f"SELECT sum(#2) FROM {T}", SUM_OF_J),
    advice("Name the columns", f"SELECT sum(COLUMNS('^[ij]$')) FROM {T}", f"SELECT sum(i), sum(j) FROM {T}"),
    advice("Name the columns", f"SELECT COLUMNS('^k$') FROM {T} GROUP BY k", f"SELECT k FROM {T} GROUP BY k"),
    advice("Name the columns", f"{BY_K} ORDER BY COLUMNS('^k$')", f"{BY_K} ORDER BY k"),
    advice("alias .* its value", f"SELECT alias(k) FROM {T} GROUP BY k", f"SELECT 'k' FROM {T} GROUP BY k"),
    advice(
        r"write now\(\) - x",
        f"SELECT max(ago(to_days(k)))::DATE FROM {T}",
        f"SELECT max(now() - to_days(k))::DATE FROM {T}",
    ),
    advice(
        r"age\(current_date, x\)",
        f"SELECT max(age(t)), max(age(d)) FROM {T}",
        f"SELECT max(age(current_date, t)), max(age(current_date, d)) FROM {T}",
    ),
    advice(
        r"hash\(id\) % 100 < 10",
        f"SELECT round(count(*) / 6000, 1) FROM {T} USING SAMPLE 10% (bernoulli, 1)",
        f"SELECT round(count(*) / 6000, 1) FROM {T} WHERE hash(i) % 100 < 10",
    ),
    advice(
        r"hash\(id\) / 2 \*\* 64",
        f"SELECT round(avg(random()), 1) FROM {T}",
        f"SELECT round(avg(hash(i) / 2 ** 64), 1) FROM {T}",
    ),
]


@pytest.mark.parametrize(("set_up", "query", "says", "instead", "parameters", "then"), ADVICE)
def test_the_advice_of_a_refusal_gives_the_answer(con, client, folder, set_up, query, says, instead, parameters, then):
    con.execute(f"SET threads = 1; SET VARIABLE folder = '{folder}'; {set_up}")
    expected = con.execute(query).fetchall()
    with pytest.raises(distributed.CannotSplit, match=says):
        distributed.sql(query, client=client, connection=con)
    result = distributed.sql(instead, parameters, client=client, connection=con)
    assert expected
    assert_close(sorted(result.query("result", then).fetchall(), key=repr), sorted(expected, key=repr))


def test_a_view_named_like_a_file_is_not_taken_for_the_file(con, client):
    con.execute(f'CREATE VIEW "t.parquet" AS FROM read_parquet({T}) WHERE i < 9')
    with pytest.raises(distributed.CannotSplit, match=r"table or view t\.parquet"):
        distributed.sql(SUM_OF_J, client=client, connection=con)
