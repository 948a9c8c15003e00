"""Many models

Scoring rows that are joined to their own group's model.
"""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    BIGINT,
    BLOB,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    VARCHAR,
    Column,
    Struct,
    WrongCall,
    interruptible,
    scalar,
    whole_numbers,
)
from duckstat.declare.extending import list_of, struct_of
from duckstat.modelling import (
    KIND,
    VERSION,
    Batch,
    Description,
    DistinctFits,
    Frame,
    Predicts,
    PredictsMean,
    Scorer,
    Stored,
    WholeModel,
    column_of,
    doubles_in,
    output_of,
    scorer,
)
from duckstat.modelling.fitting import identity_of, identity_shape
from duckstat.modelling.kinds import register_kind
from duckstat.modelling.stored_fills import stored_fills, with_fills
from duckstat.modelling.term_rows import TermInputs, term_inputs, term_rows, weighted_sum
from duckstat.numerics.links import Link, mean_at

MODEL = WholeModel("model", can=PredictsMean, doc="A stored regression.")
_FIELDS = Struct(frame_digest=BIGINT, frame=VARCHAR, weights=BLOB)
_FRAME = struct_of(
    {
        "predictors": list_of(struct_of({"name": VARCHAR, "levels": list_of(VARCHAR)})),
        "formula": VARCHAR,
        "intercept": BOOLEAN,
        "link": INTEGER,
        "dates": list_of(VARCHAR),
        "knots": list_of(list_of(DOUBLE)),
        "fills": list_of(struct_of({"name": VARCHAR, "number": DOUBLE, "level": VARCHAR})),
    }
)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


class _RowWeights(NamedTuple):
    inputs: TermInputs
    column: int
    width: int
    link: int


@scorer
def _by_each_rows_weights(fit: _RowWeights, batch: Batch) -> None:
    terms, values = term_rows(fit.inputs, batch)
    blobs = column_of(batch, fit.column)
    out = output_of(batch, 0)
    for row in range(batch.size):
        weights = doubles_in(blobs[row])
        out[row] = mean_at(weighted_sum(weights, terms, values, row), fit.link) if len(weights) == fit.width else np.nan


def _stored_frame(model: Stored) -> Stored:
    text = model.text("frame")
    if model.number("frame_digest") != float(_digest(text)):
        raise model.wrong("frame", "the text that model.frame_digest was made from")
    try:
        return Stored("model.frame", dict(pa.scalar(json.loads(text), _FRAME.arrow)))
    except (ValueError, TypeError, OverflowError, RecursionError, KeyError):
        raise model.wrong("frame", "as compact made it") from None


class Compact(Predicts):
    title = "A compact regression"
    reads = ("frame_digest",)
    behind_digest = ("frame",)
    row_field = "weights"

    @property
    def is_fitted(self) -> bool:
        return True

    def describe(self) -> Description:
        return Description(
            self.title, notes=["It holds only what predict needs. Summarize the model it was made from."]
        )

    def scorer(self, given: list[Column]) -> Scorer:
        """Models with one frame share it, and it reads each row's weights where they lie."""
        about = _stored_frame(self.stored)
        frame = Frame.load(about, about.flag("intercept"))
        link = about.number("link", whole_numbers(0, max(Link)))
        if (weights := next((column for column in given if column.name == "model.weights"), None)) is None:
            raise WrongCall("model.weights must be a BLOB. Pass the fit as it was made, or fit again.")
        width = frame.size + 1
        if len(self.stored.blob("weights")) != 8 * width:
            raise self.stored.wrong("weights", f"{8 * width} bytes long")

        def of_columns(filled: list[Column]) -> Scorer:
            return _by_each_rows_weights(_RowWeights(term_inputs(frame, filled), weights.use(), width, int(link)))

        return with_fills(about, given, of_columns)


register_kind("compact", Compact)


def _compact(stored: Stored | None) -> dict[str, Any] | None:
    if (model := MODEL.fitted(stored)) is None:
        return None
    model.refuse_effects("compact", "Pass the model itself to predict.")
    frame = model.frame
    about: dict[str, Any] = {
        "predictors": frame.predictors,
        "formula": frame.layout.formula.text,
        "intercept": frame.intercept,
    }
    if frame.layout.formula.offsets:
        raise WrongCall("model has an offset, which compact does not take. Pass the model itself.")
    if frame.knots:
        about["knots"] = [knots.tolist() for knots in frame.knots]
    text = json.dumps(about | {"link": int(model.link), "dates": frame.dates, "fills": stored_fills(model.stored)})
    own = {"frame_digest": _digest(text), "frame": text, "weights": model.constant_and_slopes.astype("<f8").tobytes()}
    return own | identity_of("compact", Compact, own)


@scalar(MODEL, returns=Struct(KIND, VERSION, _FIELDS, identity_shape(Compact, _FIELDS.fields)))
def compact(_: np.ndarray, model: DistinctFits) -> list[dict[str, Any] | None]:
    """A regression cut down to what `predict` needs, in a form that a join passes on cheaply.

    A join copies a whole model into every row. Make this once, on the models' side, and give it to `predict` instead.

    Example:
        WITH t AS (SELECT i % 2 AS g, i AS x, i * (g + 1) AS y FROM range(6) r(i)),
        models AS (SELECT g, compact(ols(y, struct_pack(x))) AS model FROM t GROUP BY g)
        SELECT g, x, predict(model, t) FROM t JOIN models USING (g) ORDER BY x
    """
    distinct = [_compact(each) for each in interruptible(model.fits)]
    return [distinct[place] for place in model.which]
