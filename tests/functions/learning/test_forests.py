import itertools
import math

import duckdb
import numpy as np
import pytest
from sklearn import ensemble, tree

from duckstat.functions.learning import forests
from tests.learning import ALL, NAMES, NUMBERS, OUTCOMES, assert_scores_as, scored, spy_on, store, tables
from tests.support import assert_close, field, one


@pytest.mark.parametrize(
    ("outcome", "options", "model"),
    [
        ("y", "", tree.DecisionTreeRegressor()),
        ("yes", "", tree.DecisionTreeClassifier()),
        ("kind", ", criterion := 'entropy'", tree.DecisionTreeClassifier(criterion="entropy")),
        ("kind", ", balanced := true", tree.DecisionTreeClassifier(class_weight="balanced")),
        ("y", ", weight := w", tree.DecisionTreeRegressor()),
    ],
)
def test_a_tree_is_scikit_learns(con, outcome, options, model):
    data, new = tables(con)
    model.set_params(max_depth=3, min_samples_leaf=15, random_state=0)
    model.fit(data[NAMES], data[outcome], data["w"] if "weight" in options else None)
    store(con, f"decision_tree({outcome}, {NUMBERS}, 3, 15{options})")
    assert_scores_as(con, model, new[NAMES])
    importance = one(con, "feature_importance(model)", "m")
    assert_close(field(importance, "estimate"), sorted(model.feature_importances_, reverse=True), abs=1e-12)
    assert importance[0]["term"] == NAMES[model.feature_importances_.argmax()]


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize(("given", "max_features"), [("NULL", None), ("2", 2), ("0.7", 0.7), ("'all'", 1.0), ("9", 3)])
def test_a_forest_is_scikit_learns_on_the_rows_in_the_same_order(con, monkeypatch, outcome, given, max_features):
    data, new = tables(con)
    calls = spy_on(monkeypatch, tree.DecisionTreeRegressor if outcome == "y" else tree.DecisionTreeClassifier)
    store(con, f"random_forest({outcome}, {NUMBERS}, 25, {given}, min_samples_leaf := 3, seed := 7)")
    x = calls[0][1]
    row_of = {tuple(row): place for place, row in enumerate(data[NAMES].fillna(99).to_numpy("float32"))}
    y = data[outcome].to_numpy()[[row_of[tuple(row)] for row in np.nan_to_num(x, nan=99)]]
    new_forest = ensemble.RandomForestRegressor if outcome == "y" else ensemble.RandomForestClassifier
    model = new_forest(25, min_samples_leaf=3, oob_score=True, random_state=7)
    model.set_params(max_features=max_features or model.max_features).fit(x, y)
    assert_scores_as(con, model, new[NAMES].to_numpy())
    assert_close(one(con, "model.oob_score", "m"), float(model.oob_score_), abs=0 if outcome == "y" else 0.003)  # a tie


def shapley_by_definition(fitted, row):
    """A predictor that is not known follows both branches, by their shares of the training rows."""
    nodes = fitted.tree_

    def value(known, node=0):
        left, right, feature = nodes.children_left[node], nodes.children_right[node], nodes.feature[node]
        if left < 0:
            return nodes.value[node, 0, -1]
        if feature in known:
            goes_left = (
                nodes.missing_go_to_left[node] if np.isnan(row[feature]) else row[feature] <= nodes.threshold[node]
            )
            return value(known, left if goes_left else right)
        covers = nodes.weighted_n_node_samples
        return (covers[left] * value(known, left) + covers[right] * value(known, right)) / covers[node]

    def part(feature):
        others = [each for each in range(3) if each != feature]
        subsets = [set(each) for size in range(3) for each in itertools.combinations(others, size)]
        return sum((value(each | {feature}) - value(each)) / (3 * math.comb(2, len(each))) for each in subsets)

    return {"base": value(set()), "terms": dict(zip(NAMES, map(part, range(3)), strict=True))}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_contributions_are_shapley_values(con, outcome):
    data, new = tables(con)
    new_tree = tree.DecisionTreeRegressor if outcome == "y" else tree.DecisionTreeClassifier
    model = new_tree(max_depth=4, min_samples_leaf=15, random_state=0).fit(data[NAMES], data[outcome])
    store(con, f"decision_tree({outcome}, {NUMBERS}, 4, 15)")
    label = "'top'" if outcome == "kind" else "NULL"
    expected = [shapley_by_definition(model, row) for row in new[NAMES].to_numpy()[:30]]
    assert_close(scored(con, f"contributions({{}}, {{}}, {label})")[:30], expected, abs=1e-12)


