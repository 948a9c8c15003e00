"""The design of a survey: the units that it drew, within their strata."""

from typing import NamedTuple

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.accumulators.samples import Samples
from duckstat.engine.calls.columns import Column
from duckstat.modelling.error_options import Errors
from duckstat.numerics.inference import if_positive
from duckstat.numerics.levels import Levels
from duckstat.numerics.sandwich import ScoredRows, stratified
from duckstat.numerics.segments import Segments
from duckstat.numerics.term_matrix import TermMatrix


class Design(NamedTuple):
    """With an item for each row."""

    units: np.ndarray
    strata: np.ndarray
    counts: np.ndarray  # of the units in the row's stratum


def units_and_strata(samples: Samples, errors: Errors) -> Design:
    """One label of `cluster` in two strata is two units, as surveys often number them 1 and 2 in each."""
    groups = Segments(samples.n)
    rows = np.arange(groups.starts[-1])
    stratum_keys = np.zeros_like(rows)
    for column in errors.strata:
        stratum_keys = Factor.of(column, samples.values_of(column)).codes
    strata = Levels.of(stratum_keys, groups)
    if not errors.cluster:
        return Design(rows - groups.spread(groups.starts[:-1]), stratum_keys, strata.sizes[strata.of_row])
    [column] = errors.cluster
    units = strata.crossed(Levels.of(Factor.of(column, samples.values_of(column)).codes, groups))
    counts = np.bincount(units.of_level(strata.of_row), minlength=len(strata))
    return Design(units.of_row - groups.spread(units.groups.starts[:-1]), stratum_keys, counts[strata.of_row])


class SurveyMean(NamedTuple):
    estimate: np.ndarray
    std_error: np.ndarray
    df: np.ndarray
    n: np.ndarray


def survey_mean(samples: Samples, x: Column, errors: Errors) -> SurveyMean:
    """As R's svymean. The samples include the rows that lack x."""
    values = samples.values_of(x)
    weights = samples.values_of(errors.sampling_weight[0]) if errors.sampling_weight else np.ones(len(values))
    is_used = ~np.isnan(values) & (weights > 0)
    groups = Segments(samples.n).where(is_used)
    values = values[is_used]
    shares = weights[is_used] / groups.spread(groups.sums(weights[is_used]))
    least = groups.minima(values)
    origin = np.where(np.isfinite(least), least, 0)  # so that a constant's mean is exact
    estimate = origin + groups.weighted_sums(shares, values - groups.spread(origin))
    estimate[groups.sizes == 0] = np.nan

    unit_keys, stratum_keys, counts = (each[is_used] for each in units_and_strata(samples, errors))
    units = Levels.of(unit_keys, groups)
    strata = Levels.of(stratum_keys, groups)
    scores = shares * (values - groups.spread(estimate))
    scales = if_positive(groups.maxima(np.abs(scores)))  # so that their squares stay in range
    rows = ScoredRows(
        TermMatrix.of_intercept(groups), scores / groups.spread(scales), shares, np.ones((len(groups), 1, 1))
    )
    std_error = scales * np.sqrt(np.maximum(stratified(rows, units, strata, counts)[:, 0, 0], 0))
    std_error[groups.maxima(values) - least == 0] = 0
    df = if_positive(units.counts - strata.counts)
    std_error[np.isnan(df)] = np.nan
    return SurveyMean(estimate, std_error, df, groups.sizes)
