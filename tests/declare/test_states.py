"""States as stored data. That they merge to the right result is among the common tests."""

import zlib
from pathlib import Path

import duckdb
import numpy as np
import pytest
from scipy import stats

import duckstat
from duckstat.sqltext import quote_name
from tests.calls import OF_SERIES, load_sample
from tests.support import assert_close, connect, each, load, one, result_of, run_connected


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        load_sample(connection)
        yield connection


@pytest.mark.parametrize("name", ["stored_states.parquet", "stored_experiment_states.parquet"])
def test_stored_states_still_finish_as_their_rows_do(con, name):
    """Each column is named after its call, and `rows` has the made-up rows. Never regenerate the file."""
    con.read_parquet(str(Path(__file__).with_name(name))).create_view("stored")
    con.execute("CREATE OR REPLACE TABLE old AS SELECT unnest(rows, recursive := true) FROM stored")
    calls = con.view("stored").columns[1:]
    assert len(calls) > 20
    for call in calls:
        assert_close(one(con, f"finish({quote_name(call)})", "stored"), one(con, call, "old"), 1e-6, 1e-7, call)
        if not call.startswith(ONE_ROW_FOR_EACH):
            assert_close(merged_with_new(con, call, "old"), one(con, call, "(FROM old, range(2))"), 1e-6, 1e-7, call)


ONE_ROW_FOR_EACH = ("friedman", *(function.name for function in OF_SERIES))  # so their rows cannot come twice


def merged_with_new(con, call, rows):
    new = call.replace("(", "_state(", 1)
    both = f"(SELECT {quote_name(call)} AS s FROM stored UNION ALL SELECT {new} FROM {rows})"
    return one(con, "finish(merge_states(s))", both)


@pytest.fixture
def earlier(con):
    """States of 0.2.0, for calls whose answer has changed since. Never regenerate the file."""
    con.read_parquet(str(Path(__file__).with_name("stored_states_with_gaps_and_booleans.parquet"))).create_view(
        "stored"
    )
    con.execute("CREATE OR REPLACE TABLE old AS SELECT unnest(rows, recursive := true) FROM stored")
    return con


def test_a_psi_state_that_did_not_count_its_gaps_takes_their_share_from_those_that_did(earlier):
    assert_close(one(earlier, 'finish("psi(x, f)")', "stored"), one(earlier, "psi(x, f)", "old WHERE x IS NOT NULL"))
    assert_close(merged_with_new(earlier, "psi(x, f)", "old"), one(earlier, "psi(x, f)", "(FROM old, range(2))"))
    assert_close(merged_with_new(earlier, "psi(l, f)", "old"), one(earlier, "psi(l, f)", "(FROM old, range(2))"))
    # With new rows on one side only, the other side's gaps are unknown, and so neither side's count.
    rows = "(FROM old UNION ALL FROM old WHERE f) WHERE x IS NOT NULL"
    assert_close(merged_with_new(earlier, "psi(x, f)", "old WHERE f"), one(earlier, "psi(x, f)", rows))


def test_a_state_of_a_boolean_score_or_term_still_merges(earlier):
    assert_close(merged_with_new(earlier, "auc(yes, f)", "old"), one(earlier, "auc(yes, f::INT)", "old"))
    call = "ols(y, struct_pack(f, i), formula := 'f * i')"
    assert_close(merged_with_new(earlier, call, "old"), one(earlier, call, "(FROM old, range(2))"), 1e-8, 1e-9)


@pytest.mark.parametrize(
    "call", ["ols(y, struct_pack(f, i), formula := 'f + f:i')", "glm(y, struct_pack(f, i), formula := 'i:f')"]
)
def test_a_state_that_lacks_a_booleans_term_finishes_without_it_and_is_kept_apart(earlier, call):
    as_number = one(earlier, call.replace("(f, i)", "(f := f::INT, i)"), "old")
    assert_close(one(earlier, f"finish({quote_name(call)})", "stored"), as_number, 1e-8, 1e-9)
    with pytest.raises(duckdb.BinderException, match="mixes states"):
        merged_with_new(earlier, call, "old")


