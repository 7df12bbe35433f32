"""A Numba type for a row of floats that stays in registers.

Numba vectorises simple loops, but it writes a running sum back to memory after every
edge. LLVM's vector type does not, and LLVM splits it to fit whatever the processor has.
It does that well only for a power of two, so other lengths have padding lanes, which loads, stores
and reductions ignore. `lanes` is always a compile-time constant. An `offset` indexes the flattened array.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from decaf.ops.constants import HASH_MULTIPLIERS
from decaf.ops.numba_kernels.compile import call_external, define_intrinsic

CACHE_LINE_LANES = 16
# A kernel that gathers rows prefetches the row of the entry that is this far ahead.
PREFETCH_DISTANCE = 8

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_CONTRACT_FLAGS = ("contract",)


def _pad_lane_count(lanes: int) -> int:
    return 1 << (lanes - 1).bit_length()


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, _pad_lane_count(vector.lanes)))


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [context.cast(builder, arguments[1], signature.args[1], types.int64)])


def _emit_shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _emit_broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return _emit_shuffle(builder, single, [0] * _pad_lane_count(lanes))


def _emit_widening(context: Any, builder: Any, operand_type: Any, value: Any, lanes: int) -> Any:
    """Repeat a scalar, or a shorter vector, to fill `lanes`."""
    if isinstance(operand_type, Vector):
        return _emit_shuffle(
            builder, value, [lane % operand_type.lanes for lane in range(_pad_lane_count(lanes))]
        )
    return _emit_broadcast(builder, context.cast(builder, value, operand_type, types.float32), lanes)


def _define_lanewise(operand_types: Sequence[Any], emit: Callable[..., Any]) -> tuple[Any, Any]:
    """Type and emit an operation whose operands are widened to the widest of them."""
    lanes = max(operand_type.lanes for operand_type in operand_types if isinstance(operand_type, Vector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return emit(
            builder,
            *(_emit_widening(context, builder, operand_type, value, lanes) for operand_type, value in pairs),
        )

    return Vector(lanes)(*operand_types), generate


@define_intrinsic
def load_scalar(_: Any, array: Any, offset: Any) -> Any:
    """Return one element, without the test for a negative index."""
    return array.dtype(array, offset), lambda *call: call[1].load(_emit_address(*call))


def _emit_load(builder: Any, address: Any, lanes: int) -> Any:
    vector_type = ir.VectorType(_FLOAT, _pad_lane_count(lanes))
    mask = ir.VectorType(ir.IntType(1), vector_type.count)(
        [lane < lanes for lane in range(vector_type.count)]
    )
    arguments = builder.bitcast(address, vector_type.as_pointer()), _INT(4), mask, vector_type(None)
    return call_external(builder, f"llvm.masked.load.v{vector_type.count}f32.p0", vector_type, *arguments)


@define_intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Return the `lanes` elements that begin at `offset`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return _emit_load(builder, _emit_address(context, builder, *call), lanes.literal_value)

    return Vector(lanes.literal_value)(array, offset, lanes), generate


@define_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` at `offset`, in parts of a power of two: a masked store is very slow on AMD's AVX2."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, first = _emit_address(context, builder, signature, arguments), 0
        while first < vector.lanes:
            length = 1 << ((vector.lanes - first).bit_length() - 1)
            part = _emit_shuffle(builder, arguments[2], range(first, first + length))
            builder.store(
                part, builder.bitcast(builder.gep(address, [_INT(first)]), part.type.as_pointer()), 4
            )
            first += length

    return types.void(array, offset, vector), generate


@define_intrinsic
def prefetch(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Prefetch the `lanes` elements that begin at `offset`, which may lie outside the array."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        address = _emit_address(context, builder, *call)
        for lane in range(0, lanes.literal_value, CACHE_LINE_LANES):
            pointer = builder.bitcast(builder.gep(address, [_INT(lane)]), cgutils.voidptr_t)
            call_external(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(array, offset, lanes), generate


@define_intrinsic
def full(_: Any, value: Any, lanes: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_widening(context, builder, signature.args[0], arguments[0], lanes.literal_value)

    return Vector(lanes.literal_value)(value, lanes), generate


@define_intrinsic
def load_repeated(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Return the `count` elements that begin at `offset`, each repeated in adjacent lanes to fill `lanes`."""
    element_count, lane_count = count.literal_value, lanes.literal_value

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        address = _emit_address(context, builder, *call)
        if element_count == lane_count:
            return _emit_load(builder, address, lane_count)
        # Scalar loads become broadcasts from memory, which are faster than shuffles of one loaded vector.
        vector = ir.VectorType(_FLOAT, _pad_lane_count(lane_count))(None)
        elements = [builder.load(builder.gep(address, [_INT(index)])) for index in range(element_count)]
        for lane in range(lane_count):
            vector = builder.insert_element(vector, elements[lane * element_count // lane_count], _INT(lane))
        return vector

    return Vector(lane_count)(array, offset, count, lanes), generate


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@define_intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise maximum. A NaN in `a` propagates, so that divergence is detected."""
    return _define_lanewise((a, b), _emit_maximum)


@define_intrinsic
def where_positive(_: Any, test: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `test` is positive, and `b` in the others."""

    def emit(builder: Any, test: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, test.type(None)), a, b)

    return _define_lanewise((test, a, b), emit)


def _emit_reduction(builder: Any, vector: Any, count: int, lanes: int, combine: Callable[..., Any]) -> Any:
    """Combine the consecutive groups of `lanes` among the first `count`, by halves."""

    def extract(start: int, length: int) -> Any:
        return _emit_shuffle(
            builder, vector, [start + lane % length for lane in range(_pad_lane_count(length))]
        )

    if count == lanes:
        return vector
    half = count // lanes // 2 * lanes
    result = _emit_reduction(builder, combine(extract(0, half), extract(half, half)), half, lanes, combine)
    return result if 2 * half == count else combine(result, extract(2 * half, lanes))


@define_intrinsic
def sum_groups(_: Any, vector: Any, lanes: Any) -> Any:
    """Sum lane c into lane c mod `lanes`."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _emit_reduction(
            builder,
            arguments[0],
            vector.lanes,
            lanes.literal_value,
            partial(builder.fadd, flags=_CONTRACT_FLAGS),
        )

    return Vector(lanes.literal_value)(vector, lanes), generate


def _define_reduction(combine: Callable[..., Any]) -> Any:
    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = _emit_reduction(
            builder, arguments[0], signature.args[0].lanes, 1, lambda a, b: combine(builder, a, b)
        )
        return builder.extract_element(single, _INT(0))

    return define_intrinsic(lambda _, vector: (types.float32(vector), generate))


reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_max = _define_reduction(_emit_maximum)


@define_intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Return e^x for x ≤ 88, to float32 precision; about 1e-38 below −87."""

    def emit(builder: Any, x: Any) -> Any:
        float_type, int_type = x.type, ir.VectorType(_INT, x.type.count)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_CONTRACT_FLAGS), c, flags=_CONTRACT_FLAGS)

        # e^x = 2^n e^r with |r| ≤ ln 2 / 2, and n + 127 is the exponent field of 2^n.
        x = _emit_maximum(builder, x, float_type(-87.0))
        exponent = builder.fptosi(multiply_add(x, float_type(1 / math.log(2)), float_type(127.5)), int_type)
        r = multiply_add(
            builder.sitofp(builder.sub(exponent, int_type(127)), float_type), float_type(-math.log(2)), x
        )
        series = float_type(1 / 720)
        for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            series = multiply_add(series, r, float_type(coefficient))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, int_type(23)), float_type))

    return _define_lanewise((vector,), emit)


