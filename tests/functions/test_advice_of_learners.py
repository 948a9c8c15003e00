"""Each message that says what to do is followed here, and must lead to a right answer."""

import duckdb
import pytest

from duckstat.functions.learning import multinomial, svm
from tests.learning import NUMBERS, store, tables
from tests.real_tables import LIBRARIES
from tests.support import assert_close, one

ROWS = "range(2000) t(i)"


@pytest.mark.parametrize(
    ("wrong", "advice", "mended", "expected"),
    [
        (
            "decision_tree((i > 1500)::INT, {x: i}, balanced := true)",
            "Cast 0 and 1 with ::BOOLEAN",
            "decision_tree((i > 1500)::INT::BOOLEAN, {x: i}, balanced := true)",
            True,
        ),
        (
            "decision_tree(1 + i // 700, {x: i}, balanced := true)",
            "other classes with ::VARCHAR",
            "decision_tree((1 + i // 700)::VARCHAR, {x: i}, balanced := true)",
            "3",
        ),
        (
            "sgd(if(i = 0, 'NA', (i / 2)::VARCHAR), {x: i})",
            r"pass try_to_number\(y\)",
            "sgd(try_to_number(if(i = 0, 'NA', (i / 2)::VARCHAR)), {x: i})",
            900.0,
        ),
        (
            "sgd(i || ',5', {x: i})",
            r"decimal commas try_to_number\(y, ','\)",
            "sgd(try_to_number(i || ',5', ','), {x: i})",
            1800.5,
        ),
        (
            "decision_tree(if(i < 9, 'NA', (i // 500)::VARCHAR), {x: i})",
            r"pass '#' \|\| y",
            "decision_tree('#' || if(i < 9, 'NA', (i // 500)::VARCHAR), {x: i})",
            "#3",
        ),
        ("multinomial(i / 2, {x: i})", "as a number, to a learner other than multinomial", "sgd(i / 2, {x: i})", 900.0),
        ("sgd(i / 2, {x: i, id: 'p' || i})", "Leave out an id", "sgd(i / 2, {x: i})", 900.0),
        (
            "sgd(i > 999, {x: i, id: 'p' || i})",
            "or use gradient_boosting",
            "gradient_boosting(i > 999, {x: i, id: 'p' || i})",
            True,
        ),
        ("svm(if(i < 101, 'c' || i, 'rest'), {x: i})", "or sgd", "sgd(if(i < 101, 'c' || i, 'rest'), {x: i})", "rest"),
        (
            "gradient_boosting(i > 999, {x: i}, quantile := 0.5)",
            "Leave it out",
            "gradient_boosting(i > 999, {x: i})",
            True,
        ),
    ],
)
def test_an_error(con, wrong, advice, mended, expected):
    with pytest.raises(duckdb.Error, match=advice):
        one(con, wrong, ROWS)
    assert_close(one(con, f"predict({mended}, {{x: 1800, id: 'new'}})", ROWS), expected, rel=1e-6)


@pytest.mark.parametrize(
    ("wrong", "advice", "mended"),
    [
        ("sgd(if(i = 3, 'inf'::DOUBLE, i // 20), {x: i})", "FILTER", "sgd(i // 20, {x: i}) FILTER (i != 3)"),
        (
            "knn(i // 20, {x: if(i = 39, 'inf'::DOUBLE, i)})",
            "or use trees",
            "decision_tree(i // 20, {x: if(i = 39, 'inf'::DOUBLE, i)})",
        ),
        ("knn(i // 20, {x: i}, 41)", "Lower k, or leave it out", "knn(i // 20, {x: i})"),
        ("knn(i // 20, {x: i}, weight := 1e308)", "Divide them", "knn(i // 20, {x: i}, weight := 1e308 / 1e9)"),
        ("svm(i // 20, {x: i}, 'poly', 1, 1e200)", "Lower c or gamma", "svm(i // 20, {x: i}, 'poly', 1, 1)"),
        *(
            (
                f"gradient_boosting(i // 20, {{x: i}}, min_samples_leaf := 30, library := '{library}')",
                "lower min_samples_leaf",
                f"gradient_boosting(i // 20, {{x: i}}, min_samples_leaf := 3, library := '{library}')",
            )
            for library in ("sklearn", "lightgbm")
        ),
    ],
)
def test_a_note(con, wrong, advice, mended):
    assert advice in one(con, f"{wrong}.note", "range(40) t(i)")
    store(con, mended, "range(40) t(i)")
    assert one(con, "(model.note, round(predict(model, {x: 2})), round(predict(model, {x: 37})))", "m") == (None, 0, 1)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_lower_min_samples_leaf_is_advised_only_where_it_could_help(con, library):
    note = one(con, f"gradient_boosting(i, {{x: 1}}, 5, library := '{library}').note", "range(100) t(i)")
    assert note == "No split was found, so every row gets the same prediction."


def test_deeper_trees_let_adaboost_beat_chance(con):
    store(con, "adaboost(a = b, struct_pack(a, b), 50, max_depth := 2)", "range(2) s(a), range(2) t(b)")
    assert one(con, "bool_and(predict(model, {a: a, b: b}) = (a = b))", "m, range(2) s(a), range(2) t(b)")


@pytest.mark.parametrize(
    ("module", "steps", "fit", "wrong", "mended"),
    [(svm, 2000, "svm(kind, {}, c := {})", 1e6, 1), (multinomial, 20, "multinomial(a > 0, {}, {})", 0, 100)],
)
def test_a_stronger_penalty_lets_a_fit_converge(con, monkeypatch, module, steps, fit, wrong, mended):
    tables(con)
    monkeypatch.setattr(module, "_MOST_STEPS", steps)
    assert "converged" in one(con, fit.format(NUMBERS, wrong) + ".note")
    assert one(con, fit.format(NUMBERS, mended) + ".note") is None


@pytest.mark.parametrize("name", ["decision_tree", "random_forest", "adaboost", "gradient_boosting", "sgd"])
def test_importance_puts_a_real_driver_above_a_year_and_noise_with_many_values(con, name):
    con.execute("""CREATE TABLE t AS SELECT 2000 + hash(i, 1) % 20 AS year, hash(i, 2) AS noise, i % 2 AS driver,
        driver + hash(i, 3) % 1000 / 300 AS y FROM range(600) r(i)""")
    assert one(con, f"feature_importance({name}(y, struct_pack(year, noise, driver)))[1].term") == "driver"
