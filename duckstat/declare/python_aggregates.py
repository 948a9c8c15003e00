"""Users' own aggregates, written in Python with `@duckstat.aggregate`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import States
from duckstat.accumulators.samples import Samples
from duckstat.accumulators.values import Values
from duckstat.declare.options import AnyText
from duckstat.declare.parameters import Rest
from duckstat.declare.states import register_with_twin
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.function import Aggregate, Parameter
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.memory.budgets import uncounted

F = TypeVar("F", bound=Callable[..., Any])
NAME = AnyText("name", doc="The name of a function decorated with `@duckstat.aggregate`.")
ARGUMENTS = Rest("arguments", doc="Numbers, text, BLOB, BOOLEAN, dates or timestamps, or lists of them.")


@dataclass(frozen=True)
class _Definition:
    function: Callable[..., Any]
    returns: str


_defined: dict[str, _Definition] = {}


def _for_arrow(value: Any, type: SqlType) -> Any:
    """A result as the plain Python values that Arrow can build the type from."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    elif isinstance(value, np.datetime64):
        value = value.astype("datetime64[D]" if type.id == Id.DATE else "datetime64[us]").tolist()
    elif isinstance(value, pa.Array | np.number | np.bool_):
        value = value.tolist()
    is_whole = pa.types.is_integer(type.arrow)
    if (is_whole and isinstance(value, float) and value % 1 > 0) or (type.is_list and isinstance(value, str)):
        raise WrongCall(f"it returned {spell(value)}, which is no {type}.")
    if value is None or not type.children:
        return float(value) if type.id == Id.DOUBLE and isinstance(value, int | Decimal) else value
    if type.id == Id.MAP:
        value = [{"key": key, "value": item} for key, item in dict(value).items()]
    if type.is_list:
        return [_for_arrow(each, type.element) for each in value]
    fields = dict(type.children)
    if not isinstance(value, dict) or not value.keys() <= fields.keys():
        raise WrongCall(f"it returned {spell(value)}, but must return a dict with keys among those of {type}.")
    return {name: _for_arrow(each, fields[name]) for name, each in value.items()}


def _results(function: Callable[..., Any], samples: Samples, type: SqlType) -> pa.Array:
    columns = [samples.arrow(index) for index in range(len(samples.columns))]
    columns = [each.cast(pa.string()) if each.type == pa.large_string() else each for each in columns]
    try:
        with uncounted():  # or running out of memory would call the function again, with fewer groups
            results = [
                _for_arrow(function(*[column[rows] for column in columns]), type) if rows.stop > rows.start else None
                for rows in samples.slices()
            ]
    except SystemExit as error:
        raise WrongCall(f"it called sys.exit({error}).") from None
    try:
        return pa.array(results, type.arrow, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise WrongCall(f"its results do not fit returns={type.sql!r}: {error}") from None


def _prepare(call: Call, name: str) -> None:
    if (definition := _defined.get(name.lower())) is None:
        known = f"one of {spell(sorted(_defined))}" if _defined else "defined first with @duckstat.aggregate"
        raise WrongCall(f"name is {spell(name)}, but must be {known}.")
    call.name = name
    arguments = call.values.get(ARGUMENTS.name, [])
    if not arguments:
        raise WrongCall("it was given no arguments, but needs a column to aggregate.")
    signature = inspect.signature(definition.function)
    try:
        signature.bind(*arguments)
    except TypeError:
        raise WrongCall(
            f"it was given {len(arguments)} arguments, but takes ({', '.join(signature.parameters)})."
        ) from None
    type = call.result_type = call.parse_type(definition.returns)
    if not type.is_readable:
        raise WrongCall(f"returns is {type}, but must be made of numbers, text, BLOB, BOOLEAN, dates and timestamps.")
    kept = Values(ARGUMENTS, requires=(), in_order=True)
    states = States(call, [kept]).attach_to(call)
    call.run = lambda addresses: _results(definition.function, states.read(kept, addresses), type)


def _register(name: str, parameters: tuple[Parameter, ...], prepare: Callable[[Call], None], **about: str) -> None:
    register_with_twin(
        Aggregate(
            name=name,
            parameters=parameters,
            module=__name__,
            result_type=None,
            prepare=prepare,
            ordered=True,
            **about,
        )
    )


@cache
def _taken_names() -> frozenset[str]:
    with duckdb.connect() as con:
        names = con.execute(
            "SELECT lower(function_name) FROM duckdb_functions() "
            "UNION SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'column_name')"
        )
        return frozenset(name for (name,) in names.fetchall()) | {"if", "ifnull", "unnest"}


def python_aggregate(*, returns: str, name: str | None = None) -> Callable[[F], F]:
    """Make the decorated function a SQL aggregate with the result type `returns`, such as "DOUBLE".

    It gets each group's rows as one Arrow array per argument, in `ORDER BY` order if the call gives one, and returns
    a scalar, or a dict for a STRUCT. Databases opened afterwards have it by its own name, and
    `py_aggregate('name', ...)` reaches it in any database that has duckstat. Defining it again replaces it in both.
    """

    def define(function: F) -> F:
        chosen = (name or function.__name__).lower()
        if not re.fullmatch(r"[^\W\d]\w*", chosen):
            raise ValueError(f"{chosen!r} cannot name a SQL function. Pass name=...")
        if chosen in _taken_names() or f"{chosen}_state" in _taken_names():
            raise ValueError(f"{chosen!r} is built into DuckDB or duckstat. Rename the function, or pass name=...")
        try:
            with duckdb.connect() as con:
                con.sqltype(returns)
        except duckdb.Error:
            raise ValueError(f"returns is {returns!r}, but must be a SQL type, such as 'DOUBLE'.") from None
        if chosen not in _defined:
            description = inspect.getdoc(function) or "An aggregate written in Python."
            _register(chosen, (ARGUMENTS,), lambda call: _prepare(call, chosen), description=description, example="")
        _defined[chosen] = _Definition(function, returns)
        return function

    return define


_register(
    "py_aggregate",
    (NAME, ARGUMENTS),
    lambda call: _prepare(call, call.values["name"]),
    description="Calls an aggregate written in Python, also in a database that was open before it was defined.",
    example="SELECT py_aggregate('spread', x) FROM range(5) t(x)",
)
