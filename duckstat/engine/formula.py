"""Plain functions of a row's numbers, compiled into loops over a batch."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from duckstat.engine.call import Call
from duckstat.engine.columns import ANY_NUMBER, Column, Domain
from duckstat.engine.jit import Kernel, inner
from duckstat.engine.native import DOUBLE, Address, at
from duckstat.engine.parameters import Parameter


def _load(builder: Any, address: Any, index: Any, kind: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]))


@intrinsic(prefer_literal=True)
def _operands(_: Any, columns: Any, numbers: Any, arity: Any) -> Any:
    """The tuple `columns[numbers[0]], columns[numbers[1]], ...`."""
    word, count = ir.IntType(64), arity.literal_value

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        chosen = [_load(builder, given[1], word(index), word) for index in range(count)]
        return cgutils.pack_array(builder, [_load(builder, given[0], number, word) for number in chosen])

    return types.UniTuple(types.intp, count)(types.intp, types.intp, arity), emit


@intrinsic
def _row_of(_: Any, operands: Any, row: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        columns = cgutils.unpack_tuple(builder, given[0])
        return cgutils.pack_array(builder, [_load(builder, each, given[1], ir.DoubleType()) for each in columns])

    return types.UniTuple(types.float64, len(operands))(operands, types.intp), emit


def as_loop(function: Callable[..., float]) -> Kernel:
    """The kernel `loop(columns, operand numbers, start, stop, out)` that applies `function` to each row."""
    arity, of_row = len(inspect.signature(function).parameters), inner(function)

    def loop(columns: Address, numbers: Address, start: int, stop: int, out: Address) -> None:
        operands = _operands(columns, numbers, arity)
        for row in range(start, stop):
            at(out, DOUBLE)[row] = of_row(*_row_of(operands, row))

    loop.__qualname__ = f"loop_{function.__qualname__}"
    return Kernel(loop, made_from=function)


@dataclass(frozen=True)
class Formula:
    """A number computed for each row from the columns of some parameters."""

    loop: Kernel
    operands: tuple[Parameter, ...]
    domain: Domain = ANY_NUMBER
    is_slow: bool = False  # whether a batch of rows may take seconds

    def within(self, domain: Domain) -> Self:
        """The same formula, for which a result outside the domain is an error."""
        return replace(self, domain=domain)

    def columns(self, call: Call) -> list[Column]:
        operands = [column for each in self.operands for column in each.columns(call)]
        return [call.add_formula(self.loop, operands, self.domain, is_slow=self.is_slow)]


def formula(function: Callable[..., float]) -> Callable[..., Formula]:
    """Compile a function of floats. The result takes the parameters to apply it to."""
    loop = as_loop(function)
    return lambda *operands: Formula(loop, operands)
