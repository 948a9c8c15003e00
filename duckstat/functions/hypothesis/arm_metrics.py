"""An experiment's metric in each arm, as the mean of one value for each unit.

A ratio is linearised by the delta method, and covariates are taken out by CUPED (Deng, Xu, Kohavi and Walker, 2013).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from duckstat.accumulators.cells import IdCells
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.per_label import PerId
from duckstat.declare import (
    COLUMNS,
    UNLIMITED,
    Accumulator,
    Cells,
    Column,
    CoMoments,
    Label,
    Moments,
    Number,
    Products,
    Sides,
    Summary,
    Totals,
    WrongCall,
    X,
    interruptible,
)
from duckstat.declare.extending import Argument, Call, Id
from duckstat.numerics.matrices import SINGULAR
from duckstat.numerics.summary import within_range


@dataclass(frozen=True, kw_only=True)
class _Covariates(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.STRUCT:
            return COLUMNS.but(name=self.name).bind(call, argument)
        if not (self.is_left_out(argument) or argument.type.is_number or argument.type.is_label):
            raise WrongCall(f"covariate is {argument.type}, but must be a number, or several as struct_pack(a, b).")
        return super().bind(call, argument)


COVARIATE = _Covariates(
    "covariate", None, doc="A measure from before the experiment, such as last month's x, or a STRUCT of several."
)
DENOMINATOR = Number("denominator", None, doc="With it, the metric is sum(x) / sum(denominator).")
UNIT = Label(
    "unit",
    None,
    sample="{id} || {grp}",
    doc="The id of what was randomised, such as the user, if the rows are its events.",
)
_ROUNDING = 1e-11  # how far, relative to its size, a constant may seem to vary once each unit's events are summed


def state_of_arm(covariate: list[Column], denominator: list[Column], unit: list[Column]) -> Accumulator:
    if unit:
        return PerId(UNIT, keep=Totals(X, DENOMINATOR, COVARIATE), most=UNLIMITED)
    return CoMoments(X, DENOMINATOR, COVARIATE) if covariate or denominator else Moments(X)


@dataclass(frozen=True)
class Metric(Summary):
    """An arm's adjusted metric, with the part of each unit's value that the covariates took out."""

    ss_taken_out: np.ndarray | float = 0
    products_with_taken_out: np.ndarray | float = 0  # the sum of that part's products with the adjusted value

    def variance_of_mean(self, factor: np.ndarray | float, of_taken_out: np.ndarray) -> np.ndarray:
        """Of factor·(the adjusted value) + of_taken_out·(the part taken out)."""
        extra = of_taken_out * (2 * factor * self.products_with_taken_out + of_taken_out * self.ss_taken_out)
        return (factor**2 * self.variance() + extra / (self.n - 1)) / self.n


class _Units(NamedTuple):
    """The moments of one arm's units, in each group. The columns are x, any denominator, and the covariates."""

    n: np.ndarray
    origin: np.ndarray
    rest: np.ndarray  # the means, less the origin
    scatter: np.ndarray


def _moments_of(units: Cells[np.ndarray], has_denominator: bool, level: np.ndarray) -> _Units:
    """A unit has the sum of its x, the sum of its denominator or else its number of events, and its mean covariates.

    The metric is measured from `level`, so that a large one keeps its digits.
    """
    events, x, *others = units.states
    denominator = others.pop(0) if has_denominator else events
    columns = np.array([x - level[units.group] * denominator, denominator, *(each / events for each in others)])
    n = units.sizes.astype(float)
    origin = np.zeros((len(columns), len(n)))
    origin[:, n > 0] = columns[:, units.starts[:-1][n > 0]]  # each group's first unit
    columns -= origin[:, units.group]
    rest = np.array(list(map(units.sums, columns))) / n
    columns -= rest[:, units.group]
    scatter = np.empty((len(n), len(columns), len(columns)))
    for i, j in interruptible(zip(*np.tril_indices(len(columns)), strict=True)):
        products = units.sums(columns[i] * columns[j])
        scatter[:, i, j] = scatter[:, j, i] = within_range(products, n, origin[i]) if i == j else products
    return _Units(n, origin.T, rest.T, scatter)


def _level_of(units: Cells[np.ndarray], has_denominator: bool) -> np.ndarray:
    """The metric, or 0 where it is undefined."""
    events, x, *others = units.states
    return np.nan_to_num(units.sums(x) / units.sums(others[0] if has_denominator else events), posinf=0, neginf=0)


