"""The one import of a function's author: decorators, parameters, accumulators and the shapes of results.

The mathematics that functions share is in `duckstat.numerics`.
"""

from duckstat.accumulators.base import Accumulator, Given, Part, Source
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.comoments import CoMoments
from duckstat.accumulators.factor import Factor, labels_at
from duckstat.accumulators.higher_moments import HigherMoments, HigherSummary
from duckstat.accumulators.moments import Moments
from duckstat.accumulators.pairwise import Pairs, Pairwise
from duckstat.accumulators.per_label import UNLIMITED, LabelLimit, PerLabel
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.series import Series, TimeSeries
from duckstat.accumulators.sums import Count, Sum
from duckstat.accumulators.two_groups import PerOutcome, Sides, TwoGroups
from duckstat.accumulators.values import Values
from duckstat.declare.aggregates import aggregate
from duckstat.declare.fits import Fit, NumberFields
from duckstat.declare.lookups import exact_lookup, range_lookup
from duckstat.declare.macros import declare_macros
from duckstat.declare.matching import covariance_of, level_codes
from duckstat.declare.models.frame import (
    FOR_PREDICT,
    FORMAT_VERSION,
    MOST_TERMS,
    NO_TERM,
    VERSION,
    Frame,
    FramedRows,
    Inputs,
    Predictor,
    framed_rows,
    frames_of,
    levels_of,
    numbers_of,
)
from duckstat.declare.models.kinds import KINDS, Gives, Kind, model_kind
from duckstat.declare.models.numbers_as_text import LevelLimit
from duckstat.declare.models.scores import additive_scorer, linear_scorer, norm_of, place_of_highest, probability_from
from duckstat.declare.options import Choice, Constant, Constants, Flag, LabelOf, Option, SharesOf
from duckstat.declare.parameters import Blob, Columns, Label, ListOf, Number, Outcome, Time, Weight
from duckstat.declare.scalars import applies_fit, rowwise, scalar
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
    equal_lists,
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
from duckstat.engine.api.sqltypes import BIGINT, BLOB, BOOLEAN, DOUBLE, INTEGER, VARCHAR, Id, SqlType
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
from duckstat.engine.fits.argument import FitArgument, Scored
from duckstat.engine.fits.scorers import Batch, Indexes, Matrix, Scorer, Vector, column_of, output_of, scorer
from duckstat.engine.fits.stored import Stored
from duckstat.numerics.inference import Fields
from duckstat.numerics.products import Products
from duckstat.numerics.summary import Summary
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
    "BLOB",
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
    "MOST_TERMS",
    "NEW_COLUMNS",
    "NOT_NEGATIVE",
    "NO_TERM",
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
    "Batch",
    "Blob",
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
    "Fields",
    "Fit",
    "FitArgument",
    "Flag",
    "Frame",
    "FramedRows",
    "Given",
    "Gives",
    "HigherMoments",
    "HigherSummary",
    "Id",
    "Indexes",
    "Inputs",
    "Kind",
    "Label",
    "LabelLimit",
    "LabelOf",
    "LevelLimit",
    "List",
    "ListOf",
    "Lists",
    "Map",
    "Matrix",
    "Moments",
    "Needs",
    "Number",
    "NumberFields",
    "Option",
    "Outcome",
    "Pairs",
    "Pairwise",
    "Parameter",
    "Part",
    "PerLabel",
    "PerOutcome",
    "Predictor",
    "Products",
    "Rows",
    "Samples",
    "Scored",
    "Scorer",
    "Series",
    "SharesOf",
    "Sides",
    "Source",
    "SqlType",
    "Stored",
    "Struct",
    "Sum",
    "Summary",
    "Table",
    "Time",
    "TimeSeries",
    "TwoGroups",
    "Values",
    "Vector",
    "Weight",
    "WrongCall",
    "X",
    "Y",
    "additive_scorer",
    "aggregate",
    "applies_fit",
    "arrays",
    "check_interrupt",
    "column_of",
    "count_type",
    "covariance_of",
    "declare_macros",
    "derived",
    "equal_lists",
    "exact_lookup",
    "framed_rows",
    "frames_of",
    "inlined",
    "interruptible",
    "labels_at",
    "level_codes",
    "levels_of",
    "linear_scorer",
    "lists_of",
    "map_on_threads",
    "model_kind",
    "names_of",
    "norm_of",
    "numbers_of",
    "output_of",
    "place_of_highest",
    "plain",
    "probability_from",
    "range_lookup",
    "rows_of",
    "rowwise",
    "scalar",
    "scipy_special",
    "scorer",
    "spell",
    "tail_shares",
    "transform",
    "whole_numbers",
]
