"""Classifiers

Gaussian models of up to 1,000 classes, from each class's co-moments, so memory does not grow with rows. With one
class, only `classes`, `priors` and `n` are filled.
"""

from collections.abc import Callable

import numpy as np

from duckstat.accumulators import Accumulator, Cells, Products
from duckstat.engine.columns import Column
from duckstat.engine.options import Constant
from duckstat.engine.parameters import NOT_NEGATIVE
from duckstat.engine.results import Blocks, Lists
from duckstat.engine.sqltypes import DOUBLE
from duckstat.functions.information import LABEL
from duckstat.functions.regression import FOR_PREDICT
from duckstat.functions.shared.declare import aggregate
from duckstat.functions.shared.matrices import lists_of
from duckstat.functions.shared.results import Fields, List, Struct
from duckstat.functions.shared.terms import Terms, pool, term_products
from duckstat.functions.shared.vocabulary import PREDICTORS

MATRIX = List(List(DOUBLE))
CLASSES = Struct(classes=List(LABEL), priors=List(DOUBLE), means=MATRIX)
SMOOTHING = Constant(
    "var_smoothing",
    1e-9,
    domain=NOT_NEGATIVE,
    doc="This share of the largest term's variance is added to every variance.",
)


def _state(predictors: list[Column]) -> tuple[Accumulator, ...]:
    return term_products(predictors, by=[LABEL])


def _models(
    kind: str, cells: Cells[Products], predictors: list[Column], spread: Callable[[Products], Fields]
) -> Blocks:
    def model(rows: slice) -> Fields:
        label, *text = (factor[rows] for factor in cells.factors)
        (terms, hot), (codes, which) = Terms.of(predictors, text), np.unique(label.codes, return_inverse=True)
        classes = pool(cells.states[rows], terms, hot, which, len(codes))
        fields = {
            "classes": Lists(np.array([len(codes)]), label.with_codes(codes).labels),
            "priors": lists_of(classes.n[None] / classes.n.sum()),
            "n": classes.n.sum(),
            "kind": kind,
            "predictors": terms.stored(1),
        }
        if len(codes) > 1 and np.isfinite(classes.scatter).all():
            fields |= {
                name: lists_of(matrix[None]) for name, matrix in (spread(classes) | {"means": classes.mean}).items()
            }
        return fields

    return Blocks([(1, model(rows)) for rows in cells.slices()])


@aggregate(
    LABEL, PREDICTORS, SMOOTHING, state=_state, returns=Struct(CLASSES, Struct(variances=MATRIX), "n", FOR_PREDICT)
)
def naive_bayes(cells: Cells[Products], predictors: list[Column], var_smoothing: float) -> Blocks:
    """Gaussian naive Bayes. `means` and `variances` have a row for each class and an item for each term.

    The smoothing is scikit-learn's. It swamps a predictor whose spread is under about 1/10,000 of another's, so
    scale such predictors first, or set it to 0.

    Example:
        SELECT naive_bayes(kind, struct_pack(kg))
        FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """

    def spread(classes: Products) -> Fields:
        variances, priors = np.diagonal(classes.covariance(ddof=0), axis1=1, axis2=2), classes.n / classes.n.sum()
        overall = priors @ (variances + (classes.mean - priors @ classes.mean) ** 2)
        return {"variances": variances + var_smoothing * overall.max(initial=0)}

    return _models("naive_bayes", cells, predictors, spread)


@aggregate(LABEL, PREDICTORS, state=_state, returns=Struct(CLASSES, Struct(covariance=MATRIX), "n", FOR_PREDICT))
def lda(cells: Cells[Products], predictors: list[Column]) -> Blocks:
    """Linear discriminant analysis. The classes share one covariance matrix, which divides by n as scikit-learn's does.

    Example:
        SELECT lda(kind, struct_pack(kg)) FROM (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21)) t(kind, kg)
    """
    return _models("lda", cells, predictors, lambda x: {"covariance": x.scatter.sum(axis=0) / x.n.sum()})
