"""Long fits stop when told to. Each would run for many minutes if it were not stopped."""

import textwrap

import pytest

from duckstat.engine.api import client
from tests.support import interrupted_midway, one, run_connected

ENDLESS = {
    "many groups": "SELECT bootstrap_ci(sin(i), resamples := 1_000_000) FROM range({}) t(i) GROUP BY i % 1000",
    "one group": "SELECT kmeans({{a: sin(i), b: cos(i * i)}}, least({0} // 1000, 1000)) FROM range({0}) t(i)",
    "slow rows": "SELECT max(beta_cdf(0.5, 1e16 + i, 1e16)) FROM range({}) t(i)",
    "window": "SELECT max(q) FROM (SELECT iqr_fence(sin(i)) OVER (ORDER BY i) AS q FROM range({}) t(i))",
}
WARM_UP = "SELECT bootstrap_ci(sin(i)), kmeans({a: sin(i)}, 2), iqr_fence(i) FROM range(300) t(i)"


def script(body):
    return run_connected("import os, signal, threading, time\n" + textwrap.dedent(body))


@pytest.mark.parametrize("work", ENDLESS)
@pytest.mark.parametrize(
    "threads",
    ["threads = 4", *(pytest.param(each, marks=pytest.mark.full) for each in ("threads = 1", "external_threads = 0"))],
)
def test_ctrl_c_ends_a_fit_on_any_thread(work, threads):
    result = script(f"""
        con.execute("SET enable_progress_bar = false; SET {threads}; SET memory_limit = '1GB'; {WARM_UP}").fetchall()
        threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            try:
                con.execute({ENDLESS[work].format(2_000_000)!r}).fetchall()
                print("It ran to its end.")
            except (duckdb.InterruptException, RuntimeError):
                time.sleep(0.2)  # lets a pending KeyboardInterrupt arrive
        except KeyboardInterrupt:
            pass
        print(con.execute("SELECT bootstrap_ci(i).n FROM range(5) t(i)").fetchall())
    """)
    assert (result.stdout, result.stderr) == ("[(5,)]\n", "")


@pytest.mark.parametrize("work", ENDLESS)
def test_interrupt_ends_a_fit(con, work):
    assert client.CAN_READ_CONTEXT, "check engine/api/client.py against this release of DuckDB"
    con.execute(f"SET memory_limit = '1GB'; {WARM_UP}").fetchall()
    with interrupted_midway(con):
        con.execute(ENDLESS[work].format(2_000_000)).fetchall()
    assert one(con, "bootstrap_ci(i).n", "range(5) t(i)") == 5


@pytest.mark.parametrize(
    "call",
    [
        "dbscan(struct_pack(*COLUMNS('c')), 2) FILTER (i < 200_000)",
        "kmedoids(struct_pack(c0, c1), 1000)",
        "fuzzy_cmeans(struct_pack(*COLUMNS('c')), 1000)",
        "recommender(i % 99_991, i % 9973, factors := 512)",
    ],
)
def test_interrupt_ends_a_search_for_structure(con, call):
    rows = f"(SELECT i, {', '.join(f'hash(i, {k}) / 1e19 AS c{k}' for k in range(30))} FROM range(300_000) t(i))"
    with interrupted_midway(con):
        one(con, call, rows)


def test_a_script_exits_cleanly_after_interrupting_a_fit_that_goes_on():
    for _ in range(5):
        result = script("""
            con.execute("SELECT svm(i % 2 = 0, {a: i}) FROM range(40) t(i)").fetchall()
            threading.Timer(1.5, con.interrupt).start()
            try:
                con.execute("SELECT svm(hash(i) % 2 = 0, {a: sin(i), b: cos(i * i)}) FROM range(40000) t(i)").fetchall()
            except duckdb.InterruptException:
                print("stopped")
                raise SystemExit(7)
        """)
        assert (result.returncode, result.stdout, result.stderr) == (7, "stopped\n", "")


@pytest.mark.parametrize(
    "call",
    ["fuzzy_cmeans({a: sin(i), b: cos(i * i)}, 200) FROM range(400_000)", "ttest(i, i % 2) FROM range(1e12::BIGINT)"],
)
@pytest.mark.parametrize("runs", [1, pytest.param(12, marks=pytest.mark.full)])
def test_a_script_exits_cleanly_while_a_daemon_thread_is_in_a_query(call, runs):
    for _ in range(runs):
        result = script(f"""
            def work():
                try:
                    con.execute({f"SELECT {call} t(i)"!r}).fetchall()
                except duckdb.InterruptException:
                    print("stopped")
            con.execute("SELECT fuzzy_cmeans({{a: i}}, 2), ttest(i, i % 2) FROM range(40) t(i)").fetchall()
            threading.Thread(target=work, daemon=True).start()
            time.sleep(1)
        """)
        assert (result.returncode, result.stdout, result.stderr) == (0, "stopped\n", "")


def test_a_signal_that_does_not_raise_or_came_earlier_stops_nothing():
    result = script("""
        @duckstat.aggregate(returns="INTEGER")
        def pressing(x):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)
            return 1
        con.execute("PREPARE fence AS SELECT iqr_fence(i).q1 FROM range(5) t(i)")
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            time.sleep(1.1)
        print(con.execute("EXECUTE fence").fetchall(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        signal.signal(signal.SIGINT, lambda *_: None)
        print(con.execute("SELECT py_aggregate('pressing', i) FROM range(3) t(i) GROUP BY i").fetchall())
    """)
    assert (result.stdout, result.stderr) == ("[(1.0,)] True\n[(1,), (1,), (1,)]\n", "")
