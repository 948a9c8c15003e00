"""Reconciliation

Forecasts of totals and of their parts, made to add up.
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    DOUBLE,
    NOT_NEGATIVE,
    VARCHAR,
    Column,
    Columns,
    Fields,
    Label,
    List,
    Lists,
    Number,
    Samples,
    Struct,
    Values,
    WrongCall,
    aggregate,
    check_interrupt,
    spell,
)
from duckstat.declare.lookups import exact_lookup
from duckstat.declare.matching import level_codes
from duckstat.declare.transforms import transform_by_key
from duckstat.modelling import Fit, Scorer, Stored, applies_fit
from duckstat.numerics.libraries import scipy
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows

ESTIMATE = Number("estimate", doc="A forecast.")
KEYS = Columns("keys", labels="all", doc="A STRUCT of the columns that tell the series apart. NULL marks a total.")
VARIANCE = Number(
    "variance", None, domain=NOT_NEGATIVE, doc="Of the forecast's error. By default, the number of series in it."
)
KEY = Label("key", doc="The keys as text.")
_UNKNOWN = 1e6  # the variance of a missing forecast, as a multiple of the largest
_CERTAIN = 1e-12  # the least variance, as a share of the largest
_MOST_ROUNDS = 50


def _sums(keys: np.ndarray, is_part: np.ndarray) -> "scipy.sparse.csr_array":
    """A row for each series, with a 1 for each finest series that a total has. `keys` are codes, with 0 for NULL."""
    parts = keys[is_part]
    patterns, pattern_of = distinct_rows((keys > 0).astype(np.int64))
    rows = [np.empty(0, np.int64)]
    columns = [np.empty(0, np.int64)]
    for pattern in np.unique(pattern_of[~is_part]):
        check_interrupt()
        totals = np.flatnonzero((pattern_of == pattern) & ~is_part)
        distinct, which = distinct_rows(np.vstack([keys[totals], parts * patterns[pattern]]))
        total_of = np.full(len(distinct), -1)
        total_of[which[: len(totals)]] = totals
        own = total_of[which[len(totals) :]]
        rows.append(own[own >= 0])
        columns.append(np.flatnonzero(own >= 0))
    places = np.concatenate(rows), np.concatenate(columns)
    return scipy.sparse.csr_array((np.ones(len(places[0])), places), shape=(len(keys), len(parts)))


def _finest(keys: np.ndarray, texts: pa.Array) -> tuple[np.ndarray, "scipy.sparse.csr_array"]:
    """Which series have no others within them, and the `_sums` of those. A branch of a hierarchy may end early."""
    depths = np.count_nonzero(keys, axis=1)
    is_part = depths == np.count_nonzero(keys.any(axis=0))
    if not is_part.any():
        raise WrongCall("no row has all the keys, so nothing adds up. Add the finest to the GROUPING SETS.")
    while True:
        sums = _sums(keys, is_part)
        is_empty = ~is_part & (sums.sum(axis=1) == 0)
        if not is_empty.any():
            return is_part, sums
        patterns = distinct_rows((keys > 0).astype(np.int64))[0]
        shared = patterns @ patterns.T
        if (shared < np.minimum.outer(shared.diagonal(), shared.diagonal())).any():  # as in a CUBE
            raise WrongCall(
                f"the total {spell(texts[int(is_empty.argmax())])} has no row with all the keys within it. Add those "
                "rows, even with a NULL estimate."
            )
        is_part |= is_empty & (depths == depths[is_empty].max())


def _nearest(
    sums: "scipy.sparse.csr_array",
    totals: np.ndarray,
    total_variances: np.ndarray,
    parts: np.ndarray,
    part_variances: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """The parts by weighted least squares, each at or above its `lowest`, which is 0 or minus infinity.

    It is Newton's method on the totals' multipliers, in which the parts that are held at 0 change from round to round.
    """
    is_free = np.ones(len(parts), bool)
    multipliers = np.zeros(len(totals))
    for _ in range(_MOST_ROUNDS):
        free = part_variances * is_free

        def multiply(values: np.ndarray, free: np.ndarray = free) -> np.ndarray:
            check_interrupt()
            return sums @ (free * (values @ sums)) + total_variances * values

        matrix = scipy.sparse.linalg.LinearOperator((len(totals), len(totals)), multiply, dtype=float)
        rough_inverse = scipy.sparse.diags_array(1 / (sums @ free + total_variances))
        excess = sums @ (parts * is_free) - totals
        multipliers, _ = scipy.sparse.linalg.cg(matrix, excess, multipliers, rtol=1e-14, maxiter=5000, M=rough_inverse)
        moved = parts - part_variances * (multipliers @ sums)
        was_free = is_free
        is_free = moved >= lowest
        if np.array_equal(is_free, was_free):
            break
    return np.maximum(moved, lowest)


def _reconciled(estimates: np.ndarray, variances: np.ndarray | None, keys: np.ndarray, texts: pa.Array) -> np.ndarray:
    is_part, sums = _finest(keys, texts)
    sizes = sums.sum(axis=1)
    variances = np.maximum(sizes, 1) if variances is None else variances
    is_known = ~np.isnan(estimates + variances)
    if not is_known.any() or np.isinf(estimates + variances).any():
        return np.full(len(estimates), np.nan)

    unit = np.abs(estimates[is_known]).max() or 1.0
    y = np.where(is_known, estimates / unit, 0)
    variances = np.where(is_known, np.maximum(variances / (variances[is_known].max() or 1), _CERTAIN), _UNKNOWN)
    totals = np.flatnonzero(is_known & (sizes > 0))
    may_be_negative = np.where(is_known, y < 0, y.min() < 0)
    lowest = np.where(may_be_negative[is_part], -np.inf, 0)
    parts = unit * _nearest(sums[totals], y[totals], variances[totals], y[is_part], variances[is_part], lowest)
    found = sums @ parts
    found[is_part] = parts
    return np.where(is_known, found, np.nan)


@aggregate(
    KEY, ESTIMATE, KEYS, VARIANCE,
    state=Values(KEY, ESTIMATE, KEYS, VARIANCE, requires=[KEY]),
    returns=Struct(keys=List(VARCHAR), estimates=List(DOUBLE)),
)  # fmt: skip
def duckstat_reconcile_fit(
    samples: Samples, key: list[Column], estimate: list[Column], keys: list[Column], variance: list[Column]
) -> Fields:
    """The reconciled estimate for each key."""
    texts = key[0].decode(samples.values_of(key[0]))
    codes = np.array(
        [np.unique(np.nan_to_num(samples.values_of(each), nan=-np.inf), return_inverse=True)[1] for each in keys]
    ).T
    codes += [not np.isnan(samples.values_of(each)).any() for each in keys]  # so that only NULL is 0
    found = np.empty(len(codes))
    starts = Segments(samples.n).starts
    for group in np.flatnonzero(samples.n):
        rows = slice(starts[group], starts[group + 1])
        _refuse_repeats(codes[rows], texts[rows])
        variances = samples.values_of(variance[0])[rows] if variance else None
        found[rows] = _reconciled(samples.values_of(estimate[0])[rows], variances, codes[rows], texts[rows])
    return {"keys": Lists(samples.n, texts), "estimates": Lists(samples.n, found)}


def _refuse_repeats(codes: np.ndarray, texts: pa.Array) -> None:
    _, which = distinct_rows(codes)
    if (is_repeated := np.bincount(which)[which] > 1).any():
        raise WrongCall(
            f"keys is {spell(texts[int(is_repeated.argmax())])} in two rows. Use OVER (PARTITION BY time). If a key "
            "is NULL in the data, replace that with coalesce before the ROLLUP, since NULL marks a total."
        )


@applies_fit(KEY, Fit("fit", made_by="reconcile", fields=("keys", "estimates"), takes_handle=True), returns=DOUBLE)
def duckstat_reconcile(fit: Stored, key: list[Column]) -> Scorer:
    """A key's estimate."""
    keys = fit.labels("keys")
    return exact_lookup(key[0], level_codes(key[0], keys), fit.vector("estimates", len(keys), gaps=True))


@transform_by_key(duckstat_reconcile_fit, "duckstat_reconcile", key=KEYS)
def reconcile() -> None:
    """Moves forecasts from `ROLLUP`, `CUBE` or `GROUPING SETS` as little as it can, so that they add up.

    Use it `OVER (PARTITION BY time)`. It is weighted least squares. A finest series that was not below 0 does not
    become so, and so neither does a total of such series. A row that lacks its forecast or its variance gives NULL, and
    takes up what the others leave of its totals. Every series needs a row in each partition.

    Example:
        SELECT shop, reconcile(estimate, struct_pack(shop)) OVER ()
        FROM (VALUES ('north', 40), ('south', 50), (NULL, 102)) t(shop, estimate)
    """
