"""The recipes of machine learning run, and show what their comments say."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, model_selection

from tests.support import ROOT, assert_close, connect

PEOPLE = pd.read_parquet(ROOT / "examples" / "rand_hie.parquet")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.chdir(ROOT)
    with connect() as con:
        yield lambda name: con.sql((ROOT / "examples" / "machine_learning" / f"{name}.sql").read_text("utf-8")).df()


@pytest.mark.parametrize(
    ("name", "step", "splits"),
    [("leave_one_out", 200, model_selection.LeaveOneOut()), ("leave_p_out", 1000, model_selection.LeavePOut(2))],
)
def test_leaving_rows_out_is_scikit_learns(run, name, step, splits):
    rows = PEOPLE[PEOPLE["id"] % step == 0]
    x, model = rows[["coinsurance", "diseases"]].to_numpy(float), linear_model.LinearRegression()
    scores = model_selection.cross_val_score(model, x, rows["visits"], cv=splits, scoring="neg_mean_absolute_error")
    assert_close(run(name).iloc[0].tolist(), [len(scores), -scores.mean()])


def test_the_grid_search_beats_guessing_with_every_setting(run):
    found, share = run("grid_search"), (PEOPLE["visits"] > 2).mean()
    assert found["log_loss"].nunique() == 4
    assert (found["log_loss"] < -share * np.log(share) - (1 - share) * np.log(1 - share)).all()


def test_stratified_folds_and_repeated_splits(run):
    folds, [(repeats, auc, sd)] = run("stratified_kfold"), run("repeated_subsampling").to_numpy()
    assert np.ptp(folds["n_poor"]) <= 1
    assert folds["n_poor"].sum() == (PEOPLE["health"] == "poor").sum()
    assert (repeats, auc > 0.6, 0 < sd < 0.03) == (10, True, True)


@pytest.mark.parametrize(("name", "combined"), [("stacking", "stacked"), ("blending", "blended")])
def test_a_second_model_beats_both_of_the_first(run, name, combined):
    assert run(name).iloc[0].idxmin() == combined


def test_a_vote_beats_its_weakest_member(run):
    found = run("voting").iloc[0]
    assert found[["vote", "weighted_average"]].min() > found[["boosted", "forest", "linear"]].min()


def test_oversampling_finds_the_rare_class_as_balancing_does(run):
    recall = run("oversampling").set_index("training")["recall"]
    assert recall["as it is"] < 0.1 < 0.5 < recall["oversampled"] == pytest.approx(recall["balanced"], abs=0.03)


def test_neighbours_fill_every_gap_better_than_the_mean(run):
    found = run("imputing").iloc[0]
    assert found["n_filled"] == (PEOPLE["id"] % 10 == 0).sum()
    assert found["knn"] < found["mean"]


def test_the_learning_curve_shows_a_gap_that_closes(run):
    found = run("learning_curve")
    gaps = found["test"] - found["training"]
    assert gaps.is_monotonic_decreasing
    assert gaps.min() > 0
