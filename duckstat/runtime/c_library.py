"""The C library's functions, by the names that POSIX gives them."""

import ctypes
import sys

_NAMES_ON_WINDOWS = {"close": "_close", "timespec_get": "_timespec64_get"}
_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def address_of(name: str) -> int:
    """0 if neither the C library nor Python has it."""
    on_windows = _NAMES_ON_WINDOWS.get(name, name)
    for library, own_name in ((_library, name), (_library, on_windows), (ctypes.pythonapi, name)):
        if hasattr(library, own_name):
            return ctypes.cast(getattr(library, own_name), ctypes.c_void_p).value or 0
    return 0
