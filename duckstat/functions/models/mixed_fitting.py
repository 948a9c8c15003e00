"""One group's mixed model: its columns on a standard scale, its fit, and the fields that report it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from duckstat.declare import Fields, Lists, WrongCall, one_list
from duckstat.functions.models.mixed_likelihood import MixedFit, laplace_fit, linear_fit
from duckstat.functions.models.mixed_rows import MixedRows, RandomRows
from duckstat.functions.models.random_design import Block
from duckstat.functions.models.random_factor import NotPositive
from duckstat.functions.models.satterthwaite import degrees_of_freedom
from duckstat.modelling import CannotFit, coefficient_table, term_moments
from duckstat.modelling.absorbed import effect_fields
from duckstat.modelling.by_likelihood import ALL_SEPARATED
from duckstat.modelling.coefficients import separation_fields
from duckstat.modelling.kept_rows import NO_RESIDUALS, NO_ROWS, NOT_FINITE
from duckstat.modelling.row_fits import NOT_CONVERGED
from duckstat.modelling.standard_errors import packed_roots
from duckstat.numerics.families import Family, Gaussian, Logit
from duckstat.numerics.inference import estimate_test
from duckstat.numerics.libraries import scipy
from duckstat.numerics.likelihood import Estimates, maximum_likelihood
from duckstat.numerics.matrices import column_lengths, diagonals, lower_triangular
from duckstat.numerics.separation import curvature_of
from duckstat.numerics.standardizing import Standardized, scaled

MOST_DENSE = 5000  # random effects outside the largest grouping
MOST_OF_A_LEVEL = 20
_SINGULAR = 1e-4  # a standard deviation in some direction, beside the residual's or on the link's scale
_PERFECT_FIT = "The terms fit every row perfectly, so no variance is left to share out."
_FIXED_AND_RANDOM = (
    "The fixed terms already fit each level of a grouping, so nothing tells its variance. Leave out its random term, "
    "or the fixed terms that tell its levels apart."
)
_NOT_UNIQUE = (
    "The data cannot tell some of the variances apart, and other values of them fit as well. The coefficients hold. "
    "Look for a random slope that is constant within each level, two groupings that are the same, or levels with no "
    "more rows than effects."
)


@dataclass(frozen=True, eq=False)
class _Term:
    """A random term's columns with mean squares of 1 and, if its effects are correlated, at right angles."""

    given: RandomRows
    z: np.ndarray
    to_units: np.ndarray  # takes a level's effects to those of the columns as they came

    @classmethod
    def of(cls, given: RandomRows) -> Self:
        x = given.rows.x
        shares = given.rows.weights / given.rows.weights.sum()
        listed = slice(0 if x.has_intercept else 1, None)
        if not np.isfinite(squares := diagonals(x.products(shares, shares)[0])[0]).all():
            raise CannotFit(NOT_FINITE)
        [root] = curvature_of(x, shares).inverse_root()
        is_kept = root.diagonal() != 0
        to_units = (root if given.is_correlated else np.diag(1 / np.sqrt(np.where(is_kept, squares, np.inf))))[is_kept]
        if not is_kept.any():
            raise CannotFit(f"What varies with {given.labels.term} is 0 in every row.")
        return cls(given, np.array([x.times(each[None]) for each in to_units]), to_units[:, listed].T)

    @property
    def names(self) -> list[str]:
        frame = self.given.rows.frames.frame(0)
        return ["intercept", *frame.terms] if frame.intercept else frame.terms


def _groupings(terms: list[_Term]) -> list[list[_Term]]:
    """The terms of each, with the one that has the most effects first."""
    by_name: dict[str, list[_Term]] = {}
    for term in terms:
        by_name.setdefault(term.given.labels.term.lower(), []).append(term)
    return sorted(by_name.values(), key=lambda own: -len(own[0].given.levels) * sum(len(term.z) for term in own))


def _block(terms: list[_Term]) -> Block:
    patterns = (np.tri(len(term.z)) if term.given.is_correlated else np.eye(len(term.z)) for term in terms)
    return Block(terms[0].given.levels, np.vstack([term.z for term in terms]), scipy.linalg.block_diag(*patterns) > 0)


