"""Explicit SIMD vectors for numba, which does not vectorize the kernels' loops by itself.

A vector holds one row of a panel. Its width and precision come from `lanes`, a tuple of that
many zeros, so numba compiles each kernel once for every kind of panel that it meets. LLVM splits
a vector into whatever registers the processor has.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from ritz.storage.jit import emit_address, emit_prefetch

Lanes: TypeAlias = tuple[Any, ...]


@cache
def lanes_for(width: int, dtype: np.dtype[Any]) -> Lanes:
    return (dtype.type(0),) * width


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _convert(builder: Any, value: Any, source: Any, target: Any, to: Any) -> Any:
    if source == target:
        return value
    return (builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc)(value, to)


def _add_scaled(builder: Any, total: Any, scalar: Any, vector: Any) -> Any:
    blank, index = total.type(None), ir.IntType(32)
    first = builder.insert_element(blank, scalar, index(0))
    spread = builder.shuffle_vector(first, blank, ir.VectorType(index, total.type.count)(None))
    product = builder.fmul(spread, vector, flags=("contract",))
    return builder.fadd(total, product, flags=("contract",))


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    kind = Vector(lanes.dtype, lanes.count)
    return kind(lanes), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The vector that starts at flat element `offset`. Nothing checks bounds."""
    kind = Vector(array.dtype, lanes.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(kind).as_pointer()
        address = builder.bitcast(emit_address(context, builder, signature, args), pointer)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return kind(array, offset, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = context.get_value_type(Vector(array.dtype, vector.count))
        address = builder.bitcast(
            emit_address(context, builder, signature, args), stored.as_pointer()
        )
        value = _convert(builder, args[2], vector.dtype, array.dtype, stored)
        builder.store(value, address, align=array.dtype.bitwidth // 8)

    return types.void(array, offset, vector), emit


@intrinsic
def add(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, in the precision of `total`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(
            args[0], _convert(builder, args[1], term.dtype, total.dtype, args[0].type)
        )

    return total(total, term), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """`total + scale * vector`, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[1], scale, total.dtype)
        return _add_scaled(builder, args[0], scalar, args[2])

    return total(total, scale, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Start fetching the vector at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(emit_address(context, builder, signature, args), cgutils.voidptr_t)
        for line in range(0, lanes.count * array.dtype.bitwidth // 8, 64):
            emit_prefetch(builder, builder.gep(start, [cgutils.intp_t(line)]))

    return types.void(array, offset, lanes), emit


@intrinsic
def pointer(_: Any, address: Any, lanes: Any) -> Any:
    """An integer address as a pointer to numbers of the precision of `lanes`."""
    kind = types.CPointer(lanes.dtype)
    return kind(address, lanes), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(kind)
    )


@intrinsic
def eight_sums(
    _: Any,
    scalars: Any,
    across: Any,
    along: Any,
    vectors: Any,
    count: Any,
    upcoming: Any,
    lanes: Any,
) -> Any:
    """For i below 8, the sum over t below `count` of scalars[i·across + t·along] · vectors[t].

    Eight independent sums keep the multipliers busy, and share each load of a vector. Meanwhile
    8·`count` numbers are prefetched from `upcoming`. The three arrays are given by address.
    """
    kind = Vector(lanes.dtype, lanes.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        base, ahead = (builder.inttoptr(args[at], vector.element.as_pointer()) for at in (0, 5))
        sideways, forwards, rows = args[1], args[2], builder.inttoptr(args[3], vector.as_pointer())
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(8)]
        with cgutils.for_range(builder, args[4]) as loop:
            emit_prefetch(
                builder, builder.gep(ahead, [builder.mul(loop.index, loop.index.type(8))])
            )
            row = builder.load(builder.gep(rows, [loop.index]), align=lanes.dtype.bitwidth // 8)
            at = builder.mul(loop.index, forwards)
            for total in sums:
                scalar = builder.load(builder.gep(base, [at]))
                builder.store(_add_scaled(builder, builder.load(total), scalar, row), total)
                at = builder.add(at, sideways)
        return context.make_tuple(builder, signature.return_type, [*map(builder.load, sums)])

    return types.UniTuple(kind, 8)(*[types.intp] * 6, lanes), emit