def test_another_process_merges_states_from_a_database_file(con, tmp_path):
    path = str(tmp_path / "days.duckdb")
    with connect(path) as first:
        load_sample(first)
        first.execute("CREATE TABLE days AS SELECT g, ttest_state(x1, repeat(l1, 20)) AS s FROM sample GROUP BY g")
    running = "SELECT finish(merge_states(s) OVER (ORDER BY g)).p_value FROM d.days ORDER BY g"
    result = run_connected(
        f"con.execute(\"ATTACH '{path}' AS d\"); print(*con.sql({running!r}).fetchnumpy().popitem()[1])"
    )
    rows = con.table("sample").df()
    expected = [stats.ttest_ind(*(x for _, x in rows[rows.g <= g].groupby("l1").x1), equal_var=False) for g in range(3)]
    assert_close(list(map(float, result.stdout.split())), [result_of(test)["p_value"] for test in expected])


@pytest.mark.parametrize(
    "call",
    [
        "ttest(x1, l1::ENUM('a', 'b', 'it''s, (odd)'), baseline := 'b', alternative := 'LESS', confidence := 0.9)",
        "quantiles(x1, [g / 10, 0.1])",
        "kmeans({x: x1}, g + 1, seed := 9223372036854775807).inertia",
        "auc(l1 || ', ''x', x1, positive := 'a, ''x')",
        "chi2_gof(l1, MAP {'a': 0.3, 'b': 0.7})",
        "ols(x1, {\"a, 'b)\": x2, day: DATE '2020-01-01' + team::INT, spare: INTERVAL 1 DAY}, formula := 'day').r2",
        "frequency(x1::HUGEINT << 90)",
        "zscore_fit(NULL)",
        "recommender(team, l1, x1, 'content', {tags: [l1, NULL], size: nullif(x2, 9)}).digest",
        "py_aggregate('as_text', l1::BLOB, [{k: nullif(g, 1)}], 'nan'::DOUBLE, NULL)",
    ],
)
def test_any_option_or_type_survives(con, call):
    duckstat.aggregate(returns="VARCHAR", name="as_text")(lambda *all: str([sorted(map(str, each)) for each in all]))
    state, _, field = call.replace("(", "_state(", 1).rpartition(")")
    parts = f"(SELECT g, {state}) AS s FROM sample GROUP BY g, i % 2)"
    found = con.execute(f"SELECT finish(merge_states(s)){field} FROM {parts} GROUP BY g ORDER BY g").fetchall()
    assert_close(found, con.execute(f"SELECT {call} FROM sample GROUP BY g ORDER BY g").fetchall())


def test_moments_take_bytes_by_the_cell_and_options_merge_however_they_were_spelled(con):
    first, second = (
        "ttest_state(i, i % 2, alternative := 'less')",
        "ttest_state(i, i % 2, alternative := 'LESS', confidence := 0.950)",
    )
    both = f"(SELECT {first} AS s FROM range(9) t(i) UNION ALL SELECT {second} FROM range(99_999) t(i))"
    assert one(con, "finish(merge_states(s)).n", both) == 100_008
    [size] = one(con, "list(DISTINCT octet_length(blob))", f"(SELECT unnest(s) FROM {both}) t(blob)")
    assert size < 200


