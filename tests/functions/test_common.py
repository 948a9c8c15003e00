"""What every function promises, checked for each one that is registered."""

import math
import re
from uuid import UUID

import duckdb
import pytest

from duckstat.declare import options, parameters, vocabulary
from duckstat.declare.fits import WholeFit
from duckstat.declare.shapes import GLOSSARY
from duckstat.engine.calls.domains import ANY_NUMBER
from duckstat.engine.calls.function import REQUIRED
from duckstat.engine.calls.messages import spell
from duckstat.engine.catalog import listings
from duckstat.functions.models.row_uncertainty import ROW_WEIGHT
from tests.calls import (
    AGGREGATES,
    BY_NAME,
    ITERATIVE,
    LABELS,
    LEARNERS,
    NO_REPEATS,
    NUMBERS,
    PUBLIC,
    SCALARS,
    SHARES,
    TRANSFORMS,
    load_sample,
    over,
    over_cases,
)
from tests.support import assert_close, connect, floats, is_installed, leaves, one, run_python, without_hashes

every_function = pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.name)


@pytest.fixture(scope="module")
def con():
    with connect() as connection:
        load_sample(connection)
        yield connection


def rows(con, sql):
    return con.execute(sql).fetchall()


def assert_alike(actual, expected):
    assert_close(actual, without_hashes(expected), rel=1e-6, abs=1e-7)


def assert_same(actual, expected):
    assert any(leaf is not None for leaf in leaves(expected)), "two NULLs agree on nothing"
    assert_alike(actual, expected)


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
    assert not built_in & set(listings)


@every_function
def test_speaks_the_shared_vocabulary(function):
    shared = {each.name: each for each in (vocabulary.ALTERNATIVE, vocabulary.CONFIDENCE, vocabulary.WEIGHT)}
    for parameter in function.parameters:
        assert parameter.name not in {"conf_level", "random_state", "sample_weight", "pos_label", "tails"}
        if parameter.name in shared and parameter is not ROW_WEIGHT:  # which is never assumed
            assert parameter.default == shared[parameter.name].default
        if parameter.name == "seed":
            assert parameter.default == 0
    result = getattr(function, "result_type", None)
    for name, type in (result.element if result and result.is_list else result).children if result else ():
        assert re.fullmatch(r"[a-z][a-z0-9_]*", name)
        assert type == GLOSSARY.get(name, (type,))[0]


@over(AGGREGATES + NO_REPEATS + SCALARS)
def test_a_wrong_argument_fails_at_bind_time_and_is_named(con, call):
    for parameter in call.parameters:
        wrong = "'nonsense'" if isinstance(parameter, options.Choice | options.Constant) else "'1'::BIT"
        with pytest.raises(duckdb.BinderException, match=rf"{call.name}: {parameter.name} is .*but must be"):
            con.execute(f"SELECT {call.sql(**{parameter.name: wrong})} FROM sample WHERE false")


@over(AGGREGATES + NO_REPEATS + SCALARS)
def test_an_unknown_option_is_named_with_the_likely_one(con, call):
    names = [each.name for each in call.parameters if each.default is not REQUIRED]
    with pytest.raises(duckdb.BinderException, match=rf"{call.name}: no option `zzz`; it takes ") as error:
        con.execute(f"SELECT {call.sql(zzz='1')} FROM sample WHERE false")
    assert re.findall(r"`(\w+)`", str(error.value).splitlines()[0]) == ["zzz", *names]
    for name in names:
        misspelt = name + name[-1]
        with pytest.raises(duckdb.BinderException, match=rf"no option `{misspelt}`; did you mean `{name}`\?"):
            con.execute(f"SELECT {call.sql(**{misspelt: '1'})} FROM sample WHERE false")


# Fields that are NULL by design in some ordinary results.
MAY_BE_NULL = {"levels", "stand_ins", "formula", "n_clusters", "leverage_root", "theta", "note", "whitening"}
MAY_BE_NULL |= {"lags", "power", "pretrend_p_value", "first_stage", "overidentification", "within_r2"}
MAY_BE_NULL |= {"absorbed", "absorbed_digest", "n_singletons", "n_separated"}


def null_fields(value, name="result"):
    if name == "fills":  # each of which is a number or a level
        return set()
    if isinstance(value, dict):
        fields = {} if value.get("term") in ("residual", "n") else value  # rows that have no test
        return {found for key, item in fields.items() for found in null_fields(item, key)}
    if isinstance(value, list):
        return {found for item in value for found in null_fields(item, name)}
    return {name} - MAY_BE_NULL if value is None else set()


