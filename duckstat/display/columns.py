"""A relation's columns, spread out as people want to read them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb

from duckstat.sqltext import quote_name, quote_text

Relation = duckdb.DuckDBPyRelation


class Column(NamedTuple):
    name: str
    sql: str
    type: Any


def has_fields(type: Any) -> bool:
    return type.id == "struct" and all(name for name, _ in type.children)


def is_table(type: Any) -> bool:
    """A table-like result is a LIST of STRUCTs."""
    return type.id == "list" and has_fields(type.child)


def is_model(type: Any) -> bool:
    fields = {name for name, _ in type.children} if has_fields(type) else set()
    return "kind" in fields and not fields.isdisjoint({"version", "predictors"})


def flat_columns(relation: Relation, whole_models: bool = False) -> list[Column]:
    """With STRUCTs spread. Only a name that would come twice keeps its path."""

    def leaves(path: tuple[str, ...], sql: str, type: Any) -> Iterator[tuple[tuple[str, ...], str, Any]]:
        if not has_fields(type) or (whole_models and is_model(type)):
            yield path, sql, type
            return
        for name, child in type.children:
            yield from leaves((*path, name), f"struct_extract({sql}, {quote_text(name)})", child)

    columns = enumerate(zip(relation.columns, relation.types, strict=True), 1)
    found = [leaf for number, (name, type) in columns for leaf in leaves((name,), f"#{number}", type)]
    uses = Counter(path[-1].lower() for path, _, _ in found)
    return [Column(path[-1] if uses[path[-1].lower()] == 1 else ".".join(path), sql, type) for path, sql, type in found]


def with_table_opened(relation: Relation) -> Relation:
    """If one column is a table, give each of its STRUCTs a row."""
    are_tables = [is_table(type) for type in relation.types]
    if sum(are_tables) != 1:
        return relation
    columns = (
        f"{f'unnest(if(len(#{number}) > 0, #{number}, [NULL]))' if opened else f'#{number}'} AS {quote_name(name)}"
        for number, (name, opened) in enumerate(zip(relation.columns, are_tables, strict=True), 1)
    )
    return relation.project(", ".join(columns))


def _each_readable(items: str, type: Any, depth: int) -> str:
    return f"list_transform({items}, lambda item{depth}: {readable(f'item{depth}', type, depth + 1)})"


def readable(sql: str, type: Any, depth: int = 0) -> str:
    """SQL for a value in which floats stay floats, to be rounded, and DuckDB spells the rest."""
    if type.id in ("float", "double", "boolean") or (type.id == "blob" and depth):
        return sql
    if type.id in ("list", "array"):
        return _each_readable(sql, type.children[0][1], depth)
    if type.id == "map":
        return f"map(map_keys({sql})::VARCHAR[], {_each_readable(f'map_values({sql})', type.value, depth)})"
    if has_fields(type):
        fields = (
            f"{quote_text(name)}: {readable(f'struct_extract({sql}, {quote_text(name)})', child, depth + 1)}"
            for name, child in type.children
        )
        return f"if({sql} IS NULL, NULL, {{{', '.join(fields)}}})"
    return f"{sql}::VARCHAR"
