from pathlib import Path

import duckdb
import numpy as np
import pytest
import statsmodels.api as sm

from tests.support import PREDICTORS, assert_close, connect, each, load, load_predictors, one, predictions

FIT = f"ols(y, {PREDICTORS})"


def test_predictors_are_matched_by_name(con):
    load_predictors(con)
    expected = predictions(con, FIT)
    for predictors in ("t", "struct_pack(C := c, b, spare := [1], region := region::ENUM('west', 'east', 'north'), a)"):
        assert predictions(con, FIT, predictors=predictors) == expected
    for wrong, message in {
        "struct_pack(a, region, b)": "needs the column 'c'",
        "struct_pack(a, region := 1, b, c)": "region is INTEGER, but was fitted as text",
    }.items():
        with pytest.raises(duckdb.InvalidInputException, match=message):
            predictions(con, FIT, predictors=wrong)


def test_an_unseen_level_or_a_null_model_gives_null(con):
    load_predictors(con)
    assert set(predictions(con, FIT, predictors="struct_pack(a, region := 'south', b, c)")) == {None}
    assert set(each(con, f"predict((SELECT {FIT} FROM t HAVING false), t)")) == {None}
    assert one(con, "[predict(NULL, {a: 1}), predict_proba(NULL, {a: 1})[1]]", "") == [None, None]


@pytest.mark.parametrize("key", ["g", "'group ' || g"])
def test_each_row_is_scored_by_its_own_groups_model(con, key):
    random = np.random.default_rng(0)
    g, x, slopes = np.arange(9000) % 300, random.normal(size=9000), random.normal(size=300)
    load(con, g=g, x=x, y=g + slopes[g] * x)
    con.execute(f"CREATE TABLE models AS SELECT {key} AS key, ols(y, struct_pack(x)) AS model FROM t GROUP BY key")
    found = one(con, "list(predict(model, struct_pack(x)) ORDER BY t.rowid)", f"t JOIN models ON key = {key}")
    assert_close(found, g + slopes[g] * x, abs=1e-12)


def test_models_stored_by_the_first_release_still_score():
    """The file's models were fitted once, and its expected values come from scikit-learn. Never regenerate it."""
    with connect() as con:
        con.read_parquet(str(Path(__file__).with_name("stored_models.parquet"))).create_view("stored")
        for kind in ("ols", "ridge", "lasso", "elastic_net", "logistic", "lda", "naive_bayes", "kmeans"):
            assert_close(*one(con, f"(predict({kind}, new), expected.{kind})", "stored"), rel=1e-6)
        assert_close(*one(con, "(map_values(predict_proba(naive_bayes, new)), expected.chances)", "stored"), rel=1e-6)
        assert_close(*one(con, "(pca_apply(new, pca), expected.pca)", "stored"), rel=1e-6)
        assert_close(*one(con, "(mahalanobis_apply(new, mahalanobis), expected.mahalanobis)", "stored"), rel=1e-6)
        assert_close(*one(con, "(zscore_apply(new.b, zscore), expected.zscore)", "stored"))
        assert one(con, "one_hot_apply(new.region, one_hot)", "stored") == [0, 1, 0]


def test_models_stored_in_format_2_still_score(con):
    """Its `logistic` is separated. Expected values are scikit-learn's and statsmodels'. Never regenerate it."""
    con.read_parquet(str(Path(__file__).with_name("stored_models_2.parquet"))).create_view("stored")
    for kind in ("ols", "ridge", "lasso", "elastic_net", "logistic", "kmeans"):
        assert_close(*one(con, f"(predict({kind}, new), expected.{kind})", "stored"), rel=1e-6)
    for kind in ("lda", "naive_bayes"):
        assert_close(*one(con, f"(map_values(predict_proba({kind}, new)), expected.{kind})", "stored"), rel=1e-6)
    assert one(con, "predict(logistic, struct_update(new, region := 'east'))", "stored") < 1e-9


def test_stored_formulas_glms_and_survival_models_still_score(con):
    """They were fitted once on `load_predictors`, and the expected values are R's. Never regenerate the file."""
    con.read_parquet(str(Path(__file__).with_name("stored_regressions.parquet"))).create_view("stored")
    for kind in ("ols", "glm", "cox", "compact"):
        assert_close(*one(con, f"(predict({kind}, new), expected.{kind})", "stored"), rel=1e-6)
    assert_close(*one(con, "(predict_interval(ols, new).ci_low, expected.ci_low)", "stored"), rel=1e-6)


@pytest.mark.parametrize("kind", ["logistic", "naive_bayes"])
def test_a_model_that_lost_fields_in_a_table_of_format_1_is_refused(con, kind):
    old, new = (Path(__file__).with_name(f"stored_models{suffix}.parquet") for suffix in ("", "_2"))
    con.execute(f"CREATE TABLE t AS SELECT {kind} AS model, new FROM '{old}'")
    con.execute(f"INSERT INTO t SELECT {kind}, new FROM '{new}'")
    with pytest.raises(duckdb.InvalidInputException, match=r"predict: model\."):
        one(con, "list(predict(model, new))")


