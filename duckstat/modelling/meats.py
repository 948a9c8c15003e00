"""The meat of each kind of robust error, with its correction for small samples and its degrees of freedom."""

import itertools
from collections.abc import Iterator
from functools import reduce

import numpy as np

from duckstat.engine.calls.messages import WrongCall
from duckstat.modelling.kept_rows import FramedRows
from duckstat.numerics.inference import if_positive, ratio
from duckstat.numerics.leaving_out import jackknife, resting_on_one_cluster, shares_effects
from duckstat.numerics.levels import Levels
from duckstat.numerics.sandwich import Meat, ScoredRows, clustered, heteroskedastic, persistent, stratified

MOST_REFITS = 1000


def _scaled(meat: Meat, factors: np.ndarray) -> Meat:
    return meat._replace(squares=meat.squares * factors[:, None, None])


def _intersections(ways: list[Levels]) -> Iterator[tuple[int, Levels]]:
    """With the signs by which each pair of rows counts once (Cameron, Gelbach and Miller, 2011)."""
    for count in range(1, len(ways) + 1):
        for chosen in itertools.combinations(ways, count):
            yield (1 if count % 2 else -1), reduce(Levels.crossed, chosen)


def _without_negative_variance(squares: np.ndarray) -> np.ndarray:
    """A difference of meats may have negative eigenvalues, which become 0."""
    is_finite = np.isfinite(squares).all(axis=(1, 2))
    sizes, directions = np.linalg.eigh(squares[is_finite])
    mended = np.full(squares.shape, np.nan)
    mended[is_finite] = squares[is_finite] - directions * np.minimum(sizes, 0)[:, None, :] @ directions.mT
    return mended


def _in_all_ways(meats: list[tuple[int, Meat]], ways: int) -> Meat:
    """From the sign and the meat of each intersection. The first of them are the ways themselves."""
    squares = np.sum([sign * meat.squares for sign, meat in meats], axis=0)
    unseen = [each for _, meat in meats[:ways] for each in meat.unseen]
    return Meat(_without_negative_variance(squares) if ways > 1 else squares, unseen)


def _jackknife(rows: ScoredRows, clusters: Levels) -> Meat:
    if clusters.counts.max() > MOST_REFITS and shares_effects(rows, clusters):
        raise WrongCall(
            f"the jackknife would absorb the effects again for each of {clusters.counts.max():,} clusters, but the "
            f"limit is {MOST_REFITS:,}. Leave se out, which serves for so many."
        )
    return jackknife(rows, clusters)


def _for_few(counts: np.ndarray) -> np.ndarray:
    """The correction for few clusters or times."""
    return ratio(counts, counts - 1)


def _for_terms(framed: FramedRows, ways: list[Levels], df_resid: np.ndarray) -> np.ndarray:
    """The correction (n - 1) / (n - k). Effects that lie within the clusters do not count in k."""
    if framed.effects:
        df_resid = df_resid + framed.effects.parameters() - framed.effects.parameters(ways)
    return ratio(framed.groups.sizes - 1, df_resid)


def _of_clusters(rows: ScoredRows, framed: FramedRows, df_resid: np.ndarray, is_least_squares: bool) -> Meat:
    """The corrections are those of R's sandwich or, beside absorbed effects, of fixest."""
    ways = framed.clusters
    meats = []
    for sign, clusters in _intersections(ways):
        counts = framed.fewest_clusters if framed.effects else clusters.counts
        meats.append((sign, _scaled(Meat(clustered(rows, clusters), []), _for_few(counts))))
    unseen = [each for clusters in ways for each in resting_on_one_cluster(rows, clusters)]
    meat = _in_all_ways(meats, len(ways))._replace(unseen=unseen)
    return _scaled(meat, _for_terms(framed, ways, df_resid)) if is_least_squares or framed.effects else meat


def _of_survey(rows: ScoredRows, framed: FramedRows, df_resid: np.ndarray) -> tuple[Meat, np.ndarray]:
    """As R's svyglm."""
    [units] = framed.clusters
    unseen = resting_on_one_cluster(rows, units) if framed.errors.cluster else []
    terms = framed.groups.sizes - df_resid
    if framed.effects:  # of which those within the units do not count
        terms = terms - framed.effects.parameters() + framed.effects.parameters([units])
    df = units.counts - framed.strata.counts + 1 - terms
    return Meat(stratified(rows, units, framed.strata, framed.columns["units"]), unseen), if_positive(df)


def meat_and_df(
    rows: ScoredRows, framed: FramedRows, df_resid: np.ndarray, is_least_squares: bool
) -> tuple[Meat, np.ndarray]:
    """Only least squares and surveys are tested by t. The others' degrees of freedom are infinite."""
    name = framed.errors.name
    if name == "survey":
        return _of_survey(rows, framed, df_resid)
    if name == "hac":
        factors = _for_few(framed.times.counts) * ratio(framed.groups.sizes - 1, df_resid)
        meat = _scaled(Meat(persistent(rows, framed.times, framed.lags), []), factors)
        df = np.minimum(framed.times.counts - 1, df_resid)
    elif name == "cr1":
        meat = _of_clusters(rows, framed, df_resid, is_least_squares)
        df = framed.fewest_clusters - 1.0
    elif name == "cr3":
        meats = [(sign, _jackknife(rows, clusters)) for sign, clusters in _intersections(framed.clusters)]
        meat = _in_all_ways(meats, len(framed.clusters))
        df = framed.fewest_clusters - 1.0
    else:
        meat = heteroskedastic(rows, leverage_power={"hc2": 0.5, "hc3": 1}.get(name, 0))
        meat = _scaled(meat, ratio(framed.groups.sizes, df_resid)) if name == "hc1" else meat
        df = df_resid
    return meat, df if is_least_squares else np.full(len(df), np.inf)