def test_null_is_skipped_and_no_states_are_no_rows(con):
    load(con, i=[0, 1, 2])
    states = "(SELECT i, if(i <> 1, summary_stats_state(i), NULL) AS s FROM t GROUP BY i)"
    con.execute(f"CREATE OR REPLACE TABLE t AS FROM {states} ORDER BY i")
    assert each(con, "finish(s).mean") == [0, None, 2]
    assert one(con, "[finish(merge_states(s)).n, finish(merge_states(s) FILTER (false)).n]") == [2, 0]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("ttest_state(x1, l1)", "ftest_state(x1, l1)", "mixes states of ttest.* and of ftest"),
        ("ttest_state(x1, l1)", "ttest_state(x1, l1, equal_var := true)", "equal_var BOOLEAN 'true'"),
        ("ttest_state(x1, l1)", "ttest_state(x1, yes)", "grp VARCHAR.*grp BOOLEAN"),
        ("auc_state(l1, x1, 'q')", "auc_state(l1, x1, 'Q')", "from other options or types"),
        ("ttest_state(x1, l1)", "ttest_state(x1, upper(l1))", "must have two labels"),
        ("kmeans_state({x: x1}, 2 + 0 * i)", "kmeans_state({x: x1}, 3 + 0 * i)", "k is . in one row and . in another"),
        ("ttest(x1, l1)", "ttest(x1, l1)", "must be a state, such as ttest_state"),
    ],
)
def test_states_that_do_not_belong_together_are_refused(con, first, second, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, "merge_states(s)", f"(SELECT {first} AS s FROM sample UNION ALL SELECT {second} FROM sample)")


FUZZED = [
    "ttest_state(x1, l1)",
    "auc_state(yes, x1, weight := x2)",
    "kruskal_state(x1, l1::ENUM('a', 'b'))",
    "chi2_test_state(l1, team % 3)",
    "ols_state(x1, struct_pack(x2, l1), cluster := team)",
    "quantiles_state(x1, [0.5 + 0 * i])",
]


def finished(con, name, blob):
    return con.execute(f"SELECT finish(merge_states({{{quote_name(name)}: ?::BLOB}}))", [blob]).fetchall()


@pytest.mark.parametrize("state", FUZZED)
def test_a_state_that_was_cut_short_or_changed_is_refused(con, state):
    [(name, blob)] = one(con, state, "(FROM sample LIMIT 9)").items()
    random = np.random.default_rng(0)
    for place in [0, 4, 8, len(blob) - 1, *random.integers(len(blob), size=6)]:
        for changed in (blob[:place], blob[:place] + bytes([blob[place] ^ 4]) + blob[place + 1 :], blob + b"0"):
            with pytest.raises(duckdb.InvalidInputException, match=r"state is damaged|a later duckstat made it"):
                finished(con, name, changed)


@pytest.mark.raises_in_python
@pytest.mark.parametrize("state", FUZZED)
def test_a_forged_state_gives_a_result_or_an_error(con, state):
    """Its checksum is right. If each part is possible but they disagree, the error may be Python's."""
    [(name, blob)] = one(con, state, "(FROM sample LIMIT 9)").items()
    random, errors = np.random.default_rng(0), []
    strange = [
        b"\0",
        b"\1",
        b"\3",
        b"\xff",
        b"\xff" * 8,
        *np.array([np.nan, np.inf, -1, 1e300, 2**53 + 64]).view("V8").tolist(),
    ]
    for _ in range(100):
        place, new = int(8 + (len(blob) - 8) * random.random() ** 2), strange[random.integers(len(strange))]
        body = blob[8:place] + new + blob[place + len(new) :]
        try:
            finished(con, name, blob[:4] + zlib.crc32(body).to_bytes(4, "little") + body)
        except duckdb.InvalidInputException as error:
            errors.append(str(error))
    assert sum("damaged" in each for each in errors) > 10


def test_a_forged_name_is_a_clear_error(con):
    [(name, blob)] = one(con, "ttest_state(x1, l1, 'a', confidence := 0.9)", "sample").items()
    random = np.random.default_rng(0)
    for _ in range(150):
        place = random.integers(len(name))
        forged = name[:place] + random.choice(list("'\"(), x;")) + name[place + random.integers(3) :]
        if forged != name:
            with pytest.raises(duckdb.Error, match=r"merge_states: "):
                finished(con, forged, blob)
