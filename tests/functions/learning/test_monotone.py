import duckdb
import numpy as np
import pytest
from sklearn import ensemble

from tests.support import assert_close, each, load, one


@pytest.fixture
def rows(con):
    """Left free, a fit would rise and fall with both a and b."""
    random = np.random.default_rng(0)
    a, b = random.uniform(1, 9, (2, 1500))
    town = random.integers(0, 5, 1500)
    y = a - b + 2 * np.sin(2 * a) + 2 * np.sin(2 * b) + town % 3 + random.normal(size=1500)
    load(con, town=[f"town {each}" for each in town], a=a, b=np.where(random.random(1500) < 0.1, np.nan, b), y=y)
    return con.table("t").df()


def test_it_is_scikit_learns(con, rows):
    fit = "(SELECT gradient_boosting(y, struct_pack(a, b), 15, monotone := {B: -1}) FROM t)"
    model = ensemble.HistGradientBoostingRegressor(max_iter=15, monotonic_cst={"b": -1}).fit(rows[["a", "b"]], rows.y)
    assert_close(each(con, f"predict({fit}, t)"), model.predict(rows[["a", "b"]]), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize(
    ("arguments", "prediction"),
    [
        ("y, struct_pack(town, a, b)", "predict(model, grid)"),
        ("y > 1, struct_pack(town, a, b), 30", "predict_proba(model, grid)[true]"),
        ("if(y > 1, 'Yes', 'no'), t, 30, formula := 'b + town + ln(a) + a'", "predict_proba(model, grid)['Yes']"),
    ],
)
def test_predictions_keep_to_their_directions(con, rows, library, arguments, prediction):
    found = con.sql(f"""
        SELECT {prediction}
        FROM (SELECT gradient_boosting({arguments}, library := '{library}', monotone := {{a: 1, b: -1}}) model FROM t),
            (SELECT 'town ' || k town, i / 4 a, j / 4 b FROM range(5) k(k), range(1, 41) i(i), range(40) j(j)) grid
        ORDER BY town, a, b""")
    surface = np.reshape(found.fetchall(), (5, 40, 40))
    assert np.diff(surface, axis=1).min() > -1e-9
    assert np.diff(surface, axis=2).max() < 1e-9
    assert (surface[:, -1, 0] > surface[:, 0, -1] + 0.3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("monotone := {c: 1}", "names c, which is not among the predictors"),
        ("monotone := {town: 1}", "names town, which has levels"),
        ("monotone := {a: 2}", "must be a STRUCT of 1, -1 or 0"),
        ("monotone := {a: true}", "must be a STRUCT of 1, -1 or 0"),
        ("monotone := [1, -1]", "must be a STRUCT of 1, -1 or 0"),
        ("monotone := (1, -1)", "must be a STRUCT of 1, -1 or 0"),
        ("monotone := {a: 1}, quantile := 0.9", "cannot be used with a quantile"),
        ("monotone := {a: 1}, formula := 'a * b'", "in a product, in arithmetic or in poly"),
        ("monotone := {a: 1}, formula := 'poly(a, 2)'", "in a product, in arithmetic or in poly"),
    ],
)
def test_a_direction_that_cannot_be_kept_is_refused(con, rows, options, message):
    with pytest.raises(duckdb.Error, match=message):
        one(con, f"gradient_boosting(y, struct_pack(town, a, b), {options})")


def test_more_than_two_classes_are_refused(con, rows):
    assert "monotone takes two" in one(con, "gradient_boosting(town, struct_pack(a), monotone := {a: 1}).note")


def test_a_state_keeps_the_directions(con, rows):
    call = "gradient_boosting{}(y, struct_pack(a, b), 5, monotone := {{a: 1, b: -1}})"
    from_state = each(con, f"predict((SELECT finish({call.format('_state')}) FROM t), t)")
    model = ensemble.HistGradientBoostingRegressor(max_iter=5, monotonic_cst=[1, -1]).fit(rows[["a", "b"]], rows.y)
    assert_close(from_state, model.predict(rows[["a", "b"]]), rel=1e-6, abs=1e-6)


def test_an_array_gives_its_direction_to_each_item(con, rows):
    con.execute("CREATE TABLE v AS SELECT y, [a, b]::DOUBLE[2] AS e FROM t WHERE NOT isnan(b)")
    found = each(con, "predict((SELECT gradient_boosting(y, {e: e}, 5, monotone := {e: 1}) FROM v), v)", "v")
    x = rows.dropna()[["a", "b"]]
    model = ensemble.HistGradientBoostingRegressor(max_iter=5, monotonic_cst=[1, 1]).fit(x, rows.dropna().y)
    assert_close(found, model.predict(x), rel=1e-6, abs=1e-6)


def test_a_wrong_direction_is_suspected_when_nothing_is_learned(con):
    call = "gradient_boosting(if(i % 100 > 50, 'Yes', 'no'), {x: i % 100}, monotone := {x: -1}).note"
    assert one(con, call, "range(1000) t(i)").endswith("directions in monotone, which are for the chance of 'Yes'.")
