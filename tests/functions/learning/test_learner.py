"""What all learned models have in common."""

import threading

import duckdb
import numpy as np
import pytest
from sklearn import compose, ensemble, linear_model, neighbors, pipeline, preprocessing, svm, tree

from duckstat.functions.learning.boosting import LIBRARIES
from tests import r
from tests.calls import LEARNERS
from tests.learning import ALL, put, scored, store, tables
from tests.support import assert_close, connect, interrupted_midway, one

TREES = ["decision_tree", "random_forest", "adaboost", "gradient_boosting"]
QUICK = dict.fromkeys(sorted(LEARNERS), "5") | {"mlp": "[9], epochs := 5", "svm": "'rbf'", "sgd": "epochs := 5"}
QUICK = {name: f"{name}({{}}, {option})" for name, option in QUICK.items()}
every_learner = pytest.mark.parametrize("name", QUICK)


@every_learner
def test_trees_keep_rows_with_gaps_and_the_others_skip_them(con, name):
    data, new = tables(con)
    con.execute("UPDATE t SET yes = NULL WHERE rowid < 10; UPDATE new SET town = 'Goole' WHERE rowid = 1")
    store(con, QUICK[name].format(f"yes, {ALL}"))
    n = 390 if name in TREES else len(data[10:].dropna())
    assert one(con, "(model.n, model.n_missing)", "m") == (n, 400 - n)
    is_null = (new.isna().any(axis=1) | (new.index == 1)) & (name not in TREES)
    assert [each is None for each in scored(con, "predict({}, {})")] == is_null.tolist()
    assert [each is None for each in scored(con, "predict_proba({}, {})")] == is_null.tolist()


@every_learner
def test_joined_models_score_as_each_does_alone(con, name):
    tables(con)
    con.execute(f"CREATE TABLE m AS SELECT b, {QUICK[name].format(f'kind, {ALL}')} AS model FROM t GROUP BY b")
    joined = "SELECT predict_proba(model, new) FROM new JOIN m USING (b) {} ORDER BY b, y"
    alone = [row for b in range(-3, 4) for row in con.sql(joined.format(f"WHERE b = {b}")).fetchall()]
    assert_close(con.sql(joined.format("")).fetchall(), alone, rel=1e-12)


@pytest.mark.parametrize("name", ["random_forest", "mlp", "sgd"])
def test_another_seed_gives_another_model(con, name):
    tables(con)
    digests = [
        one(con, QUICK[name].format(f"y, {ALL}")[:-1] + f", seed := {seed}).digest") for seed in (0, 1, 1, 2**40 + 2)
    ]
    assert len(set(digests)) == 3


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ("'same', {x: i}", "y has only one class."),
        ("if(i = 3, 'inf'::DOUBLE, i), {x: i}", "y has an infinite value."),
        ("i, {x: if(i = 3, 'inf'::DOUBLE, i)}", "x has an infinite value."),
        ("i, {x: i}, weight := 0", "There are no rows to fit."),
    ],
)
def test_a_group_that_cannot_be_fitted_says_why(con, arguments, note):
    store(con, f"sgd({arguments})", "range(9) t(i)")
    assert one(con, "model.note", "m").startswith(note)
    assert note in one(con, "model_summary(model)", "m")
    assert one(con, "(predict(model, {x: 1}), feature_importance(model))", "m") == (None, None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("knn(i, {x: i}, balanced := true)", "balanced is for classifiers"),
        ("knn(DATE '2020-01-01', {x: i})", "y is DATE, but must be a number for a regression"),
        ("knn(if(i = 0, 'NA', i::VARCHAR), {x: i})", "y is text, but holds only numbers and 'NA'"),
        ("decision_tree(i, {x: if(i = 0, 'NA', (i % 50)::VARCHAR)})", "x is text, but holds only numbers and 'NA'"),
        ("knn('c' || i, {x: i})", "y has 2,000 classes, but the limit is 1,000"),
        ("knn(i, {x: 'id' || i})", "2,000 terms, but the limit is 1,000"),
        ("predict_proba(knn(i % 2, {x: i}), {x: 1})", "fit it on y::VARCHAR"),
        ("predict(knn(i, {x: i}), {x: DATE '2020-01-01'})", "x is DATE, but was fitted as a number"),
        ("predict(knn(i, {x: DATE '2020-01-01' + i::INT}), {x: 1})", "was fitted as a date"),
        ("predict(knn(i, {x: i}), {z: 1})", "the fit needs the column 'x'"),
    ],
)
def test_wrong_calls(con, call, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, call, "range(2000) t(i)")


