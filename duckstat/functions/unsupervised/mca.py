"""Multiple correspondence analysis

Principal components for labels. Levels that occur in the same rows lie close together.
"""

import itertools

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    BIGINT,
    DOUBLE,
    NOT_NEGATIVE,
    UNLIMITED,
    VARCHAR,
    Cells,
    Column,
    Columns,
    Constant,
    Count,
    Factor,
    Fields,
    List,
    PerLabel,
    Struct,
    Table,
    WrongCall,
    interruptible,
    lists_of,
    one_list,
    whole_numbers,
)
from duckstat.declare.extending import arrays
from duckstat.declare.shapes import as_list
from duckstat.modelling import (
    KIND,
    NEW_PREDICTORS,
    NOTE,
    VERSION,
    CannotFit,
    Description,
    Fit,
    Kind,
    Scorer,
    Stored,
    additive_scorer,
    applies_fit,
    each_group,
    model,
)
from duckstat.modelling.inputs import inputs_named
from duckstat.modelling.kinds import version_of
from duckstat.numerics.libraries import scipy

LABELS = Columns("columns", labels="all", doc="A STRUCT of labels, as in `struct_pack(a, b)`. A number is a label too.")
K = Constant("k", 2, domain=whole_numbers(1, 1000), doc="How many dimensions get coordinates.")
VECTOR = List(DOUBLE)
_MOST_LEVELS = 2000
_MOST_SHOWN = 100
_ROUNDING = 1e-12  # an eigenvalue below this is 0


def _burt_table(places: list[np.ndarray], sizes: list[int], counts: np.ndarray) -> np.ndarray:
    """How many rows have each pair of levels, from the level of each column in each distinct row."""
    starts = np.cumsum([0, *sizes])
    table = np.empty((starts[-1], starts[-1]))
    for a in range(len(sizes)):
        for b in interruptible(range(a + 1)):
            of_a = slice(starts[a], starts[a + 1])
            of_b = slice(starts[b], starts[b + 1])
            pairs = np.bincount(places[a] * sizes[b] + places[b], counts, sizes[a] * sizes[b])
            table[of_a, of_b] = pairs.reshape(sizes[a], sizes[b])
            table[of_b, of_a] = table[of_a, of_b].T
    return table


def _decompose(burt: np.ndarray, width: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The indicator matrix's eigenvalues, and the levels' principal coordinates on at most k dimensions."""
    masses = np.diagonal(burt) / np.trace(burt)
    residuals = (burt / burt.sum() - np.outer(masses, masses)) / np.sqrt(np.outer(masses, masses))
    eigenvalues, directions = scipy.linalg.eigh(residuals, driver="evd")
    eigenvalues = np.where(eigenvalues > _ROUNDING, eigenvalues, 0)[::-1][: len(burt) - width]
    k = min(k, int(np.count_nonzero(eigenvalues)))
    coordinates = directions[:, ::-1][:, :k] * np.sqrt(eigenvalues[:k]) / np.sqrt(masses)[:, None]
    farthest = np.argmax(np.abs(coordinates) >= np.abs(coordinates).max(axis=0) - 1e-9, axis=0)
    return eigenvalues, coordinates * np.sign(coordinates[farthest, range(k)]) + 0.0


def _fit(factors: list[Factor], counts: np.ndarray, k: int) -> Fields:
    if not len(counts):
        raise CannotFit("No row has a value in every column.")
    codes, places = zip(*(np.unique(factor.codes, return_inverse=True) for factor in factors), strict=True)
    sizes = list(map(len, codes))
    if sum(sizes) > _MOST_LEVELS:
        raise WrongCall(
            f"the columns have {sum(sizes):,} levels, but the limit is {_MOST_LEVELS:,}. "
            f"{factors[np.argmax(sizes)].name} has {max(sizes):,}: leave it out, bin it, or merge its rare levels."
        )
    if max(sizes) == 1:
        raise CannotFit("No column varies.")
    burt = _burt_table(list(places), sizes, counts)
    eigenvalues, coordinates = _decompose(burt, len(factors), k)
    texts = [arrays.take(each.levels, own).cast(pa.large_string()) for each, own in zip(factors, codes, strict=True)]
    table = {
        "name": [factor.name for factor, size in zip(factors, sizes, strict=True) for _ in range(size)],
        "level": pa.concat_arrays(texts),
        "count": np.diagonal(burt),
        "coordinates": lists_of(coordinates),
    }
    return {
        "eigenvalues": lists_of(eigenvalues[None]),
        "explained_ratio": lists_of(eigenvalues[None] / eigenvalues.sum()),
        "levels": one_list(len(burt), table),
    }


def _stored_levels(fit: Stored) -> tuple[list[str], list[str], np.ndarray]:
    """Each level's column, its text and its coordinates."""
    table = fit.columns("levels")
    count = fit.length("levels")
    if not count:
        raise fit.wrong("levels", "a list of one or more STRUCTs")
    k = table.items("coordinates", count).length("1") or 1
    return table.texts("name"), table.texts("level"), table.matrix("coordinates", count, k)


class Mca(Kind):
    title = "Multiple correspondence analysis"
    reads = ("levels", "eigenvalues")
    applied_by = "mca_apply(columns, fit)"

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("levels")

    def describe(self) -> Description:
        fit = self.stored
        names, texts, coordinates = _stored_levels(fit)
        counts = fit.columns("levels").vector("count", len(names))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SHOWN])
        table = {"level": [f"{names[place]}={texts[place]}" for place in shown], "rows": counts[shown]}
        shares = fit.vector("explained_ratio", None)
        for number, (share, values) in enumerate(zip(shares, coordinates[shown].T, strict=False), 1):
            table[f"dimension {number} ({share:.1%})"] = [f"{round(value, 3) + 0.0:.3f}" for value in values]
        notes = [f"The table has the {_MOST_SHOWN} commonest levels."] if len(shown) < len(names) else []
        return Description(self.title, table, notes=notes)