def refuse_units_in_two_arms(arms: Sides[IdCells], group_of_pair: np.ndarray) -> None:
    """A unit must occur once in its group. The group's pairs share a baseline, so only the first pair's is counted."""
    a = arms.baseline
    b = arms.comparison
    in_first_pair = (np.diff(group_of_pair, prepend=-1) > 0)[a.group]
    units = np.concatenate([a.ids[in_first_pair], b.ids])
    in_order = np.sort(units)
    is_suspect = np.isin(units, in_order[1:][in_order[1:] == in_order[:-1]])  # which is fine in different groups
    groups = group_of_pair[np.concatenate([a.group[in_first_pair], b.group])[is_suspect]]
    suspects = Factor.of(a.column, units[is_suspect])
    group_count = groups.max(initial=0) + 1
    keys = np.sort(suspects.codes * group_count + groups)
    if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
        example = suspects.with_codes(repeated[:1] // group_count).spelled()
        raise WrongCall(
            f"unit {example} appears in two arms, but each unit must be in one. Check that it is what was "
            "randomised, and leave out units that saw several arms."
        )


def _pooled(a: _Units | Products, b: _Units | Products, gap: np.ndarray) -> _Units:
    n = a.n + b.n
    between = (a.n * b.n / n)[:, None, None] * gap[:, :, None] * gap[:, None, :]
    return _Units(n, a.origin, a.rest + gap * (b.n / n)[:, None], a.scatter + b.scatter + between)


def _gradient(units: _Units | Products, is_ratio: bool) -> np.ndarray:
    """The metric's derivatives by the means of x and of any denominator."""
    if not is_ratio:
        return np.ones((len(units.n), 1))
    x, denominator = (units.origin + units.rest)[:, :2].T
    denominator = np.where(denominator == 0, np.nan, denominator)
    return np.column_stack([1 / denominator, -x / denominator / denominator])


def _slopes(pooled: _Units, is_ratio: bool, rounding: float) -> np.ndarray:
    """The regression of the metric on the covariates. One that is constant, or follows from others, adds nothing."""
    covariates = slice(2 if is_ratio else 1, None)
    scatter = pooled.scatter[:, covariates, covariates]
    if not scatter.shape[1]:
        return np.zeros((len(scatter), 0))
    spread = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
    is_constant = spread <= rounding * np.sqrt(pooled.n)[:, None] * np.abs(pooled.origin[:, covariates])
    spread = np.where(is_constant, np.inf, spread)
    correlations = scatter / spread[:, :, None] / spread[:, None, :]
    inverse = np.linalg.pinv(np.nan_to_num(correlations, posinf=0, neginf=0), SINGULAR, hermitian=True)
    gradient = _gradient(pooled, is_ratio)
    with_metric = np.einsum("gci,gi->gc", pooled.scatter[:, covariates, : covariates.start], gradient)
    return np.einsum("gij,gj->gi", inverse, with_metric / spread) / spread


def _adjusted_summary(
    units: _Units | Products, is_ratio: bool, slopes: np.ndarray, excess: np.ndarray, level: np.ndarray
) -> Metric:
    """`excess` is how far the arm's covariates lie above those of both arms."""
    weights = np.hstack([_gradient(units, is_ratio), -slopes])
    taken_out = np.hstack([np.zeros_like(weights[:, : 1 + is_ratio]), slopes])

    def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("gi,gi->g", left, np.einsum("gij,gj->gi", units.scatter, right))

    ss = products(weights, weights)
    of_x = weights[:, 0] * units.scatter[:, 0, 0] * weights[:, 0]
    is_rounding_error = (ss <= 1e-14 * of_x) | (np.sqrt(ss / units.n) <= _ROUNDING * np.abs(level))
    ss = np.where(is_rounding_error, 0, ss)
    center = units.origin[:, 0]
    rest = units.rest[:, 0]
    if is_ratio:
        rest = (center + rest) * weights[:, 0]
        center = level
    return Metric(
        units.n,
        center,
        rest - np.sum(slopes * excess, axis=1),
        np.where(units.n > 0, ss, np.nan),
        products(taken_out, taken_out),
        products(taken_out, weights),
    )


def arm_summaries(arms: Sides, denominator: list[Column], unit: list[Column]) -> Sides[Metric]:
    """Each arm's metric, from what `state_of_arm` kept."""
    a = arms.baseline
    b = arms.comparison
    is_ratio = bool(denominator or unit)
    if isinstance(a, Summary):
        return replace(arms, baseline=Metric(**vars(a)), comparison=Metric(**vars(b)))
    level = _level_of(a, bool(denominator)) if unit else np.zeros(len(a.n))
    if unit:
        a, b = (_moments_of(units, bool(denominator), level) for units in (a, b))
    has_both = (a.n * b.n > 0)[:, None]
    gap = np.where(has_both, (b.origin - a.origin) + (b.rest - a.rest), 0)
    pooled = _pooled(a, b, gap)
    slopes = np.where(has_both, _slopes(pooled, is_ratio, _ROUNDING if unit else 0), 0)
    covariate_gap = gap[:, 2 if is_ratio else 1 :]
    baseline = _adjusted_summary(a, is_ratio, slopes, -covariate_gap * (b.n / pooled.n)[:, None], level)
    comparison = _adjusted_summary(b, is_ratio, slopes, covariate_gap * (a.n / pooled.n)[:, None], level)
    return replace(arms, baseline=baseline, comparison=comparison)
