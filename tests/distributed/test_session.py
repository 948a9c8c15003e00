"""Workers take on what a result needs of the connection, and nothing else."""

import pickle

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from duckstat import distributed
from duckstat.distributed import cluster, session
from tests.distributed.comparing import assert_same
from tests.support import OFFLINE, run_python


@pytest.fixture(scope="module")
def foreign(folder):
    """Its statistics say nothing of the NaN, and its text is marked as bytes."""
    pq.write_table(pa.table({"x": [1.0, float("nan"), 2.0], "b": [b"a", b"b", b"c"]}), folder / "foreign.parquet")


def outcome(con, query):
    try:
        return repr(con.execute(query).fetchall())
    except duckdb.Error as error:
        return type(error)


@pytest.mark.usefixtures("foreign")
@pytest.mark.parametrize(
    ("setting", "query"),
    [
        ("parquet_can_have_nan = true", "SELECT count(*) FROM 'foreign.parquet' WHERE x > 9"),
        ("enable_optimizer = false", "SELECT count(*) FROM 'foreign.parquet' WHERE x > 9"),
        (
            "disabled_optimizers = 'filter_pushdown,statistics_propagation'",
            "SELECT count(*) FROM 'foreign.parquet' WHERE x > 9",
        ),
        ("binary_as_string = true", "SELECT max(b) FROM 'foreign.parquet'"),
        ("error_on_division_by_zero = false", "SELECT count(i // k) FROM 't.parquet'"),
        (
            "ieee_floating_point_ops = false; SET error_on_division_by_zero = false",
            "SELECT count(x / k) FROM 't.parquet'",
        ),
        ("integer_division = true", "SELECT sum(i / 7) FROM 't.parquet'"),
        ("regex_match_operator_semantics = 'full'", "SELECT count(*) FROM 't.parquet' WHERE s ~ 't'"),
        ("old_implicit_casting = true", "SELECT sum(length(i)) FROM 't.parquet'"),
        ("lambda_syntax = 'ENABLE_SINGLE_ARROW'", "SELECT max(list_transform(l, v -> v + 1)) FROM 't.parquet'"),
        ("preserve_identifier_case = 'uppercase'", "SELECT max({a: i}) FROM 't.parquet'"),
        (
            "json_geometry_format = 'geojson'",
            "SELECT max(to_json(('POINT(1 ' || k || ')')::GEOMETRY)) FROM 't.parquet'",
        ),
        ("Calendar = 'japanese'", "SELECT max(year(t)) FROM 't.parquet'"),
        ("TimeZone = 'Asia/Kolkata'", "SELECT max(minute(t)) FROM 't.parquet'"),
        ("default_collation = 'nocase'", "SELECT count(*) FROM 't.parquet' GROUP BY s ORDER BY 1"),
        ("default_order = 'DESC'", "SELECT first(i ORDER BY i) FROM 't.parquet'"),
        ("default_null_order = 'NULLS_FIRST'", "SELECT first(i ORDER BY x, i) FROM 't.parquet'"),
    ],
)
def test_a_setting_that_changes_the_result_does_so_on_workers(con, client, setting, query):
    by_default = outcome(con, query)
    con.execute(f"SET {setting}")
    assert outcome(con, query) != by_default
    assert_same(con, client, query)


def test_duckdb_has_every_setting_that_is_sent(con):
    assert set(session.settings_of(con)) == set(session.SETTINGS)


def test_the_result_is_in_order_though_the_connection_keeps_none(con, client):
    con.execute("SET preserve_insertion_order = false; SET threads = 4")
    query = "SELECT i, unnest(range(100)) AS u FROM 't.parquet' GROUP BY i ORDER BY hash(i, u)"
    assert distributed.sql(query, client=client, connection=con).fetchall() == con.execute(query).fetchall()


@pytest.mark.parametrize(
    ("value", "aggregate"),
    [
        ("3", "max(k + $v)"),
        ("'2021-02-03'", "count(*) FILTER (d > getvariable('V'))"),
        ("""['NULL', NULL, ' a', '\\', '', 'a''b"']""", "max($v)"),
        ("['nan'::DOUBLE, -0.0::DOUBLE, 0.1, 'inf', 5e-324]", "max($v)::VARCHAR"),
        ("TIMESTAMP_NS '2020-01-01 00:00:00.000000001'", "max($v)::VARCHAR"),
        ("'b'::ENUM('b', 'a')", "max(enum_code($v))"),
        ("NULL", "max(getvariable('v') || getvariable('unset') || getvariable(NULL))"),
        ("(SELECT ols(x, struct_pack(i, s)) FROM 't.parquet')", "sum(predict($v, struct_pack(i, s)))"),
    ],
)
def test_a_variable_keeps_its_value_and_type(con, client, value, aggregate):
    con.execute(f"SET VARIABLE v = {value}")
    assert_same(con, client, f"SELECT {aggregate} FROM 't.parquet'")


def test_an_option_of_the_files_is_read_here(con, client):
    con.execute("SET pivot_limit = 7")
    table = "read_parquet(['u.parquet', 't.parquet'], union_by_name = (current_setting('pivot_limit') = 7))"
    assert_same(con, client, f"SELECT avg(x) FROM {table}")


def test_the_database_may_be_read_only_and_locked(client, folder, tmp_path):
    duckdb.connect(tmp_path / "stored.duckdb").close()
    config = OFFLINE | {"lock_configuration": True}
    with duckdb.connect(tmp_path / "stored.duckdb", read_only=True, config=config) as con:
        assert_same(con, client, f"SELECT sum(i) FROM '{folder}/t.parquet' WHERE i > ? AND t < now()", [5])


def test_no_variable_is_left_behind(con, client):
    assert_same(con, client, "SELECT count(*) FROM 't.parquet' WHERE i > ? AND t < now()", [5])
    with pytest.raises(distributed.CannotSplit):
        distributed.sql("SELECT mode(i + ?) FROM 't.parquet'", [5], client=client, connection=con)
    assert con.execute("FROM duckdb_variables()").fetchall() == []


def test_workers_get_no_secret_that_they_do_not_need(con, client, monkeypatch):
    con.execute("""
        SET http_proxy_password = 'hidden'; SET password = 'hidden'; SET file_search_path = 'hidden';
        CREATE SECRET (TYPE http, BEARER_TOKEN 'hidden'); CREATE MACRO m() AS 'hidden';
        SET VARIABLE unused = 'hidden'; SET VARIABLE outside = 'hidden'; SET VARIABLE inside = 'needed';
    """)
    sent = []
    submit = cluster._Graph._submit

    def record(graph, task, *arguments):
        sent.append(pickle.dumps(arguments))
        return submit(graph, task, *arguments)

    monkeypatch.setattr(cluster._Graph, "_submit", record)
    query = """SELECT max(s || getvariable('inside') || current_database()), getvariable('outside'), m(), ?,
        current_setting('password') FROM 't.parquet'"""
    assert_same(con, client, query, ["hidden"])
    assert b"needed" in b"".join(sent)
    assert b"hidden" not in b"".join(sent)


def test_workers_print_no_progress_bar(folder):
    """DuckDB turns its bar on in a process without a script, and shows it after two seconds."""
    query = "SELECT count(sleep_ms(if(i = 0, 2500, 0))) FROM 't.parquet'"
    code = f"""import duckstat; from duckstat import distributed
distributed.sql({query!r}, connection=duckstat.connect(config={OFFLINE}), progress=False)"""
    result = run_python(code, cwd=folder)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
