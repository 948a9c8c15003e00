"""Writes the reference pages from the declarations, and the output of every SQL example: `make docs`."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import duckdb

import duckstat
from duckstat.cli.catalog import public_functions
from duckstat.cli.output import as_table
from duckstat.engine.columns import ANY_NUMBER
from duckstat.engine.function import Aggregate, Function, Macro
from duckstat.engine.options import Option
from duckstat.engine.parameters import Parameter
from duckstat.functions.shared.results import GLOSSARY
from duckstat.functions.shared.transforms import Transform

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "docs" / "reference"
OFFLINE = {"autoinstall_known_extensions": False}
NOTICE = "<!-- Generated from the declarations by `make docs`. -->"
# A block of code, and the output that follows it.
BLOCK = re.compile(r"^```(sql|python)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)


def with_outputs(page: str) -> str:
    """Run a page's examples in order on one database, and rewrite each output block."""

    def run(block: re.Match) -> str:
        language, code, output = block.groups()
        if language == "python":
            exec(code, names)
            return block[0]
        result = con.sql(code)
        table = "" if result is None else as_table(result, width=110)
        return f"```sql\n{code}```\n" + (f"\n```text\n{table}\n```\n" if output else "")

    with duckstat.connect(config=OFFLINE) as con, contextlib.chdir(ROOT):
        names = {"con": con}
        return BLOCK.sub(run, page)


def _kind(function: Function) -> str:
    if isinstance(function, Transform):
        return "Transform"
    if isinstance(function, Macro):
        return "Table macro" if function.returns_table else "Scalar"
    return "Aggregate" if isinstance(function, Aggregate) else "Scalar"


def _parameter_row(parameter: Parameter) -> str:
    domain = getattr(parameter, "domain", ANY_NUMBER)
    allowed = parameter.allowed if isinstance(parameter, Option) else "" if domain == ANY_NUMBER else domain.wording
    return f"| `{parameter.name}` | {parameter.doc} | {allowed} |" if parameter.doc or allowed else ""


def _entry(con: duckdb.DuckDBPyConnection, function: Function) -> Iterator[str]:
    yield f"## {function.name}\n\n{_kind(function)}: `{function.signature}`\n\n{function.description}"
    if rows := "\n".join(filter(None, map(_parameter_row, function.parameters))):
        yield f"| parameter | meaning | must be |\n| --- | --- | --- |\n{rows}"
    if function.topic == "user_defined":
        return
    result = con.sql(function.example)
    if isinstance(function, Aggregate):
        returned = function.result_type.sql if function.result_type else str(result.types[-1])
        yield f"Returns{'' if function.result_type else ', in this example,'} `{returned.replace(chr(34), '')}`."
    yield f"```sql\n{function.example}\n```\n\n```text\n{as_table(result, width=110)}\n```"


def reference() -> dict[Path, str]:
    pages, index = {}, []
    functions = (each for each in public_functions() if each.example)
    with duckstat.connect(config=OFFLINE) as con:
        for topic, group in groupby(functions, key=lambda each: each.topic):
            members, name = list(group), f"{topic.replace('_', '-')}.md"
            title, _, introduction = importlib.import_module(f"duckstat.functions.{topic}").__doc__.partition("\n\n")
            entries = [part for function in members for part in _entry(con, function)]
            pages[REFERENCE / name] = "\n\n".join([NOTICE, f"# {title}", introduction.strip(), *entries]) + "\n"
            index.append(f"| [{title}]({name}) | {', '.join(f'`{each.name}`' for each in members)} |")
    glossary = [f"| `{name}` | {type} | {meaning} |" for name, (type, meaning) in GLOSSARY.items()]
    pages[REFERENCE / "README.md"] = "\n".join(
        [
            f"{NOTICE}\n\n# Reference\n\n[What every function promises](../conventions.md) applies throughout.\n",
            "| topic | functions |\n| --- | --- |",
            *sorted(index),
            "\n## Fields\n\nThese mean the same in every result.\n\n| field | type | meaning |\n| --- | --- | --- |",
            *glossary,
            "",
        ]
    )
    return pages


def guides() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


if __name__ == "__main__":
    for stale in REFERENCE.glob("*.md"):
        stale.unlink()
    for path, text in (reference() | {path: with_outputs(path.read_text("utf-8")) for path in guides()}).items():
        path.write_text(text, "utf-8", newline="\n")