def test_a_column_may_mix_regressions_but_not_with_classifiers(con):
    def mixed(*fits):
        models = " UNION ALL ".join(f"SELECT {fit} AS model FROM range(9) t(i)" for fit in fits)
        return one(con, "list(predict(model, {x: 4}))", f"({models})")

    assert_close(mixed("ols(2 * i, {x: i})", "knn(2 * i, {x: i}, 5)", "decision_tree(2 * i, {x: i}, 9)"), [8.0] * 3)
    assert mixed("lda(i > 2, {x: i})", "knn(i > 2, {x: i}, 5)") == [True, True]
    with pytest.raises(duckdb.BinderException, match="model mixes"):
        mixed("knn(i, {x: i})", "knn(i > 2, {x: i})")


def test_the_classes_of_an_enum_keep_their_type_and_order(con):
    fit = "decision_tree(if(i > 4, 'high', 'low')::ENUM('low', 'none', 'high'), {x: i})"
    assert one(con, f"map_keys(predict_proba({fit}, {{x: 1}}))", "range(9) t(i)") == ["low", "high"]
    assert one(con, f"typeof(predict({fit}, {{x: 1}}))", "range(9) t(i)").startswith("ENUM")


@pytest.mark.parametrize(
    "fit",
    [
        "random_forest({}, 100000, max_depth := 3)",
        "adaboost({}, 100000, 1e-9)",
        "mlp({}, [2048, 2048], epochs := 100000)",
        "sgd({}, epochs := 1000000)",
        "mlp({}, [2048, 2048])",  # in its cross-validation
        *(f"gradient_boosting({{}}, 100000, 0.1, 31, false, library := '{each}')" for each in LIBRARIES),
    ],
)
def test_an_interrupt_ends_a_fit_and_its_threads(con, fit):
    one(con, fit.format("NULL::BOOLEAN, {a: 1}"), "")  # which imports the library
    before = set(threading.enumerate())
    with interrupted_midway(con):
        one(con, fit.format("hash(i) % 2 = 0, {a: sin(i), b: cos(i * i)}"), "range(20000) t(i)")
    for thread in set(threading.enumerate()) - before:
        if type(thread) is threading.Thread:
            thread.join(120)
            assert not thread.is_alive()


@pytest.mark.parametrize("function", ["predict", "contributions"])
def test_an_interrupt_ends_slow_scoring_within_a_batch(con, function):
    wide = f"struct_pack({', '.join(f'x{k} := hash(i, {k}) % 1000' for k in range(20))})"
    store(
        con,
        f"knn(i, {wide}, 1000)" if function == "predict" else f"decision_tree(hash(i), {wide})",
        "range(20000) t(i)",
    )
    one(con, f"{function}(model, {wide})", "m, range(1) t(i)")
    threading.Timer(0.5, con.interrupt).start()
    with pytest.raises(duckdb.InterruptException):
        one(con, f"max({function}(model, {wide}))", "m, range(10000000) t(i)")


@pytest.mark.parametrize(
    "fit", ["decision_tree({})", "random_forest({}, 100, max_depth := 99)", "svm({})", "mlp({}, [4096, 4096])"]
)
def test_a_fit_counts_against_the_memory_limit(fit):
    rows = 1_000_000 if fit.startswith("decision") else 20_000
    with connect() as con:
        con.execute("SET memory_limit = '30MB'")
        with pytest.raises(duckdb.OutOfMemoryException, match="does not fit in memory_limit"):
            one(con, fit.format("sin(i), {x: i}"), f"range({rows}) t(i)")


@pytest.mark.parametrize(
    ("fit", "theirs"),
    [
        ("decision_tree({}, 6)", tree.DecisionTreeClassifier(max_depth=6, random_state=0)),
        ("random_forest({})", ensemble.RandomForestClassifier(random_state=0)),
        ("adaboost({})", ensemble.AdaBoostClassifier()),
        ("gradient_boosting({})", ensemble.HistGradientBoostingClassifier()),
        ("knn({}, 5)", neighbors.KNeighborsClassifier()),
        ("svm({})", svm.SVC()),
        ("sgd({})", linear_model.LogisticRegression()),
    ],
    ids=lambda each: each.partition("(")[0] if isinstance(each, str) else "",
)
def test_on_real_churn_it_is_as_accurate_as_a_usual_pipeline(con, fit, theirs):
    data = r.data("churn")
    x, is_test = data.drop(columns="churn"), np.arange(len(data)) % 2 == 0
    numbers = list(x.select_dtypes("number"))
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), numbers), remainder=preprocessing.OneHotEncoder(sparse_output=False)
    )
    model = pipeline.make_pipeline(columns, theirs).fit(x[~is_test], data["churn"][~is_test])
    put(con, data[~is_test])
    put(con, data[is_test], "new")
    store(con, fit.format(f"churn, struct_pack({', '.join(x)})"))
    accuracy = one(con, "accuracy(churn, predict(model, new))", "new, m")
    assert accuracy > model.score(x[is_test], data["churn"][is_test]) - 0.005
