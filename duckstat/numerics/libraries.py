"""Libraries that are slow to import, and that many queries never use."""

from typing import Any

from duckstat.runtime.importing import LazyModule, LazyPackage

scipy: Any = LazyPackage("scipy")
elementwise: Any = LazyModule("scipy.optimize.elementwise")
special: Any = LazyModule("scipy.special")
