"""Explaining

Which predictors a model relies on, and what each did to one row's prediction.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    DOUBLE,
    VARCHAR,
    Column,
    Fields,
    Lists,
    Map,
    Rows,
    Struct,
    Table,
    WrongCall,
    interruptible,
    labels_at,
    scalar,
    spell,
)
from duckstat.declare.extending import SqlType
from duckstat.declare.options import Option
from duckstat.modelling import (
    NEW_PREDICTORS,
    AppliedModel,
    Batch,
    DistinctFits,
    Explains,
    Nested,
    Scored,
    Scorer,
    Stored,
    WeighsTerms,
    WholeModel,
    applies_fit,
    block_of,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.modelling.stored_fills import with_fills

WEIGHED = WholeModel(
    "model",
    can=WeighsTerms,
    made_by="gradient_boosting",
    wanted="a regression, a model of trees, or from sgd or multinomial",
    instead="Try plot.partial_dependence.",
    doc="A regression, a model of trees, or one from `sgd` or `multinomial`.",
)


def _ranked(stored: Stored | None) -> Rows | None:
    if (model := WEIGHED.fitted(stored)) is None:
        return None
    weights = model.importance()
    total = np.nansum(list(weights.values()))
    terms = sorted(weights, key=lambda term: -np.nan_to_num(weights[term], nan=np.inf))
    return [{"term": term, "estimate": weights[term] / total if total else None} for term in terms] or None


@scalar(WEIGHED, returns=Table("term estimate"))
def feature_importance(_: np.ndarray, model: DistinctFits) -> list[Rows | None]:
    """Each predictor's share in a model, largest first. The shares add up to 1, and text counts once for all levels.

    In trees it is the share of the loss that the predictor's splits removed, which flatters a predictor with many
    values. In a regression, `sgd` and `multinomial` it goes by the standard deviation of what the predictor adds, on
    the scale of the link. An interaction gets only what its own lower terms cannot fit. A term that is `separated` has
    no finite share, so it comes first, with NULL. All are NULL if the model is a constant, or if a number in an
    interaction lies over ten million standard deviations from 0. Centre such a number.

    Example:
        SELECT feature_importance(decision_tree(3 * a + b, struct_pack(a, b), max_depth := 4))
        FROM range(4) s(a), range(4) t(b)
    """
    distinct = [_ranked(each) for each in interruptible(model.fits)]
    return [distinct[place] for place in model.which]


@dataclass(frozen=True)
class _AnyLabel(Option):
    @property
    def allowed(self) -> str:
        return "one of the model's classes"

    def convert(self, value: Any, type: SqlType) -> Any:
        return value if type.is_label else None


CLASS = _AnyLabel(
    "label", None, doc="The class to explain. By default the second of two, or else each row's likeliest."
)
MODEL = AppliedModel("model", can=Explains, wanted=WEIGHED.wanted, instead=WEIGHED.instead, doc=WEIGHED.doc)
_LIKELIEST = -1
_BLOCK = 64


class _Chosen(NamedTuple):
    of: Nested
    width: int  # of one class's outputs
    place: int
    sign: float


@scorer
def _of_one_class(fit: _Chosen, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        parts = outputs_of(fit.of, block).reshape(-1, fit.width, block.size)
        for row in range(block.size):
            place = parts[:, :, row].sum(axis=1).argmax() if fit.place == _LIKELIEST else fit.place
            for part in range(fit.width):
                output_of(block, part)[row] = fit.sign * parts[place, part, row]


def _place_of(label: Any, classes: list[Any]) -> int:
    if not classes:
        if label is not None:
            raise WrongCall(f"label is {spell(label)}, but the model is no classifier. Leave it out.")
        return 0
    if label is None:
        return 1 if len(classes) == 2 else _LIKELIEST
    if label not in classes:
        raise WrongCall(f"label is {spell(label)}, but must be one of the model's classes, {spell(classes)}.")
    return classes.index(label)


def _base_and_terms(scored: Scored) -> Fields | None:
    if not (names := [name for each in scored.scorers if each for name in each.notes]):
        return None
    is_defined = ~(np.isnan(scored.outputs) & scored.is_output).any(axis=0) & scored.is_output[0]
    sizes = np.array([len(each.notes) if each else 0 for each in scored.scorers])
    counts = np.where(is_defined, sizes[scored.which], 0)
    starts = (np.cumsum(sizes) - sizes)[scored.which]
    rows, places = np.nonzero(np.arange(len(scored.outputs) - 1) < counts[:, None])
    keys = labels_at(pa.array(names, pa.large_string()), starts[rows] + places)
    terms = Lists(counts, {"key": keys, "value": scored.outputs[1 + places, rows]}, valid=is_defined)
    return {"base": np.where(is_defined, scored.outputs[0], np.nan), "terms": terms}


@applies_fit(MODEL, NEW_PREDICTORS, CLASS, then=_base_and_terms, returns=Struct("base", terms=Map(VARCHAR, DOUBLE)))
def contributions(model: Stored, predictors: list[Column], label: Any) -> Scorer | None:
    """What each predictor adds to a row's prediction. `base` and the MAP `terms` add up to it.

    They add up to a probability in a classifier from `decision_tree` or `random_forest`. In any other classifier they
    add up to the log-odds, or with more than two classes, to the class's score before the softmax. In `glm` and `cox`
    they are on the scale of the link.

    `base` is the mean over the fitted rows, so each term says how this row differs from the average one. In a
    regression, a term is its coefficient times its value less its mean. Trees get Shapley values by TreeSHAP. That
    takes time in proportion to all their nodes, so a large forest may need a second for each row.

    Example:
        SELECT contributions(decision_tree(3 * a + b, struct_pack(a, b), max_depth := 4), {a: 3, b: 0})
        FROM range(4) s(a), range(4) t(b)
    """
    if (fitted := MODEL.fitted(model)) is None:
        return None
    parts = with_fills(model, predictors, fitted.contributions)
    place = _place_of(label, fitted.explained_classes)
    width = 1 + len(parts.notes)
    sign = 1
    if fitted.explained_classes and parts.width == width:  # it has only the second class's log-odds
        sign = 1 if place == 1 else -1
        place = 0
    chosen = _Chosen(parts.nested, width, place, sign)
    return _of_one_class(chosen, width, uses=parts).with_notes(parts.notes)
