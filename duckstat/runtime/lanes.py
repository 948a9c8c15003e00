"""Eight doubles at a time, for what the compiler does not vectorise by itself. A mask has a bit for each.

An address is a plain integer. Each function is told how many doubles are `left` from there, and reads no further.
"""

from typing import Any

from duckstat.runtime.jit import cgutils, intrinsic, intrinsic_of_constants, ir, types

LANES = 8


def _doubles(lanes: int = LANES) -> Any:
    return ir.VectorType(ir.DoubleType(), lanes)


def _as_flags(builder: Any, mask: Any) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(_doubles(len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


def _call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(returns, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(builder: Any, address: Any, left: Any) -> Any:
    """Lanes past the end are NaN."""
    pointer = builder.inttoptr(address, _doubles().as_pointer())
    loaded = cgutils.alloca_once(builder, _doubles())
    padded = cgutils.alloca_once(builder, _doubles())  # apart, so that `loaded` can be a register
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load(pointer, align=8), loaded)
        with partial:
            builder.store(_vector_of(builder, [ir.DoubleType()(float("nan"))] * LANES), padded)
            cgutils.raw_memcpy(builder, padded, pointer, left, 8)
            builder.store(builder.load(padded), loaded)
    return builder.load(loaded)


@intrinsic_of_constants
def mask_where(_: Any, address: Any, left: Any, comparison: Any, bound: Any) -> Any:
    """Of the doubles that compare so with the bound, as in `"<="`. NaN never does."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        bounds = _vector_of(builder, [given[3]] * LANES)
        flags = builder.fcmp_ordered(comparison.literal_value, _load(builder, *given[:2]), bounds)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.intp(types.intp, types.intp, comparison, types.float64), emit


def _compress(builder: Any, values: Any, mask: Any, target: Any) -> None:
    """One instruction with AVX-512. Elsewhere, LLVM goes lane by lane."""
    arguments = [values, _as_flags(builder, mask), ir.Constant(_doubles(), ir.Undefined)]
    chosen = _call(builder, f"llvm.experimental.vector.compress.v{LANES}f64", _doubles(), arguments)
    builder.store(chosen, builder.inttoptr(target, _doubles().as_pointer()), align=8)


def _permutation(mask: int) -> list[int]:
    """The order that puts the marked ones of four doubles first. AVX2 moves 32 bits, so each double has two places."""
    marked = [lane for lane in range(4) if mask >> lane & 1]
    others = [lane for lane in range(4) if lane not in marked]
    return [2 * lane + half for lane in marked + others for half in (0, 1)]


def _compress_with_avx2(builder: Any, values: Any, mask: Any, target: Any) -> None:
    """Four doubles at a time, by a table of permutations."""
    halves = ir.VectorType(cgutils.int32_t, 8)
    permutations = ir.ArrayType(halves, 16)([halves(_permutation(each)) for each in range(16)])
    table = cgutils.global_constant(builder.module, builder.module.get_unique_name("permutations"), permutations)
    for first in (0, 4):
        lanes = ir.VectorType(cgutils.int32_t, 4)(list(range(first, first + 4)))
        four = builder.bitcast(builder.shuffle_vector(values, values, lanes), halves)
        marks = builder.and_(builder.lshr(mask, mask.type(first)), mask.type(15))
        permutation = builder.load(builder.gep(table, [mask.type(0), marks]))
        chosen = _call(builder, "llvm.x86.avx2.permd", halves, [four, permutation])
        builder.store(chosen, builder.inttoptr(target, halves.as_pointer()), align=8)
        target = builder.add(target, builder.mul(builder.ctpop(marks), mask.type(8)))


@intrinsic
def copy_lanes(_: Any, address: Any, left: Any, mask: Any, target: Any) -> Any:
    """Put those in the mask at the target, one after the other. It may write all eight lanes there."""

    def emit(context: Any, builder: Any, __: Any, given: Any) -> None:
        _, processor, features = context.codegen().magic_tuple()
        has_only_avx2 = "+avx512f" not in features and ("+avx2" in features or processor == "x86-64-v3")
        compress = _compress_with_avx2 if has_only_avx2 else _compress
        compress(builder, _load(builder, *given[:2]), given[2], given[3])

    return types.void(types.intp, types.intp, types.intp, types.intp), emit


@intrinsic
def count_ones(_: Any, mask: Any) -> Any:
    return types.intp(types.intp), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def add_pair(_: Any, address: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring doubles in one step."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
        pointer = builder.inttoptr(given[0], _doubles(2).as_pointer())
        builder.store(builder.fadd(builder.load(pointer, align=8), _vector_of(builder, given[1:])), pointer, align=8)

    return types.void(types.intp, types.float64, types.float64), emit


@intrinsic
def add_quad(_: Any, target: Any, source: Any) -> Any:
    """Add the four doubles at one address to those at another, in one step."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> None:
        target, source = (builder.inttoptr(address, _doubles(4).as_pointer()) for address in given)
        builder.store(builder.fadd(builder.load(target, align=8), builder.load(source, align=8)), target, align=8)

    return types.void(types.intp, types.intp), emit
