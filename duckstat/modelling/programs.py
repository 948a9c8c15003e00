"""A formula's functions and arithmetic as programs, which compiled code runs on a batch's columns.

Fitting and scoring both go through here. A program is a vector of operations, each followed by one operand. A spline's
operand is the length of its table, which comes next.
"""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from duckstat.engine.api.native import FLOAT64, WORD, Address, array_at, at
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import ANY_NUMBER, Domain
from duckstat.modelling.formula import Step, Variable
from duckstat.numerics.splines import spline_at
from duckstat.runtime.jit import Kernel, inlined


class Op(IntEnum):
    COLUMN, NUMBER = range(2)
    NEGATE, LN, LOG1P, LOG2, LOG10, SQRT, EXP, ABS, SIN, COS, WHOLE_POWER, SPLINE = range(2, 14)
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LESS, AT_MOST, MORE, AT_LEAST, EQUAL, UNEQUAL = range(14, 25)


_SIGNS = ["+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!="]
_OPS = (
    {op.name.lower(): op for op in Op}
    | {"log": Op.LN}
    | {sign: Op(Op.ADD + place) for place, sign in enumerate(_SIGNS)}
)
_FINITE = Domain("a finite number. Leave such rows out with FILTER", -np.finfo(float).max, np.finfo(float).max)
NO_COLUMN = -1


def base_program(variable: Variable, index_of: Callable[[Variable], int]) -> list[float]:
    """Of a variable before any power or spline is taken. `index_of` finds a source's column."""
    steps = variable.steps or (Step("column", variable),)
    if variable.function in _OPS:
        steps = (*steps, Step(variable.function))
    program: list[float] = []
    for operation, operand in steps:
        program += [_OPS[operation], index_of(operand) if isinstance(operand, Variable) else operand or 0]
    return program


@inlined
def _of_one(op: int, operand: float, x: float) -> tuple[float, float]:
    """The value and the derivative."""
    if op == Op.WHOLE_POWER.value:
        lower = 1.0
        for _ in range(int(operand) - 1):
            lower *= x
        return lower * x, operand * lower
    if op == Op.NEGATE.value:
        return -x, -1.0
    if op == Op.LOG1P.value:
        return math.log1p(x) if x > -1 else math.nan, 1 / (1 + x)
    if op <= Op.LOG10.value:
        per_ln = 1.0 if op == Op.LN.value else 1 / math.log(2 if op == Op.LOG2.value else 10)
        return per_ln * math.log(x) if x > 0 else math.nan, per_ln / x
    if op == Op.SQRT.value:
        return math.sqrt(x), 0.5 / math.sqrt(x)
    if op == Op.EXP.value:
        return math.exp(x), math.exp(x)
    if op == Op.ABS.value:
        return abs(x), float(np.sign(x))
    return (math.sin(x), math.cos(x)) if op == Op.SIN.value else (math.cos(x), -math.sin(x))


@inlined
def _of_two(op: int, a: float, b: float) -> tuple[float, float, float]:
    """The value, and its derivative by each."""
    if math.isnan(a) or math.isnan(b):
        return math.nan, math.nan, math.nan
    if op == Op.ADD.value:
        return a + b, 1.0, 1.0
    if op == Op.SUBTRACT.value:
        return a - b, 1.0, -1.0
    if op == Op.MULTIPLY.value:
        return a * b, b, a
    if op == Op.DIVIDE.value:
        return a / b, 1 / b, -a / b / b
    if op == Op.POWER.value:
        return a**b, b * a ** (b - 1), a**b * math.log(a)
    if a < b:
        return 1.0 * (op in (Op.LESS.value, Op.AT_MOST.value, Op.UNEQUAL.value)), 0.0, 0.0
    if a > b:
        return 1.0 * (op in (Op.MORE.value, Op.AT_LEAST.value, Op.UNEQUAL.value)), 0.0, 0.0
    return 1.0 * (op in (Op.AT_MOST.value, Op.AT_LEAST.value, Op.EQUAL.value)), 0.0, 0.0


@inlined
def _chained(derivative: float, inner_slope: float) -> float:
    return derivative * inner_slope if inner_slope else 0.0


@inlined
def _run(program: np.ndarray, columns: Address, start: int, size: int, by: int) -> np.ndarray:
    """For some rows, the values, and then their derivatives by the column `by`."""
    depth = 0
    deepest = 0
    place = 0
    while place < len(program):
        depth += (program[place] <= Op.NUMBER.value) - (program[place] >= Op.ADD.value)
        deepest = max(deepest, depth)
        place += 2 + (int(program[place + 1]) if program[place] == Op.SPLINE.value else 0)
    stack = np.empty((deepest, 2, size))
    top = -1
    place = 0
    while place < len(program):
        op = int(program[place])
        operand = program[place + 1]
        place += 2
        top += (op <= Op.NUMBER.value) - (op >= Op.ADD.value)
        values = stack[top, 0]
        slopes = stack[top, 1]
        if op <= Op.NUMBER.value:
            given = at(at(columns, WORD)[int(operand) if op == Op.COLUMN.value else 0] + 8 * start, FLOAT64)
            for row in range(size):
                values[row] = given[row] if op == Op.COLUMN.value else operand
                slopes[row] = op == Op.COLUMN.value and operand == by
        elif op == Op.SPLINE.value:
            table = program[place : place + int(operand)]
            place += len(table)
            for row in range(size):
                values[row], derivative = spline_at(table, values[row])
                slopes[row] = _chained(derivative, slopes[row])
        elif op < Op.ADD.value:
            for row in range(size):
                values[row], derivative = _of_one(op, operand, values[row])
                slopes[row] = _chained(derivative, slopes[row])
        else:
            for row in range(size):
                values[row], by_first, by_second = _of_two(op, values[row], stack[top + 1, 0, row])
                slopes[row] = _chained(by_first, slopes[row]) + _chained(by_second, stack[top + 1, 1, row])
    return stack[0]


@Kernel
def run_program(program: Address, length: int, columns: Address, start: int, size: int, by: int, out: Address) -> int:
    """Write the rows' values and then their derivatives. Returns 0 if memory ran out."""
    found = _run(array_at(program, length, FLOAT64), columns, start, size, by)
    for row in range(size):
        at(out, FLOAT64)[row] = found[0, row]
        at(out, FLOAT64)[size + row] = found[1, row]
    return 1


@Kernel
def _loop(columns: Address, operands: Address, start: int, stop: int, out: Address) -> None:
    """`operands` has the program's length, and then the program. A value that is undefined becomes infinite."""
    program = array_at(operands + 8, int(at(operands, FLOAT64)[0]), FLOAT64)
    values = _run(program, columns, start, stop - start, NO_COLUMN)[0]
    for row in range(start, stop):
        value = values[row - start]
        if math.isnan(value):
            value = math.inf
            for place in range(0, len(program), 2):
                if program[place] == Op.COLUMN.value:
                    value += 0 * at(at(columns, WORD)[int(program[place + 1])], FLOAT64)[row]  # so a gap stays one
        at(out, FLOAT64)[row] = value


def add_program(call: Call, program: list[float], name: str, is_checked: bool) -> Column:
    """Have a column computed by it for every batch."""
    operands = np.array([len(program), *program], float)
    return call.add_computed(_loop, operands, _FINITE if is_checked else ANY_NUMBER, name)