def other_values(parameter, call):
    match parameter:
        case options.Choice() if call.name.endswith("_sample_size"):  # no size finds an effect on the other side
            return []
        case options.Choice(name="link" | "criterion" | "loss"):  # which must suit the other arguments
            return []
        case options.Choice(name="metric"):
            return ["'euclidean'", "'manhattan'"]
        case options.Choice(name="method") if call.name == "recommender" and not call.has_options:
            return ["'popular'", "'item'"]
        case options.Choice(name="se", among=among):
            return [] if "cluster" in call.options else [repr(each) for each in among if each != "hac"]
        case options.Choice(name="family", among=among):
            # The others need shares, or a log link for exposure, or have no likelihood.
            return [repr(each) for each in ("poisson", "negative_binomial", "gamma") if each in among]
        case options.Choice(name="library", among=among):
            return [repr(each) for each in among if is_installed(each)]
        case options.Choice(among=among):
            return list(map(repr, among))
        case options.LabelOf(name="baseline"):
            return ["'b'"]
        case options.LabelOf(name="positive") if "average" not in call.options:
            return ["false"]
        case options.Constant(name="confidence" | "seed" | "sigma" | "mu" | "ddof" | "ss_type", domain=domain):
            return ["3" if domain.whole else "0.8"]
    return []


@over(AGGREGATES + TRANSFORMS + SCALARS)
def test_ordinary_data_gives_no_null_under_any_option(con, call):
    window = "OVER ()" if call.name in {each.name for each in TRANSFORMS} else ""
    for changed in [{}, *({each.name: value} for each in call.parameters for value in other_values(each, call))]:
        sql = call.sql(**changed)
        undefined = {"df"} if call.name == "corr_test" and "kendall" in sql else set()
        if call.name == "multinomial":  # which is penalized
            undefined = {"std_error", "statistic", "p_value", "ci_low", "ci_high"}
        if call.name == "mixed" and ("poisson" in sql or "binomial" in sql):
            undefined = {"residual_sd"}
        assert null_fields([value for (value,) in rows(con, f"SELECT {sql} {window} FROM sample")]) == undefined, sql


@over([each for each in AGGREGATES if any(p.is_option and p.may_vary for p in each.parameters)])
def test_options_that_are_no_constants_give_the_same_result(con, call):
    given = {each.name: spell(each.default) for each in call.parameters if each.default is not REQUIRED}
    given |= call.arguments | call.options
    varying = [each.name for each in call.parameters if each.is_option and each.may_vary and given[each.name] != "NULL"]
    sql = call.sql(**{name: f"if(i < 0, NULL, {given[name]})" for name in varying})
    assert_same(one(con, sql, "sample"), one(con, call, "sample"))


NUMBER_TYPES = """TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT UHUGEINT FLOAT
    DECIMAL(4,1) DECIMAL(9,2) DECIMAL(18,3) DECIMAL(38,9)"""


@over_cases(AGGREGATES, {type: f"{{}}::{type}" for type in NUMBER_TYPES.split()})
def test_any_numeric_type_gives_the_same_result(con, call, case):
    assert_same(one(con, call, call.replacing(case, NUMBERS)), one(con, call, "sample"))


TEXT_LABELS = {
    "ENUM": "{}::ENUM('a', 'b')",
    "UUID": "({} || '0000000-0000-4000-8000-00000000000f')::UUID",
    "long": "'a label too long to be inlined: ' || {}",
}
OTHER_LABELS = {
    "BOOLEAN": "{} = 'b'",
    "INTEGER": "ascii({})",
    "HUGEINT": "ascii({})::HUGEINT << 100",
    "DECIMAL": "ascii({})::DECIMAL(9, 2)",
    "DATE": "DATE '2020-01-01' + ascii({})",
    "TIMESTAMP": "TIMESTAMP_NS '2020-01-01' + to_hours(ascii({}))",
}


@over_cases(AGGREGATES, TEXT_LABELS | OTHER_LABELS)
def test_any_label_type_gives_the_same_numbers(con, call, case):
    def numbers(source):
        result = one(con, call.fitted_on(source), source)
        if isinstance(result, dict):  # without its second copy of wide labels
            result = {name: field for name, field in result.items() if not name.endswith("_as_hugeint")}
        return floats(result) or [len(leaves(result))]

    labels = LABELS
    mixed = call.arguments["columns"] if call.name in ("associations", "table_one") else ""
    if case in OTHER_LABELS.values():  # as a predictor or a learner's outcome, these are numbers
        predictors = call.arguments.get("predictors", "") + call.arguments.get("row", "")
        labels = [name for name in LABELS if name not in predictors + mixed]
        labels = [] if call.name in LEARNERS else labels
    assert_same(numbers(call.replacing(case, labels)), numbers("sample"))


