"""What every function promises, checked for each one that is registered."""

import math
import re

import duckdb
import pytest

import duckstat
from duckstat.engine import options, parameters
from duckstat.engine.columns import ANY_NUMBER
from duckstat.engine.function import registered
from duckstat.functions.shared import vocabulary
from duckstat.functions.shared.results import GLOSSARY
from tests.calls import (
    AGGREGATES,
    LABELS,
    NUMBERS,
    PUBLIC,
    SCALARS,
    SHARES,
    TRANSFORMS,
    SampleCall,
    load_sample,
)
from tests.support import assert_close, one, run_python


def over(functions):
    return pytest.mark.parametrize("call", [SampleCall(each) for each in functions], ids=lambda call: call.name)


every_function = pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.name)


@pytest.fixture(scope="module")
def con():
    with duckstat.connect() as connection:
        load_sample(connection)
        yield connection


def rows(con, sql):
    return con.execute(sql).fetchall()


def assert_same(actual, expected):
    assert_close(actual, expected, rel=1e-6, abs=1e-7)


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)]
    return [value]


def floats(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, float)]


@every_function
def test_is_documented_in_the_catalog_with_an_example_that_runs(con, function):
    [(description, [example])] = rows(
        con, f"SELECT description, examples FROM duckdb_functions() WHERE function_name = '{function.name}'"
    )
    assert description.endswith((".", "`"))
    assert f"{function.name}(" in example
    assert any(leaf is not None for leaf in leaves(rows(con, example)))


def test_no_name_shadows_a_built_in():
    listing = "import duckdb; print(*duckdb.sql('SELECT list(function_name) FROM duckdb_functions()').fetchall()[0][0])"
    built_in = set(run_python(listing).stdout.split())
    assert "avg" in built_in
    assert not built_in & {function.name for function in registered}


@every_function
def test_speaks_the_shared_vocabulary(function):
    shared = {each.name: each for each in (vocabulary.ALTERNATIVE, vocabulary.CONFIDENCE, vocabulary.WEIGHT)}
    for parameter in function.parameters:
        assert parameter.name not in {"conf_level", "random_state", "sample_weight", "pos_label", "tails"}
        if parameter.name in shared:
            assert parameter.default == shared[parameter.name].default
        if parameter.name == "seed":
            assert parameter.default == 0
    result = getattr(function, "result_type", None)
    for name, type in (result.element if result and result.is_list else result).children if result else ():
        assert re.fullmatch(r"[a-z][a-z0-9_]*", name)
        assert type == GLOSSARY.get(name, (type,))[0]


@over(AGGREGATES + SCALARS)
def test_a_wrong_argument_fails_at_bind_time_and_is_named(con, call):
    for parameter in call.parameters:
        wrong = "'nonsense'" if isinstance(parameter, options.Choice | options.Constant) else "INTERVAL 1 DAY"
        with pytest.raises(duckdb.BinderException, match=rf"{call.name}: {parameter.name} is .*but must be"):
            con.execute(f"SELECT {call.sql(**{parameter.name: wrong})} FROM sample WHERE false")


@over(AGGREGATES)
def test_any_numeric_type_gives_the_same_result(con, call):
    expected = one(con, call, "sample")
    types = "TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT UBIGINT FLOAT DECIMAL(4,1) DECIMAL(18,3) DECIMAL(38,9)"
    for type in types.split():
        assert_same(one(con, call, call.replacing(f"{{}}::{type}", NUMBERS)), expected)


@over(AGGREGATES)
def test_any_label_type_gives_the_same_numbers(con, call):
    expected = floats(one(con, call, "sample"))
    for template in (
        "{} = 'b'",
        "ascii({})",
        "ascii({})::HUGEINT << 100",
        "{}::ENUM('a', 'b')",
        "DATE '2020-01-01' + ascii({})",
        "'a label too long to be inlined: ' || {}",
    ):
        assert_same(floats(one(con, call, call.replacing(template, LABELS))), expected)


@over(AGGREGATES)
def test_null_and_nan_skip_the_row(con, call):
    def unless_counted(result):
        return result | {"n_missing": 0} if isinstance(result, dict) and "n_missing" in result else result

    expected = one(con, call, "(FROM sample WHERE i % 7 > 0)")
    with_nulls = call.replacing("if(i % 7 > 0, {}, NULL)", call.columns)
    assert_same(unless_counted(one(con, call, with_nulls)), expected)
    if set(call.columns) <= {*NUMBERS, *SHARES}:
        with_nans = call.replacing("if(i % 7 > 0, {}, 'NaN'::DOUBLE)", call.columns)
        assert_same(unless_counted(one(con, call, with_nans)), expected)


@over(AGGREGATES)
def test_no_rows_give_nothing_but_counts_of_zero(con, call):
    for source in ("(FROM sample WHERE i < 0)", call.replacing("if(i < 0, {}, NULL)", call.columns)):
        result = one(con, call, source)
        assert not floats(result)
        assert not isinstance(result, dict) or result.get("n", 0) == 0


@over(AGGREGATES)
def test_awkward_data_gives_no_nan_and_no_error(con, call):
    open_ended = [
        value
        for name, value in call.arguments.items()
        for each in call.parameters
        if each.name == name and getattr(each, "domain", ANY_NUMBER) == ANY_NUMBER
    ]
    infinite = [name for name in NUMBERS if any(name in argument for argument in open_ended)]
    for source in (
        *(f"(FROM sample WHERE i < {count})" for count in (1, 2, 3, 4)),
        call.replacing("0.1::DOUBLE", NUMBERS + SHARES),
        call.replacing("'a'", LABELS),
        call.replacing("true", ["yes"]),
        call.replacing("if(i = 5, 'Infinity'::DOUBLE, {})", infinite),
        call.replacing("if(i % 2 = 0, 'Infinity'::DOUBLE, '-Infinity'::DOUBLE)", infinite),
        call.replacing("{} * 1e300", NUMBERS),
    ):
        assert not any(map(math.isnan, floats(one(con, call, source))))


