"""The covariance of a regression's estimates, under each kind of standard error, and how it is stored."""

from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import BIGINT, DOUBLE, VARCHAR, List, Lists, Struct, equal_lists
from duckstat.engine.api.sqltypes import BOOLEAN
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.kept_rows import FramedRows
from duckstat.modelling.meats import meat_and_df
from duckstat.numerics.inference import Fields, ratio
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import column_lengths, lower_triangular, root, times_vectors
from duckstat.numerics.sandwich import ScoredRows, Unseen
from duckstat.numerics.segments import apply_own
from duckstat.runtime.threads import interruptible

UNCERTAINTY = Struct(Struct(se=VARCHAR), "n_clusters df_tests outcome_mean", covariance_root=List(DOUBLE))
FOR_DIAGNOSIS = Struct(leverage_root=List(DOUBLE), weighted=BOOLEAN)
LAGS_USED = Struct(lags=BIGINT)
_LEFT_BY_ROUNDING = 1e-7  # as a share of the classic error, in a robust one whose sums of squares cancel
_NO_INFLUENCE = 1e-6  # as a share of the classic error
_ONE_CLUSTER = (
    "A term that one cluster alone identifies, such as the treatment of a single state, has no error or p-value. "
    "Clustered errors would be far too small."
)
_ALL_IN_ONE_CLUSTER = "All the rows are in one cluster, so there are no errors or tests."
_ALL_AT_ONE_TIME = "All the rows have the same time, so there are no errors or tests."
_LONELY_UNIT = "A stratum has only one unit, which is measured from the mean of all. That makes the errors cautious."
_FEW_UNITS = "The survey has too few units for so many terms, so there are no tests."