@over([each for each in AGGREGATES if any(isinstance(p, parameters.Outcome) for p in each.parameters)])
def test_an_outcome_may_be_any_label_that_positive_names(con, call):
    for no, yes in (
        ("'no'", "'yes'"),
        ("'yes'::ENUM('no', 'yes')", "'no'::ENUM('no', 'yes')"),
        ("DATE '2020-01-02'", "DATE '2020-01-01'"),
        ("0.5", "0.25"),
        (f"'{UUID(int=2**127 + 1)}'::UUID", f"'{UUID(int=5)}'::UUID"),
    ):
        if "positive" in {each.name for each in call.parameters}:
            found = one(con, call.sql(positive=yes), call.replacing(f"if({{}}, {yes}, {no})", ["yes"]))
        else:
            found = one(con, call, call.replacing("{}::INT", ["yes"]))
        if isinstance(found, dict) and found.get("has_positive"):
            found["has_positive"] = False
        assert_same(found, one(con, call, "sample"))


@over([each for each in AGGREGATES if each.name != "table_one"])  # which counts the gaps
def test_null_and_nan_skip_the_row(con, call):
    def unless_counted(result):
        return result | {"n_missing": 0} if isinstance(result, dict) and "n_missing" in result else result

    expected = one(con, call, "(FROM sample WHERE i % 7 > 0)")
    with_nulls = call.replacing("if(i % 7 > 0, {}, NULL)", call.columns)
    assert_same(unless_counted(one(con, call, with_nulls)), expected)
    if set(call.columns) <= {*NUMBERS, *SHARES}:
        with_nans = call.replacing("if(i % 7 > 0, {}, 'NaN'::DOUBLE)", call.columns)
        assert_same(unless_counted(one(con, call, with_nans)), expected)


COUNTS = ["n", "n_missing", "n_baseline", "n_comparison"]  # which weights make DOUBLE


@over(AGGREGATES)
def test_no_rows_give_nothing_but_counts_of_zero(con, call):
    for source in ("(FROM sample WHERE i < 0)", call.replacing("if(i < 0, {}, NULL)", call.columns)):
        result = one(con, call, source)
        assert not floats({**result, **dict.fromkeys(COUNTS)} if isinstance(result, dict) else result)
        assert not isinstance(result, dict) or result.get("n", 0) == 0


@over(AGGREGATES)
def test_awkward_data_gives_no_nan_and_no_error(con, call):
    open_ended = [
        value
        for name, value in call.arguments.items()
        for each in call.parameters
        if each.name == name
        and getattr(each, "domain", ANY_NUMBER) == ANY_NUMBER
        and (call.name, name) not in {("glm", "y"), ("mixed", "y")}  # whose domain is its family's
    ]
    measured = [name for name in NUMBERS if name != call.options.get("weight")]
    infinite = [name for name in NUMBERS if any(name in argument for argument in open_ended)]
    for source in (
        *(f"(FROM sample WHERE i < {count})" for count in (1, 2, 3, 4)),
        call.replacing("0.1::DOUBLE", measured + SHARES),
        call.replacing("'a'", LABELS),
        call.replacing("true", ["yes"]),
        call.replacing("if(i = 5, 'Infinity'::DOUBLE, {})", infinite),
        call.replacing("if(i % 2 = 0, 'Infinity'::DOUBLE, '-Infinity'::DOUBLE)", infinite),
        call.replacing("{} * 1e300", measured),
    ):
        assert not any(map(math.isnan, floats(one(con, call, source))))


@over(AGGREGATES)
def test_constant_and_dictionary_vectors(con, call):
    first = call.columns[0]
    [(literal,)] = rows(con, f"SELECT printf('%s::%s', '''' || {first} || '''', typeof({first})) FROM sample LIMIT 1")
    constant = call.replacing(literal, [first])
    con.execute(f"CREATE OR REPLACE TABLE flat AS FROM {constant}")
    assert_alike(one(con, call, constant), one(con, call, "flat"))  # which may rightly be NULL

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


@over(AGGREGATES + NO_REPEATS)
def test_states_of_random_parts_merge_to_the_same_result_after_parquet(con, tmp_path, call):
    source = call.replacing("if(i % 11 > 0, {}, NULL)", call.columns[:1])
    state, path = str(call).replace("(", "_state(", 1), str(tmp_path / "states.parquet")
    con.sql(f"SELECT {state} AS s FROM {source} GROUP BY hash(i) % 7, i = 5").write_parquet(path)
    merged = con.read_parquet(path).aggregate("merge_states(s) AS s").project("finish(s)")
    plain = con.sql(f"SELECT {call} FROM {source}")
    assert merged.types == plain.types
    assert_alike(merged.fetchall(), plain.fetchall())


