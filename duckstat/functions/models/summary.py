"""Reading a model

A fit's STRUCT is for queries. This is for people.
"""

import json
import textwrap
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from duckstat.declare import VARCHAR, interruptible, labels_at, scalar
from duckstat.declare.extending import function_named, listings
from duckstat.modelling import MISSING, Description, DistinctFits, Kind, Stored, WholeModel
from duckstat.modelling.description import as_text, table_cells, table_lines
from duckstat.modelling.protocols import TakesFormula
from duckstat.numerics.arrow_arrays import text_array

_WIDTH = 100
_WORTH_A_HINT = 0.1  # the share of rows dropped
MODEL = WholeModel("model", can=Kind, doc="A stored model.")


def _description_of(model: Kind) -> Description:
    stored = model.stored
    description = (
        model.describe() if model.is_fitted else Description(model.title, notes=["Nothing could be estimated."])
    )
    return replace(description, notes=[*description.notes, stored.text("note")]) if stored.has("note") else description


def _rows_used(model: Stored) -> list[str]:
    if not model.has("n"):
        return []
    used = model.figure("n")
    missing = model.figure("n_missing")
    dropped = f", {as_text(missing)} dropped for a missing value" if missing > 0 else ""
    lines = [f"{as_text(used)} {'row' if used == 1 else 'rows'} used{dropped}"]
    function = function_named(model.text("kind")) if model.text("kind") in listings else None
    may_impute = function and MISSING in function.parameters and not model.has("first_stage")
    if model.has("fills"):
        lines.append("Gaps in a predictor are filled with its mean or its commonest level")
    elif missing > _WORTH_A_HINT * (used + missing) and may_impute:
        lines.append("To keep those that lack only a predictor, fit with missing := 'impute'")
    return lines


def _heading(model: Kind, description: Description) -> list[str]:
    stored = model.stored
    has_formula = isinstance(model, TakesFormula) and stored.has("formula")
    formula = [f"Formula: {as_text(stored.text('formula'))}"] if has_formula else []
    return [description.title, *formula, *_rows_used(stored)]


def _measures(description: Description) -> dict[str, str]:
    return {name: as_text(value) for name, value in description.measures.items() if not np.isnan(value)}


def _summary(stored: Stored) -> str:
    model = MODEL.load(stored)
    description = _description_of(model)
    measures = [f"{name}={value}" for name, value in _measures(description).items()]
    paragraphs = [
        _heading(model, description),
        table_lines(description.table),
        [line.replace("=", " ") for line in textwrap.wrap("   ".join(measures), _WIDTH)],
        [line for note in description.notes for line in textwrap.wrap(note, _WIDTH)],
        description.lines,
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _parts(stored: Stored) -> str:
    model = MODEL.load(stored)
    description = _description_of(model)
    parts = {
        "heading": _heading(model, description),
        "table": list(zip(*table_cells(description.table), strict=True)),
        "measures": _measures(description),
        "notes": description.notes,
        "lines": description.lines,
    }
    return json.dumps(parts)


def _for_each_row(model: DistinctFits, write: Callable[[Stored], str]) -> pa.Array:
    texts = text_array([write(each) if each else "" for each in interruptible(model.fits)])
    is_null = np.array([each is None for each in model.fits])
    return labels_at(texts, np.where(is_null[model.which], -1, model.which))


@scalar(MODEL, returns=VARCHAR)
def model_summary(_: np.ndarray, model: DistinctFits) -> pa.Array:
    """A model as text: what was fitted to how many rows, its terms, how well it fits, and what could not be estimated.

    Where the table has odds, rate or hazard ratios, the interval is theirs.

    Example:
        SELECT model_summary(ols(y, t, formula := 'x + kind'))
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) r(i)) t
    """
    return _for_each_row(model, _summary)


@scalar(MODEL, returns=VARCHAR)
def duckstat_model_parts(_: np.ndarray, model: DistinctFits) -> pa.Array:
    """What `model_summary` shows, as JSON."""
    return _for_each_row(model, _parts)
