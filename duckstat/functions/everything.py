"""Importing this module declares every function, and every kind of model."""

import importlib
import pkgutil

from duckstat import functions
from duckstat.declare.macros import declare_macros

for _module in pkgutil.walk_packages(functions.__path__, f"{functions.__name__}."):
    importlib.import_module(_module.name)
declare_macros(functions.__name__)
importlib.import_module("duckstat.declare.python_aggregates")
