"""Survival from a model

The chance that a row has not had the event by some time.
"""

import hashlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    BIGINT,
    DOUBLE,
    VARCHAR,
    Column,
    Fields,
    List,
    Lists,
    Struct,
    Table,
    WrongCall,
    interruptible,
)
from duckstat.declare.extending import arrays
from duckstat.declare.lookups import last_not_above
from duckstat.functions.models.partial_likelihood import HazardPoint
from duckstat.functions.models.survival import DURATION
from duckstat.modelling import (
    NEW_PREDICTORS,
    AppliedModel,
    Batch,
    FramedRows,
    Nested,
    Regression,
    Scorer,
    Stored,
    applies_fit,
    column_of,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.modelling.stored_effects import StoredEffect, with_effect
from duckstat.modelling.stored_fills import with_fills
from duckstat.modelling.term_rows import sum_scorer
from duckstat.numerics.segments import Segments
from duckstat.runtime.jit import Indexes, Vector

BASELINE = Struct(
    baseline_digest=BIGINT, baseline=Table(stratum=List(VARCHAR), times=List(DOUBLE), log_hazards=List(DOUBLE))
)


def _digest(times: np.ndarray, log_hazards: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256((np.array([times, log_hazards], "<f8") + 0.0).data).digest()[:6])


def baseline_fields(rows: FramedRows, point: HazardPoint, reference: np.ndarray) -> Fields:
    """Each stratum's cumulative hazard at its events, for a row whose eta is `reference`. Ties are as Efron's."""
    cohort = point.cohort
    has_event = point.sets.hazard > 0
    strata = cohort.times.where(has_event)
    in_time_order = strata.spread(strata.starts[:-1] + strata.starts[1:] - 1) - np.arange(strata.starts[-1])
    chosen = np.flatnonzero(has_event)[in_time_order]
    times = cohort.time[cohort.is_new_time][chosen]
    logs = np.log(point.sets.hazard[chosen]) - point.sets.shift[chosen] + reference[cohort.group_of_time[chosen]]
    log_hazards = strata.running(np.logaddexp, logs)
    ends = strata.starts[cohort.strata_of_groups.starts].tolist()
    digests = [_digest(times[start:stop], log_hazards[start:stop]) for start, stop in interruptible(pairwise(ends))]

    texts = [arrays.take(each, rows.strata.keys) for each in rows.labels["strata"].texts] if rows.labels else []
    stratum_after_stratum = np.arange(len(texts) * len(strata)).reshape(len(texts), len(strata)).T.ravel()
    labels = arrays.take(pa.concat_arrays(texts), stratum_after_stratum) if texts else None
    is_listed = np.ones(len(strata), bool)
    table = {
        "stratum": Lists(np.full(len(strata), len(texts)), labels, is_listed),
        "times": Lists(strata.sizes, times, is_listed),
        "log_hazards": Lists(strata.sizes, log_hazards, is_listed),
    }
    has_fit = ~np.isnan(reference)
    return {"baseline_digest": np.array(digests), "baseline": Lists(cohort.strata_of_groups.sizes, table, has_fit)}


class _Curves(NamedTuple):
    eta: Nested
    stratum: Nested
    starts: Indexes
    times: Vector
    log_hazards: Vector
    time_column: int


@scorer
def _survival(fit: _Curves, batch: Batch) -> None:
    eta = outputs_of(fit.eta, batch)[0]
    strata = outputs_of(fit.stratum, batch)[0]
    out = output_of(batch, 0)
    for row, time in enumerate(column_of(batch, fit.time_column)):
        if np.isnan(eta[row]) or np.isnan(strata[row]) or np.isnan(time):
            out[row] = np.nan
            continue
        first = fit.starts[int(strata[row])]
        own = fit.times[first : fit.starts[int(strata[row]) + 1]]
        has_begun = len(own) > 0 and time >= own[0]
        out[row] = np.exp(-np.exp(eta[row] + fit.log_hazards[first + last_not_above(own, time)])) if has_begun else 1.0


class HasBaseline(Regression):
    """A model of hazards that also has the fields `BASELINE`."""

    def _strata(self, rows: list[Stored]) -> StoredEffect:
        """The strata as an effect whose estimate is each one's place in `baseline`."""
        columns = [each.column for each in self.frame.layout.formula.strata]
        labels = [row.texts("stratum") for row in rows]
        if not rows or any(len(own) != len(columns) for own in labels):
            raise self.stored.wrong("baseline", "a list with the strata of model.formula")
        return StoredEffect("strata", columns, list(map(list, zip(*labels, strict=True))), np.arange(len(rows)), 0, 0)

    def survival_scorer(self, given: list[Column], time: Column) -> Scorer:
        if not self.stored.has("baseline"):
            raise WrongCall("model.baseline is absent, as in a model of an earlier release. Fit it again.")
        rows = self.stored.rows("baseline")
        strata = self._strata(rows)
        curves = Segments(np.array([row.length("times") for row in rows]))
        times, log_hazards = (
            np.concatenate([row.vector(name, size) for row, size in zip(rows, curves.sizes, strict=True)])
            for name in ("times", "log_hazards")
        )
        if self.stored.number("baseline_digest") != _digest(times, log_hazards):
            raise self.stored.wrong("baseline", "the curves that model.baseline_digest was made from")
        eta = self.eta_scorer(given)
        stratum = with_effect(sum_scorer([], given), strata, given) if strata.columns else sum_scorer([], given)
        fit = _Curves(eta.nested, stratum.nested, curves.starts, times, log_hazards, time.index)
        return _survival(fit, uses=(eta, stratum))


MODEL = AppliedModel("model", can=HasBaseline, made_by="cox", doc="A model from `cox`.")
ROW = NEW_PREDICTORS.but(name="row")
TIME = DURATION.but(sample="20", doc="By when, in the units of the fit. An INTERVAL is in days.")


@applies_fit(MODEL, ROW, TIME, returns=DOUBLE)
def predict_survival(model: Stored, row: list[Column], time: list[Column]) -> Scorer | None:
    """The chance that a row with these predictors has not had the event by a time, as from R's `survfit` of the model.

    After the last event that was fitted it falls no further, though the data then say nothing.

    Example:
        SELECT predict_survival(cox(weeks, quit, struct_pack(support)), {support: 1}, 6)
        FROM (SELECT i % 2 AS support, i % 9 + 3 * support AS weeks, i % 5 > 0 AS quit FROM range(40) t(i))
    """
    if (fitted := MODEL.fitted(model)) is None:
        return None
    return with_fills(model, row, lambda given: fitted.survival_scorer(given, time[0]), others=time)
