"""Makes duckstat a static extension, which DuckDB loads into every database that it opens afterwards.

The loader's way in, for `LOAD`, ends here too.
"""

import atexit
import ctypes
import itertools
import sys
from functools import partial
from typing import Any

from duckstat.engine.api import capi
from duckstat.engine.api.capi import FunctionParameterKind, FunctionProperty, Handle, MacroFunctionType
from duckstat.engine.api.native import Address, at, record
from duckstat.engine.api.sqltypes import Id
from duckstat.engine.calls import aggregates, exiting, gate, scalars
from duckstat.engine.calls.gate import LOAD, enter_python
from duckstat.engine.calls.starting import user_data
from duckstat.engine.catalog import Listing, listings
from duckstat.runtime.jit import Kernel

_ENTRY_INPUT = record("get_api extension context error")
_databases = itertools.count()

# Types and values belong to no database, so each is made once and kept.
_types: dict[str, Handle] = {}
_defaults: dict[str, Handle] = {}


def _type(factory: Handle, sql: str) -> Handle:
    if sql not in _types:
        _types[sql] = (
            capi.get("factory_create_type_from_id", factory, Id.ANY, None, None, 0)
            if sql == "ANY"
            else capi.get("factory_create_type_from_text", factory, capi.text(sql))
        )
    return _types[sql]


def _default(factory: Handle, value: Any) -> Handle:
    if repr(value) not in _defaults:
        if value is None:
            handle = capi.get("value_create_null", factory, _type(factory, '"NULL"'))
        else:
            sql = {bool: "BOOLEAN", int: "INTEGER", float: "DOUBLE", str: "VARCHAR", list: "INTEGER[]"}[type(value)]
            with capi.owned("value", capi.get("value_create_varchar", factory, capi.text(str(value)))) as text:
                handle = capi.get("value_cast", factory, text, _type(factory, sql))
        _defaults[repr(value)] = handle
    return _defaults[repr(value)]


def _passing(function: Listing, parameter: str) -> FunctionParameterKind:
    if parameter in function.by_name and function.kind != "macro":  # DuckDB cannot make a macro insist on it
        return FunctionParameterKind.NAMED_ONLY
    if function.takes_the_rest and parameter == function.parameters[-1]:
        return FunctionParameterKind.POSITIONAL_VARIADIC
    return FunctionParameterKind.STANDARD


def _describe(kind: str, handle: Handle, function: Listing, factory: Handle) -> None:
    capi.call(f"{kind}_set_name", handle, capi.text(function.name))
    docs = capi.get(f"{kind}_get_docs", handle)
    capi.call("function_docs_set_description", docs, capi.text(function.description))
    capi.call("function_docs_add_category", docs, capi.text("duckstat"))
    capi.call("function_docs_add_category", docs, capi.text(function.topic))
    if function.example:
        capi.call("function_docs_add_example", docs, None, capi.text(function.example))
    signature = capi.get(f"{kind}_get_signature", handle)
    any_type = _type(factory, "ANY")  # binding checks the types, with better messages
    add_parameter = partial(capi.call, "function_signature_add_parameter", signature)
    for name in function.parameters:
        default = _default(factory, function.defaults[name]) if name in function.defaults else None
        add_parameter(capi.text(name), any_type, default, _passing(function, name))
    if function.kind != "macro":  # DuckDB lets no macro catch the names that it does not know
        add_parameter(capi.text("unknown_options"), any_type, None, FunctionParameterKind.NAMED_VARIADIC)
        capi.call("function_signature_set_return_type", signature, _type(factory, function.result_type or "ANY"))


def _callbacks(function: Listing) -> dict[str, Kernel]:
    if function.kind == "aggregate":
        return aggregates.CALLBACKS
    return scalars.CALLBACKS if function.result_type else scalars.CALLBACKS | {"resolve_types": scalars.resolve_types}


