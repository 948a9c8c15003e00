"""What fits under `memory_limit`, by duckstat's own count. `make bench-memory` compares that with the process's."""

import gc
import re

import duckdb
import numpy as np
import pytest

from duckstat.engine.memory import budgets
from tests.support import assert_close, one

CLASSES = "(SELECT i % 100 AS y, 'level ' || hash(i) % 500 AS c, sin(i) AS x FROM range(20_000) t(i))"
GROUPS = "range(40_000) t(i) GROUP BY i % 4000"


def counted():
    gc.collect()  # an error's traceback may hold arrays
    return budgets._budgets["used"].sum()


@pytest.mark.parametrize(
    ("value", "source", "expected"),
    [
        ("predict(lda(y, struct_pack(c, x)), {c: 'level 1', x: 0}) >= 0", CLASSES, True),
        ("predict(naive_bayes(y, struct_pack(c, x)), {c: 'level 1', x: 0}) >= 0", CLASSES, True),
        ("ols(sin(i), {c: 'level ' || i % 200}, se := 'hc3').df", "range(60_000) t(i)", 199),
        ("count(v)", f"(SELECT psi(sin(i), i // 4000 % 2, bins := 5000) AS v FROM {GROUPS})", 4000),
        ("sum(strlen(v[1]))", "(SELECT modes(repeat('x', 300_000)) AS v FROM range(2000) t(i) GROUP BY i)", 6e8),
        ("max(v.q1)", "(SELECT iqr_fence(i) OVER (ORDER BY i) AS v FROM range(20_001) t(i))", 5000),
    ],
    ids=["lda", "naive_bayes", "hc3", "psi", "modes", "growing frame"],
)
def test_a_small_result_succeeds(con, value, source, expected):
    con.execute("SET memory_limit = '200MB'")
    assert one(con, value, source) == expected


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT discretize_fit(sin(i), 10000) FROM {GROUPS}",
        "SELECT one_hot(i) OVER () FROM range(10_000) t(i)",
        "SELECT kendall(sin(i), cos(i)) FROM range(1_000_000) t(i)",
    ],
)
def test_what_is_too_large_fails_clearly_and_gives_its_memory_back(con, query):
    con.execute(re.sub(r"range\([\d_]+\)", "range(9)", query)).fetchall()  # imports what it needs, for good
    con.execute("SET memory_limit = '50MB'")
    before = counted()
    with pytest.raises(duckdb.OutOfMemoryException, match=r"does not fit in memory_limit|one_hot: failed to allocate"):
        con.execute(query).fetchall()
    assert one(con, "zscore_fit(i).mean", "range(3) t(i)") == 1
    assert counted() < before + 1e5


def test_groups_taken_a_few_at_a_time_give_the_same_results(con):
    con.execute("SET memory_limit = '40MB'")
    query = """
        SELECT quantiles(i, [0, 0.5]), modes('label ' || i % 1000)
        FROM range(2_000_000) t(i) GROUP BY i % 1000 ORDER BY 1
    """
    expected = [([g, np.median(range(g, 2_000_000, 1000))], [f"label {g}"]) for g in range(1000)]
    assert_close(con.execute(query).fetchall(), expected)


def test_a_prepared_statement_follows_the_limit(con):
    con.execute("SET temp_directory = ''")
    con.execute("SET memory_limit = '20MB'; PREPARE fence AS SELECT iqr_fence(i).q1 FROM range(4_000_001) t(i)")
    for _ in range(2):
        with pytest.raises(duckdb.OutOfMemoryException, match=r"19\.0 MiB"):
            con.execute("EXECUTE fence").fetchall()
        assert con.execute("SET memory_limit = '200MB'; EXECUTE fence").fetchall() == [(1e6,)]
        con.execute("SET memory_limit = '20MB'")


@pytest.mark.parametrize("call", ["len(modes({}))", "label_encode({}) OVER () >= 0"])
def test_a_prepared_statement_does_not_keep_the_labels_of_earlier_runs(con, call):
    label = "'a rather long label ' || i || ' of run ' || $1::INT"
    con.execute(f"SET memory_limit = '30MB'; PREPARE run AS SELECT {call.format(label)} FROM range(30_000) t(i)")
    for run in range(15):
        assert con.execute(f"EXECUTE run({run})").fetchall()[0][0]
