import numpy as np
import pytest
from scipy import optimize, sparse

from tests.r import load_data, r
from tests.support import assert_close, field, load, one, table_of


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
@pytest.mark.parametrize(
    ("data", "y", "formula"),
    [
        ("engel", "foodexp", "income"),
        ("engel", "foodexp", "0 + log(income)"),
        ("firms", "emp", "ns(wage, 3) + capital * I(sector > 4)"),
    ],
)
def test_as_quantreg(con, data, y, formula, quantile):
    load_data(con, data)
    model = one(con, f"quantile_regression({y}, t, {quantile}, formula := '{formula}')")
    code = f"library(splines); coef(summary(quantreg::rq({y} ~ {formula}, {quantile}, d), se = 'nid'))"
    assert_close(table_of(model["coefficients"], "estimate std_error"), r(data, code, 4)[:, :2], rel=1e-6)
    assert_close(field(model["coefficients"], "p_value"), r(data, code, 4)[:, 3], abs=1e-6)


def test_engels_published_median(con):
    load_data(con, "engel")
    found = field(one(con, "quantile_regression(foodexp, struct_pack(income)).coefficients"), "estimate")
    assert [round(found[0], 3), round(found[1], 5)] == [81.482, 0.56018]


def _least_loss(x, y, quantile):
    dual = optimize.linprog(-y, A_eq=sparse.csr_array(x.T), b_eq=(1 - quantile) * x.sum(axis=0), bounds=(0, 1))
    return (-dual.fun - (1 - quantile) * y.sum()) / len(y)


@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.8])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_large_group_with_rare_levels_and_wild_values(con, quantile, is_whole):
    random = np.random.default_rng(0)
    x = random.lognormal(size=40_000)
    level = random.choice(4, len(x), p=[0.7, 0.29, 0.0099, 0.0001])
    y = x + level + x * random.standard_cauchy(len(x))
    y = np.round(y) if is_whole else y
    load(con, x=x, y=y, level=level)
    model = one(con, f"quantile_regression(y, t, {quantile}, formula := 'x + factor(level)')")
    assert_close(model["loss"], _least_loss(np.column_stack([x, np.eye(4)[level]]), y, quantile), rel=1e-8)


def test_small_groups_with_ties_reach_the_least_loss(con):
    random = np.random.default_rng(1)
    g = np.repeat(np.arange(150), random.integers(1, 15, 150))
    x, y = random.integers(0, 4, (2, len(g))).astype(float)
    load(con, g=g, x=x, y=y)
    found = one(
        con, "list(loss ORDER BY g)", "(SELECT g, quantile_regression(y, {x: x}, 0.25).loss AS loss FROM t GROUP BY g)"
    )
    expected = [_least_loss(np.column_stack([x**0, x])[g == each], y[g == each], 0.25) for each in range(150)]
    assert_close(found, expected, abs=1e-8)


@pytest.mark.parametrize("wild", [1e9, 1e15, -1e20, 9.97e36, 1e300])
def test_one_wild_outcome_moves_nothing(con, wild):
    load_data(con, "engel")
    call = "quantile_regression(if(rowid = 3, {}, foodexp), struct_pack(income)).coefficients"
    assert_close(one(con, call.format(wild)), one(con, call.format(np.sign(wild) * 1e4)), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("rows", [101, 30_001])
def test_a_level_of_huge_outcomes_has_its_own_median(con, rows):
    """Only in the second group. Each group also has one wild row."""
    y = np.random.default_rng(3).normal(size=(2, rows + 5))
    y[1, rows:] *= 1e9
    y[:, 0] = 1e30
    load(con, y=y.ravel(), rare=np.tile(np.arange(rows + 5) >= rows, 2), g=np.repeat([0, 1], rows + 5))
    call = "quantile_regression(y, {rare: rare}).coefficients"
    together = con.sql(f"SELECT {call} FROM t GROUP BY g ORDER BY g").fetchall()
    for g, (in_batch,) in enumerate(together):
        usual = np.median(y[g, :rows])
        for found in (in_batch, one(con, call, f"t WHERE g = {g}")):
            assert_close(field(found, "estimate"), [usual, np.median(y[g, rows:]) - usual], rel=1e-6, abs=1e-6)


def test_ties_leave_no_errors_and_say_so(con):
    model = one(con, "quantile_regression((i % 20 = 0)::INT, {x: sin(i)})", "range(500) t(i)")
    assert_close(model["coefficients"], [{"estimate": 0.0, "std_error": None}] * 2, abs=1e-9)
    assert "values of y are equal" in model["note"]


@pytest.mark.parametrize("rows", [40, 4000])
def test_the_order_of_rows_does_not_choose_among_equally_good_fits(con, rows):
    random = np.random.default_rng(2)
    load(con, level=np.arange(rows) % 2, y=random.normal(size=rows))
    call = "quantile_regression(y, {level: level}).coefficients"
    assert_close(one(con, call, "(FROM t ORDER BY y)"), one(con, call), rel=1e-6, abs=1e-8)
