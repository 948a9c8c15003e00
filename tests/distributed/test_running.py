"""A query on a real cluster of processes gives what it gives on one machine."""

import os
import signal
import threading
import time

import duckdb
import pytest

import duckstat
from duckstat import distributed
from duckstat.cli import main
from duckstat.distributed import cluster
from tests.distributed.comparing import assert_same
from tests.support import OFFLINE, assert_close, run_python

FLIGHTS = "'flights/**/*.parquet'"


QUERIES = f"""
    SELECT carrier, ttest(dep_delay, hour < 12), count(*) FROM {FLIGHTS} WHERE day > 3 GROUP BY carrier ORDER BY 1;

    SELECT auc(arr_delay > 15, dep_delay), iqr_fence(air_time).q3, median(distance), geomean(distance), max(dest),
        sum(distance::DECIMAL(9, 1)) / count(tailnum), ols(arr_delay, f, formula := 'dep_delay + origin').r2
    FROM 'all.parquet' f;

    SELECT f.origin, month // 4 AS third, avg(dep_delay) FILTER (day > 9) AS late, late * 2 AS twice
    FROM {FLIGHTS} f WHERE third < 3 GROUP BY ORIGIN, third HAVING count(*) > 10 AND late > 9
    ORDER BY sum(day) DESC LIMIT 4 OFFSET 1;

    SELECT lower(carrier) AS carrier, unnest(mean_ci(arr_delay)) FROM read_parquet(['all.parquet', 'all.parquet'])
    GROUP BY carrier ORDER BY carrier DESC;

    SELECT DISTINCT count(*) > 999, {{o: origin}} AS s FROM read_parquet('flights', hive_partitioning = true)
    GROUP BY 2, dest ORDER BY ALL;

    SELECT filename, max(file_row_number), sum(distance) FROM '[[]odd].parquet' GROUP BY ALL ORDER BY 1;

    SELECT count(*), avg(day), ttest(day, origin), list(day ORDER BY day) FROM 'all.parquet' WHERE day > 99;

    SELECT finish(zscore_fit_state(day)), min(day), min(day), [d + 1 FOR d IN quantiles(day, [0.5])] FROM 'all.parquet';

    SELECT 2013 AS yr, origin, round(avg(day), 2), 2 AS two FROM 'all.parquet' GROUP BY yr, 2, two ORDER BY 2;

    SELECT day, list_transform([10, 20], lambda day: day + 1), list_transform([1], lambda d: d + day)
    FROM 'all.parquet' GROUP BY day + 1, day ORDER BY 1;

    SELECT current_database(), count(*), last(dest ORDER BY time_hour, dest), max(today() > time_hour::DATE)
    FROM 'all.parquet' WHERE time_hour::DATE < ago(INTERVAL 1 DAY) AND dest <> '$own_file_indexes' GROUP BY now()
""".split(";")


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_agrees_with_one_machine(con, client, query):
    assert_same(con, client, query)


def test_parameters_and_settings_reach_the_workers(con, client):
    con.execute("SET TimeZone = 'Asia/Tokyo'; CREATE MACRO spread(x) AS max(x) - min(x)")
    query = """SELECT hour(time_hour::TIMESTAMPTZ) AS h, spread(day) + ? FROM read_parquet(?)
        WHERE time_hour::DATE > ? GROUP BY h ORDER BY h LIMIT ?"""
    assert_same(con, client, query, [5, "all.parquet", "2013-06-01", 7])
    assert_same(
        con,
        client,
        "SELECT quantiles(day, $Shares) FROM 'all.parquet' WHERE dest = $to",
        {"Shares": [0.3], "to": "BOS"},
    )


def test_the_name_of_the_file_may_be_a_key(con, client, folder):
    for option, key in (("true", "filename"), ("'source'", "source")):
        query = f"SELECT {key}, count(*) FROM read_parquet(?, filename = {option}) GROUP BY 1 ORDER BY 1"
        assert_same(con, client, query, [f"{folder}/flights/*/*"])


def test_the_clock_and_variables_are_read_once(con, client):
    con.execute("SET VARIABLE airports = ['JFK', 'it''s']")
    assert_same(con, client, "SELECT count(*) FROM 'all.parquet' WHERE list_contains(getvariable('airports'), origin)")
    query = "SELECT current_timestamp::VARCHAR, count(*) FROM 'all.parquet' GROUP BY ALL"
    assert len(distributed.sql(query, None, client=client, connection=con).fetchall()) == 1


