"""What the engine needs to know of a function to register and bind it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import spell

REQUIRED: Any = object()

# An argument for the common tests, which make a plain and a varied call of each function. A pair has one for each, and
# "" leaves the argument out. One text is for both calls if the argument is required, and otherwise for the varied one.
# In it, {number}, {share}, {label}, {flag}, {id} and {row} stand for a column of that sort, and {x} for the argument x.
Sample = str | tuple[str, str]


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any = REQUIRED
    _: KW_ONLY
    doc: str = ""
    by_name: bool = False  # whether a call must name it. Such parameters come last.
    sample: Sample | None = field(default=None, compare=False)  # where the usual one of its kind will not do
    is_option: ClassVar[bool] = False  # options are bound first, since columns may depend on them
    takes_few_words: ClassVar[bool] = False  # and no other text
    takes_the_rest: ClassVar[bool] = False  # of the arguments, however many

    def __str__(self) -> str:
        return self.name if self.default is REQUIRED else f"{self.name} := {spell(self.default)}"

    def but(self, **changes: Any) -> Self:
        """The same parameter with another name, default or description."""
        return replace(self, **changes)

    def check_shape(self, argument: Argument) -> None:
        """Runs before any argument is bound, for a slip that would make the later arguments look wrong."""

    def bind(self, call: Call, argument: Argument) -> Any:
        """Check the argument, and return the option's value or the list of its columns."""
        raise NotImplementedError

    def usual_sample(self) -> Sample:
        return ""

    def nearly_takes(self, text: str) -> bool:
        """Whether a text that it refuses looks like a misspelling of one of its own values."""
        return False

    def columns(self, call: Call) -> list[Column]:
        return call.values[self.name]

    def type_in_signature(self, argument: Argument, value: Any) -> SqlType:
        """The type from which a stored state's call is bound again, given what `bind` returned."""
        return argument.type

    def is_left_out(self, argument: Argument) -> bool:
        return self.default is None and argument.type.id == Id.SQLNULL


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    description: str
    example: str
    module: str  # the name of the module that declares it, which places it in the manual

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("duckstat_")

    @property
    def signature(self) -> str:
        positional = [str(each) for each in self.parameters if not each.by_name]
        named = [str(each) for each in self.parameters if each.by_name]
        listed = [*positional, "*", *named] if named else positional
        return f"{self.name}({', '.join(listed)})"


@dataclass(frozen=True, kw_only=True)
class Macro(Function):
    body: str
    returns_table: bool


@dataclass(frozen=True, kw_only=True)
class BoundInPython(Function):
    result_type: SqlType | None  # None where it depends on the arguments
    prepare: Callable[[Call], None]  # sets the call's `result_type` and `run`


@dataclass(frozen=True, kw_only=True)
class Aggregate(BoundInPython):
    ordered: bool = False  # whether the order of the rows matters


@dataclass(frozen=True, kw_only=True)
class StateOf(Aggregate):
    """An aggregate's twin, which gives its state."""

    original: Aggregate

    @property
    def is_public(self) -> bool:
        return False  # the manual describes them all at once


@dataclass(frozen=True, kw_only=True)
class Scalar(BoundInPython):
    volatile: bool = False  # whether the same arguments may give another result
