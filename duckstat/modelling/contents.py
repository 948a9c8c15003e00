"""The BLOB in which a large model keeps its arrays, and the checks with which it is read.

It starts with the length of a header, in 8 bytes. The header is JSON, and lists the arrays, whose items follow it.
The BLOB is the only item of a list, since DuckDB's cross join would copy a bare one for each batch of rows.
"""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.accumulators.packing import MOST_BYTES
from duckstat.declare.matching import columns_named
from duckstat.engine.api.sqltypes import BLOB
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import FINITE, Domain
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import Lists
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.inputs import Inputs, check_date_or_number, inputs_in_order, inputs_named

_ITEM_TYPES = {"b": "|u1", "u": "|u1", "i": "<i4", "f": "<f8", "float32": "<f4"}  # by NumPy's kind or name


@dataclass(frozen=True)
class Predictor:
    name: str
    levels: list[str] | None = None  # None for a number
    is_date: bool = False


@dataclass(frozen=True)
class FittedFormula:
    """The formula whose terms a model's predictors are."""

    text: str
    variables: list[Predictor]


def _item_type(array: np.ndarray) -> str:
    return _ITEM_TYPES.get(array.dtype.name, _ITEM_TYPES[array.dtype.kind])


def packed(
    predictors: list[Predictor], parts: Mapping[str, Any], digest: str = "digest", formula: FittedFormula | None = None
) -> dict[str, Any]:
    """The field `arrays`, and the one named by `digest`. A part is a word, a number or an array."""
    words = {name: part for name, part in parts.items() if isinstance(part, str)}
    arrays = {name: np.asarray(part) for name, part in parts.items() if name not in words}
    arrays = {name: array.astype(_item_type(array), "C", copy=False) for name, array in arrays.items()}
    arrays = dict(sorted(arrays.items(), key=lambda pair: -pair[1].itemsize))  # so that each is aligned
    if (size := sum(array.nbytes for array in arrays.values())) > MOST_BYTES:
        raise WrongCall(f"the model would take {size / 1e9:.1f} GB, but the limit is 2 GB. Fit a smaller one.")
    shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    about = {"predictors": list(map(vars, predictors)), "words": words, "arrays": shapes}
    if formula is not None:
        about |= {"formula": formula.text, "variables": list(map(vars, formula.variables))}
    header = json.dumps(about).encode()
    header += b" " * (-len(header) % 8)
    start = np.frombuffer(len(header).to_bytes(8, "little") + header, np.uint8)
    blob = np.concatenate([start, *(array.ravel().view(np.uint8) for array in arrays.values())])
    buffers = [None, pa.py_buffer(np.array([0, len(blob)], np.int64)), pa.py_buffer(blob)]
    in_list = Lists(np.array([1]), pa.Array.from_buffers(BLOB.arrow, 1, buffers))
    return {digest: hashlib.sha256(blob.data).hexdigest(), "arrays": in_list}


def damaged(what: str) -> WrongCall:
    return WrongCall(f"model.arrays is damaged: {what}. Pass the model as it was made, or fit again.")


def _read_predictors(stored: Any, are_terms: bool = False) -> list[Predictor]:
    """Terms are found by their places, since the names of two may differ only in letter case."""
    predictors = [Predictor(**each) for each in stored]
    for each in predictors:
        "".join([each.name, *(each.levels or [])]).encode()  # which fails unless all are text
        if each.levels is not None and not 0 < len(set(each.levels)) == len(each.levels):
            raise ValueError
    if not 0 < len(predictors) <= MOST_TERMS:
        raise ValueError
    if not are_terms and len({each.name.lower() for each in predictors}) < len(predictors):
        raise ValueError
    return predictors


def _read_formula(header: Any) -> FittedFormula | None:
    if "formula" not in header and "variables" not in header:
        return None
    header["formula"].encode()  # which fails unless it is text
    return FittedFormula(header["formula"], _read_predictors(header["variables"]))


def _read_arrays(shapes: Any, items: memoryview) -> dict[str, np.ndarray]:
    arrays = {}
    start = 0
    for name, (type, shape) in shapes.items():
        if type not in _ITEM_TYPES.values() or min(shape, default=0) < 0:
            raise ValueError
        arrays[name] = np.frombuffer(items, type, math.prod(shape), start).reshape(shape)
        start += arrays[name].nbytes
    if start != len(items):
        raise ValueError
    return arrays


class Contents:
    """A model's BLOB. Anyone can edit it and make a new digest, so each part is checked as it is read."""

    def __init__(self, model: Stored, digest: str = "digest") -> None:
        blob = model.items("arrays", 1).blob("1").toreadonly()
        if hashlib.sha256(blob).hexdigest() != model.text(digest):
            raise damaged(f"it does not match model.{digest}, so it was cut short or changed")
        self.nbytes = len(blob)
        header_end = 8 + int.from_bytes(blob[:8], "little")
        try:
            header = json.loads(bytes(blob[8:header_end]))
            self.formula = _read_formula(header)
            self.predictors = _read_predictors(header["predictors"], are_terms=self.formula is not None)
            self._words = dict(header["words"])
            self._arrays = _read_arrays(header["arrays"], blob[header_end:])
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            raise damaged("its header cannot be read") from None

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.predictors]

    def inputs(self, given: list[Column]) -> Inputs:
        """With a formula, `given` must have a column for each predictor, in their order."""
        if self.formula is not None:
            return inputs_in_order([each.levels for each in self.predictors], given)
        for predictor, column in zip(self.predictors, columns_named(self.names, given), strict=True):
            if not predictor.levels:
                check_date_or_number(column, bool(predictor.is_date))
        return inputs_named({each.name: each.levels for each in self.predictors}, given)

    def has(self, name: str) -> bool:
        return name in self._arrays

    def has_word(self, name: str, word: str) -> bool:
        return self._words.get(name) == word

    def word(self, name: str, among: Collection[str]) -> str:
        if (word := self._words.get(name)) not in list(among):
            raise damaged(f"{name} is none of {', '.join(among)}")
        return str(word)

    def array(self, name: str, *shape: int | None, domain: Domain = FINITE) -> np.ndarray:
        """Of integers if the domain is whole. None in the shape is any length from 1."""
        array = self._arrays.get(name)
        if array is None or array.ndim != len(shape) or (domain.whole and array.dtype.kind == "f"):
            raise damaged(f"it lacks the array {name}")
        for length, wanted in zip(array.shape, shape, strict=True):
            if not (length > 0 if wanted is None else length == wanted):
                raise damaged(f"the array {name} has the wrong shape")
        if array.size and not (domain.low <= array.min().item() and array.max().item() <= domain.high):
            raise damaged(f"each item of {name} must be {domain.wording}")
        return np.require(array, np.int64 if domain.whole else float, "A")

    def number(self, name: str, domain: Domain = FINITE) -> Any:
        return self.array(name, domain=domain).item()