def test_the_rules_of_a_tree(con):
    con.execute(
        """CREATE TABLE t AS SELECT DATE '2024-01-01' + i % 10 AS day, ['tea', 'ale', 'gin', NULL][i % 4 + 1] AS drink,
        CASE WHEN day > '2024-01-05' THEN 100 WHEN drink IN ('tea', 'gin') THEN 1 ELSE 9 END AS y
        FROM range(200) r(i_), (SELECT i_::INT AS i)"""
    )
    assert one(con, "model_summary(decision_tree(y, struct_pack(day, drink), 9))").splitlines()[-4:] == [
        "day <= 2024-01-05 12:00:00",
        "|   drink not in (ale): 1 (share 30%)",
        "|   drink in (ale) or NULL: 9 (share 20%)",
        "day > 2024-01-05 12:00:00 or NULL: 100 (share 50%)",
    ]


def test_the_rules_of_a_large_tree_are_cut_short(con):
    lines = one(con, "model_summary(decision_tree(sin(i), struct_pack(i), 1000))", "range(3000) t(i)").splitlines()
    assert len(lines) < 270
    assert any(line.endswith("and more splits") for line in lines)


@pytest.mark.parametrize("fit", ["decision_tree({}, 3, 15)", "gradient_boosting({}, 5)", "adaboost({}, 1)"])
@pytest.mark.parametrize("x", ["1e12 + {}", "1e-30 * {}", "1e300 * {}", "if({0} = 3, 'inf'::DOUBLE, {0})"])
def test_a_predictor_that_float32_cannot_hold_gives_the_same_trees(con, fit, x):
    tables(con)

    def predictions(x):
        return one(con, f"list(predict((SELECT {fit.format(f'yes, {{b: {x}}}')} FROM t), {{b: {x}}}) ORDER BY b)")

    assert predictions(x.format("b")) == predictions("b")


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-20), (0, 1e200)])
def test_an_outcome_in_any_unit_gives_the_same_tree(con, offset, unit):
    data, new = tables(con)
    store(con, f"decision_tree({offset} + {unit} * y, {NUMBERS}, 3, 15)")
    model = tree.DecisionTreeRegressor(max_depth=3, min_samples_leaf=15).fit(data[NAMES], data["y"])
    assert_close(scored(con, f"(predict({{}}, {{}}) - {offset}) / {unit}"), model.predict(new[NAMES]), abs=1e-3)


def test_one_wild_outcome_leaves_the_rest_of_the_tree_whole(con):
    fit = "decision_tree(if(i = 0, 1e9, i % 2 * 0.001), {i: i % 2 + 2 * (i = 0)::INT}, 9)"
    assert_close(one(con, f"[predict({fit}, {{i: 0}}), predict({fit}, {{i: 1}})]", "range(99) t(i)"), [0.0, 0.001])


def test_text_of_many_levels_is_used_for_what_it_holds_and_no_more(con):
    con.execute(
        """CREATE TABLE t AS SELECT 'id' || i AS id, 'noise' || hash(i, 1) % 1000 AS noise,
        'shop' || i % 300 AS shop, (hash(i % 300) % 2 = 0)::INT + hash(i, 2) % 100 / 100 AS y FROM range(3000) r(i)"""
    )
    store(con, "random_forest(y, struct_pack(id, noise, shop), 20, min_samples_leaf := 20)")
    assert one(con, "model.oob_score", "m") == pytest.approx(0.75, abs=0.03)  # 0.25 / (0.25 + 1 / 12)
    importance = {each["term"]: each["estimate"] for each in one(con, "feature_importance(model)", "m")}
    assert importance["shop"] > 0.95
    assert importance["id"] == 0
    assert one(con, "predict(model, {id: 'x', noise: 'x', shop: 'x'})", "m") is not None


def test_a_forest_stops_growing_at_its_usual_size(con, monkeypatch):
    monkeypatch.setattr(forests, "_FOREST_BYTES", 200_000)
    sizes = [
        one(con, f"octet_length(random_forest(sin(i), struct_pack(i), 4{options}).arrays[1])", "range(9000) t(i)")
        for options in (", min_samples_leaf := 1", ", max_leaf_nodes := 9000")
    ]
    assert 195_000 < sizes[0] < 202_000 < sizes[1] / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (f"decision_tree(y, {ALL}, criterion := 'gini')", "must be 'squared_error' while y is a number"),
        (f"random_forest(yes, {ALL}, criterion := 'squared_error')", "must be 'gini' or 'entropy'"),
        (f"random_forest(yes, {ALL}, max_features := 1.5)", "max_features is 1.5, but must be a whole number"),
    ],
)
def test_wrong_options(con, call, message):
    tables(con)
    with pytest.raises(duckdb.BinderException, match=message):
        one(con, call)


def test_a_tree_tells_apart_many_small_levels_that_decide_the_outcome(con):
    con.execute("CREATE TABLE t AS SELECT 'k' || i % 40 AS s, i % 40 AS y FROM range(200) r(i)")
    assert one(con, "bool_and(predict((SELECT decision_tree(y, {s: s}, 99) FROM t), t) = y)")
