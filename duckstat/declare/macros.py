"""Declares the macros in `sql/`. Each is a comment, which is its docstring, and a CREATE MACRO statement."""

import ast
import re
from pathlib import Path

from duckstat.declare.checking import Declaration
from duckstat.declare.declaring import documentation
from duckstat.engine.calls.function import REQUIRED, Macro, Parameter
from duckstat.engine.catalog import register
from duckstat.runtime.cache import SQL_FOLDER

_STATEMENT = re.compile(
    r"^(?P<comment>(?:--[^\n]*\n)+)CREATE MACRO (?P<name>\w+)\((?P<parameters>[^)]*)\) AS(?P<table> TABLE)?"
    r"\s(?P<body>(?:(?!^CREATE MACRO).)*?);$",
    re.MULTILINE | re.DOTALL,
)


def _parameter(declaration: str) -> Parameter:
    name, _, default = (part.strip() for part in declaration.partition(":="))
    if not default:
        return Parameter(name, REQUIRED)
    return Parameter(name, None if default == "NULL" else ast.literal_eval(default))


def parse_macros(path: Path, module: str) -> list[Macro]:
    text = path.read_text("utf-8")
    if left_over := _STATEMENT.sub("", text).strip():
        raise ValueError(f"{path.name} has text that is no comment followed by CREATE MACRO ...;\n{left_over}")
    return [
        Macro(
            name=found["name"],
            parameters=tuple(map(_parameter, filter(None, found["parameters"].split(",")))),
            module=module,
            body=found["body"],
            returns_table=bool(found["table"]),
            **documentation(re.sub(r"(?m)^-- ?", "", found["comment"])),
        )
        for found in _STATEMENT.finditer(text)
    ]


def declare_macros(package: str) -> None:
    """The macros of a file belong with the module that has the same path in the package."""
    for path in sorted(SQL_FOLDER.rglob("*.sql")):
        module = ".".join([package, *path.relative_to(SQL_FOLDER).with_suffix("").parts])
        for macro in parse_macros(path, module):
            Declaration(macro.name, macro.parameters).check_parameters()
            register(macro)
