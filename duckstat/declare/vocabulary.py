"""The parameters that mean the same in every function."""

import math

from duckstat.accumulators.per_label import UNLIMITED, PerLabel
from duckstat.accumulators.sums import Count
from duckstat.declare.options import Choice, Constant, Flag, LabelOf
from duckstat.declare.parameters import Columns, Label, Number, Outcome, Score, Weight
from duckstat.engine.calls.domains import ABOVE_ZERO, OPEN_PROBABILITY, PROBABILITY, Domain, whole_numbers
from duckstat.engine.calls.messages import WrongCall
from duckstat.numerics.decimals import complement
from duckstat.numerics.quantiles import METHODS

X = Number("x", doc="The measured value.")
A = Number("a", doc="The first measurement.")
Y = Number("y", doc="The second measured value.")
B = Number("b", doc="The second measurement.")
GRP = Label("grp", doc="The label of the row's group.")
COLUMNS = Columns("columns", doc="A STRUCT of numeric columns, as in `struct_pack(a, b)`.")
MIXED_COLUMNS = Columns("columns", labels="text", takes_dates=True, doc="A STRUCT of numbers, dates, text and ENUMs.")
CATEGORY = Label("x", doc="A label of any type.")
# The two meanings of a weight. They give the same estimates, but not the same counts and standard errors.
WEIGHT = Weight("weight", 1, doc="A frequency: the number of cases that the row stands for.")
NAMED_WEIGHT = WEIGHT.but(by_name=True)
FREQUENCY = NAMED_WEIGHT.but(drops_zeros=True)
PRECISION = Weight("weight", 1, doc="A precision: the inverse of the row's variance. The row still counts as one case.")

ACTUAL = Number("actual", doc="The observed value.")
PREDICTED = Number("predicted", doc="The predicted value.")
OUTCOME = Outcome("actual", doc="What happened: BOOLEAN, 0 or 1, or any label if `positive` is given.")
SCORE = Score("score", doc="Higher where the positive class is likelier. For a classifier, take `predict_proba`.")

DECIMAL_MARK = Choice("decimal", ".", among=(".", ","), doc="The decimal mark. The other one may group digits.")
ALTERNATIVE = Choice(
    "alternative",
    "two-sided",
    among=("two-sided", "less", "greater"),
    sample="'greater'",
    doc="The alternative hypothesis.",
)
# A level of 0.2 or less is a significance level in the wrong place.
LEVEL = Domain(
    "above 0.2 and below 1: for a significance level of 0.05, use 0.95", math.nextafter(0.2, 1), OPEN_PROBABILITY.high
)
CONFIDENCE = Constant("confidence", 0.95, domain=LEVEL, doc="The level of the interval.")
DDOF = Constant("ddof", 0, domain=whole_numbers(0), doc="The variance divides by n - ddof.")
EQUAL_VAR = Flag("equal_var", False, doc="Whether to pool the groups' variances.")
BASELINE = LabelOf("baseline", None, of="grp", doc="The group compared against; by default the one that sorts first.")
POSITIVE = LabelOf("positive", None, of="actual", doc="The positive class. Every other label is negative.")
SEED = Constant("seed", 0, domain=whole_numbers(0), doc="One seed always gives one answer.")
NEW_COLUMNS = COLUMNS.but(spare_allowed=True, doc="A STRUCT with the fitted columns, by name. Others are ignored.")
SUCCESS = Outcome("success", doc="BOOLEAN, or 0 or 1.")
SIGMA = Constant("sigma", None, domain=ABOVE_ZERO, doc="The known standard deviation; by default the sample's is used.")
LABEL = Label("label", doc="The class.")
QUANTILE_METHOD = Choice("method", "linear", among=METHODS, doc="A quantile method, named as in NumPy.")
LOWER = Constant("lower", 0.05, domain=PROBABILITY, doc="The share of values in the lower tail.")
UPPER = Constant(
    "upper", None, domain=PROBABILITY, doc="The share of values below the upper tail; by default 1 - lower."
)

COUNTS = PerLabel(CATEGORY, keep=Count(), most=UNLIMITED)  # the state of how often each label of x occurs


def tail_shares(lower: float, upper: float | None) -> tuple[float, float]:
    """LOWER and UPPER, checked and with the default filled in."""
    upper = complement(lower) if upper is None else upper
    if lower >= upper:
        raise WrongCall(
            f"lower is {lower} and upper is {upper}, but lower must be below upper. "
            "Both count from the bottom: for 5% at each end, use 0.05 alone, or 0.05 and 0.95."
        )
    return lower, upper
