"""Binding a call. If an argument is refused, other ways to pass it are tried, so as to name the likely slip."""

import difflib
from itertools import combinations

from duckstat.engine.api.capi import DuckDBError
from duckstat.engine.api.sqltypes import Id
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.function import REQUIRED, BoundInPython, Parameter
from duckstat.engine.calls.messages import WrongCall, WrongType, spell


class _Refusal(Exception):
    def __init__(self, place: int, error: WrongCall) -> None:
        self.place = place
        self.error = error


def _bind_arguments(function: BoundInPython, call: Call, arguments: list[Argument]) -> None:
    pairs = list(zip(function.parameters, arguments, strict=False))
    call.argument_types = {parameter.name: argument.type for parameter, argument in pairs}
    place = 0
    try:
        for place in range(len(pairs)):
            function.parameters[place].check_shape(arguments[place])
        for place in sorted(range(len(pairs)), key=lambda place: not function.parameters[place].is_option):
            parameter, argument = pairs[place]
            call.values[parameter.name] = parameter.bind(call, argument)
    except WrongCall as error:
        raise _Refusal(place, error) from None


def _is_swapped(function: BoundInPython, call: Call, place: int) -> bool:
    """Whether the call would bind if this argument changed places with another that is required."""
    required = [number for number, each in enumerate(function.parameters) if each.default is REQUIRED]
    for first, second in combinations(required, 2):
        if place not in (first, second) or second >= len(call.arguments):
            continue
        arguments = list(call.arguments)
        arguments[first], arguments[second] = arguments[second], arguments[first]
        try:
            _bind_arguments(function, call, arguments)
        except (_Refusal, DuckDBError):
            continue
        return True
    return False


def _takes(option: Parameter, call: Call, argument: Argument) -> bool:
    try:
        return option.bind(call, argument) is not None
    except (WrongCall, DuckDBError):
        return False


def _options_for(function: BoundInPython, call: Call, argument: Argument) -> list[Parameter]:
    """The options that would take a text. One that has it among a few words is likelier than one that takes any."""
    optional = [each for each in function.parameters if each.is_option and each.default is not REQUIRED]
    options = [each for each in optional if _takes(each, call, argument)]
    return [each for each in options if each.takes_few_words] or options


def _with_likely_slip(function: BoundInPython, call: Call, place: int, error: WrongCall) -> WrongCall:
    parameter = function.parameters[place]
    argument = call.arguments[place]
    problem = error.problem if isinstance(error, WrongType) else str(error)
    constant = argument.constant() if argument.type.id == Id.VARCHAR else None
    text = None if constant is None else constant[0].as_py()
    if parameter.default is not REQUIRED:
        may_be_misplaced = text and not parameter.by_name and not parameter.nearly_takes(text)
        if may_be_misplaced and (options := _options_for(function, call, argument)):
            by_name = " or ".join(f"{each.name} := {spell(text)}" for each in options)
            return WrongCall(f"{problem} If it is meant for another argument, pass it by name: {by_name}.")
    elif text and isinstance(error, WrongType):
        return WrongCall(f"{problem} If {spell(text)} is a column, leave out the single quotes. {error.mend}")
    elif _is_swapped(function, call, place):
        names = ", ".join(each.name for each in function.parameters if each.default is REQUIRED)
        hint = f"Are the arguments swapped? The order is {call.name}({names})."
        may_be_in_place = argument.type.is_text or argument.type.is_number
        if isinstance(error, WrongType) and may_be_in_place:
            hint += f" {error.mend}"
        return WrongCall(f"{problem} {hint}")
    return error


def _no_such_option(function: BoundInPython, name: str) -> WrongCall:
    options = [each.name for each in function.parameters if each.default is not REQUIRED]
    if similar := difflib.get_close_matches(name.lower(), options, 1):
        return WrongCall(f"no option `{name}`; did you mean `{similar[0]}`?")
    listed = ", ".join(f"`{option}`" for option in options)
    return WrongCall(f"no option `{name}`; it takes {listed or 'no options'}.")


def bind(function: BoundInPython, call: Call) -> None:
    if call.unknown_options:
        raise _no_such_option(function, call.unknown_options[0])
    try:
        _bind_arguments(function, call, call.arguments)
    except _Refusal as refusal:
        raise _with_likely_slip(function, call, refusal.place, refusal.error) from None
    function.prepare(call)
