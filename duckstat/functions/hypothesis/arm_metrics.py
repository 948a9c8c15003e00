"""An experiment's metric in each arm, as the mean of one value for each unit.

A ratio is linearised by the delta method, and covariates are taken out by CUPED (Deng, Xu, Kohavi and Walker, 2013).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    COLUMNS,
    UNLIMITED,
    Accumulator,
    Argument,
    Call,
    Cells,
    Column,
    CoMoments,
    Id,
    Label,
    Moments,
    Number,
    PerLabel,
    Products,
    Sides,
    Summary,
    Totals,
    WrongCall,
    X,
    arrays,
    interruptible,
    spell,
)
from duckstat.numerics.matrices import SINGULAR
from duckstat.numerics.summary import within_range


@dataclass(frozen=True, kw_only=True)
class _Covariates(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.STRUCT:
            return COLUMNS.but(name=self.name).bind(call, argument)
        return super().bind(call, argument)


COVARIATE = _Covariates(
    "covariate", None, doc="A measure from before the experiment, such as last month's x, or a STRUCT of several."
)
DENOMINATOR = Number("denominator", None, doc="With it, the metric is sum(x) / sum(denominator).")
UNIT = Label("unit", None, doc="The id of what was randomised, such as the user, if the rows are its events.")


def state_of_arm(covariate: list[Column], denominator: list[Column], unit: list[Column]) -> Accumulator:
    if unit:
        return PerLabel(UNIT, keep=Totals(X, DENOMINATOR, COVARIATE), most=UNLIMITED)
    return CoMoments(X, DENOMINATOR, COVARIATE) if covariate or denominator else Moments(X)


class _Units(NamedTuple):
    """The moments of one arm's units, in each group. The columns are x, any denominator, and the covariates."""

    n: np.ndarray
    origin: np.ndarray
    rest: np.ndarray  # the means, less the origin
    scatter: np.ndarray


def _unit_columns(units: Cells[np.ndarray], has_denominator: bool) -> np.ndarray:
    """A unit has the sum of its x, the sum of its denominator or else its number of events, and its mean covariates."""
    events, x, *others = units.states
    denominator = others.pop(0) if has_denominator else events
    return np.array([x, denominator, *(each / events for each in others)])


def _moments_of(units: Cells, columns: np.ndarray) -> _Units:
    n = units.sizes.astype(float)
    origin = np.where(n > 0, np.append(columns, np.zeros((len(columns), 1)), axis=1)[:, units.starts[:-1]], 0)
    columns -= origin[:, units.group]
    rest = np.array(list(map(units.sums, columns))) / n
    columns -= rest[:, units.group]
    scatter = np.empty((len(n), len(columns), len(columns)))
    for i, j in interruptible(zip(*np.tril_indices(len(columns)), strict=True)):
        products = units.sums(columns[i] * columns[j])
        scatter[:, i, j] = scatter[:, j, i] = within_range(products, n, origin[i]) if i == j else products
    return _Units(n, origin.T, rest.T, scatter)


def _from_events(arms: Sides[Cells], has_denominator: bool) -> tuple[_Units, _Units, np.ndarray]:
    """The metric is measured from its level in the baseline (returned third), so that a large one keeps its digits."""
    a, b = (_unit_columns(units, has_denominator) for units in (arms.baseline, arms.comparison))
    level = np.nan_to_num(arms.baseline.sums(a[0]) / arms.baseline.sums(a[1]), posinf=0, neginf=0)
    a[0] -= level[arms.baseline.group] * a[1]
    b[0] -= level[arms.comparison.group] * b[1]
    return _moments_of(arms.baseline, a), _moments_of(arms.comparison, b), level


