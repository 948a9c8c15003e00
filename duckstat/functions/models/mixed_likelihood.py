"""The likelihoods of mixed models with their exact gradients, and the fits that maximize them.

The fixed terms come as orthonormal columns. Each gradient by a Λ has two parts: that of the determinant, and -2Σaa'Λ
over the levels, where a is a level's sum of the rows' scores times z.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duckstat.declare import interruptible
from duckstat.functions.models.random_design import Block, Design
from duckstat.functions.models.random_factor import Factored, NotPositive
from duckstat.numerics.families import Binomial, Family
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.numerics.polishing import minimum

_MOST_STEPS = 200
_MOST_HALVINGS = 40
_MOST_STARTING_STEPS = 20
_NEAR = 30  # standard errors from the best coefficients, which is near enough to start from
_NO_VARIANCE = 1e-6  # an item of Λ below this is 0
_NOTICEABLE = 0.01  # the share by which a variance changes


class MixedFit(NamedTuple):
    coefficients: np.ndarray
    root: np.ndarray  # of their covariance
    covariance_changes: np.ndarray  # as Satterthwaite's degrees of freedom need them
    factors: list[np.ndarray]  # each grouping's Λ, times the residuals' standard deviation
    effects: list[np.ndarray]
    effect_covariances: list[np.ndarray]
    residual_sd: float
    log_likelihood: float
    has_unique_variances: bool  # or others fit as well
    has_unique_errors: bool  # or those others give the coefficients other standard errors


def _units_of_theta(design: Design) -> np.ndarray:
    """More levels tell more of a variance."""
    return design.free_items([np.full(block.is_free.shape, len(block.levels) ** -0.5) for block in design.blocks])


def _start(design: Design) -> np.ndarray:
    return design.free_items([np.eye(block.width) / 2 for block in design.blocks])


def _tidied(theta: np.ndarray) -> np.ndarray:
    return np.where(np.abs(theta) < _NO_VARIANCE, 0, theta)


def _has_unique_variances(design: Design, factors: list[np.ndarray], flat: np.ndarray) -> bool:
    """Along each `flat` direction, Λ changes and the likelihood does not. That is harmless if ΛΛ' stays the same."""
    for direction in flat:
        for factor, change in zip(factors, design.factors(direction), strict=True):
            half = change @ factor.T
            if np.abs(half + half.T).max() > _NOTICEABLE * max(np.square(factor).max(), 0.01):
                return False
    return True


class _Profile:
    """A linear model at some Λ, with the best coefficients and residual variance for it."""

    def __init__(self, factored: Factored, df: float) -> None:
        self.factored = factored
        self.df = df
        left = factored.left
        self.solution = factored.solve_dense(left[-1, :-1])
        self.squares = left[-1, -1] - left[-1, :-1] @ self.solution
        if not self.squares > 0:
            raise NotPositive
        self.deviance = factored.log_determinant + df * (1 + np.log(2 * np.pi * self.squares / df))

    def sums_of_scores(self) -> list[np.ndarray]:
        factored = self.factored
        to_residuals = np.append(-self.solution, 1)
        first = times_vectors(factored.unexplained, factored.crossed_times(to_residuals))
        return factored.design.by_block(np.append(first, factored.left @ to_residuals))

    def gradient(self) -> np.ndarray:
        factored = self.factored
        parts = zip(factored.log_determinant_slopes(), self.sums_of_scores(), factored.factors, strict=True)
        precision = self.df / self.squares
        return factored.design.free_items([own - 2 * precision * a.T @ a @ factor for own, a, factor in parts])

    def root(self) -> np.ndarray:
        first = self.factored.design.random_size
        return np.linalg.inv(self.factored.root[first:, first:]) * np.sqrt(self.squares / self.df)


