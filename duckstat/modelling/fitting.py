"""The decorator that declares a model, and the loop in which its groups are fitted."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from duckstat.accumulators.factor import labels_at
from duckstat.declare.aggregates import COUNTING, Checks, Counting, Reviser, State, aggregate
from duckstat.declare.declaring import Returns, evaluate
from duckstat.declare.shapes import Struct
from duckstat.engine.api.sqltypes import BOOLEAN, INTEGER, VARCHAR
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.results import Blocks
from duckstat.modelling.imputing import FILLS, MISSING, gap_filler
from duckstat.modelling.kinds import FORMAT_VERSION, Kind, register_kind
from duckstat.modelling.predictors import Predictors, Terms
from duckstat.modelling.protocols import Predicts
from duckstat.modelling.revising import KNOTS, in_turn, with_splines, without_outcome
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.inference import Fields
from duckstat.runtime.threads import map_on_threads

F = TypeVar("F", bound=Callable[..., Fields])
G = TypeVar("G")

KIND = Struct(kind=VARCHAR)
VERSION = Struct(version=INTEGER)
NOTE = Struct(note=VARCHAR)


class CannotFit(Exception):
    """The group gets no model. The message becomes its `note`."""

    def __init__(self, note: str, fields: Fields | None = None) -> None:
        super().__init__(note)
        self.fields = fields or {}


def identity_of(name: str, kind: type[Kind], fields: Collection[str]) -> Fields:
    """The part of the header that is the same for all models with these fields."""
    identity: Fields = {"kind": name, "version": FORMAT_VERSION}
    if issubclass(kind, Predicts):
        identity["predicts"] = {kind.prediction(fields): True}
    return identity


def identity_shape(kind: type[Kind], fields: Collection[str]) -> Struct:
    if not issubclass(kind, Predicts):
        return Struct(KIND, VERSION)
    return Struct(KIND, VERSION, predicts=Struct(**{kind.prediction(fields).value: BOOLEAN}))


def _with_header(own: Struct, kind: type[Kind]) -> Struct:
    """A field of the header that `own` has too keeps its place there."""
    return Struct(own, "n n_missing", KIND, VERSION, NOTE, identity_shape(kind, own.fields))


def _fills_gaps(values: Mapping[str, Any]) -> bool:
    return values.get(MISSING.name) == "impute"


def _with_revisions(shape: Returns) -> Returns:
    def of_call(**values: Any) -> Struct:
        fills = FILLS if _fills_gaps(values) else Struct()
        formula = values.get("formula")
        return Struct(evaluate(shape, values), fills, KNOTS if formula and formula.splines else Struct())

    return of_call


def _reviser_for(parameter: Predictors) -> Callable[..., Reviser | None]:
    def reviser(predictors: Terms, **values: Any) -> Reviser | None:
        formula = predictors.formula
        revisers = [
            without_outcome if formula.dotted_text else None,
            gap_filler(predictors, parameter.labels == "text and BOOLEAN") if _fills_gaps(values) else None,
            with_splines if formula.splines else None,
        ]
        return in_turn([each for each in revisers if each])

    return reviser


def model(
    *parameters: Parameter,
    kind: type[Kind],
    state: State | Callable[..., State],
    returns: Struct | Callable[..., Struct],
    check: Checks = (),
    counting: Counting | None = COUNTING,
    named_after: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Declare an aggregate that fits a model, and register the `kind` that loads it. The rest is as in `@aggregate`.

    The function gets a batch of groups, and returns their fields, most often from `each_group` or `each_batch`. The
    STRUCT gains the header: `n`, `n_missing`, `kind`, `version`, `note` and, if the kind predicts, `predicts`.
    A function that skips rows of its own accord returns `n`, and with `counting=None`, also `n_missing`.
    If the kind predicts from `Predictors`, the function may get revised rows and predictors.
    A `.` leaves out the outcome, the parameter `MISSING` fills gaps, and a regression's formula may have splines.
    """
    shape: Returns
    if callable(returns):
        shape = wraps(returns)(lambda **values: _with_header(returns(**values), kind))
    else:
        shape = _with_header(returns, kind)
    reviser = None
    predictors = next((each for each in parameters if isinstance(each, Predictors)), None)
    if predictors and issubclass(kind, Predicts):
        shape = _with_revisions(shape)
        reviser = _reviser_for(predictors)
        if kind.is_regression:
            with_ns = predictors.but(takes=(*predictors.takes, "splines"))
            parameters = tuple(with_ns if each is predictors else each for each in parameters)

    def declare(fit: F) -> F:
        name = (named_after or fit).__name__

        @wraps(fit)
        def fit_with_header(*states: Any, **values: Any) -> Fields:
            fields = fit(*states, **values)
            return fields | identity_of(name, kind, fields)

        register_kind(name, kind)
        declaration = {"state": state, "returns": shape, "check": check, "counting": counting, "reviser": reviser}
        aggregate(*parameters, **declaration, named_after=named_after)(fit_with_header)  # type: ignore[arg-type]
        return fit

    return declare


class Groups(Protocol):
    """Some of a batch's groups, which are fitted together."""

    @property
    def places(self) -> np.ndarray:
        """Of each in the batch."""


B = TypeVar("B", bound=Groups)


def _no_fields(_: Any) -> Fields:
    return {}


def _fit_all(
    fit: Callable[[G], Fields], parts: Sequence[G], threads: int, about: Callable[[G], Fields]
) -> list[Fields]:
    def fields_of(part: G) -> Fields:
        try:
            return about(part) | fit(part)
        except CannotFit as reason:
            return about(part) | reason.fields | {"note": str(reason)}

    return map_on_threads(fields_of, parts, threads)


def _joined(results: list[Fields], sizes: list[int], order: np.ndarray | None = None) -> Fields:
    names = dict.fromkeys(name for fields in results for name in fields)
    return {
        name: Blocks([(size, fields.get(name)) for size, fields in zip(sizes, results, strict=True)], order)
        for name in names
    }


def each_group(
    fit: Callable[[G], Fields], groups: Sequence[G], threads: int = 0, about: Callable[[G], Fields] = _no_fields
) -> Fields:
    """Fit one group at a time, on threads as in `map_on_threads`. A field that a fit leaves out is NULL.

    `fit` may raise `CannotFit`. `about` gives the fields that a group has even then.
    """
    return _joined(_fit_all(fit, groups, threads, about), [1] * len(groups))


def each_batch(
    fit: Callable[[B], Fields], batches: Sequence[B], threads: int = 0, about: Callable[[B], Fields] = _no_fields
) -> Fields:
    """As `each_group`, for a fit that takes many groups at once. That is far quicker for small ones."""
    places = np.concatenate([batch.places for batch in batches])
    order = None if (np.diff(places) > 0).all() else np.argsort(places)
    return _joined(_fit_all(fit, batches, threads, about), [len(batch.places) for batch in batches], order)


def notes_where(*reasons: tuple[ArrayLike, str]) -> pa.Array:
    """Each group's `note`: the first of some texts whose condition holds for it, or NULL."""
    conditions, texts = zip(*reasons, strict=True)
    return labels_at(text_array(texts), np.select(conditions, range(len(texts)), -1))