# Each frame, and the rows that it has.
FRAMES = {
    "partition": ("PARTITION BY g", "g = its_g"),
    "growing": ("ORDER BY i", "i <= its_i"),
    "moving": ("ORDER BY i ROWS BETWEEN 40 PRECEDING AND 5 FOLLOWING", "i - its_i BETWEEN -40 AND 5"),
    "exclude": (
        "ORDER BY i ROWS BETWEEN 30 PRECEDING AND 30 FOLLOWING EXCLUDE CURRENT ROW",
        "abs(i - its_i) BETWEEN 1 AND 30",
    ),
}


@over_cases(AGGREGATES, FRAMES, is_quick=lambda call, _: call.name not in ITERATIVE - {"knn"})
def test_window_frames_agree_with_the_plain_call(con, call, case):
    frame, members = case
    checked = "IN (35, 64, 119)"
    windowed = rows(con, f"SELECT {call} OVER ({frame}) FROM sample QUALIFY i {checked} ORDER BY i")
    anchors = f"(SELECT i AS its_i, g AS its_g FROM sample WHERE i {checked})"
    plain = rows(con, f"SELECT {call} FROM {anchors} JOIN sample ON {members} GROUP BY its_i ORDER BY its_i")
    assert_same(windowed, plain)


@pytest.fixture(scope="module")
def large():
    """Rows in several row groups, which DuckDB shares among threads."""
    with connect() as connection:
        load_sample(connection, rows=2 * 122_880 + 1000, groups=12_000)
        yield connection


@over(AGGREGATES)
def test_row_order_and_threads_change_nothing(large, call):
    large.execute("SET threads = 8")
    grouped = rows(large, f"SELECT g, {call} FROM sample WHERE g IN (3, 703, 1403) GROUP BY g")
    whole = one(large, call, "(FROM sample WHERE g < 100)")
    large.execute("SET threads = 1")
    shuffled = [one(large, call, f"(FROM sample WHERE g = {g} ORDER BY hash(i))") for g, _ in grouped]
    shuffled.append(one(large, call, "(FROM sample WHERE g < 100 ORDER BY hash(i))"))
    assert_same([*(result for _, result in grouped), whole], shuffled)


def takes_microseconds(call, _):
    return call.name not in ITERATIVE and BY_NAME[call.name] not in NO_REPEATS and not call.options


