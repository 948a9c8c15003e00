"""The connection that bound a call: its settings, its memory, and whether its query has been interrupted.

The C API lends a connection's settings only while a call is bound. It cannot tell of an interrupt at all, or count
memory that DuckDB did not allocate. So this module alone relies on DuckDB's C++ side, and only in wheels for which
that was checked. Elsewhere, a fit does not see `con.interrupt()`, a prepared statement keeps its settings, and
DuckDB does not make room for duckstat's memory. No C++ function that may throw is called.
"""

import ctypes
import os
import re
import sys
from contextlib import ExitStack, suppress
from typing import Any

import duckdb

from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle

# In these, a config or context handle starts with two words: its virtual table, and the address of the connection's
# `ClientContext`. A factory is its virtual table and the address of its context.
_CHECKED_RELEASES = {"2.0.1"}
_TwoWords = ctypes.c_void_p * 2
_POINTER = ctypes.c_void_p
_INT64 = "x" if sys.platform == "darwin" else "l"  # as a symbol spells long long, or long
_SYMBOLS = {
    "is_interrupted": "_ZNK6duckdb13ClientContext13IsInterruptedEv",
    "get_database": "_ZN6duckdb16DatabaseInstance11GetDatabaseERNS_13ClientContextE",
    "get_buffer_pool": "_ZNK6duckdb16DatabaseInstance13GetBufferPoolEv",
    "update_used_memory": "_ZN6duckdb10BufferPool16UpdateUsedMemoryENS_9MemoryTagE" + _INT64,
    "flush_allocator": "_ZN6duckdb9Allocator8FlushAllEv",
}
_MORE_THAN_A_BLOCK = 300_000  # bytes
EXTENSION_TAG = 11  # under which `duckdb_memory()` shows what is counted so
CAN_READ_CONTEXT = (
    capi.IS_THE_WHEELS
    and duckdb.__version__ in _CHECKED_RELEASES
    and all(hasattr(capi.library, symbol) for symbol in _SYMBOLS.values())
)


def _method(name: str, returns: Any) -> Any:
    return ctypes.PYFUNCTYPE(returns, _POINTER)((_SYMBOLS[name], capi.library)) if CAN_READ_CONTEXT else None


_is_interrupted = _method("is_interrupted", ctypes.c_bool)
_get_database = _method("get_database", _POINTER)
_get_buffer_pool = _method("get_buffer_pool", _POINTER)
_flush_allocator = _method("flush_allocator", None)  # which is static, and ignores its argument
UPDATE_USED_MEMORY = ctypes.cast(_method("update_used_memory", None), _POINTER).value or 0  # (pool, tag, change)
_types: dict[str, ctypes.c_void_p] = {}  # a type belongs to no database


def _setting(config: Handle, name: str) -> str:
    value = ctypes.c_void_p()
    capi.get("config_get_option_value", config, capi.text(name), ctypes.byref(value))
    with capi.owned("value", value.value or 0) as handle:
        return capi.get_text("value_to_string", handle)


def bytes_in(spelled: str) -> int | None:
    """Of a setting such as '1.5 GiB'."""
    size = re.fullmatch(r"([\d.]+) (bytes?|[KMGT]iB)", spelled)
    return int(float(size[1]) * 1024 ** "bKMGT".index(size[2][0])) if size else None


class Client:
    """Use it only inside a callback of its call, when the connection is sure to exist."""

    def __init__(self, context: Handle, factory: Handle) -> None:
        config = capi.get("context_get_config", context)
        self._read_settings(config)
        self._bound_context = context
        self._bound_config = config
        self.buffer_pool = 0
        if not CAN_READ_CONTEXT:
            return
        self._config, self._context, self._factory = (
            _TwoWords.from_buffer_copy(_TwoWords.from_address(handle)) for handle in (config, context, factory)
        )
        self._factory[1] = ctypes.addressof(self._context)
        self.buffer_pool = _get_buffer_pool(_get_database(self._config[1]))
        if not _types:
            _types["VARCHAR"] = _POINTER(capi.get("factory_create_type_from_text", factory, capi.text("VARCHAR")))

    def _read_settings(self, config: Handle) -> None:
        self.threads = int(_setting(config, "threads"))
        self.spelled_memory_limit = _setting(config, "memory_limit")
        self.memory_limit = 2**62 if (limit := bytes_in(self.spelled_memory_limit)) is None else limit
        is_encrypted = _setting(config, "temp_file_encryption") == "true"  # which duckstat's files are not
        self.temp_directory = "" if is_encrypted else _setting(config, "temp_directory")
        self.max_temp_directory_size = _setting(config, "max_temp_directory_size")

    def time_zone(self) -> str:
        """The session's. Ask only while the call is being bound."""
        try:
            return _setting(self._bound_config, "TimeZone")
        except capi.DuckDBError:  # without the ICU extension there is no such setting
            return "UTC"

    def sees_files_as_python_does(self) -> bool:
        """False if its settings forbid any local file, or look for one elsewhere. Ask only while binding."""
        try:
            file_system = capi.get("context_get_file_system", self._bound_context)
            capi.get("file_system_path_exists", file_system, capi.text(os.path.abspath(os.sep)))
        except capi.DuckDBError:
            return False
        return not _setting(self._bound_config, "file_search_path")

    def refresh(self) -> None:
        if CAN_READ_CONTEXT:
            self._read_settings(ctypes.addressof(self._config))

    def is_interrupted(self) -> bool:
        """True after `con.interrupt()`, and once another thread has failed the query."""
        return CAN_READ_CONTEXT and _is_interrupted(self._config[1])

    def make_room(self) -> None:
        """Have DuckDB unload what is past its limit, as far as it can.

        It does that only when it needs a block of an unusual size, as it does to keep a long text.
        """
        with ExitStack() as stack, suppress(capi.DuckDBError):

            def create(kind: str, *arguments: Any) -> Handle:
                return stack.enter_context(capi.owned(kind, capi.get(f"{kind}_create", *arguments)))

            columns = ctypes.addressof(self._factory), ctypes.byref(_types["VARCHAR"]), 1
            collection = create("column_data_collection", *columns)
            row = create("data_chunk", *columns)
            vector = capi.get("data_chunk_get_vector", row, 0)
            text = capi.text(" " * _MORE_THAN_A_BLOCK)
            capi.call("vector_set_size", vector, 1)
            with capi.owned("value", capi.get("value_create_varchar", columns[0], text)) as value:
                capi.call("vector_set_value", vector, 0, value)
            state = create("column_data_collection_append_state", collection)
            capi.call("column_data_collection_append", collection, state, row)
        self.hand_back_freed_memory()

    def hand_back_freed_memory(self) -> None:
        """Otherwise DuckDB's allocator keeps it, and no limit counts it."""
        if self.buffer_pool:
            _flush_allocator(None)