@model(
    LABELS, K,
    kind=Mca,
    state=PerLabel(LABELS, keep=Count(), most=UNLIMITED),
    returns=Struct(
        Struct(eigenvalues=VECTOR, explained_ratio=VECTOR),
        Struct(levels=Table(name=VARCHAR, level=VARCHAR, count=BIGINT, coordinates=VECTOR)),
        "n", KIND, VERSION, NOTE,
    ),
)  # fmt: skip
def mca(cells: Cells[np.ndarray], k: int) -> Fields:
    """Multiple correspondence analysis of the indicator matrix. It keeps a count for each combination of levels.

    `eigenvalues` are those of all dimensions, from the largest. `levels` has each level's principal coordinates on the
    first k, or on as many as there are. On each, the farthest level is positive. A rare level lies far out, and may
    take a dimension for itself, so merge those first.

    Example:
        SELECT unnest(mca(struct_pack(pet, home), 1).levels, max_depth := 2)
        FROM (VALUES ('cat', 'flat'), ('cat', 'flat'), ('cat', 'house'), ('dog', 'house')) t(pet, home)
    """

    def fit(span: slice) -> Fields:
        return _fit([factor[span] for factor in cells.factors], cells.states[span], k)

    return each_group(fit, list(cells.slices()))


@applies_fit(
    NEW_PREDICTORS.but(
        name="columns",
        sample="struct_pack({label}, {label})",
        doc="A STRUCT with the fitted columns, by name. Others are ignored.",
    ),
    Fit("fit", made_by="mca", fields=("levels", "eigenvalues", "version")),
    then=as_list,
    returns=VECTOR,
)
def mca_apply(fit: Stored, columns: list[Column]) -> Scorer | None:
    """A row's principal coordinates in a stored `mca`. A level that it has not seen gives NULL.

    Example:
        WITH t(pet, home) AS (VALUES ('cat', 'flat'), ('cat', 'flat'), ('cat', 'house'), ('dog', 'house'))
        SELECT DISTINCT pet, home, mca_apply(t, (SELECT mca(t, 1) FROM t)) FROM t ORDER BY ALL
    """
    version_of(fit)
    if not fit.has("levels"):
        return None
    names, texts, coordinates = _stored_levels(fit)
    levels: dict[str, list[str] | None] = {}
    for name, own in itertools.groupby(zip(names, texts, strict=True), key=lambda pair: pair[0]):
        levels[name] = list(dict.fromkeys(text for _, text in own))
    if sum(len(each or []) for each in levels.values()) != len(names):
        raise fit.wrong("levels", "distinct, with those of each column together")
    k = coordinates.shape[1]
    eigenvalues = fit.vector("eigenvalues", len(names) - len(levels), NOT_NEGATIVE)[:k]
    if np.count_nonzero(eigenvalues) < k:
        raise fit.wrong("eigenvalues", "above 0 for each dimension in fit.levels")
    effects = (coordinates / np.sqrt(eigenvalues)).T / len(levels)
    return additive_scorer(inputs_named(levels, columns), np.empty((k, 0)), effects=effects)
