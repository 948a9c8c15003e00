import datetime

import duckdb
import numpy as np
import pytest
from sklearn.impute import SimpleImputer

from tests.support import assert_close, each, one


@pytest.mark.parametrize(("method", "strategy"), [("mean", "mean"), ("median", "median"), ("mode", "most_frequent")])
def test_agrees_with_scikit_learn(con, method, strategy):
    x = [7, np.nan, 2, 7, None, 2, 30, 1]
    expected = SimpleImputer(strategy=strategy).fit_transform(np.array(x, float)[:, None]).ravel()
    assert_close(each(con, f"impute(x, '{method}') OVER ()", x=x), expected)


@pytest.mark.parametrize("value", ["NaN", 3, True, datetime.date(2020, 1, 2)])
def test_the_mode_keeps_the_type(con, value):
    assert each(con, "impute(x, 'mode') OVER ()", x=[value, None]) == [value, value]
    assert one(con, "typeof(impute(x, 'mode') OVER ()) = typeof(x)", "t LIMIT 1")


def test_a_mean_of_integers_is_not_rounded_and_text_has_none(con):
    assert each(con, "impute(x) OVER ()", x=[1, 2, None]) == [1, 2, 1.5]
    with pytest.raises(duckdb.BinderException, match="unless method := 'mode'"):
        each(con, "impute(x::VARCHAR) OVER ()")
