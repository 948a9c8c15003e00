"""The result of `table_one`, with a column for each group."""

from typing import Any

from duckstat.display.cells import cell
from duckstat.display.columns import Relation, flat_columns, readable, with_table_opened

_FIELDS = ["term", "level", "summary", "n_missing"]


def _figure(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name == "p_value" and value < 0.001:
        return "<0.001"
    return f"{value:.3f}" if isinstance(value, float) else cell(value)


def table_one_cells(relation: Relation) -> tuple[list[str], list[bool], list[list[str]]] | None:
    """The headings, which columns are figures, and the rows. None for any other result.

    What holds for a whole term, or for a whole group of the query, is written only in its first row.
    """
    relation = with_table_opened(relation)
    columns = flat_columns(relation)
    names = [each.name for each in columns]
    start = names.index("term") if "term" in names else 0
    if names[start : start + len(_FIELDS)] != _FIELDS or columns[start + 2].type.id != "map":
        return None
    shown = ", ".join(f"{readable(each.sql, each.type)} AS c{place}" for place, each in enumerate(columns))
    rows = relation.project(shown).fetchall()
    groups = list(dict.fromkeys(group for row in rows for group in row[start + 2] or {}))
    figures = names[start + len(_FIELDS) :]
    cells = []
    for before, row in zip([(), *rows], rows, strict=False):
        *keys, term, level, summary, _ = row[: start + len(_FIELDS)]
        is_new_key = tuple(keys) != before[:start]
        is_new_term = is_new_key or (term,) != before[start : start + 1]
        own_figures = map(_figure, figures, row[start + len(_FIELDS) :])
        cells.append(
            [cell(key) if is_new_key else "" for key in keys]
            + [cell(term) if is_new_term else "", cell(level)]
            + [cell((summary or {}).get(group, "")) for group in groups]
            + [figure if is_new_term else "" for figure in own_figures]
        )
    are_figures = [False] * (start + 2) + [True] * len(groups) + [name != "test" for name in figures]
    return [cell(name) for name in (*names[: start + 2], *groups, *figures)], are_figures, cells
