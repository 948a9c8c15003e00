import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, pipeline, preprocessing, svm, tree

import duckstat
from tests.learning import NAMES, TOWNS, assert_scores_as, chances, frame, put, scored
from tests.support import assert_close, one

SMALL = {"n_estimators": 8, "random_state": 0}
LIGHT, CAT = SMALL | {"verbose": -1, "n_jobs": 1}, SMALL | {"verbose": 0, "allow_writing_files": False, "depth": 3}
WITH_GAPS = {
    "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, {}),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, SMALL),
    "extra trees": (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier, SMALL),
    "histogram": (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier, {"max_iter": 8}),
    "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier, LIGHT),
    "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier, SMALL | {"enable_categorical": True, "n_jobs": 1}),
    "catboost": (catboost.CatBoostRegressor, catboost.CatBoostClassifier, CAT),
}


def fitted(library, outcome, data, columns=NAMES, **options):
    regressor, classifier, settings = WITH_GAPS[library]
    y = data[outcome] if library != "xgboost" or outcome == "y" else data[outcome].factorize(sort=True)[0]
    return (regressor if outcome == "y" else classifier)(**settings | options).fit(data[columns], y)


def bring(con, model, names=None):
    con.execute("DROP TABLE IF EXISTS m")
    con.from_arrow(duckstat.import_model(model, names)).create("m")


def thresholds_of(model):
    """As the library itself gives them."""
    if isinstance(model, lightgbm.LGBMModel):
        return model.booster_.trees_to_dataframe()["threshold"].dropna()
    if isinstance(model, xgboost.XGBModel):
        return model.get_booster().trees_to_dataframe()["Split"].dropna().astype("float32")
    if isinstance(model, catboost.CatBoost):
        return [border for borders in model.get_borders().values() for border in borders if abs(border) < 1e30]
    if hasattr(model, "_predictors"):
        return np.concatenate([each.nodes["num_threshold"] for stage in model._predictors for each in stage])
    return np.concatenate([each.tree_.threshold for each in getattr(model, "estimators_", [model])])


def rows_on_thresholds(model):
    """Each threshold, the doubles and float32s beside it, and the halfway points at which rounding turns."""
    exact = np.unique(np.array(thresholds_of(model), float))
    exact = exact[np.abs(exact) < 1e30]
    exact = exact[:: len(exact) // 150 + 1]
    singles = exact.astype(np.float32)
    beside = [np.nextafter(singles, np.float32(side)).astype(float) for side in (-np.inf, np.inf)]
    values = np.concatenate([exact, singles, *beside, *((singles + each) / 2 for each in beside), [0, -0.0, 1e-40]])
    values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf), [np.nan] * 50])
    rows = frame(3 * len(values), seed=2)
    for place, name in enumerate(NAMES):
        rows.loc[place::3, name] = values
    return rows


@pytest.mark.parametrize("outcome", ["y", "yes", "kind"])
@pytest.mark.parametrize("library", WITH_GAPS)
def test_trees_score_as_their_library_on_thresholds_and_gaps(con, library, outcome):
    model = fitted(library, outcome, frame())
    rows = rows_on_thresholds(model)
    put(con, rows, "new")
    bring(con, model)
    assert_scores_as(con, model, rows[NAMES], 1e-5 if library == "xgboost" else 1e-9)


@pytest.mark.parametrize("outcome", ["y", "kind"])
@pytest.mark.parametrize("library", ["histogram", "lightgbm", "xgboost"])
@pytest.mark.parametrize("levels", [TOWNS[::-1], [40, 7, 1000, 3, 5, 0]], ids=["text", "numbers"])
def test_categories_of_a_data_frame(con, library, outcome, levels):
    data, rows, columns = frame(1500), frame(seed=2), ["a", "town", "b", "c"]
    for each in (data, rows):
        each["town"] = each["town"].cat.rename_categories(levels)
    model = fitted(library, outcome, data, columns)
    if library != "xgboost":  # which refuses an unseen level
        unseen = "Goole" if isinstance(levels[0], str) else 9
        rows["town"] = rows["town"].cat.add_categories([unseen])
        rows.loc[::5, "town"] = unseen
    put(con, rows, "new")
    bring(con, model)
    assert_scores_as(con, model, rows[columns], 1e-5 if library == "xgboost" else 1e-9)
    assert one(con, "feature_importance(model)[1].term", "m") in ("town", "a")


