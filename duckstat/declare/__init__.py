"""What most statistics need: decorators, parameters, accumulators and the shapes of results.

Anything rarer is imported from its own module. Models need `duckstat.modelling` too.
"""

from duckstat.accumulators.base import Accumulator, Given
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.comoments import CoMoments
from duckstat.accumulators.factor import Factor, labels_at
from duckstat.accumulators.higher_moments import HigherMoments, HigherSummary
from duckstat.accumulators.moments import Moments
from duckstat.accumulators.ordered import Ordered, Sortable
from duckstat.accumulators.pairwise import Pairs, Pairwise
from duckstat.accumulators.per_label import UNLIMITED, LabelLimit, PerLabel
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.series import Series, TimeSeries
from duckstat.accumulators.sums import Count, Sum, Totals
from duckstat.accumulators.two_groups import PerOutcome, Sides, TwoGroups
from duckstat.accumulators.values import Values
from duckstat.declare.aggregates import aggregate
from duckstat.declare.options import Choice, Constant, Constants, Flag
from duckstat.declare.parameters import Columns, Label, ListOf, Number, Outcome, Time
from duckstat.declare.scalars import rowwise, scalar
from duckstat.declare.shapes import (
    ESTIMATE_TEST,
    F_TEST,
    List,
    Map,
    Rows,
    Struct,
    Table,
    equal_lists,
    lists_of,
    one_list,
    rows_of,
)
from duckstat.declare.transforms import Needs, transform
from duckstat.declare.vocabulary import (
    ALTERNATIVE,
    BASELINE,
    CATEGORY,
    COLUMNS,
    CONFIDENCE,
    COUNTS,
    DDOF,
    GRP,
    LABEL,
    OUTCOME,
    POSITIVE,
    PRECISION,
    QUANTILE_METHOD,
    SEED,
    WEIGHT,
    X,
    Y,
)
from duckstat.engine.api.sqltypes import BIGINT, BLOB, BOOLEAN, DOUBLE, INTEGER, VARCHAR
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import derived
from duckstat.engine.calls.domains import (
    ABOVE_ZERO,
    ANY_NUMBER,
    FINITE,
    NOT_NEGATIVE,
    PROBABILITY,
    Domain,
    whole_numbers,
)
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.calls.results import Blocks, Lists
from duckstat.numerics.inference import Fields
from duckstat.numerics.products import Products
from duckstat.numerics.summary import Summary
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import check_interrupt, interruptible, map_on_threads

__all__ = [
    "ABOVE_ZERO",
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
    "ESTIMATE_TEST",
    "FINITE",
    "F_TEST",
    "GRP",
    "INTEGER",
    "LABEL",
    "NOT_NEGATIVE",
    "OUTCOME",
    "POSITIVE",
    "PRECISION",
    "PROBABILITY",
    "QUANTILE_METHOD",
    "SEED",
    "UNLIMITED",
    "VARCHAR",
    "WEIGHT",
    "Accumulator",
    "Blocks",
    "Cells",
    "Choice",
    "CoMoments",
    "Column",
    "Columns",
    "Constant",
    "Constants",
    "Count",
    "Domain",
    "Factor",
    "Fields",
    "Flag",
    "Given",
    "HigherMoments",
    "HigherSummary",
    "Label",
    "LabelLimit",
    "List",
    "ListOf",
    "Lists",
    "Map",
    "Moments",
    "Needs",
    "Number",
    "Ordered",
    "Outcome",
    "Pairs",
    "Pairwise",
    "PerLabel",
    "PerOutcome",
    "Products",
    "Rows",
    "Samples",
    "Series",
    "Sides",
    "Sortable",
    "Struct",
    "Sum",
    "Summary",
    "Table",
    "Time",
    "TimeSeries",
    "Totals",
    "TwoGroups",
    "Values",
    "WrongCall",
    "X",
    "Y",
    "aggregate",
    "check_interrupt",
    "compiled",
    "derived",
    "equal_lists",
    "inlined",
    "interruptible",
    "labels_at",
    "lists_of",
    "map_on_threads",
    "one_list",
    "rows_of",
    "rowwise",
    "scalar",
    "spell",
    "transform",
    "whole_numbers",
]
