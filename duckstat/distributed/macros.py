"""Writing out the macros that hold an aggregate, such as geomean, so that workers can compute the aggregate alone."""

from collections import defaultdict
from typing import NamedTuple

import duckdb

from duckstat.distributed.aggregates import Aggregates
from duckstat.distributed.meaning import bound_plans
from duckstat.distributed.syntax import (
    CannotSplit,
    Node,
    Syntax,
    bare_name,
    called_name,
    expressions_in,
    replaced,
    with_plain_calls,
)

_WRITE_IT_OUT = "Write out its body."


class Macro(NamedTuple):
    place: set[str]  # its database and schema
    parameters: dict[str, str | None]  # with their types
    body: str


class Macros:
    def __init__(self, con: duckdb.DuckDBPyConnection, aggregates: Aggregates) -> None:
        self._con = con
        self._syntax = Syntax(con)
        self._aggregates = aggregates
        self._by_name: dict[str, list[Macro]] = defaultdict(list)
        self._of_user: set[str] = set()
        listing = """
            SELECT lower(function_name), [lower(database_name), lower(schema_name)],
                map([lower(name) FOR name IN parameters], parameter_types), macro_definition, function_type, internal
            FROM duckdb_functions() WHERE function_type LIKE '%macro'
        """
        for name, place, parameters, body, kind, is_built_in in con.execute(listing).fetchall():
            if kind == "macro":
                self._by_name[name].append(Macro(set(place), parameters, body))
            if not is_built_in:
                self._of_user.add(name)

    def refuse_those_of_user(self, tree: Node) -> None:
        calls = [each for each in expressions_in(tree) if called_name(each) in self._of_user]
        if called := {called_name(each) for each in calls if "system" not in each["qualified_name"]["path"]}:
            raise CannotSplit(f"Your macro {min(called)}", _WRITE_IT_OUT)

    def written_out(self, tree: Node, within: frozenset[str] = frozenset()) -> Node:
        """`within` are the macros whose body this is. A call of one of those is of the function that it wraps."""
        return replaced(tree, lambda call: None if called_name(call) in within else self._body_for(call, within))

    def _candidates(self, call: Node) -> list[Macro]:
        qualifiers = {each.lower() for each in call["qualified_name"]["path"][:-1]}
        count = len(call["arguments"])
        named = [each for each in self._by_name[called_name(call)] if qualifiers <= each.place]
        exact = [each for each in named if len(each.parameters) == count]
        return exact or [each for each in named if len(each.parameters) > count]

    def _has_aggregate(self, body: Node) -> bool:
        """An aggregate in a subquery is of other rows."""
        return self._aggregates.any_in(body) and all(each["class"] != "SUBQUERY" for each in expressions_in(body))

    def _body_of(self, macro: Macro) -> Node:
        return with_plain_calls(self._syntax.expression(macro.body), set(macro.parameters), self._syntax)

    def _body_for(self, call: Node, within: frozenset[str]) -> Node | None:
        name = called_name(call)
        candidates = self._candidates(call) if name else []
        bodies = [self.written_out(self._body_of(each), within | {name}) for each in candidates]
        if not any(map(self._has_aggregate, bodies)):
            return None
        if len(candidates) > 1:
            raise CannotSplit(f"The macro {name}, which has several definitions,", "Write out the body that you mean.")
        given = self._arguments(call, candidates[0], within)
        return replaced(bodies[0], lambda part: given.get(bare_name(part)))

    def _arguments(self, call: Node, macro: Macro, within: frozenset[str]) -> dict[str, Node]:
        given = self._defaults(call) if len(call["arguments"]) < len(macro.parameters) else {}
        for name, argument in zip(macro.parameters, call["arguments"], strict=False):
            given[argument["name"].lower() or name] = self.written_out(argument["expression"], within)
        for name, type in macro.parameters.items():
            if type:
                given[name] = self._syntax.expression(f"CAST({self._syntax.text(given[name])} AS {type})")
        return given

    def _defaults(self, call: Node) -> dict[str, Node]:
        """DuckDB shows them only in the error for a wrong call, whose last line is like `m(x, k := 2)`."""
        wrong = call | {"arguments": self._syntax.expression("f(duckstat_unknown := 0)")["arguments"]}
        [plan] = bound_plans(self._con, self._syntax.select([wrong]))
        try:
            signature = self._syntax.expression(plan["error_message"].splitlines()[-1])
        except duckdb.ParserException:  # as the parameters have types
            raise CannotSplit(f"The macro {called_name(call)}", _WRITE_IT_OUT) from None
        return {each["name"].lower(): each["expression"] for each in signature["arguments"] if each["name"]}
