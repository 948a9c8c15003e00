"""Reading a model

A fit's STRUCT is for queries. This is for people.
"""

import textwrap

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    VARCHAR,
    WHOLE_MODEL,
    DistinctFits,
    Stored,
    as_text,
    description_of,
    interruptible,
    labels_at,
    scalar,
    table_lines,
)

_WIDTH = 100


def _rows_used(model: Stored) -> list[str]:
    if not model.has("n"):
        return []
    used, missing = model.figure("n"), model.figure("n_missing")
    dropped = f", {as_text(missing)} dropped for a missing value" if missing > 0 else ""
    return [f"{as_text(used)} {'row' if used == 1 else 'rows'} used{dropped}"]


def _summary(model: Stored) -> str:
    description = description_of(model)
    formula = [f"Formula: {as_text(model.text('formula'))}"] if model.has("formula") else []
    measures = [f"{name}={as_text(value)}" for name, value in description.measures.items() if not np.isnan(value)]
    paragraphs = [
        [description.title, *formula, *_rows_used(model)],
        table_lines(description.table),
        [line.replace("=", " ") for line in textwrap.wrap("   ".join(measures), _WIDTH)],
        [line for note in description.notes for line in textwrap.wrap(note, _WIDTH)],
        description.lines,
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


@scalar(WHOLE_MODEL, returns=VARCHAR)
def model_summary(_: np.ndarray, model: DistinctFits) -> pa.Array:
    """A model as text: what was fitted to how many rows, its terms, how well it fits, and what could not be estimated.

    Where the table has odds, rate or hazard ratios, the interval is theirs.

    Example:
        SELECT model_summary(ols(y, t, formula := 'x + kind'))
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) r(i)) t
    """
    texts = pa.array([_summary(each) if each else "" for each in interruptible(model.fits)], pa.large_string())
    is_null = np.array([each is None for each in model.fits])
    return labels_at(texts, np.where(is_null[model.which], -1, model.which))
