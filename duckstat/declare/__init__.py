"""The one import of a function's author: decorators, parameters, accumulators and the shapes of results.

The mathematics that functions share is in `duckstat.numerics`.
"""

from duckstat.accumulators.base import Accumulator, Part
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.comoments import CoMoments
from duckstat.accumulators.factor import Factor
from duckstat.accumulators.higher_moments import HigherMoments, HigherSummary
from duckstat.accumulators.moments import Moments
from duckstat.accumulators.pairwise import Pairs, Pairwise
from duckstat.accumulators.per_label import UNLIMITED, PerLabel
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.sums import Count, Sum
from duckstat.accumulators.two_groups import PerOutcome, Sides, TwoGroups
from duckstat.accumulators.values import Values
from duckstat.declare.decorators import aggregate, applies_fit, rowwise, scalar
from duckstat.declare.fits import Fit, NumberFields
from duckstat.declare.macros import declare_macros
from duckstat.declare.models.frame import (
    FOR_PREDICT,
    FORMAT_VERSION,
    VERSION,
    Terms,
    blocks_of,
    pool,
    term_matrices,
    term_products,
)
from duckstat.declare.models.kinds import KINDS
from duckstat.declare.models.matching import column_numbers, covariance_of, level_codes
from duckstat.declare.options import Choice, Constant, Constants, Flag, Option, SharesOf
from duckstat.declare.parameters import Columns, Label, Number
from duckstat.declare.scoring import (
    Result,
    exact_match,
    exact_or_nearby,
    extras_of,
    last_not_above,
    outputs_of,
    score,
    table,
    tags_of,
    weighted_sums,
)
from duckstat.declare.shapes import (
    ESTIMATE_TEST,
    F_TEST,
    Z_TEST,
    List,
    Map,
    Rows,
    Struct,
    Table,
    count_type,
    lists_of,
    names_of,
    rows_of,
)
from duckstat.declare.transforms import REDRAWN, Needs, transform
from duckstat.declare.vocabulary import (
    ACTUAL,
    ALTERNATIVE,
    BASELINE,
    CATEGORY,
    COLUMNS,
    CONFIDENCE,
    COUNTS,
    DDOF,
    EQUAL_VAR,
    GRP,
    LABEL,
    LEVEL,
    LOWER,
    NEW_COLUMNS,
    OUTCOME,
    POSITIVE,
    PREDICTED,
    PREDICTORS,
    QUANTILE_METHOD,
    SCORE,
    SEED,
    SIGMA,
    SUCCESS,
    UPPER,
    WEIGHT,
    A,
    B,
    X,
    Y,
    tail_shares,
)
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import BIGINT, BOOLEAN, DOUBLE, INTEGER, VARCHAR, Id, SqlType
from duckstat.engine.calls import labels
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import Derived, derived
from duckstat.engine.calls.domains import (
    ABOVE_ZERO,
    ANY_NUMBER,
    FINITE,
    NOT_NEGATIVE,
    PROBABILITY,
    Domain,
    whole_numbers,
)
from duckstat.engine.calls.function import REQUIRED, Parameter
from duckstat.engine.calls.messages import WrongCall, plain, spell
from duckstat.engine.calls.results import Blocks, Lists
from duckstat.engine.fits.argument import FitArgument, Fits
from duckstat.engine.fits.stored import Stored
from duckstat.runtime.intrinsics import scipy_special
from duckstat.runtime.jit import inlined
from duckstat.runtime.threads import check_interrupt, interruptible, map_on_threads

__all__ = [
    "ABOVE_ZERO",
    "ACTUAL",
    "ALTERNATIVE",
    "ANY_NUMBER",
    "BASELINE",
    "BIGINT",
    "BOOLEAN",
    "CATEGORY",
    "COLUMNS",
    "CONFIDENCE",
    "COUNTS",
    "DDOF",
    "DOUBLE",
    "EQUAL_VAR",
    "ESTIMATE_TEST",
    "FINITE",
    "FORMAT_VERSION",
    "FOR_PREDICT",
    "F_TEST",
    "GRP",
    "INTEGER",
    "KINDS",
    "LABEL",
    "LEVEL",
    "LOWER",
    "NEW_COLUMNS",
    "NOT_NEGATIVE",
    "OUTCOME",
    "POSITIVE",
    "PREDICTED",
    "PREDICTORS",
    "PROBABILITY",
    "QUANTILE_METHOD",
    "REDRAWN",
    "REQUIRED",
    "SCORE",
    "SEED",
    "SIGMA",
    "SUCCESS",
    "UNLIMITED",
    "UPPER",
    "VARCHAR",
    "VERSION",
    "WEIGHT",
    "Z_TEST",
    "A",
    "Accumulator",
    "Argument",
    "B",
    "Blocks",
    "Call",
    "Cells",
    "Choice",
    "CoMoments",
    "Column",
    "Columns",
    "Constant",
    "Constants",
    "Count",
    "Derived",
    "Domain",
    "Factor",
    "Fit",
    "FitArgument",
    "Fits",
    "Flag",
    "HigherMoments",
    "HigherSummary",
    "Id",
    "Label",
    "List",
    "Lists",
    "Map",
    "Moments",
    "Needs",
    "Number",
    "NumberFields",
    "Option",
    "Pairs",
    "Pairwise",
    "Parameter",
    "Part",
    "PerLabel",
    "PerOutcome",
    "Result",
    "Rows",
    "Samples",
    "SharesOf",
    "Sides",
    "SqlType",
    "Stored",
    "Struct",
    "Sum",
    "Table",
    "Terms",
    "TwoGroups",
    "Values",
    "WrongCall",
    "X",
    "Y",
    "aggregate",
    "applies_fit",
    "arrays",
    "blocks_of",
    "check_interrupt",
    "column_numbers",
    "count_type",
    "covariance_of",
    "declare_macros",
    "derived",
    "exact_match",
    "exact_or_nearby",
    "extras_of",
    "inlined",
    "interruptible",
    "labels",
    "last_not_above",
    "level_codes",
    "lists_of",
    "map_on_threads",
    "names_of",
    "outputs_of",
    "plain",
    "pool",
    "rows_of",
    "rowwise",
    "scalar",
    "scipy_special",
    "score",
    "spell",
    "table",
    "tags_of",
    "tail_shares",
    "term_matrices",
    "term_products",
    "transform",
    "weighted_sums",
    "whole_numbers",
]
