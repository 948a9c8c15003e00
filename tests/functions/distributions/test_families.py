import itertools
import math

import duckdb
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from duckstat.functions.distributions.families import DISTRIBUTIONS
from tests.support import assert_close, each, load, one

# Each density as a textbook writes it, so that a wrong mapping of parameters to SciPy's cannot pass.
DENSITIES = {
    "norm(mean := 2, sd := 3)": (-mp.inf, lambda x: mp.npdf(x, 2, 3)),
    "t(df := 3)": (-mp.inf, lambda x: 6 * mp.sqrt(3) / (mp.pi * (3 + x**2) ** 2)),
    "chi2(df := 4)": (0, lambda x: x * mp.exp(-x / 2) / 4),
    "f(df := 2, df_resid := 6)": (0, lambda x: (1 + x / 3) ** -4),
    "beta(a := 2, b := 3)": (0, lambda x: 12 * x * (1 - x) ** 2),
    "gamma(shape := 3, scale := 2)": (0, lambda x: x**2 * mp.exp(-x / 2) / 16),
    "expon(scale := 4)": (0, lambda x: mp.exp(-x / 4) / 4),
    "lognorm(meanlog := 1, sdlog := 2)": (0, lambda x: mp.npdf(mp.log(x), 1, 2) / x),
    "uniform(low := -1, high := 4)": (-1, lambda x: mp.mpf(1) / 5),
}
MASSES = {
    "binom(n := 9, p := 0.25)": lambda k: mp.binomial(9, k) * 0.25**k * 0.75 ** (9 - k),
    "poisson(mean := 2.5)": lambda k: mp.exp(-2.5) * 2.5**k / mp.factorial(k),
}


def call(con, distribution, method, value):
    return one(con, distribution.replace("(", f"_{method}({value!r}::DOUBLE, "), "")


@pytest.mark.parametrize("distribution", DENSITIES)
def test_continuous(con, distribution):
    start, density = DENSITIES[distribution]
    below = float(mp.quad(density, [start, 0.7]))
    found = [call(con, distribution, *each) for each in (("pdf", 0.7), ("cdf", 0.7), ("sf", 0.7), ("ppf", below))]
    assert_close(found, [float(density(mp.mpf(0.7))), below, 1 - below, 0.7])


@pytest.mark.parametrize("distribution", MASSES)
def test_discrete(con, distribution):
    below = float(sum(map(MASSES[distribution], range(4))))
    found = [call(con, distribution, *each) for each in (("pmf", 3), ("cdf", 3), ("sf", 3), ("ppf", below - 0.01))]
    assert_close(found, [float(MASSES[distribution](3)), below, 1 - below, 3.0])


def test_far_tails_keep_their_digits(con):
    assert_close(one(con, "norm_sf(30)", ""), float(mp.ncdf(-30)))
    assert_close(one(con, "t_sf(1.5, 4e7) * 2", ""), 0.13361441043019)


def test_parameters_may_be_columns(con):
    found = each(con, "norm_cdf(x, 0, sd)", x=[1, 1, 1, np.inf, 1], sd=[1, 2, 0, 1, None])
    assert_close(found, [float(mp.ncdf(1)), float(mp.ncdf(0.5)), None, 1, None])


@pytest.mark.parametrize(
    "wrong", ["norm_cdf(1, sd := 0)", "t_sf(1, -x)", "norm_ppf(x)", "binom_pmf(1, 2.5, 0.5)", "uniform_cdf(1, x, 1)"]
)
def test_values_outside_the_domain_are_errors(con, wrong):
    with pytest.raises(duckdb.Error, match=rf"{wrong.partition('(')[0]}: \w+ is .*but .*must be"):
        each(con, wrong, x=[2])


@pytest.mark.parametrize("distribution", DISTRIBUTIONS, ids=lambda distribution: distribution.name)
def test_edges_of_the_support_and_of_the_parameters_agree_with_scipy(con, distribution):
    usual = [float(each) for each in distribution.example.split(",")[1:]]
    choices = [[value, np.nan, 0, 1] if distribution.name != "uniform" else [value, np.nan] for value in usual]
    for method in ("pmf" if distribution.discrete else "pdf", "cdf", "sf", "ppf"):
        values = [0, 1e-9, 0.3, 1, np.nan] + ([] if method == "ppf" else [-np.inf, -1, 2, 2.5, 6, 10, 50])
        x, *parameters = np.array(list(itertools.product(values, *choices))).T
        load(con, x=x, **{f"p{k}": column for k, column in enumerate(parameters)})
        with np.errstate(all="ignore"):
            expected = getattr(getattr(stats, distribution.name), method)(x, *distribution.to_scipy(*parameters))
        expected[np.isnan(parameters).any(axis=0)] = np.nan
        assert_close(each(con, f"{distribution.name}_{method}(*COLUMNS(*))"), expected)
    at_infinity = one(
        con,
        f"[{', '.join(f'{distribution.name}_{m}(x, {str(usual)[1:-1]})' for m in ('cdf', 'sf'))}]",
        "(SELECT 'Infinity'::DOUBLE AS x)",
    )
    assert at_infinity == [1, 0]


