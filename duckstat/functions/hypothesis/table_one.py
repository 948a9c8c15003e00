"""Comparing groups on many columns

The first table of a report.
"""

from collections.abc import Iterator

import numpy as np

from duckstat.declare import (
    GRP,
    UNLIMITED,
    VARCHAR,
    Accumulator,
    Cells,
    Column,
    Count,
    Fields,
    Given,
    HigherMoments,
    List,
    Lists,
    Map,
    Moments,
    PerLabel,
    Rows,
    Sortable,
    Struct,
    aggregate,
    derived,
    interruptible,
)
from duckstat.declare.extending import reserve
from duckstat.declare.vocabulary import MIXED_COLUMNS
from duckstat.functions.hypothesis.column_summaries import (
    Described,
    LabelColumn,
    LevelTexts,
    Line,
    NumberColumn,
    line_of_counts,
)
from duckstat.functions.hypothesis.two_samples import MOST_PAIRED

GROUPS = GRP.but(default=None, sample="{flag}", doc="The label of the row's group. There may be 100.")
EVERYONE = "all"  # the name of the one group, without `grp`
_BYTES_OF_ROW = 500  # in Python, without its texts
_BYTES_OF_CELL = 300


@derived
def one_group(_: float) -> float:
    return 0.0


def _state(columns: list[Column], grp: list[Column]) -> tuple[Accumulator, list[Accumulator]]:
    group = GROUPS if grp else one_group(Given(columns[:1]))
    of_columns: list[Accumulator] = []
    for column in columns:
        x = Given([column])
        if column.is_label:
            of_columns.append(PerLabel(group, x, keep=Count(), most=UNLIMITED, requires=[x, GROUPS]))
        else:
            kinds = Moments, HigherMoments, Sortable
            of_columns += [PerLabel(group, keep=kind(x), requires=[x, GROUPS]) for kind in kinds]
    return PerLabel(group, keep=Count(), most=MOST_PAIRED, requires=[GROUPS]), of_columns


def _shape(grp: list[Column]) -> List:
    comparison = Struct("std_difference", Struct(test=VARCHAR), "p_value") if grp else Struct()
    return List(Struct("term", Struct(level=VARCHAR, summary=Map(VARCHAR, VARCHAR)), "n_missing", comparison))


def _described(columns: list[Column], states: list[Cells]) -> Iterator[LabelColumn | NumberColumn]:
    left = iter(states)
    for column in interruptible(columns):
        yield LabelColumn(next(left)) if column.is_label else NumberColumn(column, next(left), next(left), next(left))


def _lines(described: Described, sizes: np.ndarray) -> list[Line]:
    gaps = sizes - described.n
    return [*described.lines, line_of_counts("(missing)", gaps, sizes)] if gaps.any() else described.lines


def _row(line: Line, keys: list[str]) -> Fields:
    summary = [{"key": key, "value": cell} for key, cell in zip(keys, line.cells, strict=True)]
    return {"level": line.level, "summary": summary}


def _bytes_of(table: Rows, keys: list[str]) -> int:
    """Each row repeats the groups' labels, and all text is copied twice on its way to DuckDB."""
    of_keys = sum(_BYTES_OF_CELL + 2 * len(key.encode()) for key in keys)
    return sum(_BYTES_OF_ROW + of_keys + 2 * len(row["level"].encode()) for row in table)


@aggregate(MIXED_COLUMNS, GROUPS, state=_state, returns=_shape)
def table_one(rows: Cells[np.ndarray], states: list[Cells], columns: list[Column], grp: list[Column]) -> Lists:
    """Each column in each group, as text for a report. `summary` maps the groups to their cells.

    The command line and `duckstat.show` give each group a column. The first row counts each group's rows.

    | column | shown as | test |
    | --- | --- | --- |
    | a number | mean (sd) | Welch's t-test or ANOVA |
    | a date, or a number with a skewness beyond ±1 within the groups | median [q1, q3] | Kruskal-Wallis |
    | a BOOLEAN, or a number that is 0 or 1 | the count (share) of true or 1 | as for a label |
    | a label | the count (share) of each level | chi-square, or Fisher's if a 2 × 2 table expects under 5 in a cell |

    Beyond the ten commonest, levels are shown and tested as one. Shares are of the rows that have a value, and a column
    with gaps gets one more row, `(missing)`. A row whose `grp` is NULL is skipped. The p-values are not adjusted.

    `std_difference` is the difference of two groups' means over the root of their mean variance. For labels it is Yang
    and Dalton's (2012), and with more groups it is the mean over their pairs. Under 0.1 is usually called balanced.

    Example:
        SELECT table_one({age: 20 + i % 41, plan: ['free', 'paid'][1 + i % 3 % 2]}, ['a', 'b'][1 + i % 2])
        FROM range(200) t(i)
    """
    texts = LevelTexts(rows.factor)
    of_columns = list(_described(columns, states))
    tables: list[Rows] = []
    reservations = []
    for group, own in enumerate(rows.slices()):
        arms = [texts[code] for code in rows.factor.codes[own]]
        if not arms:
            tables.append([])
            continue
        keys = arms if grp else [EVERYONE]
        sizes = rows.states[own]
        table = [{"term": "n", "n_missing": 0} | _row(Line("", [f"{size:,.0f}" for size in sizes]), keys)]
        for column, of_column in zip(columns, of_columns, strict=True):
            described = of_column.in_group(group, arms)
            shared = {"term": column.name, "n_missing": int(sizes.sum() - described.n.sum())}
            shared |= described.comparison if grp else {}
            table += [shared | _row(line, keys) for line in _lines(described, sizes)]
        tables.append(table)
        reservations.append(reserve(_bytes_of(table, keys)))
    lengths = np.array([len(table) for table in tables])
    return Lists(lengths, [row for table in tables for row in table], reservation=reservations)