def linear_fit(
    blocks: Sequence[Block], x: np.ndarray, y: np.ndarray, weights: np.ndarray, df: float, is_restricted: bool
) -> MixedFit | None:
    """`df` is the number of rows, less the fixed terms if the likelihood `is_restricted`."""
    design = Design(blocks, x, y)
    products = design.products(weights)
    units = _units_of_theta(design)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        try:
            profile = _Profile(Factored(design, products, design.factors(scaled * units), is_restricted), df)
        except NotPositive:
            return np.inf, scaled * np.nan, np.full((len(x), len(x)), np.nan)
        root = profile.root()
        return profile.deviance, profile.gradient() * units, root.T @ root

    if (found := minimum(objective, _start(design) / units)) is None:
        return None
    factors = design.factors(_tidied(found.x * units))
    profile = _Profile(Factored(design, products, factors, is_restricted), df)
    given_fixed = Factored(design, products, factors, counts_fixed=False) if is_restricted else profile.factored
    variance = profile.squares / df
    root = profile.root()
    of_theta = np.sqrt(2) * np.tensordot(found.inverse_root, found.slopes_of_figures, 1)
    flat_changes = diagonals(np.tensordot(found.flat, found.slopes_of_figures, 1)) / np.square(root).sum(axis=0)
    return MixedFit(
        coefficients=profile.solution[design.random_size :],
        root=root,
        covariance_changes=np.concatenate([of_theta, [np.sqrt(2 / df) * root.T @ root]]),
        factors=[factor * np.sqrt(variance) for factor in factors],
        effects=[a @ factor @ factor.T for a, factor in zip(profile.sums_of_scores(), factors, strict=True)],
        effect_covariances=[own * variance for own in given_fixed.covariances_of_levels()],
        residual_sd=np.sqrt(variance),
        log_likelihood=-profile.deviance / 2,
        has_unique_variances=_has_unique_variances(design, factors, found.flat * units),
        has_unique_errors=not (np.abs(flat_changes) > _NOTICEABLE).any(),
    )


class _Mode(NamedTuple):
    """The likeliest effects b for some coefficients and Λ."""

    factored: Factored
    effects: np.ndarray
    eta: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    penalty: float  # b'(ΛΛ')⁻¹b


class _Laplace:
    def __init__(self, design: Design, family: Family) -> None:
        self.design = design
        self.family = family
        self._transposed = design.z.T.tocsr()
        self._last_random_part = np.zeros(len(family.y))

    def mode(self, fixed_part: np.ndarray, factors: list[np.ndarray]) -> _Mode:
        """The search starts where the last one ended. If that was too wild a place, it starts again from 0."""
        try:
            return self._search(fixed_part, factors, self._last_random_part)
        except NotPositive:
            return self._search(fixed_part, factors, np.zeros(len(fixed_part)))

    def _search(self, fixed_part: np.ndarray, factors: list[np.ndarray], random_part: np.ndarray) -> _Mode:
        """By Newton's method. With the effects b go their sums a, for b = ΛΛ'a."""
        z = self.design.z
        effects = np.zeros(z.shape[1])
        sums = np.zeros(z.shape[1])
        value = self.family.at(fixed_part)[0][0]
        _, scores, weights = self.family.at(fixed_part + random_part)
        move = np.inf
        for number in interruptible(range(_MOST_STEPS)):
            factored = Factored(self.design, self.design.products(weights), factors, counts_fixed=False)
            if move < 1e-7 and number > 1:  # so that the last step has left only rounding
                self._last_random_part = random_part
                return _Mode(factored, effects, fixed_part + random_part, scores, weights, float(effects @ sums))
            pulls = scores + weights * random_part
            new_effects = factored.solve(self._transposed @ pulls)
            new_part = z @ new_effects
            new_sums = self._transposed @ (pulls - weights * new_part)
            move = np.abs(new_part - random_part).max()
            for _ in range(_MOST_HALVINGS):
                [log_likelihood], scores, weights = self.family.at(fixed_part + new_part)
                new_value = log_likelihood - new_effects @ new_sums / 2
                if new_value >= value - 1e-9 * abs(value):
                    break
                new_effects = (effects + new_effects) / 2
                new_sums = (sums + new_sums) / 2
                new_part = z @ new_effects
            effects = new_effects
            sums = new_sums
            value = new_value
            random_part = new_part
        raise NotPositive

    def gradients(self, mode: _Mode) -> tuple[np.ndarray, np.ndarray]:
        """Of the deviance, by each row's fixed part and by the free items of Λ. The weights move with the mode too."""
        factored = mode.factored
        weight_slopes = mode.weights
        if isinstance(self.family, Binomial):
            weight_slopes = mode.weights * (1 - 2 * self.family.means(mode.eta))
        direct = factored.variances_of_rows() * weight_slopes  # of the determinant, by each row's eta
        net = direct - mode.weights * (self.design.z @ factored.solve(self._transposed @ direct))
        sums, net_sums = (self.design.by_block(self._transposed @ each) for each in (mode.scores, net))
        parts = zip(factored.log_determinant_slopes(), sums, net_sums, factored.factors, strict=True)
        slopes = [own + (t.T @ a + a.T @ t - 2 * a.T @ a) @ factor for own, a, t, factor in parts]
        return net - 2 * mode.scores, self.design.free_items(slopes)


