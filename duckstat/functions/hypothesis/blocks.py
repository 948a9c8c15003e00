"""Paired and stratified tests

Compare within the same subjects, or within strata, so that differences between those do not count. For rows that are
already counts, pass `weight`.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import shared_codes
from duckstat.declare import (
    ALTERNATIVE,
    CONFIDENCE,
    UNLIMITED,
    WEIGHT,
    Cells,
    Column,
    Count,
    Factor,
    Fields,
    Flag,
    Label,
    PerLabel,
    Samples,
    Struct,
    Values,
    WrongCall,
    X,
    aggregate,
    interruptible,
    spell,
)
from duckstat.functions.hypothesis.categories import A, B, require_two_sided
from duckstat.numerics.inference import bounded, chi2_result, p_value, ratio, t_critical, tail_share
from duckstat.numerics.libraries import scipy
from duckstat.numerics.segments import Segments

FIRST = A.but(doc="A subject's first label.")
SECOND = B.but(doc="The same subject's second label.")
CORRECTION = Flag("correction", True, doc="Whether to correct for continuity, if there are two labels.")
STRATUM = Label("stratum", sample="{flag}", doc="What a and b are compared within, such as the country or the week.")
TREATMENT = Label("treatment", sample="{row} % 3", doc="The label of what is compared.")
BLOCK = Label("block", sample="{row} // 3", doc="The subject or block, which has one row for each treatment.")
_MOST_CELLS = 1000  # in one stratum's table


def _check_alike(a: list[Column], b: list[Column]) -> None:
    types = a[0].type, b[0].type
    if types[0].arrow != types[1].arrow and not all(each.is_number for each in types):
        raise WrongCall(f"b is {types[1]}, but must be of the type of a, {types[0]}. Cast one of them.")


def _refuse_other_spellings(a: set[str], b: set[str]) -> None:
    only_in_a = {label.strip().lower(): label for label in a - b}
    for label in sorted(b - a):
        if (other := only_in_a.get(label.strip().lower())) is not None:
            raise WrongCall(f"b has the label {spell(label)}, but a spells it {spell(other)}. Spell them alike.")


def _comparable_codes(a: Factor, b: Factor) -> tuple[np.ndarray, np.ndarray]:
    if pa.types.is_large_string(a.levels.type) or pa.types.is_string(a.levels.type):
        _refuse_other_spellings(set(a.levels.to_pylist()), set(b.levels.to_pylist()))
    if a.levels.type != b.levels.type:
        a, b = (replace(each, levels=each.levels.cast(pa.float64(), safe=False)) for each in (a, b))
    return shared_codes(a, b)


@aggregate(
    FIRST, SECOND, CORRECTION, WEIGHT,
    state=PerLabel(FIRST, SECOND, keep=Count(weight=WEIGHT)),
    returns=Struct("statistic df p_value n"),
    check=_check_alike,
)  # fmt: skip
def mcnemar(table: Cells[np.ndarray], correction: bool) -> Fields:
    """McNemar's test of whether subjects change their label in one direction more often than in the other.

    With more than two labels it is Bowker's test of symmetry, in which a pair of labels that no one moved between has
    no degree of freedom.

    Example:
        SELECT mcnemar(before, after, weight := voters)
        FROM (VALUES ('yes', 'yes', 794), ('yes', 'no', 150), ('no', 'yes', 86), ('no', 'no', 570))
            t(before, after, voters)
    """
    table = table.where(table.states > 0)
    a, b = _comparable_codes(*table.factors)
    groups = len(table.sizes)
    used = np.unique(np.column_stack([np.tile(table.group, 2), np.concatenate([a, b])]), axis=0)
    continuity = np.where(correction & (np.bincount(used[:, 0], minlength=groups) == 2), 1, 0)

    moves = np.column_stack([table.group, np.minimum(a, b), np.maximum(a, b)])[a != b]
    pairs, which = np.unique(moves, axis=0, return_inverse=True)
    counts = table.states[a != b]
    group = pairs[:, 0]
    gaps = np.abs(np.bincount(which, np.where(a < b, 1, -1)[a != b] * counts))
    gaps = np.maximum(gaps - continuity[group], 0)
    statistic = np.bincount(group, gaps**2 / np.bincount(which, counts), groups)
    return chi2_result(statistic, np.bincount(group, minlength=groups)) | {"n": np.round(table.sums(table.states))}


def _strata(places: tuple[np.ndarray, ...], counts: np.ndarray) -> np.ndarray:
    """A table for each stratum of more than one row, from each cell's stratum, row and column."""
    strata, rows, columns = (each.max() + 1 for each in places)
    if rows * columns > _MOST_CELLS:
        raise WrongCall(
            f"a and b make a table of {rows:,} × {columns:,}, but the limit is {_MOST_CELLS:,} cells. "
            "The stratum comes third."
        )
    tables = np.zeros((strata, rows, columns))
    tables[places] = counts
    return tables[tables.sum(axis=(1, 2)) > 1]


def _general_association(tables: np.ndarray) -> tuple[float, int]:
    """Cochran, Mantel and Haenszel's statistic, and its degrees of freedom."""
    n = tables.sum(axis=(1, 2))[:, None, None]
    shares = [(tables / n).sum(axis=other)[:, :-1] for other in (2, 1)]
    excess = np.sum(tables[:, :-1, :-1] - n * shares[0][:, :, None] * shares[1][:, None, :], axis=0).ravel()
    of_rows, of_columns = (each[:, :, None] * (np.eye(each.shape[1]) - each[:, None, :]) for each in shares)
    covariance = np.einsum("sik,sjl->ijkl", of_rows * n * (n / (n - 1)), of_columns, optimize=True)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance.reshape(len(excess), len(excess)))
    is_free = eigenvalues > 1e-12 * eigenvalues[-1]
    return np.sum((excess @ eigenvectors)[is_free] ** 2 / eigenvalues[is_free]), int(is_free.sum())


