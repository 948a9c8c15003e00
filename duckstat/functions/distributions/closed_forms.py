"""The distribution functions that are compiled: those so cheap that a call of `scipy.stats` would cost several times
the arithmetic, and those that it gets wrong for extreme parameters.

At the edges they give what SciPy gives, NaN included. All the others are left to it.
"""

import math

from duckstat.declare import inlined
from duckstat.functions.distributions.large_parameters import (
    beta_quantile,
    gamma_density,
    gamma_quantile,
    gamma_tail,
    log_beta_kernel,
    log_binomial,
    log_poisson,
)
from duckstat.runtime.intrinsics import scipy_special

_ndtri = scipy_special("ndtri", 1)
_poch = scipy_special("poch", 2)
_betainc = scipy_special("betainc", 3)
_betaincc = scipy_special("betaincc", 3)
_fdtr = scipy_special("fdtr", 3)
_fdtrc = scipy_special("fdtrc", 3)
NAN = math.nan
INF = math.inf


@inlined
def _over(x: float, scale: float) -> float:
    return x / scale if scale > 0 else NAN


@inlined
def _zero(unless_missing: float) -> float:
    return NAN if math.isnan(unless_missing) else 0.0


@inlined
def _normal_density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


@inlined
def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@inlined
def _log_z(x: float, meanlog: float, sdlog: float) -> float:
    return _over((-INF if x < 0 else math.log(x)) - meanlog, sdlog)


@inlined
def _gamma_density(x: float, shape: float, scale: float) -> float:
    z = _over(x, scale) if shape > 0 else NAN
    return gamma_density(z, shape) / scale if 0 <= z < INF else _zero(z)


@inlined
def _from_zero(x: float, shape: float) -> float:
    return NAN if not shape > 0 else 0.0 if x < 0 else x


@inlined
def _clip(share: float) -> float:
    return 0.0 if share < 0 else 1.0 if share > 1 else share


def norm_pdf(x: float, mean: float, sd: float) -> float:
    return _normal_density(_over(x - mean, sd)) / sd


def norm_cdf(x: float, mean: float, sd: float) -> float:
    return _normal_tail(_over(mean - x, sd))


def norm_sf(x: float, mean: float, sd: float) -> float:
    return _normal_tail(_over(x - mean, sd))


def norm_ppf(q: float, mean: float, sd: float) -> float:
    return mean + sd * _ndtri(q, 0) if sd > 0 else NAN


def lognorm_pdf(x: float, meanlog: float, sdlog: float) -> float:
    density = _normal_density(_log_z(x, meanlog, sdlog))
    return density / (x * sdlog) if density else 0.0


def lognorm_cdf(x: float, meanlog: float, sdlog: float) -> float:
    return _normal_tail(-_log_z(x, meanlog, sdlog))


def lognorm_sf(x: float, meanlog: float, sdlog: float) -> float:
    return _normal_tail(_log_z(x, meanlog, sdlog))


def lognorm_ppf(q: float, meanlog: float, sdlog: float) -> float:
    return math.exp(meanlog + sdlog * _ndtri(q, 0)) if sdlog > 0 else NAN


def expon_pdf(x: float, scale: float) -> float:
    return _over(0.0 if x < 0 else math.exp(-x / scale), scale)


def expon_cdf(x: float, scale: float) -> float:
    return _clip(-math.expm1(_over(-x, scale)))


def expon_sf(x: float, scale: float) -> float:
    return _clip(math.exp(_over(-x, scale)))


def expon_ppf(q: float, scale: float) -> float:
    return -math.log1p(-q) * scale if scale > 0 else NAN


def uniform_pdf(x: float, low: float, high: float) -> float:
    return _over(1.0 if low <= x <= high else _zero(x), high - low)


def uniform_cdf(x: float, low: float, high: float) -> float:
    return _clip(_over(x - low, high - low))


def uniform_sf(x: float, low: float, high: float) -> float:
    return _clip(_over(high - x, high - low))


def uniform_ppf(q: float, low: float, high: float) -> float:
    return low + q * (high - low) if high > low else NAN


def t_pdf(x: float, df: float) -> float:
    if df == INF:
        return _normal_density(x)
    log_base = math.log1p(x * x / df) if abs(x) < 1e150 else 2 * math.log(abs(x)) - math.log(df)
    return _over(_poch(df / 2, 0.5, 0), math.sqrt(df) * math.sqrt(math.pi)) * math.exp(-(df + 1) / 2 * log_base)


def chi2_pdf(x: float, df: float) -> float:
    return _gamma_density(x, df / 2, 2.0)


def gamma_pdf(x: float, shape: float, scale: float) -> float:
    return _gamma_density(x, shape, scale)


@inlined
def _beta_density_at_0(a: float, b: float) -> float:
    return INF if a < 1 else b if a == 1 else 0.0


def beta_pdf(x: float, a: float, b: float) -> float:
    if not (a > 0 and b > 0):
        return NAN
    if x == 0 or x == 1:
        return _beta_density_at_0(a, b) if x == 0 else _beta_density_at_0(b, a)
    return math.exp(log_beta_kernel(x, 1 - x, a, b) - math.log(x) - math.log1p(-x)) if 0 < x < 1 else _zero(x)