@pytest.mark.parametrize("library", ["histogram", "lightgbm", "xgboost"])
def test_categories_as_codes_in_an_array(con, library):
    def matrix(rows):
        return np.column_stack([rows["a"], np.where(rows["town"].isna(), np.nan, 9 * rows["town"].cat.codes)])

    data, x = frame(1500), matrix(frame(seed=2))
    x[::5, 1] = 11
    if library == "histogram":
        model = ensemble.HistGradientBoostingRegressor(max_iter=8, categorical_features=[1]).fit(
            matrix(data), data["y"]
        )
    elif library == "lightgbm":
        model = lightgbm.LGBMRegressor(**LIGHT).fit(matrix(data), data["y"], categorical_feature=[1]).booster_
    else:
        model = xgboost.XGBRegressor(**WITH_GAPS["xgboost"][2], feature_types=["q", "c"]).fit(matrix(data), data["y"])
    put(con, pd.DataFrame(x, columns=["a", "code"]), "new")
    bring(con, model, ["a", "code"])
    assert_scores_as(con, model, x, 1e-5)


@pytest.mark.parametrize(
    ("library", "outcome", "options"),
    [
        ("histogram", "y", {"loss": "poisson"}),
        ("histogram", "y", {"loss": "quantile", "quantile": 0.9}),
        ("lightgbm", "y", {"objective": "tweedie"}),
        ("lightgbm", "y", {"boosting_type": "dart"}),
        ("lightgbm", "y", {"min_child_samples": 1000}),
        ("lightgbm", "yes", {"sigmoid": 0.7}),
        ("lightgbm", "kind", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("xgboost", "y", {"objective": "count:poisson"}),
        ("xgboost", "y", {"tree_method": "exact", "gamma": 5, "enable_categorical": False}),
        ("xgboost", "kind", {"num_parallel_tree": 2, "subsample": 0.6}),
        ("catboost", "y", {"loss_function": "Poisson"}),
        ("catboost", "y", {"nan_mode": "Max", "ignored_features": [1]}),
    ],
)
def test_other_objectives_and_settings(con, library, outcome, options):
    data, rows = frame().assign(y=lambda data: data["y"].abs()), frame(seed=2)
    model = fitted(library, outcome, data, **options)
    put(con, rows, "new")
    bring(con, model)
    assert_scores_as(con, model, rows[NAMES], 1e-5 if library == "xgboost" else 1e-9)


def test_a_model_that_stopped_early_keeps_its_best_round(con):
    data, rows = frame(), frame(seed=2)
    put(con, rows, "new")
    options, held_out = (
        {"learning_rate": 1.0, "early_stopping_rounds": 3, "n_estimators": 50},
        [(rows[NAMES], rows["y"])],
    )
    for model, quiet in (
        (xgboost.XGBRegressor(**options), {"verbose": 0}),
        (lightgbm.LGBMRegressor(**LIGHT | options), {}),
    ):
        bring(con, model.fit(data[NAMES], data["y"], eval_set=held_out, **quiet))
        assert_scores_as(con, model, rows[NAMES], 1e-5)


def test_a_bare_booster_has_the_classes_false_and_true(con, tmp_path):
    data = frame()
    put(con, data, "new")
    fitted("xgboost", "yes", data).save_model(tmp_path / "model.json")
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    bring(con, booster)
    assert_close(scored(con, "predict_proba({}, {})[true]"), booster.inplace_predict(data[NAMES]).astype(float), 1e-5)

    booster = lightgbm.Booster(model_str=fitted("lightgbm", "kind", data, [*NAMES, "town"]).booster_.model_to_string())
    bring(con, booster)
    np.testing.assert_allclose(chances(con), booster.predict(data[[*NAMES, "town"]]), rtol=1e-9)
    assert one(con, "model.classes", "m") == [0, 1, 2]


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        (linear_model.LinearRegression(), "y"),
        (linear_model.Lasso(0.1, fit_intercept=False), "y"),
        (linear_model.SGDRegressor(eta0=1e-7), "y"),
        (linear_model.PoissonRegressor(solver="newton-cholesky"), "c"),
        (linear_model.LogisticRegression(solver="newton-cholesky"), "yes"),
        (linear_model.LogisticRegression(solver="newton-cholesky"), "kind"),
        (ensemble.GradientBoostingRegressor(**SMALL), "y"),
        (ensemble.GradientBoostingClassifier(**SMALL), "yes"),
        (ensemble.GradientBoostingClassifier(**SMALL), "kind"),
    ],
    ids=str,
)
def test_models_that_take_no_gaps(con, model, outcome):
    data, rows = frame(gaps=False), frame(seed=2, gaps=False)
    put(con, rows, "new")
    bring(con, model.fit(data[NAMES].to_numpy(), data[outcome]), NAMES)
    assert_scores_as(con, model, rows[NAMES].to_numpy())
    assert one(con, "model_summary(model)", "m").splitlines()[0].endswith(("regression", "classifier"))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize("outcome", ["y", "yes", "kind"])
