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
from duckstat.declare.extending import SqlType, plain
from duckstat.declare.options import Option
from duckstat.modelling import (
    NEW_PREDICTORS,
    Batch,
    DistinctFits,
    Gives,
    Nested,
    Scored,
    Scorer,
    Stored,
    applies_fit,
    block_of,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.modelling.kinds import WHOLE_MODEL, Model, all_kinds, kind_of

_BY_CONTRIBUTIONS = (
    "Centre any number that is in an interaction, and compare how far each term's contribution varies: "
    "SELECT key, stddev(value) "
    "FROM (SELECT unnest(map_entries(contributions(model, t).terms), recursive := true) FROM t, fit) GROUP BY key"
)


def _ranked(model: Stored | None) -> Rows | None:
    if model is None:
        return None
    importance = kind_of(model).importance
    if importance is None or (weights := importance(model)) is None:
        mend = _BY_CONTRIBUTIONS if kind_of(model).explain else "Try plot.partial_dependence"
        raise WrongCall(
            f"model.kind is {spell(model.text('kind'))}, but must be one of trees, sgd or multinomial. {mend}."
        )
    total = sum(weights.values())
    terms = sorted(weights, key=lambda term: -weights[term])
    return [{"term": term, "estimate": weights[term] / total if total else None} for term in terms] or None


@scalar(WHOLE_MODEL.but(made_by="gradient_boosting"), returns=Table("term estimate"))
def feature_importance(_: np.ndarray, model: DistinctFits) -> list[Rows | None]:
    """Each predictor's share in a model, largest first. The shares add up to 1, and text counts once for all levels.

    In trees it is the share of the loss that the predictor's splits removed, which flatters a predictor with many
    values. In `sgd` and `multinomial` it goes by the standard deviation of what the predictor adds.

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
MODEL = Model("model", made_by="ols", doc="A regression, a model of trees, or one from `sgd` or `multinomial`.")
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


def _place_of(label: Any, model: Stored, gives: Gives) -> int:
    if gives == Gives.NUMBER:
        if label is not None:
            raise WrongCall(f"label is {spell(label)}, but the model is no classifier. Leave it out.")
        return 0
    classes = [False, True] if gives == Gives.LOG_ODDS else list(map(plain, model.labels("classes")))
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

    Trees get Shapley values by TreeSHAP, and `base` is their mean over the fitted rows. That takes time in proportion
    to all their nodes, so a large forest may need a second for each row. In a regression such as `ols`, `base` is the
    intercept and a term is its coefficient times its value. `sgd` and `multinomial` measure numbers from their means.

    Example:
        SELECT contributions(decision_tree(3 * a + b, struct_pack(a, b), max_depth := 4), {a: 3, b: 0})
        FROM range(4) s(a), range(4) t(b)
    """
    kind = kind_of(model)
    if kind.explain is None:
        *others, last = (name for name, each in all_kinds().items() if each.explain)
        raise WrongCall(f"model is from {model.text('kind')}, but must be from {', '.join(others)} or {last}.")
    if (parts := kind.explain(model, predictors)) is None:
        return None
    place = _place_of(label, model, kind.gives)
    width = 1 + len(parts.notes)
    sign = 1
    if kind.gives != Gives.NUMBER and parts.width == width:  # it has only the second class's log-odds
        sign = 1 if place == 1 else -1
        place = 0
    chosen = _Chosen(parts.nested, width, place, sign)
    return _of_one_class(chosen, width, uses=parts).with_notes(parts.notes)
