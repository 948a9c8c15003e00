"""The kinds of argument that differ from row to row. Each checks its type and becomes columns."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from duckstat.declare.fields import (
    MOST_COLUMNS,
    MOST_NUMBERS,
    how_to_cast,
    is_array_of_numbers,
    is_list_of_numbers,
    item_name,
    refuse_names_of_items,
)
from duckstat.declare.options import PerGroup
from duckstat.engine.api.sqltypes import DOUBLE, TICKS_PER_DAY, Id, SqlType, quote_name
from duckstat.engine.calls.arrow_values import ArrowArgument
from duckstat.engine.calls.call import Argument, Call, outside_domain
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.derived import as_loop
from duckstat.engine.calls.domains import ANY_NUMBER, NOT_NEGATIVE, Domain
from duckstat.engine.calls.function import REQUIRED, Parameter, Sample
from duckstat.engine.calls.labels import decode_labels
from duckstat.engine.calls.messages import WrongCall, WrongType, refuse_near_miss
from duckstat.engine.calls.scalars import run_without_python
from duckstat.numerics.typed_numbers import OTHER_TEXT

_AS_NUMBER = dict.fromkeys((*TICKS_PER_DAY, Id.TIME, Id.INTERVAL), "Convert it to seconds with epoch()")
_AS_NUMBER[Id.VARCHAR] = (
    "If the text holds numbers, such as '$1,200' or 'NA', convert it with to_number(). If it says yes or no, compare "
    "it, as in answer = 'yes'"
)
_AS_NUMBER[Id.ENUM] = (
    "If its levels are numbers, convert them with to_number(). If they are grades in order, take their positions with "
    "enum_code()"
)


def _require_number(name: str, type: SqlType) -> None:
    if not type.is_number:
        mend = _AS_NUMBER.get(type.id, "If it holds numbers, cast it with ::DOUBLE")
        mend = "Pass one column" if type.has_several_values else mend
        raise WrongType(f"{name} is {type}, but must be a number or BOOLEAN.", f"{mend}.")


def _require_label(name: str, type: SqlType) -> None:
    if not type.is_label:
        mend = "Make a row of each item with unnest()" if type.id == Id.LIST else "Cast it with ::VARCHAR"
        raise WrongType(
            f"{name} is {type}, but must be text, a number, BOOLEAN, ENUM, UUID, DATE or TIMESTAMP.", f"{mend}."
        )


@dataclass(frozen=True, kw_only=True)
class Number(Parameter):
    """A value of any numeric type or BOOLEAN. A constant outside the domain fails at bind time."""

    domain: Domain = ANY_NUMBER
    in_rows: Domain | None = None  # a wider domain for a column, in which some values make the result NULL

    def usual_sample(self) -> Sample:
        if self.default not in (REQUIRED, None):
            return ""
        if self.domain.whole:
            return "2"
        return "{number}" if 99 in self.domain else "{share}"

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if self.is_left_out(argument):
            return []
        _require_number(self.name, argument.type)
        if self.domain != ANY_NUMBER:
            value = _constant_number(argument)
            if value is not None and not math.isnan(value) and value not in self.domain:
                raise outside_domain(self.name, self.domain, value)
        return [call.add_column(self.name, argument, domain=self.in_rows or self.domain)]


def _constant_number(argument: Argument) -> float | None:
    constant = argument.constant(cast=() if argument.type.id == Id.DECIMAL else (DOUBLE,))  # DuckDB would round twice
    return None if constant is None or constant.null_count else float(constant[0].as_py())


@dataclass(frozen=True, kw_only=True)
class Duration(Number):
    """A number, or an INTERVAL in days."""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.INTERVAL:
            return [call.add_column(self.name, argument, domain=self.domain)]
        if argument.type.is_date:
            raise WrongType(
                f"{self.name} is {argument.type}, but must be a number or an INTERVAL.",
                "Subtract the time at which each row began, as in ended - began.",
            )
        return super().bind(call, argument)


@dataclass(frozen=True, kw_only=True)
class Score(Number):
    """How strongly a model favours a class. The class that it predicts is no such thing."""

    def _refusal(self, type: SqlType, positive: str, other_mend: str) -> WrongType:
        return WrongType(
            f"{self.name} is {type}, but must be a number.",
            "A classifier's predict gives a class. For its score, pass the chance of the positive class, as in "
            f"predict_proba(model, row)[{positive}]. {other_mend}",
        )

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.is_text:
            raise self._refusal(argument.type, "'yes'", "If it holds numbers, convert it with to_number().")
        if argument.type.id == Id.BOOLEAN and not call.is_of_states:  # which must still merge with stored ones
            raise self._refusal(argument.type, "true", "If it is a test that says only yes or no, cast it with ::INT.")
        return super().bind(call, argument)


@dataclass(frozen=True, kw_only=True)
class Weight(Number):
    """How much each row counts. The constant 1 needs no column."""

    domain: Domain = NOT_NEGATIVE
    drops_zeros: bool = False  # whether a row with a weight of 0 is dropped as if it had a gap, labels and all

    def usual_sample(self) -> Sample:
        return "{number}"

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        _require_number(self.name, argument.type)
        if _constant_number(argument) == 1:
            return []
        [column] = super().bind(call, argument)
        if self.drops_zeros:
            call.take_zero_as_gap(column)
        return [column]


@dataclass(frozen=True)
class Label(Parameter):
    """A value that names a group or a class."""

    def usual_sample(self) -> Sample:
        return "{label}" if self.default is REQUIRED else ""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if self.is_left_out(argument):
            return []
        _require_label(self.name, argument.type)
        return [call.add_column(self.name, argument, as_label=True)]


def _check_spelling(positive: pa.Array, type: SqlType, seen: np.ndarray) -> None:
    if not seen["has_match"]:
        labels = decode_labels(type, seen["others"][seen["others"] != 0])
        if positive[0].as_py() not in labels.to_pylist():
            refuse_near_miss("positive", positive, labels)


@as_loop
def _are_equal(a: float, b: float) -> float:
    return 1.0 if a == b else 0.0


@dataclass(frozen=True)
class Outcome(Parameter):
    """A yes or no, read as 1 or 0. With the option `positive`, yes is that label and no is any other."""

    def usual_sample(self) -> Sample:
        return "{flag}"

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        type = argument.type
        positive = call.values.get("positive")
        if isinstance(positive, PerGroup):
            return [self._matching_column(call, argument, positive)]
        if positive is not None:
            return [self._matching(call, argument, positive)]
        example = "2" if type.is_number else "'yes'"
        mend = f"Compare it with a value, as in {self.name} = {example}"
        if "positive" in call.values:
            mend = "Check the order of the arguments, or name the positive label with positive :="
        if not type.is_number:
            raise WrongCall(f"{self.name} is {type}, but must be BOOLEAN, or 0 or 1. {mend}.")
        domain = ANY_NUMBER if type.id == Id.BOOLEAN else Domain(f"0 or 1. {mend}", 0, 1, whole=True)
        return [call.add_column(self.name, argument, domain=domain)]

    def _matching(self, call: Call, argument: Argument, positive: pa.Array) -> Column:
        type = argument.type
        column = call.add_match(self.name, argument, positive)
        if type.id == Id.VARCHAR:
            seen = call.watch_labels(column)
            call.before_results.append(lambda: _check_spelling(positive, type, seen))
        return column

    def _matching_column(self, call: Call, argument: Argument, positive: PerGroup) -> Column:
        [label] = Label(self.name).bind(call, argument)
        given = positive.column
        are_plain_numbers = all(each.type.is_number and not each.type.scale for each in (label, given))
        if label.type != given.type and not are_plain_numbers:
            raise WrongCall(f"positive is {given.type}, but must be {label.type}, as {self.name} is. Cast it.")
        seen = call.watch_labels(label) if label.type.id == Id.VARCHAR else None

        def check(value: pa.Array | None) -> None:
            if value is None:
                raise WrongCall(f"positive is NULL in a group, but must be a label of {self.name}.")
            if seen is not None and not seen["others"].all():  # so that it has every label
                _check_spelling(value, label.type, seen)

        positive.checks.append(check)
        return call.add_derived(_are_equal, [label, given], ANY_NUMBER, self.name)


@dataclass(frozen=True)
class Rest(Parameter):
    """Any number of last arguments, each kept in its own type."""

    takes_the_rest = True

    def __str__(self) -> str:
        return f"{self.name}..."

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        rest = {f"argument {each.index + 1}": each for each in call.arguments[argument.index :]}
        for name, each in rest.items():
            if not each.type.is_readable:
                raise WrongCall(
                    f"{name} is {each.type}, but must be made of numbers, text, BLOB, BOOLEAN, ENUM, dates or "
                    "timestamps. Cast it with ::VARCHAR."
                )
        return [call.add_column(name, each, as_label=True) for name, each in rest.items()]


_COUNTERS = (Id.TINYINT, Id.SMALLINT, Id.INTEGER, Id.BIGINT, Id.UTINYINT, Id.USMALLINT, Id.UINTEGER)


@dataclass(frozen=True)
class Time(Parameter):
    """When a row of a series was observed."""

    @staticmethod
    def takes(type: SqlType) -> bool:
        return type.is_date or type.id in _COUNTERS

    def usual_sample(self) -> Sample:
        return "{row}"

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if not self.takes(argument.type):
            mend = "Convert it, as with strptime() for text."
            if argument.type.is_number:
                mend = (
                    "Cast whole numbers with ::BIGINT. For fractions of a year, multiply first: (4 * time)::BIGINT for "
                    "quarters."
                )
            raise WrongType(f"{self.name} is {argument.type}, but must be a DATE, a TIMESTAMP or a BIGINT.", mend)
        return [call.add_column(self.name, argument, as_label=True)]


def bind_for_arrow(name: str, call: Call, argument: Argument) -> Any:
    """A scalar gets each batch as an Arrow array. An aggregate keeps it in `Values`, and reads it with `arrow`."""
    if call.is_aggregate:
        return [call.add_column(name, argument, as_label=True)]
    return ArrowArgument(argument.index, argument.type)


@dataclass(frozen=True)
class Blob(Parameter):
    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.id not in (Id.BLOB, Id.SQLNULL):
            raise WrongCall(f"{self.name} is {argument.type}, but must be a BLOB.")
        return bind_for_arrow(self.name, call, argument)


@dataclass(frozen=True, kw_only=True)
class TypedNumber(Parameter):
    """A number, or text that spells one with the option `decimal`, for a scalar whose result is that number.

    Compiled code reads it. The function sees only an ENUM and, if it `refuses_other_text`, a batch that has such text.
    """

    refuses_other_text: bool = False

    def usual_sample(self) -> Sample:
        return "{number}"

    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.is_number:
            run_without_python(call)
            return Number(self.name).bind(call, argument)
        if argument.type.id == Id.VARCHAR:
            call.add_typed_numbers(self.name, argument, call.values["decimal"])
            run_without_python(call, python_if_bits=OTHER_TEXT if self.refuses_other_text else 0)
        elif argument.type.id != Id.ENUM:
            raise WrongCall(f"{self.name} is {argument.type}, but must be text or a number.")
        return bind_for_arrow(self.name, call, argument)


@dataclass(frozen=True)
class ListOf(Parameter):
    """A LIST of any type that can cross to Arrow."""

    def usual_sample(self) -> Sample:
        return "range(0, 2 * (TRY_CAST({number} AS INT) % 5 + 1), 2)" if self.default is REQUIRED else ""

    def bind(self, call: Call, argument: Argument) -> Any:
        if argument.type.id not in (Id.LIST, Id.SQLNULL) or not argument.type.is_readable:
            raise WrongCall(
                f"{self.name} is {argument.type}, but must be a LIST of numbers, labels or STRUCTs of those. "
                "Cast an ARRAY to a LIST."
            )
        return bind_for_arrow(self.name, call, argument)


@dataclass(frozen=True, kw_only=True)
class Columns(Parameter):
    """A STRUCT of columns, which keep their names. They are numbers unless `labels` says otherwise.

    A field that is an ARRAY of numbers has a column for each item.
    """

    labels: Literal["none", "text", "text and BOOLEAN", "all"] = "none"
    spare_allowed: bool = False  # whether a field of another type is passed over rather than refused
    takes_dates: bool = False  # as numbers of days since 1970

    def check_shape(self, argument: Argument) -> None:
        if not self.is_left_out(argument) and (argument.type.id != Id.STRUCT or not argument.type.children):
            raise WrongType(
                f"{self.name} is {argument.type}, but must be a STRUCT of columns.",
                "Put them all in one argument, as in struct_pack(a, b).",
            )

    def _is_label(self, type: SqlType) -> bool:
        if self.labels == "text and BOOLEAN":
            return type.is_text or type.id == Id.BOOLEAN
        return self.labels == "all" or (self.labels == "text" and type.is_text)

    def _takes(self, type: SqlType) -> bool:
        if is_array_of_numbers(type):
            return type.length <= MOST_NUMBERS
        if is_list_of_numbers(type):
            return False
        return self._is_label(type) or type.is_number or (type.is_date and self.takes_dates)

    def _refusal(self, others: dict[str, SqlType]) -> WrongCall:
        listed = ", ".join(f"{name} is {type}" for name, type in list(others.items())[:10])
        names = ", ".join(map(quote_name, others))
        has_text = any(type.id == Id.VARCHAR for type in others.values())
        casts = [how_to_cast(name, type) for name, type in others.items() if is_list_of_numbers(type)]
        allowed = "numbers, dates or text" if self.takes_dates and self.labels != "none" else "numbers"
        return WrongCall(
            f"these columns are not {allowed}: {listed}{', and more' if len(others) > 10 else ''}. "
            f"Leave them out. For a whole row, that is struct_pack(*COLUMNS(* EXCLUDE ({names})))."
            + (f" {_AS_NUMBER[Id.VARCHAR]}." if has_text else "")
            + (f" {casts[0]}" if casts else "")
        )

    def _check_fields(self, fields: dict[str, SqlType]) -> None:
        if len(fields) > MOST_COLUMNS:
            raise WrongCall(f"{self.name} has {len(fields)} columns, but the limit is {MOST_COLUMNS}.")
        count = sum(type.length if is_array_of_numbers(type) else 1 for type in fields.values())
        if count > MOST_NUMBERS:
            raise WrongCall(
                f"{self.name} has {count:,} columns, counting each item of an ARRAY, but the limit is {MOST_NUMBERS:,}."
            )
        if others := {name: type for name, type in fields.items() if not self._takes(type)}:
            raise self._refusal(others)
        refuse_names_of_items(fields)

    def _bind_field(self, call: Call, argument: Argument, field: int) -> list[Column]:
        name, type = argument.type.children[field]
        if not self._takes(type):
            if is_array_of_numbers(type) or is_list_of_numbers(type):  # so that a fit that needs it can say why not
                return [call.add_column(name, argument, field=field, is_lazy=True)]
            return []
        value_type = type.item if type.item and is_array_of_numbers(type) else type
        if as_label := self._is_label(value_type):
            _require_label(f"{self.name}.{name}", value_type)
        add_column = partial(
            call.add_column, argument=argument, field=field, as_label=as_label, is_lazy=self.spare_allowed
        )
        if is_array_of_numbers(type):
            return [add_column(item_name(name, item), item=item) for item in range(1, type.length + 1)]
        return [add_column(name)]

    def usual_sample(self) -> Sample:
        numbers = "struct_pack({number}, {number})"
        if self.labels == "text":
            return (numbers if self.default is REQUIRED else ""), "struct_pack({number}, {label})"
        return "struct_pack({label}, {label})" if self.labels == "all" else numbers

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if self.is_left_out(argument):
            return []
        fields = dict(argument.type.children)
        if not self.spare_allowed:
            self._check_fields(fields)
        return [column for field in range(len(fields)) for column in self._bind_field(call, argument, field)]
