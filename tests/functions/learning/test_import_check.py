"""Each test spoils a reader, so only the comparison with the library can refuse the model."""

import signal
import threading
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model

import duckstat
from duckstat.functions.learning import (
    from_catboost,
    from_lightgbm,
    from_sklearn,
    from_xgboost,
    import_check,
    importing,
)
from duckstat.functions.learning.kinds import Output
from tests.learning import NAMES, frame

catboost = pytest.importorskip("catboost")

WITH_TOWN = [*NAMES, "town"]
MODELS = {
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, {"n_estimators": 20}, NAMES),
    "histogram": (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
        {"max_iter": 9},
        WITH_TOWN,
    ),
    "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier, {"n_estimators": 9, "verbose": -1}, WITH_TOWN),
    "xgboost": (
        xgboost.XGBRegressor,
        xgboost.XGBClassifier,
        {"n_estimators": 9, "enable_categorical": True},
        WITH_TOWN,
    ),
    "catboost": (
        catboost.CatBoostRegressor,
        catboost.CatBoostClassifier,
        {"iterations": 9, "verbose": 0, "allow_writing_files": False},
        NAMES,
    ),
}
DIFFERS = r"import_model: this \w+ of \w+ \d.* for a test row, its library predicts"


def fitted(library, outcome="y"):
    regressor, classifier, settings, columns = MODELS[library]
    data = frame(1000)
    return (regressor if outcome == "y" else classifier)(**settings, random_state=0).fit(data[columns], data[outcome])


def assert_caught(monkeypatch, model, spoil, message=DIFFERS):
    duckstat.import_model(model)
    for reader in (from_sklearn, from_lightgbm, from_xgboost, from_catboost):
        monkeypatch.setattr(reader, "read", lambda *given, read=reader.read: spoil(read(*given)))
    with pytest.raises(ValueError, match=message):
        duckstat.import_model(model)


def in_fit(change):
    return lambda foreign: replace(foreign, fit=replace(foreign.fit, **change(foreign.fit)))


def in_trees(change):
    return in_fit(lambda fit: {"trees": [replace(tree, **change(tree)) for tree in fit.trees]})


FAULTS = {
    "thresholds one bit low": in_trees(lambda tree: {"thresholds": np.nextafter(tree.thresholds, -np.inf)}),
    "thresholds one bit high": in_trees(lambda tree: {"thresholds": np.nextafter(tree.thresholds, np.inf)}),
    "gaps go the other way": in_trees(lambda tree: {"missing_goes_left": ~tree.missing_goes_left}),
    "leaves a little large": in_trees(lambda tree: {"values": tree.values * 1.001}),
    "a tree is lost": in_fit(lambda fit: {"trees": fit.trees[:-1]}),
    "the base is off": in_fit(lambda fit: {"base": fit.base + 0.001}),
}


@pytest.mark.parametrize("library", MODELS)
@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_trees_are_caught(monkeypatch, library, fault):
    assert_caught(monkeypatch, fitted(library), FAULTS[fault])


@pytest.mark.parametrize("library", MODELS)
def test_wrong_chances_and_wrong_classes_are_caught(monkeypatch, library):
    model = fitted(library, "yes")
    with monkeypatch.context() as patch:
        assert_caught(patch, model, FAULTS["thresholds one bit low"])
    assert_caught(monkeypatch, model, lambda foreign: replace(foreign, classes=foreign.classes[::-1]), "the class")


@pytest.mark.parametrize("seed", range(10))
def test_one_wrong_threshold_anywhere_in_a_deep_tree_is_caught(monkeypatch, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(400, 12))).add_prefix("x")
    model = ensemble.ExtraTreesRegressor(1, random_state=seed).fit(x, random.normal(size=len(x)))

    def move_one(tree):
        is_moved = np.arange(len(tree.thresholds)) == random.integers(len(tree.thresholds))
        return {"thresholds": np.where(is_moved, np.nextafter(tree.thresholds, np.inf), tree.thresholds)}

    assert_caught(monkeypatch, model, in_trees(move_one))


def with_towns(change):
    return lambda foreign: replace(foreign, levels={3: change(foreign.levels[3])})


def with_slot_turned(slot):
    return in_trees(lambda tree: {"sets": [each ^ (np.arange(len(each)) == slot) for each in tree.sets]})


