"""The loop of a regression that keeps its rows: in pieces on threads, and only in the groups that can be fitted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from duckstat.modelling.absorbed import ALL_DROPPED
from duckstat.modelling.coefficients import coefficient_table, separation_fields
from duckstat.modelling.fitting import CannotFit, each_batch
from duckstat.modelling.frame_batches import FrameBatch
from duckstat.modelling.kept_rows import NO_ROWS, NOT_FINITE, FramedRows
from duckstat.numerics.inference import Fields
from duckstat.numerics.standardizing import Standardized, standardized_parts, unchanged_parts
from duckstat.runtime.threads import map_on_threads

NOT_CONVERGED = "The fit did not converge. Look for wild values, or take fewer terms."
_WORTH_THREADS = 20_000  # rows


@dataclass(frozen=True)
class _Part:
    """Some groups' rows, with their terms as a solver needs them, or else with the reason that they have no fit."""

    rows: FramedRows
    terms: Standardized | None
    note: str = ""

    @property
    def places(self) -> np.ndarray:
        return self.rows.places


Reasons = list[tuple[np.ndarray, str]]  # for which groups each holds, and its text


def _standard_parts(rows: FramedRows, reasons: Reasons, alpha: float) -> Iterator[_Part]:
    is_left = np.ones(len(rows.groups), bool)
    lost = rows.absorbed.singletons + rows.absorbed.separated if rows.absorbed else 0
    for holds, text in [
        ((rows.groups.sizes == 0) & (lost > 0), ALL_DROPPED),
        (rows.groups.sizes == 0, NO_ROWS),
        *reasons,
    ]:
        if (is_left & holds).any():
            yield _Part(rows[is_left & holds], None, text)
            is_left &= ~holds
    if is_left.any():
        rows = rows[is_left]
        least_scales = np.sqrt(alpha / rows.groups.sums(rows.weights)) if alpha else None
        has_parts = rows.frames.coding.layout.formula.has_parts
        for places, terms in unchanged_parts(rows.x) if has_parts else standardized_parts(rows.x, least_scales):
            yield _Part(rows[places], terms, "" if terms else NOT_FINITE)


def fit_standardized(
    batches: list[FramedRows],
    threads: int,
    fit: Callable[[FramedRows, Standardized], Fields],
    hopeless: Callable[[FramedRows], Reasons],
    without_fit: Callable[[FramedRows], Fields],
    alpha: float = 0,
) -> Fields:
    """Run `fit` on the groups that are not `hopeless`, and whose terms are finite. The others get `without_fit`."""

    def fit_part(part: _Part) -> Fields:
        if part.terms is None:
            raise CannotFit(part.note, without_fit(part.rows))
        return fit(part.rows, part.terms)

    def parts_of(rows: FramedRows) -> list[_Part]:
        return list(_standard_parts(rows, hopeless(rows), alpha))

    pieces = [piece for batch in batches for piece in batch.in_pieces()]
    threads = threads if sum(len(piece.x) for piece in pieces) >= _WORTH_THREADS else 0
    parts = [part for own in map_on_threads(parts_of, pieces, threads) for part in own]
    return each_batch(fit_part, parts, threads, about=lambda part: part.rows.header())


def fields_without_estimates(frames: FrameBatch, has_intercept: bool | None = None) -> Fields:
    """The terms are still listed."""
    nothing = np.full((len(frames), 1 + frames.coding.size), np.nan)
    return {
        "coefficients": coefficient_table(frames, {"estimate": nothing}, has_intercept),
        **separation_fields(frames, np.zeros(nothing.shape, bool), nothing),
        "converged": False,
    }


def empty_coefficients(rows: FramedRows) -> Fields:
    """The same for a model that cannot be separated."""
    return {"coefficients": fields_without_estimates(rows.frames)["coefficients"]}