def _register(function: Listing, data: int, extension: Handle, factory: Handle) -> None:
    kind = f"{function.kind}_function"
    if function.kind == "macro":
        form = MacroFunctionType.TABLE if function.returns_table else MacroFunctionType.SCALAR
        created = capi.get("macro_function_create", factory, form)
    else:
        created = capi.get(f"{kind}_create", factory)
    with capi.owned(kind, created) as handle:
        _describe(kind, handle, function, factory)
        if function.kind == "macro":
            capi.call("macro_function_set_body", handle, capi.text(function.body))
        else:
            capi.call(f"{kind}_set_user_data", handle, (ctypes.c_void_p * 3)(data))
            nulls = FunctionProperty.NULL_HANDLING, FunctionProperty.NULL_HANDLING_SPECIAL
            capi.call(f"{kind}_set_property", handle, *nulls)
            for name, callback in _callbacks(function).items():
                capi.call(f"{kind}_set_{name}_callback", handle, callback.address)
        if function.kind == "aggregate" and not function.ordered:
            unordered = FunctionProperty.AGG_ORDER_DEPENDENT, FunctionProperty.AGG_ORDER_DEPENDENT_NO
            capi.call("aggregate_function_set_property", handle, *unordered)
        if function.kind == "scalar":  # either keeps it out of indexes, where DuckDB cannot run it and fails fatally
            stability = "STABILITY_VOLATILE" if function.volatile else "STABILITY_CONSISTENT_WITHIN_QUERY"
            capi.call("scalar_function_set_property", handle, FunctionProperty.STABILITY, FunctionProperty[stability])
        capi.call(f"extension_register_{kind}", extension, handle)


@gate.handles(LOAD)
def _load(extension: Handle, context: Handle, _: int) -> None:
    factory = capi.get("context_get_factory", context)
    database = next(_databases)
    for number, function in enumerate(list(listings.values())):
        _register(function, user_data(number, database), extension, factory)


@Kernel
def _entry(address: Address) -> None:
    given = at(address, _ENTRY_INPUT)
    enter_python(LOAD, given.extension, given.context, 0, given.error)


class _Descriptor(ctypes.Structure):
    """Layout 1 of `duckdb_extension_descriptor`."""

    _fields_ = (
        ("version", ctypes.c_uint32),
        *((name, ctypes.c_void_p) for name in ("set_error", "internal")),
        *((name, ctypes.c_char_p) for name in ("name", "extension_version", "api_version")),
        *((name, ctypes.c_void_p) for name in ("entry_cpp", "entry_capi_v1", "entry_capi_v2")),
    )


def install(version: str) -> None:
    """From now on, give every database that DuckDB opens the registered functions."""
    module = sys.modules["_duckdb"]
    if hasattr(module, "has_duckstat"):  # as after `importlib.reload(duckstat)`
        return
    atexit.register(exiting.end_all_work)
    if not capi.IS_THE_WHEELS:  # another DuckDB has loaded duckstat, so the wheel's databases need no functions
        return
    entry = _entry.address
    encoded_version = version.encode()

    @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(_Descriptor))
    def describe(pointer: Any) -> int:
        descriptor = pointer[0]
        descriptor.version = 1
        descriptor.name = b"duckstat"
        descriptor.api_version = b"v2.0.0"
        descriptor.extension_version = encoded_version
        descriptor.entry_capi_v2 = entry
        return 0

    if capi.library.duckdb_register_static_extension(capi.keep_forever(describe)):
        raise ImportError("DuckDB refused to register duckstat as an extension.")
    module.has_duckstat = True  # type: ignore[attr-defined]


def enter_from_loader(given: Address, table: Address) -> None:
    """Give the functions to a database that runs `LOAD`."""
    if capi.addresses_in(table) != capi.addresses:
        raise RuntimeError("it already serves another copy of DuckDB in this process, and can serve only one.")
    _entry(given)