@pytest.mark.parametrize("library", ["histogram", "lightgbm", "xgboost"])
@pytest.mark.parametrize(
    "spoil",
    [with_towns(lambda towns: towns[::-1]), with_slot_turned(0), with_slot_turned(4)],
    ids=["order", "gap", "one"],
)
def test_wrong_categories_are_caught(monkeypatch, library, spoil):
    assert_caught(monkeypatch, fitted(library), spoil)


@pytest.mark.parametrize("library", ["histogram", "lightgbm"])
def test_a_wrong_way_for_unseen_categories_is_caught(monkeypatch, library):
    assert_caught(monkeypatch, fitted(library), with_slot_turned(1))


def test_categories_that_were_taken_for_numbers_are_caught(monkeypatch):
    shop = np.arange(400) % 4
    model = ensemble.HistGradientBoostingRegressor(max_iter=9, categorical_features=["shop"])
    model.fit(pd.DataFrame({"shop": shop}), np.array([10, 50, 20, 90])[shop])
    without_sets = in_trees(lambda tree: {"sets": []})
    assert_caught(monkeypatch, model, lambda foreign: replace(without_sets(foreign), levels={}))


def test_levels_that_are_spelled_unlike_sql_are_caught(monkeypatch):
    shop = np.arange(400) % 4
    model = ensemble.HistGradientBoostingRegressor(max_iter=9, categorical_features=["shop"])
    duckstat.import_model(model.fit(pd.DataFrame({"shop": np.where(shop, shop, np.nan)}), 10 * shop))
    monkeypatch.setattr(importing, "level_names", lambda levels: list(map(str, levels)))
    with pytest.raises(ValueError, match=DIFFERS):
        duckstat.import_model(model)


def test_a_regressor_that_was_taken_for_a_classifier_is_caught(monkeypatch):
    data = frame()
    model = xgboost.XGBRegressor(n_estimators=9, objective="binary:logistic").fit(data[NAMES], data["yes"])
    assert_caught(monkeypatch, model, lambda foreign: replace(foreign, kind="gradient_boosting"))


def test_a_wrong_link_is_caught(monkeypatch):
    assert_caught(monkeypatch, fitted("lightgbm"), in_fit(lambda fit: {"output": Output.LOG_NUMBER}))


@pytest.mark.parametrize("place", range(3))
def test_a_wrong_coefficient_is_caught_in_any_units(monkeypatch, place):
    data = frame(gaps=False).eval("a = a + 2000").eval("c = c * 1000")
    model = linear_model.LogisticRegression(solver="newton-cholesky").fit(data[NAMES], data["yes"])
    factors = 1 + 1e-4 * (np.arange(3) == place)
    spoil = in_fit(lambda fit: {"parts": fit.parts | {"weights": fit.parts["weights"] * factors}})
    assert_caught(monkeypatch, model, spoil)


def test_a_reader_that_fails_gives_a_refusal(monkeypatch):
    message = "this LGBMRegressor of lightgbm .* could not be read or tested: .*moved"
    assert_caught(monkeypatch, fitted("lightgbm"), lambda foreign: foreign.moved, message)


def test_ctrl_c_during_the_check_is_no_refusal(monkeypatch):
    def endless_query(con, *_):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        con.sql("SELECT sum(hash(i)) FROM range(1_000_000_000_000) t(i)").to_arrow_table()

    monkeypatch.setattr(import_check, "_from_sql", endless_query)
    with pytest.raises(KeyboardInterrupt):
        duckstat.import_model(fitted("lightgbm"))


def test_a_model_that_sql_rejects_gives_a_refusal(monkeypatch):
    spoil = in_fit(lambda fit: {"base": fit.base * np.nan})
    assert_caught(monkeypatch, fitted("lightgbm"), spoil, r"SQL could not score its test rows\.$")


@pytest.mark.parametrize(("center", "unit"), [(0, 1e-12), (1e9, 1), (0, 1e12), (5, 0)])
@pytest.mark.parametrize("library", ["histogram", "lightgbm", "xgboost"])
def test_rounding_refuses_no_model(library, center, unit):
    regressor, _, settings, columns = MODELS[library]
    data = frame()
    rounds = {"max_iter" if library == "histogram" else "n_estimators": 200}
    assert len(duckstat.import_model(regressor(**settings | rounds).fit(data[columns], center + unit * data["y"]))) == 1
