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
from duckstat.declare.declaring import names_asked_for, pick
from duckstat.declare.fits import Fit, NumberFields
from duckstat.declare.lookups import exact_lookup, range_lookup
from duckstat.declare.macros import declare_macros
from duckstat.declare.matching import covariance_of, level_codes
from duckstat.declare.models.description import Description, as_text, table_lines
from duckstat.declare.models.formula import MOST_TERMS, Formula
from duckstat.declare.models.frame import FOR_PREDICT, FORMAT_VERSION, NO_TERM, VERSION, WITH_FORMULA, Frame
from duckstat.declare.models.framing import FramedRows, frame_of, framed_rows
from duckstat.declare.models.inputs import Inputs, inputs_named, labels_of, levels_of, numbers_of
from duckstat.declare.models.kinds import KINDS, WHOLE_MODEL, Gives, Model, kind_of, model_kind
from duckstat.declare.models.layout import Layout, Powers, Slot
from duckstat.declare.models.numbers_as_text import LevelLimit, refuse_numbers_as_text
from duckstat.declare.models.predictors import Predictors, Terms
from duckstat.declare.models.scores import (
    additive_scorer,
    log_chances_from,
    logs_of,
    mean_from,
    norm_of,
    place_of_highest,
)
from duckstat.declare.models.term_rows import (
    TermInputs,
    linear_scorer,
    term_inputs,
    term_rows,
    term_scorer,
    weighted_sum,
)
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
    FORMULA,
    GRP,
    LABEL,
    LEVEL,
    LOWER,
    NEW_COLUMNS,
    NEW_PREDICTORS,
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
from duckstat.engine.api.sqltypes import (
    BIGINT,
    BLOB,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    VARCHAR,
    Id,
    SqlType,
    list_of,
    struct_of,
)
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
from duckstat.engine.fits.scorers import (
    Batch,
    Indexes,
    Matrix,
    Nested,
    Scorer,
    Vector,
    block_of,
    column_of,
    doubles_in,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.whole import DistinctFits
from duckstat.engine.memory.budgets import reserve
from duckstat.numerics.inference import Fields
from duckstat.numerics.products import Products
from duckstat.numerics.summary import Summary
from duckstat.runtime.intrinsics import bits, scipy_special
from duckstat.runtime.jit import compiled, inlined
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
    "FORMULA",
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
    "NEW_PREDICTORS",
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
    "WHOLE_MODEL",
    "WITH_FORMULA",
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
    "Description",
    "DistinctFits",
    "Domain",
    "Factor",
    "Fields",
    "Fit",
    "FitArgument",
    "Flag",
    "Formula",
    "Frame",
    "FramedRows",
    "Given",
    "Gives",
    "HigherMoments",
    "HigherSummary",
    "Id",
    "Indexes",
    "Inputs",
    "Label",
    "LabelLimit",
    "LabelOf",
    "Layout",
    "LevelLimit",
    "List",
    "ListOf",
    "Lists",
    "Map",
    "Matrix",
    "Model",
    "Moments",
    "Needs",
    "Nested",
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
    "Powers",
    "Predictors",
    "Products",
    "Rows",
    "Samples",
    "Scored",
    "Scorer",
    "Series",
    "SharesOf",
    "Sides",
    "Slot",
    "Source",
    "SqlType",
    "Stored",
    "Struct",
    "Sum",
    "Summary",
    "Table",
    "TermInputs",
    "Terms",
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
    "as_text",
    "bits",
    "block_of",
    "check_interrupt",
    "column_of",
    "compiled",
    "count_type",
    "covariance_of",
    "declare_macros",
    "derived",
    "doubles_in",
    "equal_lists",
    "exact_lookup",
    "frame_of",
    "framed_rows",
    "inlined",
    "inputs_named",
    "interruptible",
    "kind_of",
    "labels_at",
    "labels_of",
    "level_codes",
    "levels_of",
    "linear_scorer",
    "list_of",
    "lists_of",
    "log_chances_from",
    "logs_of",
    "map_on_threads",
    "mean_from",
    "model_kind",
    "names_asked_for",
    "names_of",
    "norm_of",
    "numbers_of",
    "output_of",
    "outputs_of",
    "pick",
    "place_of_highest",
    "plain",
    "range_lookup",
    "refuse_numbers_as_text",
    "reserve",
    "rows_of",
    "rowwise",
    "scalar",
    "scipy_special",
    "scorer",
    "spell",
    "struct_of",
    "table_lines",
    "tail_shares",
    "term_inputs",
    "term_rows",
    "term_scorer",
    "transform",
    "weighted_sum",
    "whole_numbers",
]
