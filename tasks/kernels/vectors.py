"""Explicit SIMD vectors for numba, which does not vectorize the kernels' loops by itself.

A vector holds one row of a panel. Its width and precision come from `lanes`, a tuple of that
many zeros, so numba compiles each kernel once for every kind of panel that it meets. LLVM splits
a vector into whatever registers the processor has.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of flat element `args[1]` of the contiguous array `args[0]`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _convert(builder: Any, value: Any, source: Any, target: Any, to: Any) -> Any:
    if source == target:
        return value
    return (builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc)(value, to)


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
        address = builder.bitcast(_address(context, builder, signature, args), pointer)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return kind(array, offset, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = context.get_value_type(Vector(array.dtype, vector.count))
        address = builder.bitcast(_address(context, builder, signature, args), stored.as_pointer())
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
        blank, index = args[0].type(None), ir.IntType(32)
        scalar = context.cast(builder, args[1], scale, total.dtype)
        first = builder.insert_element(blank, scalar, index(0))
        spread = builder.shuffle_vector(first, blank, ir.VectorType(index, total.count)(None))
        product = builder.fmul(spread, args[2], flags=("contract",))
        return builder.fadd(args[0], product, flags=("contract",))

    return total(total, scale, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Start fetching the vector at `offset`. Any offset is safe: a prefetch never faults."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        for line in range(0, lanes.count * array.dtype.bitwidth // 8, 64):
            builder.call(fetch, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return types.void(array, offset, lanes), emit


@intrinsic
def pointer(_: Any, address: Any, lanes: Any) -> Any:
    """An integer address as a pointer to numbers of the precision of `lanes`."""
    kind = types.CPointer(lanes.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(address, lanes), emit
