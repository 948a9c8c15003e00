"""The kinds of argument that have one value for a call, or for each group. A constant is checked at bind time."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.capi import DuckDBError
from duckstat.engine.api.sqltypes import DOUBLE, Id, SqlType, map_of
from duckstat.engine.calls.call import Argument, Call, outside_domain
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import FINITE, Domain
from duckstat.engine.calls.function import REQUIRED, Parameter, Sample
from duckstat.engine.calls.messages import WrongCall, plain, spell


@dataclass(frozen=True)
class PerGroup:
    """What an option is bound to if it is no constant."""

    option: "Option"
    column: Column
    checks: list[Callable[[Any], None]] = field(default_factory=list)  # of a group's value, by those that depend on it

    def value_of(self, call: Call, code: float) -> Any:
        value = self.option.of_group(call, self.column.decode(np.array([code])), self.column.type)
        for check in self.checks:
            check(value)
        return value


@dataclass(frozen=True)
class Option(Parameter):
    may_vary: bool = field(default=False, kw_only=True)  # between groups. `@aggregate` sets it.
    is_option = True
    is_always_constant: ClassVar[bool] = False

    @property
    def allowed(self) -> str:
        """The values it takes, in words."""
        raise NotImplementedError

    def convert(self, value: Any, type: SqlType) -> Any:
        """The option's value, or None to refuse it."""
        raise NotImplementedError

    def columns(self, call: Call) -> list[Column]:
        return []

    def possible_values(self) -> tuple:
        """All its values, which are needed if it differs between groups and decides what they keep."""
        raise WrongCall(f"{self.name} differs between rows, but must be a constant: {self.allowed}.")

    def of_group(self, call: Call, given: pa.Array, type: SqlType) -> Any:
        """The option's value, from an array of one item."""
        item = plain(given[0])
        if item is None and self.default is None:
            return None
        if item is None or (value := self.convert(item, type)) is None:
            raise outside_domain(self.name, Domain(self.allowed), item)
        return value

    def of_constant(self, call: Call, given: pa.Array, argument: Argument) -> Any:
        return self.of_group(call, given, argument.type)

    def bind(self, call: Call, argument: Argument) -> Any:
        if not argument.type.is_readable:
            raise WrongCall(f"{self.name} is {argument.type}, but must be {self.allowed}.")
        if (constant := argument.constant()) is not None:
            return self.of_constant(call, constant, argument)
        if not self.may_vary:
            raise WrongCall(f"{self.name} differs between rows, but must be a constant: {self.allowed}.")
        return PerGroup(self, call.add_column(self.name, argument, as_label=True, is_data=False))


@dataclass(frozen=True, kw_only=True)
class Constant(Option):
    """A number. It arrives as an `int` where the domain is of whole numbers."""

    domain: Domain = FINITE

    @property
    def allowed(self) -> str:
        return self.domain.wording

    def usual_sample(self) -> Sample:
        if self.default is not REQUIRED:
            return ""
        return "2" if self.domain.whole else "0.5"

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.is_number and type.id != Id.BOOLEAN and float(value) in self.domain:
            return int(value) if self.domain.whole else float(value)
        return None


@dataclass(frozen=True)
class Constants(Constant):
    """A list of numbers."""

    @property
    def allowed(self) -> str:
        return f"a list of numbers, each {self.domain.wording}"

    def usual_sample(self) -> Sample:
        return "[0.1, 0.5]" if self.default is REQUIRED else ""

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.id != Id.LIST or not value or None in value:
            return None
        numbers = [Constant.convert(self, each, type.element) for each in value]
        return None if None in numbers else numbers


@dataclass(frozen=True)
class Flag(Option):
    @property
    def allowed(self) -> str:
        return "true or false"

    def usual_sample(self) -> Sample:
        return spell(not self.default)

    def convert(self, value: Any, type: SqlType) -> Any:
        return value if type.id == Id.BOOLEAN else None

    def possible_values(self) -> tuple:
        return False, True


