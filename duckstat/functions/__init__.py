"""The statistics, in a folder for each chapter of the manual. Importing this package declares them all."""

import importlib
import pkgutil

from duckstat.declare import declare_macros

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
declare_macros(__name__)