def _check_sizes(blocks: list[Block], names: list[str], n: int, is_linear: bool) -> None:
    if (widest := max(block.width for block in blocks)) > MOST_OF_A_LEVEL:
        raise WrongCall(
            f"a level has {widest} random effects, but the limit is {MOST_OF_A_LEVEL}. For a label that varies within "
            "the levels, write (1 | group/label)."
        )
    if (dense := sum(block.size for block in blocks[1:])) > MOST_DENSE:
        raise WrongCall(
            f"the groupings other than {names[0]} have {dense:,} random effects, but the limit is {MOST_DENSE:,}. "
            "Leave one out, or absorb them in ols or glm, as in formula := 'x | a + b'."
        )
    for block, name in zip(blocks, names, strict=True):
        if len(block.levels) < 2:
            raise CannotFit(f"{name} has only one level, so it has no variance. Leave its term out.")
        if is_linear and len(block.levels) >= n:
            raise CannotFit(f"Each level of {name} has one row, so its variance is the residual's. Leave its term out.")


def _check_outcomes_vary(blocks: list[Block], names: list[str], shares: np.ndarray) -> None:
    """If each level is all yes or all no, the likelihood grows with the variance, without end."""
    for block, name in zip(blocks, names, strict=True):
        yeses = block.levels.sums(shares)
        if ((yeses == 0) | (yeses == block.levels.sizes)).all():
            raise CannotFit(
                f"In each level of {name}, y is always yes or always no, so nothing tells its variance. Leave its "
                "term out, and keep one row for each level."
            )


def _plain_fit(rows: MixedRows, family: Family) -> tuple[Standardized, Estimates]:
    """Without the random effects. It finds the terms that are collinear or separated."""
    fixed = rows.fixed
    if not rows.n:
        raise CannotFit(NO_ROWS)
    terms = scaled(fixed.x, np.zeros(1))
    if not np.isfinite([fixed.y, fixed.weights, fixed.offset]).all() or not np.isfinite(terms.to_units).all():
        raise CannotFit(NOT_FINITE)
    if fixed.y.min() == fixed.y.max() and (isinstance(family, Gaussian) or not np.isfinite(family.constant_fit()[0])):
        raise CannotFit("y is the same in every row.")
    plain = maximum_likelihood(terms, family)
    if plain.is_separated.any() and (plain.is_separated | plain.is_collinear).all():
        raise CannotFit(ALL_SEPARATED)
    if not plain.has_values.all():
        raise CannotFit(NOT_CONVERGED)
    return terms, plain


def _linear(
    rows: MixedRows, blocks: list[Block], x: np.ndarray, eta: np.ndarray, to_units: np.ndarray, reml: bool
) -> MixedFit | None:
    """On the scale of the plain fit's residuals, and with weights whose mean is 1."""
    fixed = rows.fixed
    if rows.n <= len(x):
        raise CannotFit(NO_RESIDUALS)
    mean_weight = fixed.weights.sum() / rows.n
    weights = fixed.weights / mean_weight
    residuals = fixed.y - fixed.offset - eta
    if not (size := np.abs(residuals).max()) > 1e-13 * np.abs(fixed.y).max():
        raise CannotFit(_PERFECT_FIT)
    df = rows.n - len(x) * reml
    if (fit := linear_fit(blocks, x * np.sqrt(mean_weight), residuals / size, weights, df, reml)) is None:
        return None
    of_x = size * np.sqrt(mean_weight)
    log_weights = rows.log_weights - rows.n * np.log(mean_weight)
    # The restricted likelihood depends on the terms' units, as R's does.
    log_units = np.log(np.abs(to_units.diagonal()) * np.sqrt(mean_weight)).sum() * reml
    return fit._replace(
        coefficients=fit.coefficients * of_x,
        root=fit.root * of_x,
        covariance_changes=fit.covariance_changes * of_x**2,
        factors=[factor * size for factor in fit.factors],
        effects=[effects * size for effects in fit.effects],
        effect_covariances=[covariances * size**2 for covariances in fit.effect_covariances],
        residual_sd=fit.residual_sd * of_x,
        log_likelihood=fit.log_likelihood - df * np.log(size) + log_weights / 2 + log_units,
    )


def _variance_rows(term: _Term, factor: np.ndarray) -> list[Fields]:
    root = term.to_units @ factor
    is_collinear = ~term.to_units.any(axis=1)
    sds = np.where(is_collinear, np.nan, column_lengths(root.T))
    correlations = np.clip(root / sds[:, None] @ (root / sds[:, None]).T, -1, 1)
    return [
        {
            "grp": term.given.labels.term,
            "term": name,
            "variance": sds[place] ** 2,
            "sd": sds[place],
            "correlations": correlations[place, :place].tolist() if term.given.is_correlated else [],
            "n_levels": len(term.given.levels),
        }
        for place, name in enumerate(term.names)
    ]


