"""Declares the macros in `sql/`. Each is a comment, which is its docstring, and a CREATE MACRO statement."""

import ast
import re
from pathlib import Path

from duckstat.engine.function import Macro, registered
from duckstat.engine.parameters import REQUIRED, Parameter
from duckstat.functions.shared.declare import documentation

_PACKAGE = Path(__file__).parents[2]
_FOLDER = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"  # a wheel, or a checkout
_STATEMENT = re.compile(
    r"^(?P<comment>(?:--[^\n]*\n)+)CREATE MACRO (?P<name>\w+)\((?P<parameters>[^)]*)\) AS(?P<table> TABLE)?"
    r"\s(?P<body>(?:(?!^CREATE MACRO).)*?);$",
    re.MULTILINE | re.DOTALL,
)


def _parameter(declaration: str) -> Parameter:
    name, _, default = (part.strip() for part in declaration.partition(":="))
    return Parameter(name, ast.literal_eval(default) if default else REQUIRED)


def parse_macros(path: Path) -> list[Macro]:
    """A file's name is the topic of its macros."""
    text = path.read_text("utf-8")
    if left_over := _STATEMENT.sub("", text).strip():
        raise ValueError(f"{path.name} has text that is no comment followed by CREATE MACRO ...;\n{left_over}")
    return [
        Macro(
            name=found["name"],
            parameters=tuple(map(_parameter, filter(None, found["parameters"].split(",")))),
            topic=path.stem,
            body=found["body"],
            returns_table=bool(found["table"]),
            **documentation(re.sub(r"(?m)^-- ?", "", found["comment"])),
        )
        for found in _STATEMENT.finditer(text)
    ]


def declare_macros() -> None:
    for path in sorted(_FOLDER.glob("*.sql")):
        registered.extend(parse_macros(path))
