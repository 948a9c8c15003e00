"""A small untidy table for the learned models, and ways to compare them with a library."""

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.support import assert_close, each, load

NAMES = ["a", "b", "c"]
NUMBERS, ALL = "struct_pack(a, b, c)", "struct_pack(a, b, c, town)"
OUTCOMES = ["y", "yes", "kind"]
TOWNS = ["Ayr", "Bude", "Cork", "Deal", "Ely", "Fife"]


def frame(rows=400, seed=0, gaps=True):
    """Predictors of different scale with ties, and gaps in `a` and `town`. The outcomes depend on all."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=rows), random.integers(-3, 4, rows) * 1.0, random.lognormal(5, 1, rows).round(1)
    town = random.choice(len(TOWNS), rows, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
    y = a * (1 + (b > 0)) + np.log(c) + np.array([0, 2, -1, 1, 0, -2])[town] + random.normal(size=rows) / 2
    data = pd.DataFrame({"a": a, "b": b, "c": c, "town": pd.Categorical.from_codes(town, TOWNS)})
    if gaps:
        data.loc[random.random(rows) < 0.1 + 0.2 * (y > 6), "a"] = np.nan
        data.loc[random.random(rows) < 0.1, "town"] = np.nan
    kind = np.array(["low", "mid", "top"])[np.digitize(y, [4.5, 6.5])]
    return data.assign(y=y, yes=y > 6, kind=kind, w=random.integers(1, 4, rows) * 1.0)


def put(con, data, name="t"):
    """As a table, in which NaN is NULL and categories are text."""
    table = pa.Table.from_pandas(data, preserve_index=False)
    plain = [column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column for column in table]
    load(con, name, **dict(zip(table.column_names, plain, strict=True)))


def tables(con, rows=400, gaps=True):
    """The tables t and new. The second also has gaps in `c`, where t has none."""
    data, new = frame(rows, gaps=gaps), frame(200, seed=1, gaps=gaps)
    if gaps:
        new.loc[::7, "c"] = np.nan
    put(con, data)
    put(con, new, "new")
    return data, new


def store(con, fit, source="t"):
    con.execute(f"CREATE OR REPLACE TABLE m AS SELECT {fit} AS model FROM {source}")


def scored(con, expression, source="new"):
    return each(con, expression.format("(SELECT model FROM m)", source), source)


def predicted(con, fit, verb="predict"):
    """What a model of the table t gives the table new."""
    store(con, fit)
    return scored(con, verb + "({}, {})")


def chances(con, source="new"):
    return np.array([list(row.values()) for row in scored(con, "predict_proba({}, {})", source)])


def assert_scores_as(con, estimator, x, tolerance=1e-9):
    """The stored model gives the table new what an estimator gives its rows x."""
    if hasattr(estimator, "predict_proba"):
        assert list(scored(con, "predict_proba({}, {})")[0]) == list(estimator.classes_)
        np.testing.assert_allclose(chances(con), estimator.predict_proba(x), rtol=tolerance, atol=tolerance)
        assert scored(con, "predict({}, {})") == np.ravel(estimator.predict(x)).tolist()
    else:
        assert_close(scored(con, "predict({}, {})"), estimator.predict(x).astype(float), rel=tolerance, abs=tolerance)


def standardized(data, new):
    """Both as the matrices of a usual pipeline: numbers scaled by the first, and a column for each town."""
    mean, sd = data[NAMES].mean(), data[NAMES].std(ddof=0)
    return [
        np.column_stack([(each[NAMES] - mean) / sd, pd.get_dummies(each["town"])]).astype(float) for each in (data, new)
    ]


def spy_on(monkeypatch, estimator_class, method="fit"):
    """A list that gets the estimator, x and y of each call."""
    calls, original = [], getattr(estimator_class, method)

    def spy(self, x, y, *arguments, **options):
        calls.append((self, np.array(x), np.array(y)))
        return original(self, x, y, *arguments, **options)

    monkeypatch.setattr(estimator_class, method, spy)
    return calls
