"""Absorbed effects

The estimates of the levels that a regression [absorbed](../panels.md).
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import DOUBLE, VARCHAR, Lists, Table, interruptible, labels_at, scalar
from duckstat.modelling import DistinctFits, Regression, WholeModel
from duckstat.modelling.stored_effects import level_names
from duckstat.numerics.arrow_arrays import text_array

MODEL = WholeModel(
    "model",
    can=Regression,
    sample="ols({number}, struct_pack({number}, {label}), formula := 'x2 | l1')",
    doc="A model from `ols`, `glm` or `logistic`, with effects after a `|` in its formula.",
)


@scalar(MODEL, returns=Table("term", level=VARCHAR, estimate=DOUBLE))
def fixed_effects(_: np.ndarray, model: DistinctFits) -> Lists:
    """Each absorbed level's estimate, on the scale of the link. A combination's level is written `a:b`.

    The first effect holds the constant, and the first level of each later one is 0. Where the rows fall into sets that
    share no level, each set has its own 0, and estimates can be compared only within a set.

    Example:
        SELECT unnest(fixed_effects(ols(y, t, formula := 'x | shop')), recursive := true)
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS shop, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) r(i)) t
    """
    fitted = [MODEL.fitted(each) for each in interruptible(model.fits)]
    of_models = [each.effects if each else [] for each in fitted]
    effects = [effect for own in of_models for effect in own]
    counts = np.array([sum(len(effect.estimates) for effect in own) for own in of_models])
    is_fitted = np.array([each is not None for each in fitted])[model.which]
    if not effects:
        return Lists(counts[model.which], None, is_fitted)
    lengths = counts[model.which]
    items = np.arange(lengths.sum()) + np.repeat(np.cumsum(counts)[model.which] - np.cumsum(lengths), lengths)
    effect_of_item = np.repeat(np.arange(len(effects)), [len(effect.estimates) for effect in effects])
    table = {
        "term": labels_at(text_array([effect.term for effect in effects]), effect_of_item[items]),
        "level": labels_at(pa.concat_arrays(list(map(level_names, effects))), items),
        "estimate": np.concatenate([effect.estimates for effect in effects])[items],
    }
    return Lists(lengths, table, is_fitted)
