"""Regression, prediction and class metrics."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm
from sklearn import linear_model, metrics

from benchmarks.data import Data
from benchmarks.race import Race

NAMES = [f"x{k}" for k in range(8)]
PREDICTORS = f"struct_pack({', '.join(NAMES)})"


def regression_data(rows: int) -> Data:
    random = np.random.default_rng(0)
    x = random.normal(size=(8, rows))
    x[1:] += x[:-1] / 2
    signal = np.linspace(-1, 1, 8) @ x
    outcomes = {"y": signal + random.normal(size=rows), "yes": signal > random.logistic(size=rows)}
    return Data(**dict(zip(NAMES, x, strict=True)), **outcomes, g=random.integers(0, 1000, rows, np.int32))


def _ols(data: Data) -> Iterator[Race]:
    design = cache(lambda: sm.add_constant(np.column_stack([data[name] for name in NAMES])))

    def statsmodels_by_group() -> float:
        return sum(
            sm.OLS(rows["y"], sm.add_constant(rows[NAMES])).fit().params["x0"] for _, rows in data.pandas.groupby("g")
        )

    slope = pds.lin_reg(*NAMES, target="y", add_bias=True)
    ours, targets = f"ols(y, {PREDICTORS}).coefficients[2].estimate", {"statsmodels": 5, "polars-ds": 1}
    peers = {
        "statsmodels": lambda: sm.OLS(data["y"], design()).fit().params[1],
        "polars-ds": lambda: data.polars.select(slope).item()[0],
    }
    yield Race("ols, 1 group", data.sql(ours), peers, targets)
    peers = {
        "statsmodels": statsmodels_by_group,
        "polars-ds": lambda: (
            data.polars.group_by("g").agg(slope.alias("v")).select(pl.col("v").list.first().sum()).item()
        ),
    }
    yield Race("ols, 1,000 groups", data.sql(ours, "g"), peers, targets)


def _predict(data: Data) -> Iterator[Race]:
    formula = " + ".join(f"b{k + 1} * {name}" for k, name in enumerate(NAMES))
    flat = ", ".join(f"model.coefficients[{k + 1}].estimate AS b{k}" for k in range(9))
    for work, key, join in (("1 model", "0", "CROSS JOIN {}"), ("1,000 models", "g", "JOIN {} ON g = key")):
        data.con.execute(
            f"CREATE OR REPLACE TABLE models AS SELECT {key} AS key, ols(y, {PREDICTORS}) AS model FROM t GROUP BY ALL"
        )
        data.con.execute(f"CREATE OR REPLACE TABLE flat AS SELECT key, {flat} FROM models")
        from_model = re.sub(r"b(\d)", lambda b: f"model.coefficients[{int(b[1]) + 1}].estimate", f"b0 + {formula}")
        peers = {
            "SQL on plain columns": data.query(f"SELECT sum(b0 + {formula}) FROM t {join.format('flat')}"),
            "SQL on the model": data.query(f"SELECT sum({from_model}) FROM t {join.format('models')}"),
        }
        ours = data.query(f"SELECT sum(predict(model, {PREDICTORS})) FROM t {join.format('models')}")
        yield Race(f"predict, {work}", ours, peers, dict.fromkeys(peers, 1 / 3))

    data.con.execute("CREATE OR REPLACE TABLE small AS SELECT key, compact(model) AS model FROM models")
    ours = data.query(f"SELECT sum(predict(model, {PREDICTORS})) FROM t JOIN small ON g = key")
    plain = {"SQL on plain columns": peers["SQL on plain columns"]}
    yield Race("predict, 1,000 compact models", ours, plain, dict.fromkeys(plain, 1 / 3))


def races(data: Data) -> Iterator[Race]:
    wide = regression_data(len(data["x"]))
    yield from _ols(wide)
    yield from _predict(wide)

    million = regression_data(1_000_000)
    x = np.column_stack([million[name] for name in NAMES])

    def scikit_learn(solver: str) -> float:
        return linear_model.LogisticRegression(C=np.inf, solver=solver, tol=1e-8).fit(x, million["yes"]).coef_[0, 0]

    peers = {
        f"scikit-learn {solver}": lambda solver=solver: scikit_learn(solver) for solver in ("lbfgs", "newton-cholesky")
    }
    ours = million.sql(f"logistic(yes, {PREDICTORS}).coefficients[2].estimate")
    yield Race("logistic, 1M rows", ours, peers, dict.fromkeys(peers, 1), 1e-6)

    labels = Data(actual=data["five"], predicted=np.where(data["x"] > 0, data["five"], data["g"] % 5))
    pair = labels["actual"], labels["predicted"]
    for call, theirs in {
        "accuracy(actual, predicted)": lambda: metrics.accuracy_score(*pair),
        "f1_score(actual, predicted, average := 'macro')": lambda: metrics.f1_score(*pair, average="macro"),
        "mcc(actual, predicted)": lambda: metrics.matthews_corrcoef(*pair),
    }.items():
        yield Race(
            f"{call.partition('(')[0]}, 5 classes", labels.sql(call), {"scikit-learn": theirs}, {"scikit-learn": 10}
        )
