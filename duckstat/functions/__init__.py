"""The statistics, one module a topic. Importing this package declares them all."""

import importlib
import pkgutil

from duckstat.functions.shared.macros import declare_macros

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
declare_macros()
