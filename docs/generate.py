"""Writes the reference pages from the declarations, and the output of every SQL example: `make docs`."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import duckdb

import duckstat
from duckstat.cli.catalog import public_functions
from duckstat.declare.aggregates import statistics
from duckstat.declare.declaring import evaluate
from duckstat.declare.options import Option
from duckstat.declare.shapes import GLOSSARY, resolve
from duckstat.declare.transforms import Transform
from duckstat.display.blocks import blocks_of
from duckstat.display.text import as_text
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.domains import ANY_NUMBER
from duckstat.engine.calls.function import Aggregate, Function, Macro, Parameter
from duckstat.engine.catalog import import_all, registered
from duckstat.modelling.kinds import all_kinds
from duckstat.modelling.model_argument import verbs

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
        table = "" if result is None else as_text(blocks_of(result), 110)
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


def _returned(function: Aggregate, example: duckdb.DuckDBPyRelation) -> str:
    """Where the type depends on the arguments, it names them. Where it depends on options, it is the example's."""
    if function.result_type:
        return f"Returns `{function.result_type.sql}`."
    shape = statistics[function.name].returns if function.name in statistics else None
    with contextlib.suppress(KeyError):  # if it depends on any other option
        shape = evaluate(shape, {"weight": [], "missing": "drop"})
    if shape and not callable(shape):
        types = {each.name: SqlType(Id.ANY, f"typeof({each.name})") for each in function.parameters}
        return f"Returns `{resolve(shape, SimpleNamespace(argument_types=types)).sql}`."
    is_whole = example.columns[-1].startswith(f"{function.name}(")
    return f"Returns, in this example, `{example.types[-1]}`." if is_whole else ""


def _entry(con: duckdb.DuckDBPyConnection, function: Function) -> Iterator[str]:
    yield f"### {function.name}\n\n{_kind(function)}: `{function.signature}`\n\n{function.description}"
    if rows := "\n".join(filter(None, map(_parameter_row, function.parameters))):
        yield f"| parameter | meaning | must be |\n| --- | --- | --- |\n{rows}"
    result = con.sql(function.example)
    if isinstance(function, Aggregate) and (returned := _returned(function, result)):
        yield returned.replace('"', "")
    yield f"```sql\n{function.example}\n```\n\n```text\n{as_text(blocks_of(result), 110)}\n```"


def _title_and_introduction(module: str) -> tuple[str, str]:
    title, _, introduction = importlib.import_module(module).__doc__.partition("\n\n")
    return title.strip(), introduction.strip()


def _chapter_page(con: duckdb.DuckDBPyConnection, chapter: str, functions: list[Function]) -> str:
    """A section for each module, whose docstring has the section's title and introduction."""
    title, introduction = _title_and_introduction(chapter)
    parts = [NOTICE, f"# {title}", introduction]
    for module, members in groupby(functions, key=lambda each: each.module):
        title, introduction = _title_and_introduction(module)
        parts += [f"## {title}", introduction, *(part for function in members for part in _entry(con, function))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _verb_table() -> list[str]:
    """Kinds that take the same verbs share a row."""
    names = sorted(verbs(), key=lambda verb: -sum(issubclass(kind, verbs()[verb]) for kind in all_kinds().values()))
    rows: dict[tuple, list[str]] = {}
    for name, kind in sorted(all_kinds().items()):
        rows.setdefault(tuple(issubclass(kind, verbs()[verb]) for verb in names), []).append(f"`{name}`")
    return [
        "\n## Models and their verbs\n",
        f"| kind | {' | '.join(f'`{verb}`' for verb in names)} |\n| --- |{' :-: |' * len(names)}",
        *(
            f"| {', '.join(rows[takes])} | {' | '.join('✓' if each else '' for each in takes)} |"
            for takes in sorted(rows, reverse=True)
        ),
        "\n`predict_proba` needs a `glm` to be binomial, and a learned model to be a classifier. `linear` and",
        "`logistic_boosting` come from [`import_model`](../machine-learning.md).",
    ]


def reference() -> dict[Path, str]:
    import_all()
    pages, index = {}, []
    functions = [registered[each.name] for each in public_functions() if each.module.startswith("duckstat.functions.")]
    with duckstat.connect(config=OFFLINE) as con:
        for chapter, group in groupby(functions, key=lambda each: each.module.rpartition(".")[0]):
            members, name = list(group), f"{chapter.rpartition('.')[2]}.md"
            pages[REFERENCE / name] = _chapter_page(con, chapter, members)
            links = ", ".join(f"[`{each.name}`]({name}#{each.name})" for each in members)
            index.append(f"| [{_title_and_introduction(chapter)[0]}]({name}) | {links} |")
    index.append("| [Aggregates in Python](../python-aggregates.md) | `py_aggregate` |")
    index.append("| [States](../large-data.md#states) | `NAME_state`, `merge_states`, `finish` |")
    glossary = [f"| `{name}` | {type} | {meaning} |" for name, (type, meaning) in GLOSSARY.items()]
    pages[REFERENCE / "README.md"] = "\n".join(
        [
            f"{NOTICE}\n\n# Reference\n\n[What every function promises](../conventions.md) applies throughout.\n",
            "| chapter | functions |\n| --- | --- |",
            *index,
            *_verb_table(),
            "\n## Fields\n\nThese mean the same in every result.\n\n| field | type | meaning |\n| --- | --- | --- |",
            *glossary,
            "",
        ]
    )
    return pages


def guides() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


if __name__ == "__main__":
    pages = reference() | {path: with_outputs(path.read_text("utf-8")) for path in guides()}
    REFERENCE.mkdir(exist_ok=True)
    for stale in REFERENCE.glob("*.md"):
        stale.unlink()
    for path, text in pages.items():
        path.write_text(text, "utf-8", newline="\n")