def refuse_units_in_two_arms(arms: Sides[Cells], group_of_pair: np.ndarray) -> None:
    """A group's pairs all have one baseline, which is counted in the first of them."""
    a, b = arms.baseline, arms.comparison
    levels = pc.dictionary_encode(pa.concat_arrays([a.factor.levels, b.factor.levels]))
    of_a, of_b = np.split(arrays.numbers(levels.indices).astype(np.int64), [len(a.factor.levels)])
    is_first = (np.diff(group_of_pair, prepend=-1) > 0)[a.group]
    units = np.concatenate([of_a[a.factor.codes][is_first], of_b[b.factor.codes]])
    groups = group_of_pair[np.concatenate([a.group[is_first], b.group])]
    keys = np.sort(units * (groups.max(initial=0) + 1) + groups)
    if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
        example = spell(levels.dictionary[int(repeated[0] // (groups.max() + 1))])
        raise WrongCall(
            f"unit is {example} in rows of two arms, but each unit must be in one. Check that it is what was "
            "randomised, and leave out units that saw several arms."
        )


def _pooled(a: _Units | Products, b: _Units | Products, gap: np.ndarray) -> _Units:
    n = a.n + b.n
    between = (a.n * b.n / n)[:, None, None] * gap[:, :, None] * gap[:, None, :]
    return _Units(n, a.origin, a.rest + gap * (b.n / n)[:, None], a.scatter + b.scatter + between)


def _gradient(units: _Units | Products, is_ratio: bool) -> np.ndarray:
    """Of the metric, by the means of x and of any denominator."""
    if not is_ratio:
        return np.ones((len(units.n), 1))
    x, denominator = (units.origin + units.rest)[:, :2].T
    denominator = np.where(denominator == 0, np.nan, denominator)
    return np.column_stack([1 / denominator, -x / denominator / denominator])


def _slopes(pooled: _Units, is_ratio: bool) -> np.ndarray:
    """Of the metric on the covariates. One that is constant, or follows from the others, adds nothing."""
    first = 1 + is_ratio
    scatter = pooled.scatter[:, first:, first:]
    sd = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
    sd = np.where(sd == 0, np.inf, sd)
    correlations = scatter / sd[:, :, None] / sd[:, None, :]
    inverse = np.linalg.pinv(np.nan_to_num(correlations, posinf=0, neginf=0), SINGULAR, hermitian=True)
    with_metric = np.einsum("gci,gi->gc", pooled.scatter[:, first:, :first], _gradient(pooled, is_ratio))
    return np.einsum("gij,gj->gi", inverse, with_metric / sd) / sd


def _metric(
    units: _Units | Products, is_ratio: bool, slopes: np.ndarray, excess: np.ndarray, level: np.ndarray
) -> Summary:
    """`excess` is how far the arm's covariates lie above those of both arms."""
    weights = np.hstack([_gradient(units, is_ratio), -slopes])
    ss = np.einsum("gi,gi->g", weights, np.einsum("gij,gj->gi", units.scatter, weights))
    of_x = weights[:, 0] * units.scatter[:, 0, 0] * weights[:, 0]
    ss = np.where(ss <= 1e-14 * of_x, 0, ss)  # the rest explains all but rounding
    center, rest = units.origin[:, 0], units.rest[:, 0]
    if is_ratio:
        center, rest = level, (center + rest) * weights[:, 0]
    return Summary(units.n, center, rest - np.sum(slopes * excess, axis=1), np.where(units.n > 0, ss, np.nan))


def metrics_of(arms: Sides, denominator: list[Column], unit: list[Column]) -> Sides[Summary]:
    """From what `state_of_arm` is read as."""
    a, b, is_ratio = arms.baseline, arms.comparison, bool(denominator or unit)
    if isinstance(a, Summary):
        return arms
    a, b, level = _from_events(arms, bool(denominator)) if unit else (a, b, np.zeros(len(a.n)))
    has_both, first = (a.n * b.n > 0)[:, None], 1 + is_ratio
    gap = np.where(has_both, (b.origin - a.origin) + (b.rest - a.rest), 0)
    pooled = _pooled(a, b, gap)
    slopes = np.where(has_both, _slopes(pooled, is_ratio), 0) if gap.shape[1] > first else gap[:, first:]
    excess = gap[:, first:] / pooled.n[:, None]
    baseline = _metric(a, is_ratio, slopes, -excess * b.n[:, None], level)
    return replace(arms, baseline=baseline, comparison=_metric(b, is_ratio, slopes, excess * a.n[:, None], level))
