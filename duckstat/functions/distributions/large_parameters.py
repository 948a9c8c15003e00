"""The gamma and beta families, in forms that keep their digits however large the parameters are."""

import math

from duckstat.declare import inlined
from duckstat.runtime.intrinsics import scipy_special

_gammainc = scipy_special("gammainc", 2)
_gammaincc = scipy_special("gammaincc", 2)
_gammaincinv = scipy_special("gammaincinv", 2)
_betainc = scipy_special("betainc", 3)
_betaincc = scipy_special("betaincc", 3)
_betaincinv = scipy_special("betaincinv", 3)
_LARGE_SHAPE = 5e4  # from here on, SciPy cuts its series short in the tails


@inlined
def _deviance(k: float, mean: float) -> float:
    """k·ln(k / mean) + mean - k, by a series where those terms would cancel."""
    ratio = (k / 2 - mean / 2) / (k / 2 + mean / 2)
    if not abs(ratio) < 0.1:
        return k * (math.log(k / mean) if 1e-300 < k / mean < 1e300 else math.log(k) - math.log(mean)) + mean - k
    series = 0.0
    for power in range(19, 1, -2):
        series = (series + 1 / power) * ratio**2
    return (k - mean) * ratio + 2 * ratio * k * series


@inlined
def log_poisson(k: float, mean: float) -> float:
    """The logarithm of mean^k·exp(-mean) / k!, for any k above -1 (Loader, 2000)."""
    if k == 0:
        return -mean
    if k < 15:
        return k * math.log(mean) - mean - math.lgamma(k + 1)
    square = k * k
    stirling = (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - 1 / 1188 / square) / square) / square) / square) / k
    return -stirling - _deviance(k, mean) - (math.log(2 * math.pi) + math.log(k)) / 2


@inlined
def log_binomial(successes: float, failures: float, p: float, q: float) -> float:
    """The logarithm of the chance of so many of each, where q is 1 - p. They need not be whole."""
    n = successes + failures
    return log_poisson(successes, n * p) + log_poisson(failures, n * q) - log_poisson(n, n)


@inlined
def gamma_density(x: float, shape: float) -> float:
    if shape < 1:  # shape - 1 would round its digits away
        return math.exp((shape - 1) * math.log(x) - x - math.lgamma(shape))
    return math.exp(log_poisson(shape - 1, x))


@inlined
def log_beta_kernel(x: float, rest: float, a: float, b: float) -> float:
    """The logarithm of x^a·rest^b / B(a, b), where rest is 1 - x."""
    if max(a, b) < 15:
        return a * math.log(x) + b * math.log(rest) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return log_binomial(a, b, x, rest) + math.log(a) + math.log(b) - math.log(a + b)


@inlined
def gamma_tail(x: float, shape: float, upper: bool) -> float:
    """P(X > x) or P(X ≤ x). Far from a large mean it is Temme's (1979) expansion, to its second term."""
    if not (shape > _LARGE_SHAPE and 4 * math.sqrt(shape) < abs(x - shape) < math.inf):
        tail = _gammaincc(shape, x, 0) if upper else _gammainc(shape, x, 0)
        return 0.0 if tail < 0 else 1.0 if tail > 1 else tail  # which a tiny shape may pass by rounding
    deviance = _deviance(shape, x)
    mu = (x - shape) / shape
    eta = math.copysign(math.sqrt(2 * (deviance / shape)), mu)
    series = 1 / mu - 1 / eta + (1 / eta**3 - 1 / mu**3 - 1 / mu**2 - 1 / (12 * mu)) / shape
    correction = math.exp(-deviance) / math.sqrt(2 * math.pi) / math.sqrt(shape) * series
    beyond = max(math.erfc(math.sqrt(deviance)) / 2 + (correction if mu > 0 else -correction), 0.0)
    return beyond if upper == (mu > 0) else 1 - beyond


@inlined
def gamma_quantile(q: float, shape: float) -> float:
    """SciPy's, and for a large shape, Newton's steps on the logarithm of the smaller tail."""
    x = _gammaincinv(shape, q, 0)
    if shape > _LARGE_SHAPE and 0 < q < 1:
        upper = q > 0.5
        for _ in range(5):
            tail = gamma_tail(x, shape, upper)
            step = math.log(tail / (1 - q if upper else q)) * tail / gamma_density(x, shape)
            if math.isfinite(step):
                x += step if upper else -step
    return x


@inlined
def _beta_excess(x: float, q: float, rest: float, a: float, b: float) -> float:
    """How far the cdf at x lies above q, as a share of the smaller tail."""
    return _betainc(a, b, x, 0) / q - 1 if q <= 0.5 else 1 - _betaincc(a, b, x, 0) / rest


@inlined
def beta_quantile(q: float, rest: float, a: float, b: float) -> float:
    """`rest` is 1 - q. SciPy's search sometimes stops far off, so its answer is checked, or found by bisection."""
    if q == 0 or rest == 0:
        return q
    guess = _betaincinv(a, b, q, 0)
    if abs(_beta_excess(guess, q, rest, a, b)) < 1e-11:
        return guess
    low = 5e-324
    high = 1.0
    for _ in range(64):
        middle = math.sqrt(low) * math.sqrt(high) if high > 2 * low else (low + high) / 2
        excess = _beta_excess(middle, q, rest, a, b)
        if math.isnan(excess):
            return math.nan
        low, high = (middle, high) if excess < 0 else (low, middle)
    return high if high > 1e-320 else 0.0