def test_many_groups_are_shuffled_and_many_pieces_merged_as_a_tree(con, client, monkeypatch):
    monkeypatch.setattr(cluster, "_MANY_GROUPS", 100)
    monkeypatch.setattr(cluster, "_FAN_IN", 2)
    assert_same(
        con, client, "SELECT tailnum, summary_stats(distance).median, count(*) FROM 'all.parquet' GROUP BY 1 ORDER BY 1"
    )


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT count(*) FROM {0} a JOIN {0} b USING (day)", "A join"),
        ("SELECT count(*) FROM (FROM {0})", "A subquery in FROM"),
        ("SELECT count(*) FROM {0} WHERE day > (SELECT 1)", "A subquery"),
        ("WITH f AS (FROM {0}) SELECT count(*) FROM f", "WITH"),
        ("SELECT zscore(day) OVER () FROM {0}", "window function"),
        ("SELECT count(DISTINCT day) FROM {0}", r"count\(DISTINCT"),
        ("SELECT mode(day) FROM {0}", "The aggregate mode"),
        ("SELECT max(COLUMNS('delay')) FROM {0}", r"max\(COLUMNS"),
        ("SELECT py_aggregate('spread', day) FROM {0}", "Python aggregate"),
        ("SELECT count(*) FROM {0} GROUP BY ROLLUP (day)", "ROLLUP"),
        ("SELECT count(*) FROM {0} USING SAMPLE 9", "sample"),
        ("SELECT count(*) FROM {0} UNION SELECT 1", "UNION"),
        ("SELECT day FROM {0}", "without an aggregate"),
        ("SELECT count(*) FROM range(9)", "FROM range"),
        ("SELECT sum(twice(day)) FROM {0}", "Your macro twice"),
        ("SELECT max(uuid()) FROM {0}", "The function uuid"),
        ("SELECT max(pg_postmaster_start_time()) FROM {0}", "The function get_current_timestamp"),
        ("SELECT count(*) FROM read_parquet('none*', allow_empty = true)", "no files"),
        ("SELECT sum(round(day / 7)) FROM {0}", "Your macro round"),
        ("SELECT last(day) FROM {0}", "last without ORDER BY"),
        pytest.param(f"SELECT sum({'day + ' * 140} 1) FROM {{0}}", "nested so deeply", id="deep"),
        pytest.param(f"SELECT sum({'day + ' * 400} 1) FROM {{0}}", "nested so deeply", id="deeper"),
        ("CREATE TABLE t (i INT)", "one SELECT"),
    ],
)
def test_what_cannot_be_split_is_refused_by_name_without_a_cluster(con, query, named):
    duckstat.aggregate(returns="BIGINT", name="spread")(len)
    con.execute("CREATE MACRO twice(x) AS 2 * x; CREATE MACRO round(x) AS floor(x)")
    with pytest.raises(distributed.CannotSplit, match=named):
        distributed.sql(query.format(FLIGHTS), client="no client", connection=con)


def test_an_error_is_the_one_of_one_machine(con, client):
    with pytest.raises(duckdb.BinderException, match="nonsense"):
        distributed.sql(f"SELECT sum(nonsense) FROM {FLIGHTS}", client=client, connection=con)
    with pytest.raises(duckdb.InvalidInputException, match="must have two labels"):
        distributed.sql(f"SELECT ttest(day, origin) FROM {FLIGHTS}", client=client, connection=con)
    with pytest.raises(duckdb.InvalidInputException, match="boom"):
        distributed.sql(f"SELECT error('boom'), count(*) FROM {FLIGHTS}", client=client, connection=con.begin())


def test_a_worker_with_another_version_is_named(con, client):
    [worker, _] = client.nthreads()
    client.run(exec, "import duckstat; duckstat.__version__ += '.1'", workers=[worker])
    try:
        with pytest.raises(distributed.VersionMismatch, match=f"{worker} has duckstat {duckstat.__version__}.1"):
            distributed.sql(f"SELECT count(*) FROM {FLIGHTS}", client=client, connection=con)
    finally:
        client.run(exec, "import duckstat; duckstat.__version__ = duckstat.__version__[:-2]", workers=[worker])


def test_the_command_line_uses_a_running_cluster(con, client, capfd):
    script = f"SET TimeZone = 'UTC'; SELECT count(*) AS n FROM {FLIGHTS}"
    assert main(["--scheduler", client.scheduler.address, "--format", "csv", "-c", script]) == 0
    assert capfd.readouterr().out.split() == ["n", "67356"]
    assert main(["--scheduler", client.scheduler.address, "-c", f"FROM {FLIGHTS}"]) == 1
    assert "cannot be split" in capfd.readouterr().err


def test_a_worker_killed_in_the_middle_changes_nothing(con, client, monkeypatch, capfd):
    monkeypatch.setattr(cluster, "_PIECES_FOR_A_THREAD", 8)
    pids, killed = client.run(os.getpid), []

    def kill_one_that_holds_states():
        while not killed:
            holders = [worker for worker, keys in client.has_what().items() if any("reduce" in key for key in keys)]
            if holders:
                os.kill(pids[holders[0]], signal.SIGKILL)
                killed.append(holders[0])
            time.sleep(0.01)

    threading.Thread(target=kill_one_that_holds_states, daemon=True).start()
    query = "SELECT origin, count(*), auc(arr_delay > 0, dep_delay) FROM 'all.parquet' GROUP BY 1 ORDER BY 1"
    found = distributed.sql(query, client=client, connection=con, progress=True).fetchall()
    assert killed
    assert_close(found, con.execute(query).fetchall())
    assert "0%" in capfd.readouterr().err


def test_a_plain_script_starts_its_own_cluster(folder, tmp_path):
    """It has no guard for __main__, and the result outlives the cluster."""
    script = tmp_path / "script.py"
    script.write_text(
        "import duckstat\nfrom duckstat import distributed\n"
        f"con = duckstat.connect(config={OFFLINE})\n"
        f'print(distributed.sql("SELECT count(*) FROM {FLIGHTS}", connection=con).fetchall())\n'
    )
    result = run_python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')", cwd=folder)
    assert result.stdout == "[(67356,)]\n", result.stderr