def test_a_column_may_mix_models_of_one_family_only(con):
    load_predictors(con)

    def mixed(*fits):
        models = " UNION ALL ".join(f"SELECT {at} AS k, {fit} AS model FROM t" for at, fit in enumerate(fits))
        return f"({models}), t WHERE rowid = 0"

    for fits in ([FIT, f"ridge(y, {PREDICTORS})"], [f"{name}(kind, {PREDICTORS})" for name in ("lda", "naive_bayes")]):
        assert_close(
            one(con, "list(predict(model, t) ORDER BY k)", mixed(*fits)), [predictions(con, fit)[0] for fit in fits]
        )
    with pytest.raises(duckdb.BinderException, match="model mixes"):
        one(con, "predict(model, t)", mixed(FIT, "kmeans(struct_pack(b), 2)"))


def test_a_null_literal_is_a_missing_label(con):
    load_predictors(con)
    assert set(predictions(con, FIT, predictors="struct_pack(a, region := NULL, b, c)")) == {None}
    assert one(con, "label_encode_apply(NULL, label_encode_fit(region))") is None


def test_predict_proba_takes_a_logistic_model(con):
    data, x = load_predictors(con)
    x = sm.add_constant(x * [1e3, 1, 1, 1, 1e-4])
    expected = sm.Logit(data["yes"], x).fit(disp=False, tol=1e-12).predict(x)
    found = predictions(con, f"logistic(yes, {PREDICTORS})", "predict_proba")
    assert_close(found, [{False: 1 - chance, True: chance} for chance in expected], rel=1e-8)
    assert one(con, "predict_proba(logistic(yes, struct_pack(b)), {b: '-inf'::DOUBLE})") == {False: 0, True: 1}
    with pytest.raises(duckdb.InvalidInputException, match="model is from ols, but must be a classifier"):
        predictions(con, FIT, "predict_proba")


def test_each_row_gets_the_classes_of_its_own_model(con):
    """Group g has g + 1 classes, a hundred apart. So group 0 has no model."""
    load(con, i=range(600))
    rows = "(SELECT i % 4 AS g, i // 4 % (g + 1) AS k, g || '/' || k AS label, 100 * k + i % 7 AS x FROM t)"
    models = f"(SELECT g, lda(label, struct_pack(x)) AS model FROM {rows} GROUP BY g)"
    found = con.execute(
        f"SELECT g, label, predict(model, r), predict_proba(model, r) FROM {rows} AS r JOIN {models} USING (g)"
    ).fetchall()
    for g, label, predicted, chances in found:
        expected = {f"{g}/{k}": float(label == f"{g}/{k}") for k in range(g + 1)}
        assert (predicted, chances) == ((label, pytest.approx(expected)) if g else (None, None))


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_predict_proba_takes_a_binomial_glm(con, link):
    data, _ = load_predictors(con)
    family = sm.families.Binomial(getattr(sm.families.links, link.title())())
    expected = sm.GLM(data["yes"], sm.add_constant(data["b"]), family).fit(tol=1e-13).predict()
    found = predictions(con, f"glm(yes, struct_pack(b), 'binomial', '{link}')", "predict_proba")
    assert_close(found, [{False: 1 - chance, True: chance} for chance in expected], rel=1e-7)
    with pytest.raises(duckdb.InvalidInputException, match=r"model\.family is 'poisson', but must be 'binomial'"):
        predictions(con, "glm(yes, struct_pack(b))", "predict_proba")


@pytest.mark.parametrize(
    "fit",
    [
        "ols(y, {})",
        "ols(y, {}, formula := 'poly(X, 2)')",
        "compact(ridge(y, {}))",
        "logistic(y > 3, {})",
        "cox(y, true, {})",
        "lda(y > 3, {})",
        "naive_bayes(y > 3, {})",
        "sgd(y, {})",
    ],
)
def test_a_date_and_a_number_cannot_stand_for_each_other(con, fit):
    con.execute("CREATE TABLE t AS SELECT DATE '2024-01-01' + i::INT AS day, i % 7 AS y FROM range(40) r(i)")
    of_dates, of_numbers = (fit.format(f"{{x: {x}}}") for x in ("day", "epoch(day)"))
    assert one(con, f"predict({of_dates}, {{x: max(day)::TIMESTAMP}})") == one(
        con, f"predict({of_dates}, {{x: max(day)}})"
    )
    with pytest.raises(duckdb.InvalidInputException, match="x is DOUBLE, but was fitted as a date"):
        one(con, f"predict({of_dates}, {{x: epoch(max(day))}})")
    with pytest.raises(duckdb.InvalidInputException, match="x is DATE, but was fitted as a number"):
        one(con, f"predict({of_numbers}, {{x: max(day)}})")


@pytest.mark.parametrize(
    ("fit", "file"),
    [
        ("ols(y, {})", "stored_regressions"),
        ("glm(w, {})", "stored_regressions"),
        ("cox(w, yes, {})", "stored_regressions"),
        ("lda(kind, {})", "stored_models_2"),
        ("naive_bayes(kind, {})", "stored_models_2"),
    ],
)
def test_a_new_model_in_a_table_of_format_2_gives_the_same(con, fit, file):
    load_predictors(con)
    old = Path(__file__).with_name(f"{file}.parquet")
    con.execute(f"CREATE TABLE saved AS SELECT {fit.partition('(')[0]} AS model FROM '{old}' LIMIT 0")
    con.execute(f"INSERT INTO saved SELECT {fit.format(PREDICTORS)} FROM t")
    assert each(con, "predict((FROM saved), t)") == predictions(con, fit.format(PREDICTORS))