@dataclass(frozen=True)
class AnyText(Option):
    @property
    def allowed(self) -> str:
        return "text"

    def convert(self, value: Any, type: SqlType) -> Any:
        return value if type.id in (Id.VARCHAR, Id.ENUM) else None


@dataclass(frozen=True, kw_only=True)
class Choice(Option):
    """One of a few words, in any letter case."""

    among: tuple[str, ...]
    takes_few_words = True

    @property
    def allowed(self) -> str:
        *others, last = map(spell, self.among)
        return f"{', '.join(others)} or {last}"

    def usual_sample(self) -> Sample:
        others = [each for each in self.among if each != self.default]
        return spell(others[-1]) if others else ""

    def convert(self, value: Any, type: SqlType) -> Any:
        return value.lower() if isinstance(value, str) and value.lower() in self.among else None

    def nearly_takes(self, text: str) -> bool:
        return bool(difflib.get_close_matches(text.lower(), self.among, 1))

    def possible_values(self) -> tuple:
        return self.among


@dataclass(frozen=True, kw_only=True)
class LabelOf(Option):
    """One label of the argument named `of`. It arrives as an Arrow array of one item, or None."""

    of: str

    @property
    def allowed(self) -> str:
        return f"a label of {self.of}"

    def target_type(self, label: SqlType) -> SqlType:
        return label

    def _refusal(self, given: pa.Array, label_type: SqlType) -> WrongCall:
        return WrongCall(f"{self.name} is {spell(given[0])}, but must be {self.allowed}, which is {label_type}.")

    def of_constant(self, call: Call, given: pa.Array, argument: Argument) -> Any:
        label_type = call.argument_types[self.of]
        type = self.target_type(label_type)
        if given.null_count or not label_type.is_label or label_type.id == Id.SQLNULL:
            return None  # an argument that is no label is refused by its own parameter
        try:
            label = argument.constant(cast=(type,))
            is_rounded = argument.type.is_number and argument.constant(cast=(type, argument.type)) != given
        except DuckDBError:
            is_rounded = True
        if is_rounded:
            raise self._refusal(given, label_type)
        return label

    def of_group(self, call: Call, given: pa.Array, type: SqlType) -> Any:
        label_type = call.argument_types[self.of]
        target = self.target_type(label_type)
        if given.null_count:
            return None
        try:
            if pa.types.is_integer(given.type) and target.id == Id.DECIMAL:  # Arrow wants room for any integer
                given = given.cast(pa.decimal128(38, 0))
            label = given.cast(target.arrow)
            is_exact = label.cast(given.type) == given and arrays.representable(target, label).all()
        except pa.ArrowException:
            is_exact = False
        if not is_exact:
            raise self._refusal(given, label_type)
        return label


@dataclass(frozen=True)
class SharesOf(LabelOf):
    """A MAP from labels of the argument `of` to shares. It arrives as the labels and an array, or None."""

    @property
    def allowed(self) -> str:
        return f"a MAP from each label of {self.of} to its share, with shares above 0 that add up to 1"

    def target_type(self, label: SqlType) -> SqlType:
        return map_of(label, DOUBLE)

    def _split(self, entries: pa.Array) -> tuple[pa.Array, np.ndarray]:
        labels, given = entries.flatten().flatten()
        shares = np.array(given.to_pylist(), float)
        if not (shares > 0).all() or abs(shares.sum() - 1) > 1e-6:
            raise WrongCall(f"{self.name} has the shares {spell(shares.tolist())}, but must be {self.allowed}.")
        return labels, shares / shares.sum()

    def of_constant(self, call: Call, given: pa.Array, argument: Argument) -> Any:
        entries = super().of_constant(call, given, argument)
        return None if entries is None else self._split(entries)

    def of_group(self, call: Call, given: pa.Array, type: SqlType) -> Any:
        return None if given.null_count else self._split(super().of_group(call, given, type))

    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.id not in (Id.MAP, Id.SQLNULL):
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be {self.allowed}, as in MAP {{'a': 0.3, 'b': 0.7}}."
            )
        return super().bind(call, argument)
