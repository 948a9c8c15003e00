"""What DuckDB is told of each function. The list is cached, so a module is imported only when a query calls into it."""

import importlib
import json
from functools import cache
from typing import Any, NamedTuple

from duckstat.engine.calls.function import REQUIRED, Aggregate, BoundInPython, Function, Macro, Scalar
from duckstat.engine.calls.messages import WrongDeclaration
from duckstat.runtime import cache as disk
from duckstat.runtime.importing import import_uninterrupted

_EVERYTHING = "duckstat.functions.everything"


class Listing(NamedTuple):
    name: str
    kind: str  # "aggregate", "scalar" or "macro"
    module: str
    parameters: list[str]
    defaults: dict[str, Any]
    by_name: list[str]  # the parameters that a call must name
    takes_the_rest: bool  # whether the last parameter takes any number of arguments
    description: str
    example: str
    signature: str
    is_public: bool
    result_type: str | None = None
    ordered: bool = False
    volatile: bool = False
    body: str = ""
    returns_table: bool = False

    @property
    def topic(self) -> str:
        return self.module.rpartition(".")[2]


listings: dict[str, Listing] = {}  # by name. It only grows, so a function's position stays the same.
registered: dict[str, Function] = {}  # those whose modules have been imported


def _listing(function: Function) -> Listing:
    listing = Listing(
        name=function.name,
        kind="macro",
        module=function.module,
        parameters=[each.name for each in function.parameters],
        defaults={each.name: each.default for each in function.parameters if each.default is not REQUIRED},
        by_name=[each.name for each in function.parameters if each.by_name],
        takes_the_rest=any(each.takes_the_rest for each in function.parameters),
        description=function.description,
        example=function.example,
        signature=function.signature,
        is_public=function.is_public,
    )
    if isinstance(function, Macro):
        return listing._replace(body=function.body, returns_table=function.returns_table)
    assert isinstance(function, Aggregate | Scalar)
    listing = listing._replace(result_type=function.result_type.sql if function.result_type else None)
    if isinstance(function, Aggregate):
        return listing._replace(kind="aggregate", ordered=function.ordered)
    return listing._replace(kind="scalar", volatile=function.volatile)


def register(function: Function) -> None:
    """Give a function to the databases that are opened from now on. Importing its `module` must do this again."""
    if (earlier := registered.get(function.name)) and earlier.module != function.module:
        raise WrongDeclaration(f"{function.name} is declared in both {earlier.module} and {function.module}.")
    registered[function.name] = function
    if function.name not in listings:
        listings[function.name] = _listing(function)


def load_listings() -> None:
    """List duckstat's own functions. Unless they are cached, that takes importing them all."""
    entry = disk.Entry("catalog", "", disk.ALL_SOURCES)
    if stored := entry.read():
        for fields in json.loads(stored):
            listing = Listing(*fields)
            listings.setdefault(listing.name, listing)
    elif not listings:  # otherwise the package is being reloaded, and the list may hold a user's functions
        importlib.import_module(_EVERYTHING)
        entry.write(json.dumps(list(listings.values())).encode())


@cache
def _import_once(module: str) -> None:
    if module.startswith("duckstat."):  # a user's own function was registered by running its module
        import_uninterrupted(module)


def function_named(name: str) -> BoundInPython:
    _import_once(listings[name].module)
    function = registered[name]
    assert isinstance(function, BoundInPython)
    return function


def import_all() -> None:
    """For a function that takes what others made, and so needs to know them."""
    _import_once(_EVERYTHING)