def _starting_coefficients(laplace: _Laplace, x: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Changes from `eta` that suit the starting Λ, and a root of their covariance there.

    With large counts, the fit without random effects may be thousands of standard errors away. A search from so far
    would throw the variances about.
    """
    design = laplace.design
    factors = design.factors(_start(design))
    with_fixed = Design(design.blocks, x, np.zeros(len(eta)))
    coefficients = np.zeros(len(x))
    for _ in range(_MOST_STARTING_STEPS):
        mode = laplace.mode(eta + coefficients @ x, factors)
        both = Factored(with_fixed, with_fixed.products(mode.weights), factors, counts_fixed=True)
        root = np.linalg.inv(both.root[design.random_size :, design.random_size :])
        distances = root @ (x @ mode.scores)  # in standard errors
        if np.linalg.norm(distances) < _NEAR:
            break
        step = distances @ root  # Newton's
        coefficients += step / max(1, np.abs(step @ x).max() / 2)  # so that no row's eta moves by more than 2
    return coefficients, root


def laplace_fit(blocks: Sequence[Block], x: np.ndarray, eta: np.ndarray, family: Family) -> MixedFit | None:
    """The coefficients are changes from `eta`."""
    design = Design(blocks, x[:0], np.zeros(len(eta)))
    laplace = _Laplace(design, family)
    of_theta = _units_of_theta(design)
    count = len(of_theta)
    # Random effects take up much of what is known of the fixed terms, so those are made orthonormal beside them.
    start, to_given = _starting_coefficients(laplace, x, eta)
    eta = eta + start @ x
    x = to_given @ x
    units = np.append(of_theta, np.ones(len(x)))

    def mode_at(parameters: np.ndarray) -> _Mode:
        return laplace.mode(eta + parameters[count:] @ x, design.factors(parameters[:count]))

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        try:
            mode = mode_at(scaled * units)
        except NotPositive:
            return np.inf, scaled * np.nan, np.empty(0)
        by_rows, by_theta = laplace.gradients(mode)
        deviance = mode.factored.log_determinant + mode.penalty + family.deviance(mode.eta)[0]
        return deviance, np.append(by_theta, x @ by_rows) * units, np.empty(0)

    if (found := minimum(objective, np.append(_start(design), np.zeros(len(x))) / units)) is None:
        return None
    parameters = found.x * units
    parameters[:count] = _tidied(parameters[:count])
    mode = mode_at(parameters)
    [of_rows] = family.log_likelihood(mode.eta, family.deviance(mode.eta))
    return MixedFit(
        coefficients=start + parameters[count:] @ to_given,
        root=np.sqrt(2) * (found.inverse_root * units)[:, count:] @ to_given,
        covariance_changes=np.empty((0, len(x), len(x))),
        factors=mode.factored.factors,
        effects=design.by_block(mode.effects),
        effect_covariances=mode.factored.covariances_of_levels(),
        residual_sd=np.nan,
        log_likelihood=of_rows - (mode.penalty + mode.factored.log_determinant) / 2,
        has_unique_variances=_has_unique_variances(design, mode.factored.factors, (found.flat * units)[:, :count]),
        has_unique_errors=True,  # only a restricted likelihood is blind to what the fixed terms can fit
    )
