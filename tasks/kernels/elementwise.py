# mypy: disallow-untyped-decorators=False
"""Lane-by-lane products, sums and comparisons of the vectors of `vectors.py`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def add_product(_: Any, total: Any, one: Any, other: Any) -> Any:
    """`total + one * other`, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], args[2], flags=("contract",))
        return builder.fadd(args[0], product, flags=("contract",))

    return total(total, one, other), emit


@intrinsic
def scaled(_: Any, scale: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        spread = _spread(builder, context.cast(builder, args[0], scale, vector.dtype), args[1].type)
        return builder.fmul(spread, args[1], flags=("contract",))

    return vector(scale, vector), emit


@intrinsic
def falloff(_: Any, vector: Any, half: Any) -> Any:
    """`half / (half + vector)`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = _spread(builder, context.cast(builder, args[1], half, vector.dtype), args[0].type)
        return builder.fdiv(halves, builder.fadd(halves, args[0]))

    return vector(vector, half), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        kind = ir.FunctionType(element, [element, args[0].type])
        name = f"llvm.vector.reduce.fadd.v{vector.count}f{vector.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [element(-0.0), args[0]], fastmath=("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def exceeds(_: Any, vector: Any, bar: Any) -> Any:
    """Whether any lane is above `bar`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bars = _spread(builder, context.cast(builder, args[1], bar, vector.dtype), args[0].type)
        marks = builder.bitcast(builder.fcmp_ordered(">", args[0], bars), ir.IntType(vector.count))
        return builder.icmp_unsigned("!=", marks, marks.type(0))

    return types.boolean(vector, bar), emit


def _spread(builder: Any, scalar: Any, kind: Any) -> Any:
    blank, index = kind(None), ir.IntType(32)
    first = builder.insert_element(blank, scalar, index(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(index, kind.count)(None))