@dataclass(frozen=True)
class Covariance:
    """Of each group's estimates."""

    root: np.ndarray  # lower triangular, and root'root is the covariance
    df: np.ndarray  # of tests and intervals. It is infinite if they use the normal distribution.
    influence: np.ndarray  # on each estimate, of each row or cluster that fits itself and so shows no variance
    influence_owners: np.ndarray
    is_rounding: np.ndarray | bool = False  # whether each estimate's error is nothing else

    @property
    def std_errors(self) -> np.ndarray:
        rests_on_one_row = np.zeros(self.root.shape[:2], bool)
        np.logical_or.at(rests_on_one_row, self.influence_owners, self.influence != 0)
        return np.where(rests_on_one_row | self.is_rounding, np.nan, column_lengths(self.root))

    def _contrasts(self, is_tested: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Those of the tested estimates that do not depend on a row which fits itself, among rows of zeros."""
        contrasts = np.eye(units.shape[1]) * is_tested[:, None, :]
        for group in interruptible(np.unique(self.influence_owners)):
            columns = np.flatnonzero(is_tested[group])
            influence = self.influence[self.influence_owners == group][:, columns] / units[group, columns]
            free = scipy.linalg.null_space(influence, rcond=_NO_INFLUENCE).T if influence.size else influence[:0]
            contrasts[group] = 0
            contrasts[group, : len(free)][:, columns] = free
        return contrasts

    def wald_f(self, estimates: np.ndarray, is_tested: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The test that some estimates are all 0, and its degrees of freedom."""
        is_finite = np.isfinite(self.root).all(axis=(1, 2))
        root = np.where(is_finite[:, None, None], self.root, 0)
        units = column_lengths(root)
        units[units == 0] = 1
        contrasts = self._contrasts(is_tested, units)
        df = np.count_nonzero(contrasts.any(axis=2), axis=1)
        _, sizes, directions = np.linalg.svd(root / units[:, None, :] @ contrasts.mT)
        is_used = np.arange(sizes.shape[1]) < df[:, None]
        is_singular = (is_used & (sizes <= 1e-13 * sizes[:, :1])).any(axis=1)  # as with fewer clusters than contrasts
        is_singular |= np.any(contrasts.any(axis=1) & self.is_rounding, axis=1)
        whitened = times_vectors(directions @ contrasts, np.where(is_tested, estimates / units, 0)) / sizes
        return np.where(is_singular, np.nan, ratio(np.sum(whitened**2, axis=1, where=is_used), df)), df


def classic_covariance(bread: np.ndarray, sd: np.ndarray, df: np.ndarray) -> Covariance:
    """The bread is the root of the covariance if the dispersion is 1, and `sd` is the dispersion's root."""
    return Covariance(bread * sd[:, None, None], df, np.empty((0, bread.shape[1])), np.empty(0, np.int64))


def _near_one(rows: ScoredRows) -> tuple[ScoredRows, np.ndarray]:
    """With scores and weights whose squares stay in a double's range, and the factor that each group's errors lose."""
    groups = rows.x.groups
    score_scales = groups.maxima(np.abs(rows.scores))
    score_scales[~(score_scales > 0)] = 1
    weight_scales = groups.maxima(np.abs(rows.weights))
    weight_scales[~(weight_scales > 0)] = 1
    scaled = replace(
        rows,
        scores=rows.scores / groups.spread(score_scales),
        weights=rows.weights / groups.spread(weight_scales),
        inverse_root=rows.inverse_root * np.sqrt(weight_scales)[:, None, None],
    )
    return scaled, score_scales / np.sqrt(weight_scales)


def influence_of(unseen: list[Unseen], bread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On each estimate, of each direction that shows no variance. Also the group of each."""
    directions, owners = Unseen.joined(unseen, bread.shape[1])
    influence = np.empty_like(directions)
    apply_own(np.ascontiguousarray(bread.mT), directions, owners, influence)
    influence[np.abs(influence) <= _NO_INFLUENCE * column_lengths(bread)[owners]] = 0
    return influence, owners


def robust_covariance(
    bread: np.ndarray, rows: ScoredRows, framed: FramedRows, df_resid: np.ndarray, is_least_squares: bool
) -> Covariance:
    """Under the errors that the call asked for."""
    groups = rows.x.groups
    rows, scales = _near_one(rows)
    meat, df = meat_and_df(rows, framed, df_resid, is_least_squares)
    is_finite = (np.isfinite(meat.squares) & np.isfinite(bread)).all(axis=(1, 2))
    roots = np.full(bread.shape, np.nan)
    roots[is_finite] = lower_triangular(
        root(meat.squares[is_finite]) * scales[is_finite, None, None] @ bread[is_finite]
    )
    influence, owners = influence_of(meat.unseen, bread)
    # An estimate that rests on one row has scores that add up to 0 whatever the noise is.
    noise = scales * np.sqrt(groups.weighted_sums(rows.scores, rows.scores) / groups.sums(rows.weights))
    is_rounding = column_lengths(roots) < _LEFT_BY_ROUNDING * column_lengths(bread) * noise[:, None]
    return Covariance(roots, df, influence, owners, is_rounding)


def kind_of_errors(rows: FramedRows) -> Fields:
    fields: Fields = {"se": rows.errors.name}
    if rows.errors.cluster:
        fields["n_clusters"] = rows.fewest_clusters
    if rows.errors.time:
        fields["lags"] = rows.lags
    return fields


def cautions(rows: FramedRows, covariance: Covariance, estimates: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """For `notes_where`."""
    found = []
    has_errors = np.isfinite(covariance.root).all(axis=(1, 2))
    if rows.errors.time:
        found.append((rows.times.counts == 1, _ALL_AT_ONE_TIME))
    if rows.errors.cluster:
        found.append((rows.fewest_clusters == 1, _ALL_IN_ONE_CLUSTER))
        lacks_one = (np.isnan(covariance.std_errors) & ~np.isnan(estimates)).any(axis=1)
        found.append((has_errors & lacks_one & covariance.root.any(axis=(1, 2)), _ONE_CLUSTER))
    if rows.errors.is_survey:
        found.append((has_errors & np.isnan(covariance.df), _FEW_UNITS))
        found.append((rows.groups.any(rows.columns["units"] == 1), _LONELY_UNIT))
    return found


def packed_roots(roots: np.ndarray) -> Lists:
    """Each group's lower triangle, row by row. It is NULL if any of it is undefined."""
    triangles = roots[:, *np.tril_indices(roots.shape[1])]
    is_defined = np.isfinite(triangles).all(axis=1)
    return equal_lists(triangles.shape[1], is_defined, triangles[is_defined].ravel() + 0.0)


def stored_root(model: Stored, name: str, width: int) -> np.ndarray:
    root = np.zeros((width, width))
    root[np.tril_indices(width)] = model.vector(name, width * (width + 1) // 2)
    return root