@pytest.mark.parametrize(
    ("q", "df"), [(1e-100, 0.5), (1 - 2**-40, 0.5), (1e-9, 1), (1e-200, 3), (1e-300, 5), (1e-300, 30), (1e-300, 1000)]
)
def test_t_quantiles_far_out(con, q, df):
    t = one(con, f"t_ppf({q!r}::DOUBLE, {df})", "")
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + mp.mpf(t) ** 2), regularized=True) / 2
    assert (t > 0) == (q > 0.5)
    assert_close(float(tail), min(q, 1 - q), rel=1e-10, abs=0)


# R 4.5, by the call beside each.
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("poisson_sf(400110000, 4e8)", 1.90131326677725e-08),  # ppois(400110000, 4e8, lower.tail = FALSE)
        ("poisson_cdf(399890000, 4e8)", 1.89660149625347e-08),  # ppois
        ("poisson_pmf(400110000, 4e8)", 5.39160878684346e-12),  # dpois
        ("poisson_ppf(1e-9, 4e8)", 399880050.0),  # qpois
        ("gamma_cdf(3.999e8, 4e8)", 2.86057388721899e-07),  # pgamma
        ("gamma_pdf(4.001e8, 4e8)", 7.44723565874201e-11),  # dgamma
        ("gamma_ppf(1e-9, 4e8)", 399880055.517355),  # qgamma
        ("chi2_cdf(7.998e8, 8e8)", 2.86057388721899e-07),  # pchisq
        ("chi2_ppf(1e-9, 8e8)", 799760111.03471),  # qchisq
        ("beta_ppf(1e-100, 3, 20)", 4.01938640946979e-35),  # qbeta
        ("binom_pmf(3e8 + 1e4, 1e9, 0.3)", 2.16966903441563e-05),  # dbinom
        ("binom_ppf(1e-9, 1e13, 0.3)", 2999991308354.0),  # qbinom
        ("f_pdf(1.001, 4e8, 4e8)", 8.08067486687234e-19),  # df
        ("t_cdf(-1e199, 0.5)", 1.01414553014664e-100),  # pt
        ("binom_pmf(49008::DECIMAL(38, 18), 100000, 0.5)", 7.14483703e-12),  # dbinom, to nine digits
    ],
)
def test_large_parameters_agree_with_r(con, call, expected):
    assert_close(one(con, call, ""), expected, rel=1e-9 if "DECIMAL" in call else 1e-10)


def test_the_ends_of_double(con):
    calls = "beta_pdf(0, 1, 1e-310), binom_pmf(0, 1e9, 1e-305), beta_pdf(1e-320, 0.5, 2), binom_ppf(0.3, 1e17, 0.3)"
    expected = [1e-310, 1.0, 0.75 / math.sqrt(1e-320), 3e16 + stats.norm.ppf(0.3) * math.sqrt(2.1e16)]
    assert_close(one(con, f"[{calls}]", ""), expected, rel=1e-12)


def test_a_discrete_quantile_at_a_step_means_what_was_typed(con):
    assert one(con, "[binom_ppf(0.9, 1, 0.1), binom_ppf(0.81, 2, 0.1), binom_ppf(0.49, 2, 0.3)]", "") == [0, 0, 0]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS, ids=lambda distribution: distribution.name)
def test_no_accepted_argument_hangs_or_leaves_the_range(con, distribution):
    extremes = [-1e300, 0, 5e-324, 1e-305, 1e-20, 0.3, 1, 7, 1e9, 9e18, 1.7e308, np.inf]
    parameters = [[value for value in extremes if value in each.domain] for each in distribution.parameters]
    for method in ("pmf" if distribution.discrete else "pdf", "cdf", "sf", "ppf"):
        values = [value for value in extremes if method != "ppf" or 0 <= value <= 1]
        rows = np.array(list(itertools.product(values, *parameters)))
        rows = rows[rows[:, 1] < rows[:, 2]] if distribution.name == "uniform" else rows
        load(con, **{f"c{k}": column for k, column in enumerate(rows.T)})
        found = np.array(each(con, f"{distribution.name}_{method}(*COLUMNS(*))"), float)
        assert np.isnan(found).mean() < 0.5
        assert method == "ppf" or not ((found < 0) | (found > (np.inf if method == "pdf" else 1))).any()
