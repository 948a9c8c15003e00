"""What `ols`, `logistic` and `glm` share: the kinds of standard error, and how their covariance is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    DOUBLE,
    VARCHAR,
    Choice,
    Column,
    Label,
    List,
    Lists,
    Samples,
    Struct,
    WrongCall,
    equal_lists,
    spell,
)
from duckstat.declare.extending import Argument, Call
from duckstat.modelling import Frame, Stored, Terms
from duckstat.modelling.framing import FramedRows, framed_rows
from duckstat.numerics.inference import ratio
from duckstat.numerics.sandwich import Robust, ScoredRows, clustered, heteroskedastic

SE = Choice(
    "se",
    "classic",
    among=("classic", "hc0", "hc1", "hc2", "hc3"),
    doc="The standard errors. The robust `'hc'` kinds allow for unequal variances, and keep the rows in memory.",
)


@dataclass(frozen=True)
class _Cluster(Label):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.has_several_values:
            raise WrongCall(
                f"cluster is {argument.type}, but must be one label. Errors cannot be clustered in two ways at once, "
                "and joining two labels would make them too small. If one lies within the other, pass the wider one."
            )
        columns = super().bind(call, argument)
        if columns and argument.type == VARCHAR and argument.constant() is not None:
            raise WrongCall("cluster is a constant, which makes one cluster. Write the column's name without quotes.")
        return columns


CLUSTER = _Cluster("cluster", None, doc="A label that rows share if they are not independent. The errors are then CR1.")
UNCERTAINTY = Struct(Struct(se=VARCHAR), "n_clusters df_tests outcome_mean", covariance_root=List(DOUBLE))


def check_errors(se: str, cluster: list[Column]) -> None:
    if cluster and se not in ("classic", "hc1"):
        raise WrongCall(f"se is {spell(se)}, but with cluster the errors are CR1. Leave se out.")


@dataclass(frozen=True)
class Outcomes:
    """The columns of one group that follow its predictors."""

    y: np.ndarray
    weights: np.ndarray
    exposure: np.ndarray | None
    clusters: np.ndarray | None

    @property
    def n_clusters(self) -> float:
        return np.nan if self.clusters is None else len(np.unique(self.clusters))


def rows_and_outcomes(
    samples: Samples,
    terms: Terms,
    weight: list[Column],
    cluster: list[Column],
    exposure: Sequence[Column] = (),
    intercept: bool = True,
) -> Iterator[tuple[FramedRows, Outcomes]]:
    """Of each group in `Values(predictors, y, weight, exposure, cluster)`, without the rows whose weight is 0."""
    given = {"y": True, "weights": weight, "exposure": exposure, "clusters": cluster}
    names = [name for name, is_given in given.items() if is_given]
    whole = dict(zip(names, samples.data[len(terms.values) + len(terms.labels) :], strict=True))
    is_used = whole["weights"] > 0 if weight and not whole["weights"].all() else None
    for rows in framed_rows(samples, terms, intercept, is_used):
        own = dict(zip(names, rows.others, strict=True))
        weights = own["weights"] if weight else np.ones(len(own["y"]))
        yield rows, Outcomes(own["y"], weights, own.get("exposure"), own.get("clusters"))


def robust_covariance(rows: ScoredRows, outcomes: Outcomes, se: str, rank: int, is_least_squares: bool) -> Robust:
    """CR1 has Stata's corrections, which for least squares also count the coefficients."""
    n = len(outcomes.y)
    clusters = outcomes.n_clusters
    if outcomes.clusters is None:
        return heteroskedastic(rows, se, n, rank)
    correction = ratio(clusters, clusters - 1) * (ratio(n - 1, n - rank) if is_least_squares else 1)
    return clustered(rows, outcomes.clusters, float(correction))


def packed_roots(roots: np.ndarray) -> Lists:
    """Each group's lower triangle, row by row. It is NULL if any of it is undefined."""
    triangles = roots[:, *np.tril_indices(roots.shape[1])]
    is_defined = np.isfinite(triangles).all(axis=1)
    return equal_lists(triangles.shape[1], is_defined, triangles[is_defined].ravel() + 0.0)


def stored_root(model: Stored, name: str, frame: Frame) -> np.ndarray:
    width = len(frame.terms) + 1
    root = np.zeros((width, width))
    root[np.tril_indices(width)] = model.vector(name, width * (width + 1) // 2)
    return root
