"""What the decorators share: a function's docstring, and the options that it asks for by name."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from duckstat.declare.shapes import Shape

Returns = Shape | Callable[..., Shape]


def documentation(text: str) -> dict[str, str]:
    """Split a docstring into its description and the example that follows "Example:"."""
    description, _, example = inspect.cleandoc(text).partition("\nExample:\n")
    return {"description": description.strip(), "example": textwrap.dedent(example).strip()}


def identity(function: Callable[..., Any], module: str = "") -> dict[str, Any]:
    return {"name": function.__name__, "module": module or function.__module__, **documentation(function.__doc__ or "")}


def _parameters(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values()) if callable(function) else []


def names_asked_for(function: Any, skip: int = 0) -> list[str]:
    """The names of a function's parameters after the first few. Anything that is no function asks for none."""
    return [each.name for each in _parameters(function)[skip:] if each.kind != each.VAR_KEYWORD]


def pick(function: Callable[..., Any], values: Mapping[str, Any], skip: int = 0) -> dict[str, Any]:
    """The values that a function names, or all if it takes `**values`."""
    if any(each.kind == each.VAR_KEYWORD for each in _parameters(function)):
        return dict(values)
    return {name: values[name] for name in names_asked_for(function, skip)}


def evaluate(given: Any, values: Mapping[str, Any]) -> Any:
    """What was given or, if that is a function, what it returns for the values that it asks for."""
    return given(**pick(given, values)) if callable(given) else given
