"""Each aggregate's twin, `NAME_state`, and the functions that merge and finish what it gives.

A state is a STRUCT of one BLOB, whose name is the signature of the call that made it. A function that takes a state
binds that call again. So it has the same accumulators, options and result type, and no code for any one aggregate.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.accumulators.packing import Packer, Unpacker, damaged
from duckstat.declare.signatures import arguments_in, signature_of
from duckstat.engine.api import arrays, vectors
from duckstat.engine.api.capi import DuckDBError, Handle
from duckstat.engine.api.sqltypes import BLOB, Id, SqlType, struct_of
from duckstat.engine.calls.arrow_values import ArrowArgument
from duckstat.engine.calls.binding import bind
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.function import Aggregate, Parameter, Scalar, StateOf
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import as_arrow
from duckstat.engine.calls.scalars import ScalarRows
from duckstat.engine.catalog import function_named, listings, register


def _hash_of(signature: str) -> int:
    return int.from_bytes(hashlib.sha256(signature.encode()).digest()[:8], "little")


def _give_states(call: Call, signature: str) -> None:
    def packed(states: np.ndarray) -> dict[str, pa.Array]:
        packer = Packer.start(len(states), _hash_of(signature))
        call.states.pack(states, packer)
        return {signature: packer.blobs()}

    call.result_type = struct_of({signature: BLOB})
    call.run = packed


def register_with_twin(function: Aggregate) -> None:
    def prepare(call: Call) -> None:
        function.prepare(call)
        _give_states(call, signature_of(function, call))

    twin = {
        "name": f"{function.name}_state",
        "description": f"The state of `{function.name}`, for `merge_states` and `finish`.",
        "example": "",
        "result_type": None,
        "prepare": prepare,
    }
    register(function)
    register(StateOf(**vars(function) | twin, original=function))


@dataclass(frozen=True)
class _State(Parameter):
    def bind(self, call: Call, argument: Argument) -> Any:
        fields = argument.type.children if argument.type.id == Id.STRUCT else ()
        if not fields or not all(name.endswith(")") and type == BLOB for name, type in fields):
            raise WrongCall(f"{self.name} is {argument.type}, but must be a state, such as ttest_state(x, grp) gives.")
        if len(fields) > 1:
            raise WrongCall(
                f"{self.name} mixes states of {fields[0][0]} and of {fields[1][0]}. Only states of one function, with "
                "the same options and types, can be merged."
            )
        return ArrowArgument(argument.index, argument.type)


STATE = _State("state", doc="What `NAME_state` or `merge_states` gives.")


def _bind_again(call: Call, type: SqlType) -> str:
    """Make this call the one that made the states, except that it reads no rows. Returns its signature."""
    [(signature, _)] = type.children
    name = signature.partition("(")[0]
    is_aggregate = call.is_aggregate
    twin = function_named(f"{name}_state") if f"{name}_state" in listings else None
    if not isinstance(twin, StateOf):
        raise WrongCall(f"state is of {name}, which is no aggregate here. Upgrade duckstat, or define that function.")
    try:
        call.arguments = arguments_in(signature, twin.original, call)
    except (ValueError, DuckDBError):
        raise damaged(f"its field's name is no call of {name}") from None
    call.values = {}
    call.is_aggregate = True
    call.reads_columns = False
    bind(twin.original, call)
    call.is_aggregate = is_aggregate
    return signature


def _add_stored(call: Call, signature: str, stored: pa.Array, states: np.ndarray) -> None:
    """`stored` has no NULLs."""
    [blobs] = stored.flatten()
    if blobs.null_count:
        raise WrongCall(f"a state is not of {signature}. Only states of one function, options and types can be merged.")
    call.states.unpack(states, Unpacker.start(blobs, _hash_of(signature)))


def _prepare_merge(call: Call) -> None:
    type = call.values[STATE.name].type
    signature = _bind_again(call, type)

    def absorb(vector: Handle, states: np.ndarray) -> None:
        stored = vectors.read(vector, type, np.arange(len(states)))
        if stored.null_count < len(stored):
            _add_stored(call, signature, _without_nulls(stored), states[arrays.validity(stored)])

    call.absorb = absorb
    call.record["takes_states"] = True
    _give_states(call, signature)


def _without_nulls(stored: pa.Array) -> pa.Array:
    return stored.drop_null() if stored.null_count else stored


def _prepare_finish(call: Call) -> None:
    argument = call.values[STATE.name]
    signature = _bind_again(call, argument.type)
    finish = call.run

    def finish_rows(rows: ScalarRows) -> Any:
        stored = rows.arrow(argument)
        if not (count := len(stored) - stored.null_count):
            return None
        with call.states.temporary(count) as states:
            _add_stored(call, signature, _without_nulls(stored), states)
            results = finish(states)
        if not stored.null_count:
            return results
        is_valid = arrays.validity(stored)
        return arrays.take(as_arrow(call.result_type, results, count), np.where(is_valid, np.cumsum(is_valid) - 1, -1))

    call.run = finish_rows


_DAYS = "FROM (SELECT i // 4 AS day, zscore_fit_state(i) AS s FROM range(8) t(i) GROUP BY day)"
register(
    Aggregate(
        name="merge_states",
        parameters=(STATE,),
        description="The state of all the rows behind some states, which must be of one function, options and types.",
        example=f"SELECT finish(merge_states(s)) {_DAYS}",
        module=__name__,
        result_type=None,
        prepare=_prepare_merge,
        ordered=True,  # for the states of Python aggregates
    )
)
register(
    Scalar(
        name="finish",
        parameters=(STATE,),
        description="What the aggregate `NAME` gives for the rows behind a state of `NAME_state`.",
        example=f"SELECT day, finish(s) {_DAYS} ORDER BY day",
        module=__name__,
        result_type=None,
        prepare=_prepare_finish,
    )
)
