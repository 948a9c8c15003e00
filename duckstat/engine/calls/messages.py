"""What a user is told of a wrong call."""

from typing import Any

import pyarrow as pa

from duckstat.engine.api.sqltypes import quote_text


class WrongCall(ValueError):
    """The call, or the data it met, is at fault. The message gets the function's name put before it."""


class WrongType(WrongCall):
    """An argument's type is at fault. Its `mend` is no help if the argument is only in the wrong place."""

    def __init__(self, problem: str, mend: str) -> None:
        super().__init__(f"{problem} {mend}")
        self.problem = problem
        self.mend = mend


class WrongDeclaration(TypeError):
    """The function's author is at fault."""


def plain(value: pa.Scalar) -> Any:
    """A value in Python, with dates and times as text, since Python's own cannot hold all of DuckDB's."""
    if not value.is_valid:
        return None
    if pa.types.is_large_list(value.type):
        return [plain(each) for each in value.values]
    if pa.types.is_struct(value.type):
        return {name: plain(each) for name, each in value.items()}
    if not pa.types.is_temporal(value.type):
        return value.as_py()
    if abs(value.value) == 2 ** (value.type.bit_width - 1) - 1:
        return "infinity" if value.value > 0 else "-infinity"
    return value.cast(pa.string()).as_py()


def spell(value: Any) -> str:
    """A value as SQL writes it, for messages and signatures."""
    if isinstance(value, pa.Scalar):
        value = plain(value)
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "true", False: "false"}[value]
    if isinstance(value, str):
        return quote_text(value if len(value) <= 60 else value[:57] + "...")
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value[:20]))}{', ...' if len(value) > 20 else ''}]"
    return f"{value:.15g}" if isinstance(value, float) else str(value)[:200]


def refuse_near_miss(option: str, given: pa.Array, labels: pa.Array) -> None:
    """For an option's label that no row has. That may be so, but not if a row has it in another case or with spaces."""
    if pa.types.is_large_string(labels.type):
        wanted = given[0].as_py().strip().casefold()
        for label in labels.to_pylist():
            if label.strip().casefold() == wanted:
                raise WrongCall(f"{option} is {spell(given[0])}, but the data spells it {spell(label)}. Use that.")