def f_pdf(x: float, df: float, df_resid: float) -> float:
    a = df / 2
    b = df_resid / 2
    if not (a > 0 and b > 0):
        return NAN
    if x == 0:
        return _beta_density_at_0(a, 1.0)
    odds = x * (a / b)
    return (
        math.exp(log_beta_kernel(odds / (1 + odds), 1 / (1 + odds), a, b) - math.log(x)) if 0 < odds < INF else _zero(x)
    )


def beta_ppf(q: float, a: float, b: float) -> float:
    return beta_quantile(q, 1 - q, a, b) if a > 0 and b > 0 and q == q else NAN


def f_ppf(q: float, df: float, df_resid: float) -> float:
    a = df / 2
    b = df_resid / 2
    if not (a > 0 and b > 0 and q == q):
        return NAN
    share = beta_quantile(q, 1 - q, a, b)
    rest = 1 - share if share < 0.99 else beta_quantile(1 - q, q, b, a)
    return b / a * share / rest


def binom_pmf(k: float, n: float, p: float) -> float:
    return math.exp(log_binomial(k, n - k, p, 1 - p)) if 0 <= k <= n and k % 1 == 0 and p == p else _zero(k + n + p)


def poisson_pmf(k: float, mean: float) -> float:
    return math.exp(log_poisson(k, mean)) if k >= 0 and k % 1 == 0 and mean >= 0 else _zero(k + mean)


def gamma_cdf(x: float, shape: float, scale: float) -> float:
    return gamma_tail(_from_zero(_over(x, scale), shape), shape, False)


def gamma_sf(x: float, shape: float, scale: float) -> float:
    return gamma_tail(_from_zero(_over(x, scale), shape), shape, True)


def gamma_ppf(q: float, shape: float, scale: float) -> float:
    return gamma_quantile(q, shape) * scale if shape > 0 and scale > 0 else NAN


def chi2_cdf(x: float, df: float) -> float:
    return gamma_tail(_from_zero(x / 2, df), df / 2, False)


def chi2_sf(x: float, df: float) -> float:
    return gamma_tail(_from_zero(x / 2, df), df / 2, True)


def chi2_ppf(q: float, df: float) -> float:
    return 2 * gamma_quantile(q, df / 2) if df > 0 else NAN


@inlined
def _poisson_tail(k: float, mean: float, upper: bool) -> float:
    if 0 <= k < INF:
        return gamma_tail(mean, k // 1 + 1, not upper)
    return (1.0 if upper == (k < 0) else 0.0) + _zero(k + mean)


def poisson_cdf(k: float, mean: float) -> float:
    return _poisson_tail(k, mean, False)


def poisson_sf(k: float, mean: float) -> float:
    return _poisson_tail(k, mean, True)


def f_cdf(x: float, df: float, df_resid: float) -> float:
    return _fdtr(df, df_resid, _from_zero(x, df * df_resid), 0)


def f_sf(x: float, df: float, df_resid: float) -> float:
    return _fdtrc(df, df_resid, _from_zero(x, df * df_resid), 0)


def beta_cdf(x: float, a: float, b: float) -> float:
    return _betainc(a, b, _from_zero(_clip(x), a * b), 0)


@inlined
def _binom_tail(k: float, n: float, p: float, upper: bool) -> float:
    if not 0 <= k < n:
        return (1.0 if upper == (k < 0) else 0.0) + _zero(k + n + p)
    if upper:
        return _betainc(k // 1 + 1, n - k // 1, p, 0)
    if n < 1000 * (1 - p):  # rounding 1 - p then costs few digits, and this form is several times quicker
        return _betainc(n - k // 1, k // 1 + 1, 1 - p, 0)
    return _betaincc(k // 1 + 1, n - k // 1, p, 0)


def binom_cdf(k: float, n: float, p: float) -> float:
    return _binom_tail(k, n, p, False)


def binom_sf(k: float, n: float, p: float) -> float:
    return _binom_tail(k, n, p, True)


@inlined
def _reaches(k: float, q: float, n: float, parameter: float) -> bool:
    """Whether the cdf at k is q or more, but for rounding. An infinite n stands for Poisson's distribution."""
    upper = q > 0.5
    tail = _poisson_tail(k, parameter, upper) if n == INF else _binom_tail(k, n, parameter, upper)
    return not (tail > (1 - q) * (1 + 1e-14) + 1e-16 if upper else tail < q * (1 - 1e-14))


@inlined
def _least_count(q: float, n: float, parameter: float, mean: float, sd: float) -> float:
    """Bracket the quantile in doubling steps from the normal one, and then bisect."""
    if math.isnan(q + n + parameter):
        return NAN
    if q == 0 or q == 1:
        return -1.0 if q == 0 else n
    too_few = enough = min(max(mean + sd * _ndtri(q, 0), 0.0) // 1, n)
    step = 1.0
    while not _reaches(enough, q, n, parameter):
        too_few = enough
        enough = enough + step
        step = 2 * step
    while too_few >= 0 and _reaches(too_few, q, n, parameter):
        enough = too_few
        too_few = too_few - step
        step = 2 * step
    while True:
        middle = (too_few / 2 + enough / 2) // 1
        if not too_few < middle < enough:
            return enough
        if _reaches(middle, q, n, parameter):
            enough = middle
        else:
            too_few = middle


def binom_ppf(q: float, n: float, p: float) -> float:
    return _least_count(q, n, p, n * p, math.sqrt(n * p * (1 - p)))


def poisson_ppf(q: float, mean: float) -> float:
    return _least_count(q, INF, mean, mean, math.sqrt(mean))
