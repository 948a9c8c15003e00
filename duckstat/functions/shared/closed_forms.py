"""The distribution functions so cheap that a call of `scipy.stats` would cost several times the arithmetic.

They are compiled, and give what SciPy gives, NaN included. All the others are left to it.
"""

import math

from duckstat.engine.jit import inner
from duckstat.engine.native import scipy_special

_ndtri, _poch, _betaln = scipy_special("ndtri", 1), scipy_special("poch", 2), scipy_special("betaln", 2)
_gammainc, _gammaincc, _betainc = (
    scipy_special("gammainc", 2),
    scipy_special("gammaincc", 2),
    scipy_special("betainc", 3),
)
_fdtr, _fdtrc = scipy_special("fdtr", 3), scipy_special("fdtrc", 3)
NAN, INF = math.nan, math.inf


@inner
def _over(x: float, scale: float) -> float:
    return x / scale if scale > 0 else NAN


@inner
def _zero(unless_missing: float) -> float:
    return NAN if math.isnan(unless_missing) else 0.0


@inner
def _xlogy(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * math.log(y)


@inner
def _normal_density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


@inner
def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@inner
def _log_z(x: float, meanlog: float, sdlog: float) -> float:
    return _over((-INF if x < 0 else math.log(x)) - meanlog, sdlog)


@inner
def _gamma_density(x: float, shape: float, scale: float) -> float:
    z = _over(x, scale) if shape > 0 else NAN
    return math.exp(_xlogy(shape - 1, z) - z - math.lgamma(shape)) / scale if 0 <= z < INF else _zero(z)


@inner
def _from_zero(x: float, shape: float) -> float:
    return NAN if not shape > 0 else 0.0 if x < 0 else x


@inner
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
    return _over(_poch(df / 2, 0.5, 0), math.sqrt(df * math.pi)) * math.exp(-(df + 1) / 2 * math.log1p(x * x / df))


def chi2_pdf(x: float, df: float) -> float:
    return _gamma_density(x, df / 2, 2.0)


def gamma_pdf(x: float, shape: float, scale: float) -> float:
    return _gamma_density(x, shape, scale)


def f_pdf(x: float, df: float, df_resid: float) -> float:
    a, b = df / 2, df_resid / 2
    z = x * a / b if a > 0 and b > 0 else NAN
    return a / b * math.exp(_xlogy(a - 1, z) - (a + b) * math.log1p(z) - _betaln(a, b, 0)) if 0 <= z < INF else _zero(z)


def poisson_pmf(k: float, mean: float) -> float:
    if k >= 0 and k % 1 == 0 and mean >= 0:
        return math.exp(_xlogy(k, mean) - math.lgamma(k + 1) - mean)
    return _zero(k + mean)


def gamma_cdf(x: float, shape: float, scale: float) -> float:
    return _gammainc(shape, _from_zero(_over(x, scale), shape), 0)


def gamma_sf(x: float, shape: float, scale: float) -> float:
    return _gammaincc(shape, _from_zero(_over(x, scale), shape), 0)


def chi2_cdf(x: float, df: float) -> float:
    return _gammainc(df / 2, _from_zero(x / 2, df), 0)


def chi2_sf(x: float, df: float) -> float:
    return _gammaincc(df / 2, _from_zero(x / 2, df), 0)


def f_cdf(x: float, df: float, df_resid: float) -> float:
    return _fdtr(df, df_resid, _from_zero(x, df * df_resid), 0)


def f_sf(x: float, df: float, df_resid: float) -> float:
    return _fdtrc(df, df_resid, _from_zero(x, df * df_resid), 0)


def beta_cdf(x: float, a: float, b: float) -> float:
    return _betainc(a, b, _from_zero(_clip(x), a * b), 0)


def binom_sf(k: float, n: float, p: float) -> float:
    return _betainc(k // 1 + 1, n - k // 1, p, 0) if 0 <= k < n else (1.0 if k < 0 else 0.0) + _zero(k + n + p)
