import numpy as np
import pytest
from sklearn import linear_model

from tests.support import PREDICTORS, assert_close, assert_regresses_as, field, load, one

EXACT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize("alpha", [1e-5, 0.02, 1, 1e6])
def test_agrees_with_scikit_learn(con, alpha):
    assert_regresses_as(con, f"lasso(y, {PREDICTORS}, {alpha})", linear_model.Lasso(alpha, **EXACT))


def test_lasso_with_more_predictors_than_rows(con):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(10, 25)), random.normal(size=10)
    load(con, y=y, **{f"x{k}": column for k, column in enumerate(x.T)})
    found = one(con, f"lasso(y, struct_pack({', '.join(f'x{k}' for k in range(25))}), 0.05).coefficients")
    assert_close(field(found, "estimate")[1:], linear_model.Lasso(0.05, **EXACT).fit(x, y).coef_, rel=1e-7)


def load_differing_groups(con):
    """Groups with few or many rows, and with collinear, constant or correlated columns. The last two have no fit."""
    random = np.random.default_rng(1)
    groups = []
    for g in range(42):
        x = random.normal(size=([4, 9, 60][g % 3], 8))
        if g % 4 == 1:
            x[:, 5:] = 0.7 * x[:, :3] + 0.9 * x[:, 1:4]
        if g % 4 == 2:
            x += 3 * x[:, :1]
            x[:, 7] = 0.1
        groups.append(np.column_stack([x @ random.normal(size=8) + random.normal(size=len(x)), x]))
    groups[-2][0, 1] = np.inf
    groups[-1][:, 0] = np.nan
    y, *columns = np.vstack(groups).T
    g = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    load(con, g=g, y=y, **dict(zip("abcdefhi", columns, strict=True)))
    return groups[:-2]


@pytest.mark.parametrize(
    ("function", "model"),
    [("lasso", linear_model.Lasso(0.05, **EXACT)), ("elastic_net", linear_model.ElasticNet(0.05, **EXACT))],
)
def test_each_group_of_a_batch_agrees_with_scikit_learn(con, function, model):
    groups = load_differing_groups(con)
    fits = f"(SELECT g, {function}(y, struct_pack(a, b, c, d, e, f, h, i), 0.05) AS fit FROM t GROUP BY g)"
    *tables, infinite, empty = one(con, "list(fit.coefficients ORDER BY g)", fits)
    for table, rows in zip(tables, groups, strict=True):
        model.fit(rows[:, 1:], rows[:, 0])
        assert_close(field(table, "estimate"), [model.intercept_, *model.coef_], rel=1e-6)
    assert all(row["estimate"] is None for row in (infinite or []) + (empty or []))


def test_a_tiny_penalty_on_nearly_equal_columns_fits_as_well_as_one_of_them(con):
    random = np.random.default_rng(2)
    x = random.normal(size=(200, 30, 1)) + 1e-8 * random.normal(size=(200, 30, 3))
    y = x[:, :, 0] + random.normal(size=(200, 30))
    load(con, g=np.repeat(np.arange(200), 30), y=y.ravel(), **dict(zip("abc", x.reshape(-1, 3).T, strict=True)))
    fits = "(SELECT g, lasso(y, struct_pack(a, b, c), 1e-12) AS fit FROM t GROUP BY g)"
    for table, own_x, own_y in zip(one(con, "list(fit.coefficients ORDER BY g)", fits), x, y, strict=True):
        intercept, *slopes = field(table, "estimate")
        _, [rss], *_ = np.polyfit(own_x[:, 0], own_y, 1, full=True)
        assert np.sum((own_y - intercept - own_x @ slopes) ** 2) < 1.1 * rss
