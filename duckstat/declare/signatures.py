"""A call of an aggregate as text, from which it can be bound again: `ttest(x DOUBLE, grp VARCHAR, mu DOUBLE '1.5')`.

It has each argument's name and type, and each constant option's value. What is left out has its default.
"""

import re
from typing import Any

from duckstat.declare.options import PerGroup
from duckstat.engine.api.sqltypes import Id, quote_text
from duckstat.engine.calls.call import Argument, Call, RecordedArgument
from duckstat.engine.calls.function import REQUIRED, Aggregate, Parameter

_TOKEN = re.compile(r"""'(?:[^']|'')*+'|"[^"]*+"|[(),]|[^'"(),]++""")
_NULL = '"NULL"'
Recorded = tuple[str, str | None]  # a type, and a constant's text


def _of_plain_value(value: Any) -> Recorded | None:
    """So that an option is recorded alike however it was spelled."""
    if value is None:
        return _NULL, None
    types = {bool: "BOOLEAN", int: "HUGEINT", float: "DOUBLE", str: "VARCHAR"}
    if isinstance(value, list):
        return f"{types[type(value[0])]}[]", str(value)
    if type(value) not in types:
        return None
    return types[type(value)], str(value).lower() if isinstance(value, bool) else str(value)


def _recorded(parameter: Parameter, argument: Argument, value: Any) -> Recorded | None:
    """None for an argument that has its default."""
    if not parameter.is_option or isinstance(value, PerGroup):
        is_left_out = parameter.default is not REQUIRED and value == []
        type = parameter.type_in_signature(argument, value)
        return None if is_left_out else (_NULL if type.id == Id.SQLNULL else type.sql, None)
    if (plain := _of_plain_value(value)) is None:
        return argument.type.sql, argument.text()
    return None if value == parameter.default else plain


def _parameter_of_each(function: Aggregate, count: int) -> list[Parameter]:
    return [function.parameters[min(index, len(function.parameters) - 1)] for index in range(count)]


def signature_of(function: Aggregate, call: Call) -> str:
    """Of a call that is being bound."""
    listed = []
    for parameter, argument in zip(_parameter_of_each(function, len(call.arguments)), call.arguments, strict=True):
        if recorded := _recorded(parameter, argument, call.values[parameter.name]):
            type, text = recorded
            listed.append(f"{parameter.name} {type}" + ("" if text is None else f" {quote_text(text)}"))
    return f"{function.name}({', '.join(listed)})"


def _split(arguments: str) -> list[list[str]]:
    """The tokens of each argument."""
    tokens = _TOKEN.findall(arguments)
    depth = 0
    if "".join(tokens) != arguments:
        raise ValueError
    split: list[list[str]] = [[]]
    for token in tokens:
        depth += {"(": 1, ")": -1}.get(token, 0)
        if token == "," and not depth:
            split.append([])
        else:
            split[-1].append(token)
    return split


def _parsed(tokens: list[str]) -> tuple[str, Recorded]:
    text = tokens.pop()[1:-1].replace("''", "'") if tokens and tokens[-1].startswith("'") else None
    name, type = "".join(tokens).split(maxsplit=1)
    return name, (type, text)


def arguments_in(signature: str, function: Aggregate, call: Call) -> list[Argument]:
    """Raises ValueError if the text is no signature of this function."""
    if not signature.endswith(")"):
        raise ValueError
    waiting = list(map(_parsed, _split(signature[len(function.name) + 1 : -1])))
    recorded: list[Recorded] = []
    for parameter in function.parameters:
        count = len(recorded)
        while waiting and waiting[0][0] == parameter.name and (len(recorded) == count or parameter.takes_the_rest):
            recorded.append(waiting.pop(0)[1])
        if len(recorded) == count:
            if (default := _of_plain_value(parameter.default)) is None:
                raise ValueError
            recorded.append(default)
    if waiting:
        raise ValueError
    return [RecordedArgument(call.factory, index, *each) for index, each in enumerate(recorded)]
