"""The statistics, in a folder for each chapter of the manual."""


def declare_all() -> None:
    import importlib
    import pkgutil

    from duckstat.declare import declare_macros

    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    declare_macros(__name__)
    importlib.import_module("duckstat.declare.python_aggregates")
