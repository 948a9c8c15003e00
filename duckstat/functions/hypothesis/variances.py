"""Tests of variances

Whether groups are equally spread. Levene's test is the one to trust when the data may not be normal.
"""

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    BASELINE,
    CONFIDENCE,
    F_TEST,
    GRP,
    Cells,
    Choice,
    Fields,
    Moments,
    PerLabel,
    Samples,
    Sides,
    Struct,
    Summary,
    TwoGroups,
    Values,
    X,
    aggregate,
)
from duckstat.functions.hypothesis.anova import sums_of_squares
from duckstat.functions.hypothesis.two_samples import SIZES, sizes
from duckstat.numerics.inference import (
    bounded,
    chi2_result,
    either_tail,
    f_result,
    f_test_of_squares,
    if_positive,
    ratio,
    tail_share,
)
from duckstat.numerics.libraries import special
from duckstat.numerics.quantiles import quantiles_of
from duckstat.numerics.summary import within_range

CENTER = Choice("center", "median", among=("median", "mean"), doc="What each group's distances are taken from.")


@aggregate(
    X, GRP, BASELINE, ALTERNATIVE, CONFIDENCE,
    state=TwoGroups(GRP, BASELINE, keep=Moments(X), otherwise="levene"),
    returns=Struct(F_TEST, "estimate ci_low ci_high", SIZES),
)  # fmt: skip
def ftest(groups: Sides[Summary], alternative: str, confidence: float) -> Fields:
    """The F test of two variances. The estimate is the comparison's variance over the baseline's.

    Example:
        SELECT ftest(x, g) FROM (VALUES (4, 'a'), (5, 'a'), (6, 'a'), (1, 'b'), (5, 'b'), (12, 'b')) t(x, g)
    """
    f = ratio(groups.comparison.variance(), groups.baseline.variance())
    test = f_result(f, groups.comparison.n - 1, groups.baseline.n - 1)
    tail = tail_share(alternative, confidence)
    df = test["df"]
    df_resid = test["df_resid"]
    low = f * special.fdtri(df_resid, df, tail)
    high = f / special.fdtri(df, df_resid, tail)
    test["p_value"] = either_tail(special.fdtr(df, df_resid, f), test["p_value"], alternative)
    return test | {"estimate": f} | bounded(low, high, alternative, 0, np.inf) | sizes(groups)


@aggregate(X, GRP, CENTER, state=PerLabel(GRP, keep=Values(X)), returns=Struct(F_TEST, "n"))
def levene(cells: Cells[Samples], center: str) -> Fields:
    """Levene's test: an ANOVA of the distances from each group's centre. With the median it is Brown and Forsythe's.

    Example:
        SELECT levene(x, g) FROM (VALUES (4, 'a'), (5, 'a'), (7, 'a'), (1, 'b'), (5, 'b'), (12, 'b')) t(x, g)
    """
    x = cells.states
    distances = cells.states.values
    distances -= x.spread(distances[x.starts[:-1]])  # so that an offset does not round the centres
    distances -= x.spread(quantiles_of(x, [0.5])[0] if center == "median" else x.sums(distances) / x.n)
    mean = x.sums(np.abs(distances, out=distances)) / x.n
    distances -= x.spread(mean)
    ss = x.sums(np.square(distances, out=distances))
    ss = within_range(ss, x.n, mean)
    ss[ss < 1e-28 * x.n * mean**2] = 0  # distances that differ only by rounding
    between, within = sums_of_squares(Cells(cells.sizes, cells.factors, Summary(x.n, mean, 0 * mean, ss)))
    n = cells.sums(x.n)
    return f_test_of_squares(between, cells.sizes - 1, within, n - cells.sizes) | {"n": n}


@aggregate(X, GRP, state=PerLabel(GRP, keep=Moments(X)), returns=Struct("statistic df p_value n"))
def bartlett(cells: Cells[Summary]) -> Fields:
    """Bartlett's test of equal variances, for normal data. NULL if any group has no variance.

    Example:
        SELECT bartlett(x, g) FROM (VALUES (4, 'a'), (5, 'a'), (7, 'a'), (1, 'b'), (5, 'b'), (12, 'b')) t(x, g)
    """
    x = cells.states
    k = cells.sizes
    df = cells.sums(x.n - 1)
    pooled = cells.sums(x.ss) / df
    relative = if_positive(x.variance()) / pooled[cells.group]
    statistic = cells.sums((x.n - 1) * (relative - 1 - np.log(relative)))  # the terms `relative - 1` add up to 0
    correction = 1 + (cells.sums(1 / (x.n - 1)) - 1 / df) / (3 * (k - 1))
    return chi2_result(statistic / correction, k - 1) | {"n": df + k}
