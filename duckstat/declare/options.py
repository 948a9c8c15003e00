"""The kinds of argument that are constant for a call. Each is read and checked at bind time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api.capi import DuckDBError
from duckstat.engine.api.sqltypes import DOUBLE, Id, SqlType, map_of
from duckstat.engine.calls.call import Argument, Call, outside_domain
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import FINITE, Domain
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.messages import WrongCall, plain, spell


@dataclass(frozen=True)
class Option(Parameter):
    is_option = True

    @property
    def allowed(self) -> str:
        """The values it takes, in words."""
        raise NotImplementedError

    def convert(self, value: Any, type: SqlType) -> Any:
        """The option's value, or None to refuse it."""
        raise NotImplementedError

    def columns(self, call: Call) -> list[Column]:
        return []

    def read(self, argument: Argument, cast: tuple[SqlType, ...] = ()) -> pa.Array:
        if not argument.type.is_readable:
            raise WrongCall(f"{self.name} is {argument.type}, but must be {self.allowed}.")
        if (constant := argument.constant(cast)) is None:
            raise WrongCall(f"{self.name} differs between rows, but must be a constant: {self.allowed}.")
        return constant

    def bind(self, call: Call, argument: Argument) -> Any:
        given = plain(self.read(argument)[0])
        if given is None and self.default is None:
            return None
        if given is None or (value := self.convert(given, argument.type)) is None:
            raise outside_domain(self.name, Domain(self.allowed), given)
        return value


@dataclass(frozen=True, kw_only=True)
class Constant(Option):
    """A number. It arrives as an `int` where the domain is of whole numbers."""

    domain: Domain = FINITE

    @property
    def allowed(self) -> str:
        return self.domain.wording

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

    def convert(self, value: Any, type: SqlType) -> Any:
        return value if type.id == Id.BOOLEAN else None


@dataclass(frozen=True)
class Text(Option):
    @property
    def allowed(self) -> str:
        return "text"

    def convert(self, value: Any, type: SqlType) -> Any:
        return value if type.id in (Id.VARCHAR, Id.ENUM) else None


@dataclass(frozen=True, kw_only=True)
class Choice(Option):
    """One of a few words, in any letter case."""

    among: tuple[str, ...]

    @property
    def allowed(self) -> str:
        *others, last = map(spell, self.among)
        return f"{', '.join(others)} or {last}"

    def convert(self, value: Any, type: SqlType) -> Any:
        return value.lower() if isinstance(value, str) and value.lower() in self.among else None


@dataclass(frozen=True, kw_only=True)
class LabelOf(Option):
    """One label of the argument named `of`. It arrives as an Arrow array of one item, or None."""

    of: str

    @property
    def allowed(self) -> str:
        return f"a label of {self.of}"

    def target_type(self, label: SqlType) -> SqlType:
        return label

    def bind(self, call: Call, argument: Argument) -> pa.Array | None:
        label_type = call.argument_types[self.of]
        given, type = self.read(argument), self.target_type(label_type)
        if given.null_count or not label_type.is_label or label_type.id == Id.SQLNULL:
            return None  # an argument that is no label is refused by its own parameter
        try:
            label = self.read(argument, cast=(type,))
            rounded = argument.type.is_number and self.read(argument, cast=(type, argument.type)) != given
        except DuckDBError:
            rounded = True
        if rounded:
            raise WrongCall(f"{self.name} is {spell(given[0])}, but must be {self.allowed}, which is {label_type}.")
        return label


@dataclass(frozen=True)
class SharesOf(LabelOf):
    """A MAP from labels of the argument `of` to shares. It arrives as the labels and an array, or None."""

    @property
    def allowed(self) -> str:
        return f"a MAP from each label of {self.of} to its share, with shares above 0 that add up to 1"

    def target_type(self, label: SqlType) -> SqlType:
        return map_of(label, DOUBLE)

    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.id not in (Id.MAP, Id.SQLNULL):
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be {self.allowed}, as in MAP {{'a': 0.3, 'b': 0.7}}."
            )
        if (entries := super().bind(call, argument)) is None:
            return None
        labels, given = entries.flatten().flatten()
        shares = np.array(given.to_pylist(), float)
        if not (shares > 0).all() or abs(shares.sum() - 1) > 1e-6:
            raise WrongCall(f"{self.name} has the shares {spell(shares.tolist())}, but must be {self.allowed}.")
        return labels, shares / shares.sum()
