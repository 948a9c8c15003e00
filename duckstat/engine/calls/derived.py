"""Plain functions of a row's numbers, compiled into loops over a batch."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from duckstat.engine.api.native import FLOAT64, Address, at
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.messages import WrongDeclaration
from duckstat.runtime.jit import Kernel, cgutils, inlined, intrinsic, intrinsic_of_constants, ir, types


def _load(builder: Any, address: Any, index: Any, kind: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]))


@intrinsic_of_constants
def _operands(_: Any, columns: Any, numbers: Any, arity: Any) -> Any:
    """The tuple `columns[numbers[0]], columns[numbers[1]], ...`."""
    word = ir.IntType(64)
    count = arity.literal_value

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
    arity = len(inspect.signature(function).parameters)
    of_row = inlined(function)

    def loop(columns: Address, numbers: Address, start: int, stop: int, out: Address) -> None:
        operands = _operands(columns, numbers, arity)
        for row in range(start, stop):
            at(out, FLOAT64)[row] = of_row(*_row_of(operands, row))

    loop.__qualname__ = f"loop_{function.__qualname__}"
    return Kernel(loop, made_from=function)


@dataclass(frozen=True)
class Derived:
    """A column computed for each row from the columns of some parameters."""

    loop: Kernel
    operands: tuple[Parameter, ...]
    domain: Domain = ANY_NUMBER
    is_slow: bool = False  # whether a batch of rows may take seconds

    def within(self, domain: Domain) -> Self:
        """The same column, for which a result outside the domain is an error."""
        return replace(self, domain=domain)

    def columns(self, call: Call) -> list[Column]:
        operands = [column for each in self.operands for column in each.columns(call)]
        formula = self.loop.origin
        if len(operands) != (arity := formula.__code__.co_argcount):
            raise WrongDeclaration(f"{formula.__name__} takes {arity} numbers, but is given {len(operands)} columns.")
        return [call.add_derived(self.loop, operands, self.domain, is_slow=self.is_slow)]


def derived(function: Callable[..., float]) -> Callable[..., Derived]:
    """Compile a function of floats. The result takes the parameters to apply it to."""
    loop = as_loop(function)
    return lambda *operands: Derived(loop, operands)