@define_intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return _define_lanewise(
        (vector,), lambda builder, x: call_external(builder, f"llvm.sqrt.v{x.type.count}f32", x.type, x)
    )


@define_intrinsic
def sample_uniform(_: Any, seed: Any, offset: Any, lanes: Any) -> Any:
    """Return the values in [0, 1) from `offset` on in the counter-based random stream `seed`."""
    count = _pad_lane_count(lanes.literal_value)

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        int_type, float_type = ir.VectorType(_INT, count), ir.VectorType(_FLOAT, count)
        low, high, start = (
            _emit_broadcast(builder, builder.trunc(value, _INT), count)
            for value in (arguments[0], builder.lshr(arguments[0], cgutils.intp_t(32)), arguments[1])
        )
        bits = builder.add(start, int_type(list(range(count))))
        for key, multiplier in zip((low, high, low), HASH_MULTIPLIERS, strict=True):
            bits = builder.mul(builder.xor(bits, key), int_type(multiplier))
            bits = builder.xor(bits, builder.lshr(bits, int_type(15)))
        return builder.fmul(builder.sitofp(builder.lshr(bits, int_type(8)), float_type), float_type(2.0**-24))

    return Vector(lanes.literal_value)(types.int64, types.int64, lanes), generate


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=_CONTRACT_FLAGS)

    operation = intrinsic(lambda _, a, b: _define_lanewise((a, b), emit))
    for python_operator in operators:
        overload(python_operator)(
            lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None  # type: ignore[call-arg]
        )


# The left operand is a vector; the right one is a vector or a scalar.
_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