def test_contributions_are_the_librarys_own(con, library, outcome):
    columns, rows = NAMES if library == "catboost" else [*NAMES, "town"], frame(40, seed=2)
    model = fitted(library, outcome, frame(), columns)
    if library == "lightgbm":
        theirs = model.predict(rows[columns], pred_contrib=True)
    elif library == "xgboost":
        theirs = model.get_booster().predict(
            xgboost.DMatrix(rows[columns], enable_categorical=True), pred_contribs=True
        )
    else:
        theirs = model.get_feature_importance(catboost.Pool(rows[columns]), type="ShapValues")
    put(con, rows, "new")
    bring(con, model)
    label = {"kind": "2" if library == "xgboost" else "'top'"}.get(outcome, "NULL")
    ours = [[*each["terms"].values(), each["base"]] for each in scored(con, f"contributions({{}}, {{}}, {label})")]
    last_class = theirs.reshape(len(rows), -1, len(columns) + 1)[:, -1]
    np.testing.assert_allclose(ours, last_class, atol=1e-5 if library == "xgboost" else 1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: svm.SVR().fit(data[NAMES], data["y"]), "scikit-learn's SVR cannot be represented"),
        (lambda data: pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVR()), "Import its last step"),
        (lambda data: tree.DecisionTreeRegressor(), "has not been fitted"),
        (lambda data: tree.DecisionTreeRegressor().fit(data[NAMES], data[["y", "w"]]), "several targets"),
        (lambda data: linear_model.Ridge().fit(data[NAMES], data[["y", "w"]]), "several targets"),
        (lambda data: tree.DecisionTreeClassifier().fit(data[NAMES], data["y"] > -99), "one class"),
        (lambda data: tree.DecisionTreeRegressor().fit(data[NAMES].to_numpy(), data["y"]), "without column names"),
        (lambda data: fitted("lightgbm", "y", data, linear_tree=True), "linear_tree"),
        (lambda data: fitted("lightgbm", "y", data, zero_as_missing=True), "zero_as_missing"),
        (lambda data: fitted("lightgbm", "kind", data, objective="multiclassova"), "multiclassova"),
        (lambda data: fitted("xgboost", "y", data, booster="dart"), "'dart'"),
        (lambda data: fitted("xgboost", "y", data, missing=0), "missing=0"),
        (lambda data: fitted("xgboost", "yes", data, objective="binary:hinge"), "binary:hinge"),
        (lambda data: fitted("catboost", "y", data, ["a", "kind"], cat_features=[1]), "cat_features"),
        (lambda data: fitted("catboost", "y", data, grow_policy="Depthwise"), "Depthwise"),
        (
            lambda data: fitted("xgboost", "y", data.assign(a=data["town"].cat.rename_categories({"Bude": "Genève"}))),
            "ASCII",
        ),
        (lambda data: "model.pkl", "str cannot be represented"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(make, message):
    model = make(frame(gaps=False))
    with pytest.raises(ValueError, match=f"import_model: .*{message}"):
        duckstat.import_model(model)


@pytest.mark.parametrize("names", [["a", "b"], "abc", ["a", "b", 3], ["a", "b", "A"]])
def test_wrong_names_are_refused(names):
    with pytest.raises(ValueError, match="names"):
        duckstat.import_model(fitted("tree", "y", frame()), names)
