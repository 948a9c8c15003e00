"""Fitting and scoring learned models, on 1M rows of 20 predictors."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any

import catboost
import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, neighbors, neural_network, svm

import duckstat
from benchmarks.data import Data
from benchmarks.race import Race

NAMES = [f"x{k}" for k in range(20)]
PREDICTORS = f"struct_pack({', '.join(NAMES)})"
AS_FAST = 1 / 1.2


@cache
def _arrays() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.normal(size=(1_000_000, len(NAMES)))
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3]) + x[:, 4:].sum(axis=1) / 4
    return x, signal + random.normal(size=len(x))


def _boost(library: str) -> int:
    by_leaves = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "learning_rate": 0.1}
    model = {
        "sklearn": ensemble.HistGradientBoostingRegressor(early_stopping=False),
        "lightgbm": lightgbm.LGBMRegressor(verbose=-1),
        "xgboost": xgboost.XGBRegressor(**by_leaves),
        "catboost": catboost.CatBoostRegressor(100, 0.1, 5, verbose=0, allow_writing_files=False),
    }[library]
    model.fit(*_arrays())
    return 100


def _fits(data: Data, x: np.ndarray) -> Iterator[Race]:
    """The answers are the numbers of rounds, trees or epochs."""
    y, yes = data["y"], data["yes"]
    # The peers get a process of their own, since a second team of OpenMP threads slows the first, even while idle.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for library in ("sklearn", "lightgbm", "xgboost", "catboost"):
            ours = f"gradient_boosting(y, {PREDICTORS}, early_stopping := false, library := '{library}').n_estimators"
            peers = {library: lambda library=library: process.submit(_boost, library).result()}
            yield Race(f"fit gradient_boosting, {library}", data.sql(ours), peers, {library: AS_FAST})

    forest = ensemble.RandomForestClassifier(4, max_leaf_nodes=22_000, n_jobs=-1)
    ours = f"4 * len(random_forest(yes, {PREDICTORS}, 4, max_leaf_nodes := 22000).arrays)"
    peers = {"sklearn": lambda: len(forest.fit(x, yes))}
    yield Race("fit random_forest, 4 trees", data.sql(ours), peers, {"sklearn": AS_FAST})

    def network() -> float:
        model = neural_network.MLPRegressor()
        return len([model.partial_fit(x, y) for _ in range(3)])

    ours = f"len(mlp(y, {PREDICTORS}, epochs := 3, early_stopping := false).losses)"
    yield Race("fit mlp, 3 epochs", data.sql(ours), {"sklearn": network}, {"sklearn": AS_FAST})


def _groups(data: Data) -> Iterator[Race]:
    def on_threads(threads: int, fit: str) -> Callable[[], float]:
        def run() -> float:
            data.con.execute(f"SET threads = {threads}")
            count = data.query(
                f"SELECT sum(n) FROM (SELECT {fit}.n AS n FROM t WHERE rowid < 200000 GROUP BY rowid % 200)"
            )()
            data.con.execute("RESET threads")
            return count

        return run

    for name, fit in {
        "random_forest": f"random_forest(y, {PREDICTORS}, 10, min_samples_leaf := 1)",
        "gradient_boosting": f"gradient_boosting(y, {PREDICTORS}, 20)",
        "lightgbm": f"gradient_boosting(y, {PREDICTORS}, 20, library := 'lightgbm')",
    }.items():
        yield Race(f"fit 200 groups, {name}", on_threads(2, fit), {"1 thread": on_threads(1, fit)}, {"1 thread": 1.5})


def _scoring(data: Data, x: np.ndarray, folder: str) -> Iterator[Race]:
    y = data["y"]

    def race(work: str, peer: str, fit: Callable[[], Any], target: float | None, rows: int = len(y)) -> Race:
        """The library fits the model, and both score with it."""

        @cache
        def model() -> Any:
            fitted = fit()
            data.con.from_arrow(duckstat.import_model(fitted, NAMES)).write_parquet(f"{folder}/{work}.parquet")
            return fitted

        def ours() -> float:
            model()
            return data.query(
                f"SELECT sum(predict(model, t)) FROM t, '{folder}/{work}.parquet' WHERE t.rowid < {rows}"
            )()

        return Race(work, ours, {peer: lambda: model().predict(x[:rows]).sum(dtype=float)}, {peer: target}, 1e-5)

    yield race("score 100 trees of 31 leaves", "lightgbm", lambda: lightgbm.LGBMRegressor(verbose=-1).fit(x, y), 3)
    yield race("score 100 trees of depth 6", "xgboost", lambda: xgboost.XGBRegressor().fit(x, y), 1)
    forest = cache(lambda: ensemble.RandomForestRegressor(max_features=4, max_samples=24_000, n_jobs=-1).fit(x, y))
    yield race("score a 50 MB forest", "sklearn", forest, 2)
    yield race("score one row of that forest", "sklearn", forest, None, rows=1)

    for name, rows, columns, scored, model in (
        ("knn", 100_000, 3, 200_000, neighbors.KNeighborsRegressor(n_jobs=-1)),
        ("knn", 20_000, 20, 200_000, neighbors.KNeighborsRegressor(n_jobs=-1)),
        ("svm", 2000, 20, 200_000, svm.SVR()),
    ):
        own = f"struct_pack({', '.join(NAMES[:columns])})"
        as_in_sklearn = "k := 5" if name == "knn" else "c := 1"
        fit = f"(SELECT {name}(y, {own}, {as_in_sklearn}) FROM t WHERE rowid < {rows})"
        ours = data.query(f"SELECT sum(predict({fit}, {own})) FROM t WHERE rowid < {scored}")

        def theirs(model: Any = model, part: np.ndarray = x[:scored, :columns], rows: int = rows) -> float:
            return model.fit(part[:rows], y[:rows]).predict(part).sum()

        yield Race(f"{name} of {rows:,} × {columns}, score {scored:,}", ours, {"sklearn": theirs}, tolerance=0.02)


def races(_: Data) -> Iterator[Race]:
    x, y = _arrays()
    data = Data(**dict(zip(NAMES, x.T, strict=True)), y=y, yes=y > 0.8)
    data.con.execute("SET enable_progress_bar = false")
    yield from _fits(data, x)
    yield from _groups(data)
    with tempfile.TemporaryDirectory() as folder:
        yield from _scoring(data, x, folder)
