"""The memory that this process holds, from Linux's /proc."""

import ctypes
import gc
import re
from pathlib import Path

import pyarrow as pa


def megabytes(field: str = "VmRSS") -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


class Peak:
    """The peak from now on, above what is in use. Freed memory is handed back first, or reusing it would not show."""

    def __init__(self) -> None:
        gc.collect()
        pa.default_memory_pool().release_unused()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        self._before = megabytes()

    def megabytes(self) -> float:
        return megabytes("VmHWM") - self._before
