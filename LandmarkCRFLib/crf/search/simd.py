"""SIMD intrinsics on vectors of eight doubles, for use inside kernels.

A row of a table is 12 to 24 numbers long. That is too short for the compiler's loop vectorizer, so the kernels use
LLVM's portable vectors directly. Arrays are two-dimensional and C-ordered, with rows padded to a multiple of
`SIMD_WIDTH`.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

SIMD_WIDTH = 8

intrinsic: Any = extending.intrinsic  # its type stub does not know that callers omit the typing context

_VECTOR = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="SimdVector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    offset = builder.add(builder.mul(row, builder.extract_value(fields.shape, 1)), column)
    stored = ir.VectorType(context.get_data_type(array_type.dtype), SIMD_WIDTH)
    return builder.bitcast(builder.gep(fields.data, [offset]), stored.as_pointer())


def _shuffled(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@intrinsic
def load(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + SIMD_WIDTH]` in double precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, array, *arguments), align=4)
        return builder.fpext(values, _VECTOR) if array.dtype == types.float32 else values

    return _vector(array, types.intp, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """`array[row, column : column + SIMD_WIDTH] = values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, *arguments[:3])
        stored = builder.fptrunc(arguments[3], address.type.pointee) if array.dtype == types.float32 else arguments[3]
        builder.store(stored, address, align=4)

    return types.void(array, types.intp, types.intp, _vector), generate


@intrinsic
def broadcast(typing_context: Any, value: Any) -> Any:
    """A vector with `value` in every element."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_VECTOR(None), arguments[0], _INDEX(0)), [0] * SIMD_WIDTH)

    return _vector(types.float64), generate


@intrinsic
def add(typing_context: Any, left: Any, right: Any) -> Any:
    """`left + right`, element by element."""
    return _vector(_vector, _vector), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def subtract(typing_context: Any, left: Any, right: Any) -> Any:
    """`left - right`, element by element."""
    return _vector(_vector, _vector), lambda context, builder, signature, arguments: builder.fsub(*arguments)


@intrinsic
def multiply(typing_context: Any, left: Any, right: Any) -> Any:
    """`left * right`, element by element."""
    return _vector(_vector, _vector), lambda context, builder, signature, arguments: builder.fmul(*arguments)


@intrinsic
def minimum(typing_context: Any, left: Any, right: Any) -> Any:
    """The smaller of `left` and `right`, element by element."""
    return _vector(_vector, _vector), lambda context, builder, signature, arguments: _smaller(builder, *arguments)


@intrinsic
def reduce_min(typing_context: Any, values: Any) -> Any:
    """The smallest element of `values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            low, high = (_shuffled(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = _smaller(builder, low, high)
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_vector), generate