def _random_fields(
    rows: MixedRows, terms: list[_Term], groupings: list[list[_Term]], fit: MixedFit, unit: float
) -> Fields:
    variances = []
    given: list[RandomRows] = []  # these three have an item for each of a term's columns
    estimates: list[np.ndarray] = []
    errors: list[np.ndarray] = []
    is_singular = False
    for term in terms:
        block = next(number for number, own in enumerate(groupings) if term in own)
        first = sum(len(each.z) for each in groupings[block][: groupings[block].index(term)])
        own = slice(first, first + len(term.z))
        factor = fit.factors[block][own, own]
        is_singular |= np.linalg.svd(factor, compute_uv=False)[-1] < _SINGULAR * unit
        variances += _variance_rows(term, factor)
        covariances = term.to_units @ fit.effect_covariances[block][:, own, own] @ term.to_units.T
        given += [term.given] * len(term.to_units)
        estimates.extend(term.to_units @ fit.effects[block][:, own].T)
        errors.extend(np.sqrt(np.maximum(diagonals(covariances), 0)).T)
    levels = [each.levels for each in given]
    labels = [each.labels for each in given]
    frames = [term.given.rows.frames.frame(0) for term in terms]
    return {
        **effect_fields(labels, levels, estimates, rows.fixed.weights, name="effects"),
        "effect_errors": one_list(len(errors), Lists(np.array(list(map(len, errors))), np.concatenate(errors))),
        "variances": [variances],
        "random_terms": [[{"predictors": frame.predictors, "dates": frame.dates} for frame in frames]],
        "singular": bool(is_singular),
    }


def mixed_fields(rows: MixedRows, kind: type[Family], reml: bool, confidence: float) -> Fields:
    fixed = rows.fixed
    family = kind(fixed.y, fixed.weights, fixed.offset, fixed.groups)
    is_linear = kind is Gaussian
    standard, plain = _plain_fit(rows, family)
    terms = list(map(_Term.of, rows.random))
    groupings = _groupings(terms)
    blocks = list(map(_block, groupings))
    names = [own[0].given.labels.term for own in groupings]
    _check_sizes(blocks, names, rows.n, is_linear)
    if kind is Logit:
        _check_outcomes_vary(blocks, names, fixed.y)

    assert plain.inverse_root is not None
    is_free = plain.inverse_root[0].diagonal() != 0
    directions = plain.inverse_root[0][is_free]
    x = np.array([standard.x.times(each[None]) for each in directions]).reshape(len(directions), len(fixed.y))
    to_units = directions @ standard.to_units[0].T  # a row for each of x's
    try:
        if is_linear:
            fit = _linear(rows, blocks, x, plain.eta, to_units[:, is_free], reml)
        else:
            fit = laplace_fit(blocks, x, plain.eta, family)
    except NotPositive:
        fit = None
    if fit is None:
        raise CannotFit(f"{NOT_CONVERGED} The levels' own effects may fit every row perfectly.")
    if not fit.has_unique_errors:
        raise CannotFit(_FIXED_AND_RANDOM)

    values = plain.values + fit.coefficients @ to_units
    width = fixed.x.width
    root = lower_triangular(np.vstack([fit.root @ to_units, np.zeros((width, width))])[None])
    changes = to_units.T @ fit.covariance_changes @ to_units
    estimates = np.where(plain.is_collinear | plain.is_separated, np.nan, values)
    df = degrees_of_freedom(root[0], changes, np.eye(width))[None]
    std_errors = np.where(np.isnan(estimates), np.nan, column_lengths(root))
    tests = estimate_test(estimates, std_errors, df if is_linear else None, "two-sided", confidence)
    parameters = np.count_nonzero(~plain.is_collinear) + sum(block.is_free.sum() for block in blocks) + is_linear
    unit = fit.residual_sd / np.sqrt(fixed.weights.sum() / rows.n) if is_linear else 1
    return {
        **_random_fields(rows, terms, groupings, fit, unit),
        **separation_fields(fixed.frames, plain.is_separated, values),
        **term_moments(fixed.frames.coding, values, *fixed.x.moments(fixed.weights), plain.is_separated),
        "coefficients": coefficient_table(fixed.frames, tests | {"df": np.where(np.isnan(estimates), np.nan, df)}),
        "residual_sd": fit.residual_sd,
        "log_likelihood": fit.log_likelihood,
        "aic": 2 * (parameters - fit.log_likelihood),
        "bic": np.log(rows.n) * parameters - 2 * fit.log_likelihood,
        "n_parameters": parameters,
        "converged": True,
        "outcome_mean": fixed.groups.means(fixed.weights, fixed.y),
        "covariance_root": packed_roots(root),
        "covariance_changes": one_list(changes.size, changes.ravel()),
        "note": None if fit.has_unique_variances else _NOT_UNIQUE,
    }