@over(AGGREGATES)
def test_constant_and_dictionary_vectors(con, call):
    first = call.columns[0]
    [(literal,)] = rows(con, f"SELECT printf('%s::%s', '''' || {first} || '''', typeof({first})) FROM sample LIMIT 1")
    constant = call.replacing(literal, [first])
    con.execute(f"CREATE OR REPLACE TABLE flat AS FROM {constant}")
    assert_same(one(con, call, constant), one(con, call, "flat"))

    joined = "(SELECT sample.* FROM range(300) r(k) JOIN sample ON i = k * k % 120 WHERE k % 3 > 0)"
    con.execute(f"CREATE OR REPLACE TABLE flat AS FROM {joined}")
    assert_same(one(con, call, joined), one(con, call, "flat"))


@over(AGGREGATES)
def test_filter_distinct_and_rollup_agree_with_the_plain_call(con, call):
    assert_same(one(con, f"{call} FILTER (i % 3 > 0)", "sample"), one(con, call, "(FROM sample WHERE i % 3 > 0)"))

    distinct = f"(SELECT DISTINCT {', '.join(call.columns)} FROM sample)"
    assert_same(one(con, call.sql("DISTINCT "), "(FROM sample, range(2))"), one(con, call, distinct))

    rolled_up = rows(con, f"SELECT {call} FROM sample GROUP BY ROLLUP (g) ORDER BY g NULLS LAST")
    subsets = [f"(FROM sample WHERE g = {g})" for g in range(3)] + ["sample"]
    assert_same([value for (value,) in rolled_up], [one(con, call, subset) for subset in subsets])


@over(AGGREGATES)
@pytest.mark.parametrize(
    ("frame", "members"),
    [
        ("PARTITION BY g", "g = its_g"),
        ("ORDER BY i ROWS BETWEEN 40 PRECEDING AND 5 FOLLOWING", "i - its_i BETWEEN -40 AND 5"),
        ("ORDER BY i", "i <= its_i"),
        (
            "ORDER BY i ROWS BETWEEN 30 PRECEDING AND 30 FOLLOWING EXCLUDE CURRENT ROW",
            "abs(i - its_i) BETWEEN 1 AND 30",
        ),
    ],
    ids=["partition", "moving", "growing", "exclude"],
)
def test_window_frames_agree_with_the_plain_call(con, call, frame, members):
    checked = "IN (35, 64, 119)"
    windowed = rows(con, f"SELECT {call} OVER ({frame}) FROM sample QUALIFY i {checked} ORDER BY i")
    anchors = f"(SELECT i AS its_i, g AS its_g FROM sample WHERE i {checked})"
    plain = rows(con, f"SELECT {call} FROM {anchors} JOIN sample ON {members} GROUP BY its_i ORDER BY its_i")
    assert_same(windowed, plain)


@pytest.fixture(scope="module")
def large():
    """Rows in several row groups, which DuckDB shares among threads."""
    with duckstat.connect() as connection:
        load_sample(connection, rows=2 * 122_880 + 1000, groups=12_000)
        yield connection


@over(AGGREGATES)
def test_many_groups_row_order_and_threads_change_nothing(large, call):
    chosen = "(FROM sample WHERE g < 2100)"  # more groups than fit in one batch
    large.execute("SET threads = 8")
    many = rows(large, f"FROM (SELECT g, {call} FROM {chosen} GROUP BY g) WHERE g % 700 = 3 ORDER BY g")
    whole = one(large, call, "(FROM sample WHERE g < 100)")
    large.execute("SET threads = 1")
    for g, result in many:
        assert_same(result, one(large, call, f"(FROM sample WHERE g = {g} ORDER BY hash(i))"))
    assert_same(whole, one(large, call, "(FROM sample WHERE g < 100 ORDER BY hash(i))"))


@over([each for each in AGGREGATES if any(isinstance(p, parameters.Weight) for p in each.parameters)])
def test_weights_of_one_change_nothing_and_weights_of_zero_drop_the_row(con, call):
    weighted = one(con, call.sql(weight="(i % 4 > 0)"), "sample")
    assert_same(weighted, one(con, call, "(FROM sample WHERE i % 4 > 0)"))
    with pytest.raises(duckdb.InvalidInputException, match="weight is -1, but must be"):
        one(con, call.sql(weight="if(i = 9, -1, 1)"), "sample")


@over(TRANSFORMS)
def test_a_transform_keeps_a_null_partition(con, call):
    partitioned = rows(con, f"SELECT {call} OVER (PARTITION BY nullif(g, 1)) FROM sample QUALIFY g = 1 ORDER BY i")
    assert_same(partitioned, rows(con, f"SELECT {call} OVER () FROM sample WHERE g = 1 ORDER BY i"))
    assert any(leaf is not None for leaf in leaves(partitioned))


@over(TRANSFORMS + SCALARS)
def test_a_missing_value_gives_null(con, call):
    window = "OVER ()" if call.name in {each.name for each in TRANSFORMS} else ""
    first = call.columns[-1]
    for missing in ["NULL", "'NaN'::DOUBLE"][: 1 + (first in NUMBERS + SHARES)]:
        source = call.replacing(f"if(i = 0, {missing}, {{}})", [first])
        results = rows(con, f"SELECT {call} {window} FROM {source} ORDER BY i")
        assert (results[0][0] is None) != call.name.startswith("impute")
        assert not any(map(math.isnan, floats(results)))
