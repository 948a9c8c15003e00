"""Nothing crashes, hangs, leaks or returns half an answer."""

import gc
import os
import textwrap
import threading

import duckdb
import numpy as np
import pytest

from duckstat.accumulators.moments import Moments
from duckstat.declare.parameters import Number
from duckstat.engine.calls.call import Call
from duckstat.engine.memory import budgets
from tests.support import assert_close, connect, each, load, one, run_connected


def script(body):
    return run_connected(textwrap.dedent(body))


def fail(*_):
    raise ZeroDivisionError("on purpose")


@pytest.mark.raises_in_python
@pytest.mark.parametrize(("owner", "method"), [(Number, "bind"), (Moments, "state_size"), (Moments, "read")])
def test_an_exception_in_a_callback_fails_only_its_query(con, monkeypatch, owner, method):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail)
        with pytest.raises(duckdb.Error, match="zscore_fit: ZeroDivisionError: on purpose"):
            one(con, "zscore_fit(x)", x=[1, 2])
    assert one(con, "zscore_fit(x).mean") == 1.5


@pytest.mark.parametrize("method", ["state_size", "read"])
def test_ctrl_c_inside_a_callback_stops_the_query(method):
    result = script(f"""
        import signal
        from duckstat.declare import Moments
        original = Moments.{method}
        def interrupted(*arguments):
            signal.raise_signal(signal.SIGINT)
            return original(*arguments)
        Moments.{method} = interrupted
        con.execute("SET threads = 1")
        try:
            try:
                print(con.execute("SELECT zscore_fit(i) FROM range(5) t(i)").fetchall())
            except (duckdb.InterruptException, RuntimeError):
                while True:  # until the pending KeyboardInterrupt arrives
                    pass
        except KeyboardInterrupt:
            Moments.{method} = original
            print(con.execute("SELECT zscore_fit(i).mean FROM range(5) t(i)").fetchall())
    """)
    assert (result.stdout, result.stderr) == ("[(2.0,)]\n", "")


def test_interrupt_from_another_thread(con):
    done = threading.Event()

    def interrupt():
        while not done.wait(0.05):
            con.interrupt()

    con.execute("SELECT ttest(i, i % 2) FROM range(9) t(i)")
    interrupter = threading.Thread(target=interrupt)
    interrupter.start()
    with pytest.raises(duckdb.InterruptException):
        con.execute("SELECT ttest(i, i % 2) FROM range(100_000_000_000) t(i) GROUP BY i % 5000").fetchall()
    done.set()
    interrupter.join()
    assert one(con, "ttest(i, i % 2).n", "range(9) t(i)") == 9


def test_eight_cursors_at_once(con):
    x = np.random.default_rng(0).normal(size=300_000)
    load(con, x=x, g=np.arange(len(x)) % 8)
    results = {}

    def work(g):
        query = f"iqr_fence(x).q1, ttest(x, 'a long label number ' || (x > 0)).n FROM t WHERE g = {g}"
        results[g] = [con.cursor().execute(f"SELECT {query}").fetchone() for _ in range(10)]

    threads = [threading.Thread(target=work, args=(g,)) for g in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(results, {g: [(np.quantile(x[g::8], 0.25), len(x) // 8)] * 10 for g in range(8)})


OPEN_RESULT = """
con.execute("SET threads = 4")
con.execute("SELECT iqr_fence(i) OVER (PARTITION BY i % 64 ORDER BY i ROWS 20 PRECEDING) FROM range(2_000_000) t(i)")
con.fetchone()
"""


@pytest.mark.parametrize("ending", ["", "con.close()", "del con", "con.execute('SELECT 1')", "raise SystemExit"])
def test_ending_with_a_result_open(ending):
    result = script(OPEN_RESULT + ending)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_thread_may_go_on_querying_after_the_main_thread_ends():
    result = script("""
        import threading
        def work():
            threading.main_thread().join()
            print(con.execute("SELECT auc(i % 2, i % 2) FROM range(1_000_000) t(i)").fetchall())
        threading.Thread(target=work).start()
    """)
    assert (result.stdout, result.stderr) == ("[(1.0,)]\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_was_forked_during_a_fit_can_exit():
    result = script("""
        import atexit, os, threading
        inside, done = threading.Event(), threading.Event()
        @duckstat.aggregate(returns="BOOLEAN")
        def slow(x):
            inside.set()
            return done.wait()
        threading.Thread(target=lambda: con.execute("SELECT py_aggregate('slow', 1)").fetchall()).start()
        inside.wait()
        if not os.fork():
            atexit._run_exitfuncs()
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        done.set()
    """)
    assert result.stdout == "7\n"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT iqr_fence(i) FROM range(20_000_000) t(i)",
        "SELECT auc(i % 2, i) FROM range(20_000_000) t(i) GROUP BY i % 100",
    ],
)
def test_kept_values_that_cannot_spill_respect_the_memory_limit(con, query):
    con.execute("SET memory_limit = '60MB'; SET temp_directory = ''")
    with pytest.raises(duckdb.OutOfMemoryException, match=r"does not fit in memory_limit \(57.2 MiB\)"):
        con.execute(query).fetchall()
    assert one(con, "iqr_fence(i).q1", "range(2_000_001) t(i)") == 500_000


def test_all_memory_is_given_back_even_by_failed_queries():
    gc.collect()
    Call.sweep()
    calls, used = set(Call.live), budgets._budgets["used"].sum()
    with connect() as con:
        load(con, x=np.arange(5000.0), g=[f"a label that is long {i % 3}" for i in range(5000)])
        one(con, "iqr_fence(x).q1 + auc(g, x, positive := 'other')")
        each(con, "iqr_fence(x) OVER (ORDER BY x ROWS 600 PRECEDING)")
        for failing in (
            "ttest(x, g) OVER (ORDER BY x ROWS 40 PRECEDING)",
            "auc(x, x)",
            "auc(g, x, 'a', weight := 'b')",
        ):
            with pytest.raises(duckdb.Error):
                con.execute(f"SELECT {failing} FROM t").fetchall()
    gc.collect()
    Call.sweep()
    assert set(Call.live) <= calls
    assert budgets._budgets["used"].sum() <= used


def test_long_frames_share_their_values_without_changing_them(con):
    x = np.random.default_rng(1).normal(size=6000)
    found = each(con, "iqr_fence(x) OVER (ORDER BY rowid ROWS 4500 PRECEDING)", x=x)
    for row in range(0, 6000, 97):
        assert_close(found[row]["q1"], np.quantile(x[max(row - 4500, 0) : row + 1], 0.25))


def test_distinct_in_a_moving_frame_does_not_take_quadratic_memory(con):
    x = np.random.default_rng(0).integers(0, 1000, 20_000)
    con.execute("SET memory_limit = '200MB'")
    found = each(con, "iqr_fence(DISTINCT x) OVER (ORDER BY rowid ROWS 300 PRECEDING)", x=x)
    for row in range(300, len(x), 997):
        assert_close(found[row]["q3"], np.quantile(np.unique(x[row - 300 : row + 1]), 0.75))


def test_an_index_on_a_scalar_is_refused_and_a_constraint_works(con):
    con.execute("CREATE TABLE t (x DOUBLE CHECK (norm_cdf(x) < 0.99)); INSERT INTO t VALUES (1)")
    with pytest.raises(duckdb.BinderException):
        con.execute("CREATE INDEX i ON t (norm_cdf(x))")
    with pytest.raises(duckdb.ConstraintException):
        con.execute("INSERT INTO t VALUES (9)")
