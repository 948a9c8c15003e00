"""The connection that bound a call: its settings, and whether its query has been interrupted.

The C API lends a connection's settings only while a call is bound, and cannot tell of an interrupt at all. A long fit
needs to know of `con.interrupt()`, and a prepared statement of a later `SET memory_limit`. So this module alone
relies on DuckDB's C++ side, and only in releases for which that was checked. In any other, a fit does not see
`con.interrupt()`, and a prepared statement keeps its settings.
"""

import ctypes
import re

import duckdb

from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle

# In these, a config handle is two words: its virtual table, and the address of the connection's `ClientContext`.
_CHECKED_RELEASES = {"2.0.1"}
_Config = ctypes.c_void_p * 2

_IS_INTERRUPTED = "_ZNK6duckdb13ClientContext13IsInterruptedEv"  # duckdb::ClientContext::IsInterrupted() const
CAN_READ_CONTEXT = duckdb.__version__ in _CHECKED_RELEASES and hasattr(capi.library, _IS_INTERRUPTED)
if CAN_READ_CONTEXT:
    _is_interrupted = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)((_IS_INTERRUPTED, capi.library))


def _setting(config: Handle, name: str) -> str:
    value = ctypes.c_void_p()
    capi.get("config_get_option_value", config, capi.text(name), ctypes.byref(value))
    with capi.owned("value", value.value or 0) as handle:
        return capi.get_text("value_to_string", handle)


def _bytes(spelled: str) -> int:
    size = re.fullmatch(r"([\d.]+) (bytes|[KMGT]iB)", spelled)
    return int(float(size[1]) * 1024 ** "bKMGT".index(size[2][0])) if size else 2**62


class Client:
    """Use it only inside a callback of its call, when the connection is sure to exist."""

    def __init__(self, context: Handle) -> None:
        config = capi.get("context_get_config", context)
        self._read_settings(config)
        self._bound_config = config
        if CAN_READ_CONTEXT:
            self._config = _Config.from_buffer_copy(_Config.from_address(config))

    def _read_settings(self, config: Handle) -> None:
        self.threads = int(_setting(config, "threads"))
        self.spelled_memory_limit = _setting(config, "memory_limit")
        self.memory_limit = _bytes(self.spelled_memory_limit)

    def time_zone(self) -> str:
        """The session's. Ask only while the call is being bound."""
        try:
            return _setting(self._bound_config, "TimeZone")
        except capi.DuckDBError:  # without the ICU extension there is no such setting
            return "UTC"

    def refresh(self) -> None:
        if CAN_READ_CONTEXT:
            self._read_settings(ctypes.addressof(self._config))

    def is_interrupted(self) -> bool:
        """True after `con.interrupt()`, and once another thread has failed the query."""
        return CAN_READ_CONTEXT and _is_interrupted(self._config[1])