def _two_by_two(tables: np.ndarray, groups: Segments, correction: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """z, the common odds ratio, and the standard error of its logarithm (Robins, Breslow and Greenland, 1986).

    `tables` has a row of four counts for each stratum.
    """
    n = tables.sum(axis=1)
    groups = groups.where(n > 1)
    a, b, c, d = tables[n > 1].T / n[n > 1]
    n = n[n > 1]
    total = groups.sums
    excess = total(n * (a * d - b * c))
    variance = total((a + b) * (c + d) * (a + c) * (b + d) * n * (n / (n - 1)))
    if correction:
        excess -= np.where(np.abs(excess) >= 0.5, np.sign(excess) / 2, 0)
    r = n * a * d
    s = n * b * c
    log_variance = (
        total((a + d) * r) / total(r) ** 2
        + total((a + d) * s + (b + c) * r) / (total(r) * total(s))
        + total((b + c) * s) / total(s) ** 2
    ) / 2
    return ratio(excess, np.sqrt(variance)), total(r) / total(s), np.sqrt(log_variance)


@aggregate(
    A, B, STRATUM, CORRECTION, ALTERNATIVE, CONFIDENCE, WEIGHT,
    state=PerLabel(STRATUM, A, B, keep=Count(weight=WEIGHT), most=UNLIMITED),
    returns=Struct("statistic df p_value estimate ci_low ci_high n"),
)  # fmt: skip
def mantel_haenszel(cells: Cells[np.ndarray], correction: bool, alternative: str, confidence: float) -> Fields:
    """The Cochran-Mantel-Haenszel test of whether a and b are related within strata. A stratum of one row adds nothing.

    With two labels each, the estimate is the common odds ratio: above 1, the second label of a goes with the second of
    b. A larger table has no estimate, and no one-sided test.

    Example:
        SELECT mantel_haenszel(i % 2, i % 5 + i % 2 + i // 100 > 3, i // 100) FROM range(300) t(i)
    """
    cells = cells.where(cells.states > 0).baseline_first()
    groups = Segments(cells.sizes)
    (strata, depths), (rows, heights), (columns, widths) = (groups.numbered(each.codes) for each in cells.factors)
    is_two_by_two = (heights == 2) & (widths == 2)
    own = is_two_by_two[cells.group]
    of_strata = Segments(depths * is_two_by_two)
    tables = np.zeros((of_strata.starts[-1], 4))
    tables[(of_strata.starts[cells.group] + strata)[own], (2 * rows + columns)[own]] = cells.states[own]
    z, odds_ratio, error = _two_by_two(tables, of_strata, correction)
    statistic = z**2
    df = 1.0 * of_strata.any(tables.sum(axis=1) > 1)

    for group in interruptible(np.flatnonzero((heights > 1) & (widths > 1) & ~is_two_by_two)):
        span = slice(cells.starts[group], cells.starts[group + 1])
        if len(larger := _strata((strata[span], rows[span], columns[span]), cells.states[span])):
            require_two_sided(alternative, larger.shape[1:])
            statistic[group], df[group] = _general_association(larger)
    test = chi2_result(statistic, df)
    margin_factor = np.exp(t_critical(tail_share(alternative, confidence), None) * error)
    if alternative != "two-sided":
        test["p_value"] = p_value(z, None, alternative)
    ends = bounded(odds_ratio / margin_factor, odds_ratio * margin_factor, alternative, 0, np.inf)
    return test | ends | {"estimate": odds_ratio, "n": np.round(cells.sums(cells.states))}


def _complete_blocks(x: np.ndarray, treatment: Factor, block: Factor) -> np.ndarray:
    """A row for each block that has every treatment."""
    (treatments, columns), (_, rows) = (np.unique(each.codes, return_inverse=True) for each in (treatment, block))
    order = np.lexsort([columns, rows])
    if len(repeats := order[1:][(np.diff(rows[order]) == 0) & (np.diff(columns[order]) == 0)]):
        raise WrongCall(
            f"block {block[repeats[:1]].spelled()} has treatment {treatment[repeats[:1]].spelled()} in two rows, "
            "but must have it once. Average each block's rows of a treatment first."
        )
    is_complete = np.bincount(rows)[rows[order]] == len(treatments)
    return x[order[is_complete]].reshape(-1, len(treatments))


@aggregate(X, TREATMENT, BLOCK, state=Values(X, TREATMENT, BLOCK), returns=Struct("statistic df p_value effect_size n"))
def friedman(x: Samples) -> Fields:
    """Friedman's test of whether treatments rank alike in every block. The effect size is Kendall's W.

    As in R, a block that lacks a treatment is left out. `n` counts the rows of the others.

    Example:
        SELECT friedman(i % 3 + i % 4, i % 3, i // 3) FROM range(24) t(i)
    """
    treatments = x.factor(1)
    blocks = x.factor(2)
    statistic = np.full(len(x.n), np.nan)
    block_count, k = np.zeros((2, len(x.n)))
    for group, rows in enumerate(x.slices()):
        if rows.start < rows.stop and len(table := _complete_blocks(x.values[rows], treatments[rows], blocks[rows])):
            block_count[group], k[group] = table.shape
            centred = scipy.stats.rankdata(table, axis=1) - (k[group] + 1) / 2
            statistic[group] = (k[group] - 1) * ratio(np.sum(centred.sum(axis=0) ** 2), np.sum(centred**2))
    test = chi2_result(statistic, k - 1)
    return test | {"effect_size": ratio(test["statistic"], block_count * (k - 1)), "n": block_count * k}