@over_cases(AGGREGATES + NO_REPEATS, {"1 thread": 1, "8 threads": 8}, is_quick=takes_microseconds)
def test_more_groups_than_one_batch_give_what_each_does_alone(large, call, case):
    """Where a fit is slow, only every 40th group has all its rows, and those are the ones checked."""
    large.execute(f"SET threads = {case}")
    step = 1 if takes_microseconds(call, case) else 40
    place = "row_number() OVER (PARTITION BY g ORDER BY i) - 1"
    planted = {  # for those that find nothing in noise
        "changepoints": f", x1 + 999 * ({place} >= 7)::INT AS x1",
        "explain_change": f", {place} > 3 AS yes",
    }.get(call.name, "")
    large.execute(f"""
        CREATE OR REPLACE TABLE chosen AS SELECT * REPLACE ({place} AS i{planted}) FROM sample WHERE g < 2400
        QUALIFY g % {step} = 0 OR {place} = 0;
        CREATE OR REPLACE TABLE results AS SELECT g, {call} FROM chosen GROUP BY g
    """)
    results = rows(large, f"FROM results WHERE g % {step} = 0 ORDER BY rowid")
    checked = results[:2] + results[len(results) * 2048 // 2400 :][:2] + results[-2:]
    alone = [one(large, call, f"chosen WHERE g = {g}") for g, _ in checked]
    assert_same([result for _, result in checked], alone)


WEIGHTED = [each for each in AGGREGATES if any(isinstance(p, parameters.Weight) for p in each.parameters)]


def has_meaning(function, meaning):
    return any(each.name == "weight" and each.doc.startswith(meaning.doc) for each in function.parameters)


@pytest.mark.parametrize("function", WEIGHTED, ids=lambda function: function.name)
def test_a_weight_is_said_to_be_a_frequency_or_a_precision(function):
    assert has_meaning(function, vocabulary.WEIGHT) != has_meaning(function, vocabulary.PRECISION)


# A learner draws and holds out whole rows.
FREQUENCY_WEIGHTED = [each for each in WEIGHTED if has_meaning(each, vocabulary.WEIGHT) and each.name not in LEARNERS]


# As in R, `df_resid` counts rows in logistic, and in cox the events of repeated rows are ties.
@over([each for each in FREQUENCY_WEIGHTED if each.name not in ("logistic", "cox")])
def test_a_frequency_of_two_is_a_repeated_row(con, call):
    repeated = "(FROM sample, range(3) r(copy) WHERE copy <= i % 3)"
    expected = one(con, call.sql(weight="1"), repeated)
    if isinstance(expected, dict) and "kind" in expected:  # a model's n counts rows
        expected["n"] = one(con, "count(*)", "sample")
    assert_same(one(con, call.sql(weight="1 + i % 3"), "sample"), expected)


@over(WEIGHTED)
def test_weights_of_one_change_nothing_and_weights_of_zero_drop_the_row(con, call):
    weighted = one(con, call.sql(weight="(i % 4 > 0)"), "sample")
    assert_same(weighted, one(con, call.sql(weight="1"), "(FROM sample WHERE i % 4 > 0)"))
    with pytest.raises(duckdb.InvalidInputException, match="weight is -1, but must be"):
        one(con, call.sql(weight="if(i = 9, -1, 1)"), "sample")


@over(TRANSFORMS)
def test_a_transform_keeps_a_null_partition(con, call):
    partitioned = rows(con, f"SELECT {call} OVER (PARTITION BY nullif(g, 1)) FROM sample QUALIFY g = 1 ORDER BY i")
    assert_same(partitioned, rows(con, f"SELECT {call} OVER () FROM sample WHERE g = 1 ORDER BY i"))
    assert any(leaf is not None for leaf in leaves(partitioned))


@over(TRANSFORMS)
@pytest.mark.parametrize(
    "source",
    [
        "(SELECT g % 5 AS part, {averages}, min(l1) AS l1 FROM sample GROUP BY g % 600, part)",
        "(SELECT g % 5 AS part, * FROM sample USING SAMPLE 3000)",
        "(SELECT i % 5 AS part, {draws}, (random() * 999)::INT::VARCHAR AS l1 FROM range(3000) t(i))",
    ],
    ids=["aggregated", "sampled", "random"],
)
def test_a_transform_sees_the_very_rows_that_it_is_applied_to(large, call, source):
    averages = ", ".join(f"avg({name} / 7) AS {name}" for name in NUMBERS + SHARES)
    source = source.format(averages=averages, draws=", ".join(f"random() AS {name}" for name in NUMBERS + SHARES))
    large.execute("SET threads = 4")
    large.execute(f"CREATE OR REPLACE TABLE seen AS SELECT *, {call} OVER (PARTITION BY part) AS result FROM {source}")
    found, expected = zip(*rows(large, f"SELECT result, {call} OVER (PARTITION BY part) FROM seen"), strict=True)
    assert None not in found
    assert_close(found, expected, rel=1e-4 if call.name in ("boxcox", "yeo_johnson") else 1e-9, abs=1e-9)


@over(TRANSFORMS)
def test_a_transform_of_a_volatile_argument_gives_every_row_a_result(con, call):
    first = call.parameters[0].name
    drawn = "{a: random(), b: random()}" if first == "columns" else "random()"
    assert None not in [value for (value,) in rows(con, f"SELECT {call.sql(**{first: drawn})} OVER () FROM sample")]


@over(TRANSFORMS)
@pytest.mark.parametrize("grouping", ["", "GROUP BY g", "GROUP BY i, g, {}"])
def test_a_transform_without_over_is_refused(con, call, grouping):
    with pytest.raises(duckdb.Error, match=rf"add OVER \(\) after {call.name}"):
        con.execute(f"SELECT g, {call} FROM sample {grouping.format(', '.join(call.columns))}")


@over([each for each in TRANSFORMS + SCALARS if not isinstance(each.parameters[0], WholeFit)])
def test_a_missing_value_gives_null(con, call):
    window = "OVER ()" if call.name in {each.name for each in TRANSFORMS} else ""
    first = [name for name in call.columns if name != call.options.get("weight")][-1]
    for missing in ["NULL", "'NaN'::DOUBLE"][: 1 + (first in NUMBERS + SHARES)]:
        source = call.replacing(f"if(i = 0, {missing}, {{}})", [first])
        results = rows(con, f"SELECT {call} {window} FROM {source} ORDER BY i")
        assert (set(leaves(results[0])) == {None}) != call.name.startswith("impute")
        assert not any(map(math.isnan, floats(results)))
