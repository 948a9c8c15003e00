"""Scoring probe rows with an imported model in SQL, and comparing the results with its library's."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Foreign, Predictions, is_missing
from duckstat.functions.learning.kinds import Output
from duckstat.functions.learning.probe_rows import Probes, probes_for
from duckstat.functions.learning.trees import Ensemble

_LEAST_TOLERANCE = 1e-9
_LARGEST_EXACT = 2**53  # `predict` asks for larger integer categories as text


def _from_library(foreign: Foreign, probes: Probes) -> Predictions:
    columns = list(probes.x.T)
    for place, categories in probes.categories.items():
        columns[place] = np.fromiter(categories, object)[columns[place].astype(np.int64)]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # a verbose model reports as it predicts
        return foreign.original.predict(columns)


def _in_own_type(categories: list[Any]) -> pa.Array:
    """As a table would hold them, which is as text if no predictor can have their type."""
    values = [None if is_missing(each) else each for each in categories]
    texts = pa.array([None if each is None else str(each) for each in values], pa.string())
    try:
        own = pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return texts
    if pa.types.is_integer(own.type):
        return own if all(abs(int(each or 0)) <= _LARGEST_EXACT for each in values) else texts
    kinds = pa.types.is_boolean, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp
    return own if any(is_of_kind(own.type) for is_of_kind in kinds) else texts


def _as_text(con: duckdb.DuckDBPyConnection, categories: pa.Array) -> pa.Array:
    if pa.types.is_floating(categories.type):
        numbers = categories.cast(pa.float64())
        are_whole = all(each.is_integer() for each in numbers.drop_null().to_pylist())
        categories = numbers.cast(pa.decimal128(38)) if are_whole else numbers
    return con.from_arrow(pa.table({"c": categories})).select("c::VARCHAR").to_arrow_table()[0].combine_chunks()


def _sql_rows(con: duckdb.DuckDBPyConnection, probes: Probes, names: list[str]) -> Iterator[pa.StructArray]:
    """With categories in their own types, and again with all of them cast to text."""

    def rows(categories: dict[int, pa.Array]) -> pa.StructArray:
        columns = [
            categories[place].take(values.astype(np.int64)) if place in categories else pa.array(values)
            for place, values in enumerate(probes.x.T)
        ]
        return pa.StructArray.from_arrays(columns, names)

    in_own_types = {place: _in_own_type(categories) for place, categories in probes.categories.items()}
    yield rows(in_own_types)
    if not all(pa.types.is_string(each.type) for each in in_own_types.values()):
        yield rows({place: _as_text(con, each) for place, each in in_own_types.items()})


def _from_sql(con: duckdb.DuckDBPyConnection, model: pa.Table, rows: pa.StructArray) -> Predictions:
    con.register("imported", model)
    con.register("probes", pa.table({"x": rows}))

    def scored(call: str) -> pa.Array:
        return con.sql(f"SELECT {call} FROM probes").to_arrow_table()[0].combine_chunks()

    predicted = scored("predict((FROM imported), x)")
    if model["model"].type.get_field_index("classes") < 0:
        return Predictions(predicted.to_numpy(zero_copy_only=False))
    chances = scored("map_values(predict_proba((FROM imported), x))").flatten().to_numpy(zero_copy_only=False)
    return Predictions(chances.reshape(len(rows), -1), predicted)


def _rounding_of_scores(foreign: Foreign) -> float:
    """The most by which rounding can move a raw score. Each addition rounds a sum that is at most `largest`."""
    fit = foreign.fit
    if isinstance(fit, Ensemble):
        additions = len(fit.trees) / len(fit.base)
        sums = np.zeros(len(fit.base))
        for tree in fit.trees:
            sums[tree.output] += np.abs(tree.values).max() / fit.divisor
        largest = np.abs(fit.base).max() + sums.max()
    else:
        additions = foreign.width
        largest = np.abs(fit.parts["constants"]).max() + foreign.width
    epsilon = float(np.finfo(foreign.original.precision).eps)
    return max((additions + 4) * epsilon, _LEAST_TOLERANCE) * largest


def _tolerances(foreign: Foreign, numbers: np.ndarray) -> np.ndarray:
    rounding = _rounding_of_scores(foreign)
    if foreign.fit.output in (Output.NUMBER, Output.CHANCES):
        return np.full(numbers.shape, rounding)
    floats = np.finfo(foreign.original.precision)
    last_digits = max(8 * float(floats.eps), _LEAST_TOLERANCE)
    is_chance = foreign.fit.output != Output.LOG_NUMBER
    least = last_digits if is_chance else 2 * float(floats.tiny)  # a small chance may be computed as 1 less a large one
    return (2 * rounding + last_digits) * np.abs(numbers) + least


def _difference(foreign: Foreign, ours: Predictions, theirs: Predictions) -> str | None:
    """The first one, in words."""
    if ours.numbers.shape != theirs.numbers.shape:
        return "its library predicts another kind of result"
    numbers = theirs.numbers.astype(float)
    tolerances = _tolerances(foreign, numbers)
    agrees = np.isclose(ours.numbers, numbers, rtol=0, atol=tolerances)
    if not agrees.all():
        return f"its library predicts {numbers[~agrees][0]:.10g} where SQL would give {ours.numbers[~agrees][0]:.10g}"
    if theirs.labels is None:
        return None
    second, best = np.sort(numbers, axis=1)[:, -2:].T
    is_clear = best - second > 2 * tolerances.max(axis=1)
    our_labels = ours.labels.filter(is_clear).to_pylist()
    their_labels = pa.array(np.ravel(theirs.labels)).filter(is_clear).to_pylist()
    for our_label, their_label in zip(our_labels, their_labels, strict=True):
        if our_label != their_label:
            return f"its library predicts the class {their_label!r} where SQL would give {our_label!r}"
    return None


def check_import(foreign: Foreign, model: pa.Table, names: list[str], title: str) -> None:
    """Raise unless the stored model predicts as the original does. `title` names the original."""
    probes = probes_for(foreign)
    theirs = _from_library(foreign, probes)
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as con:
        con.execute("SET enable_progress_bar = false")
        for rows in _sql_rows(con, probes, names):
            try:
                ours = _from_sql(con, model, rows)
            except duckdb.InvalidInputException as error:
                raise WrongCall(f"{title} cannot be represented: SQL could not score its test rows.") from error
            if difference := _difference(foreign, ours, theirs):
                raise WrongCall(f"{title} cannot be represented: for a test row, {difference}.")
