"""Vectors of 16 floats for Numba, which has no such type. LLVM maps them to any CPU's registers."""

import operator
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from itertools import product
from typing import Annotated, Any, TypeAlias, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import (
    as_numba_type,
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

from anvil.images import Floats
from anvil.system.code import fingerprint

LANES = 16
_FEATURES = get_host_cpu_features() if numba.config.CPU_NAME is None else numba.config.CPU_FEATURES
ROWS, PANEL = (12, 2) if "+avx512f" in (_FEATURES or "") else (6, 1)
"""A matrix product keeps so many rows of so many vectors in registers."""
Indices = NDArray[np.int64]
FloatList = Annotated[Floats, types.float32[::1]]
IndexList = Annotated[Indices, types.int64[::1]]
IndexTable = Annotated[Indices, types.int64[:, ::1]]
Vector: TypeAlias = Any
Pointer: TypeAlias = Any
"""They exist only inside compiled code."""
_FLOATS, _BITS = (ir.VectorType(item, LANES) for item in (ir.FloatType(), ir.IntType(32)))
_KERNEL_AHEAD = 4096
"""A large kernel is in no near cache, so it is fetched so many floats before it is read."""
_MAY_FUSE = ("contract",)  # a product and a sum may become one instruction, but keep their order
inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = register_jitable(
    forceinline=True, error_model="numpy"
)
"""For what compiled loops call."""


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Compile it now, for its annotated types, so that no frame's time includes the compiling.

    Numba keeps the result, as Python keeps its bytecode.
    """
    # Numba looks for edits only in the function's own file, and names its cache after the function.
    function.__qualname__ += f"_{fingerprint(__package__)[:8]}"
    loop: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # it has no folder that it may write to
        loop.enable_caching()
    loop.compile(
        tuple(_type_of(item.annotation) for item in signature(function).parameters.values())
    )
    loop.disable_compile()
    return cast(Callable[..., None], loop)


def _type_of(annotation: Any) -> Any:
    if hasattr(annotation, "_fields"):  # a named tuple of whole numbers
        return types.NamedUniTuple(types.int64, len(annotation._fields), annotation)
    return (
        annotation.__metadata__[0]
        if hasattr(annotation, "__metadata__")
        else as_numba_type(annotation)
    )


class VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = VectorType("Vector")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _all_lanes(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _BITS(None))


def _address(builder: Any, pointer: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), _FLOATS.as_pointer())


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Let that operator take a vector on its left, and a vector or a number on its right."""
    type_callable(operation)(lambda _: lambda left, right: _vector if left == _vector else None)

    def emit(context: Any, builder: Any, called: Any, operands: Any) -> Any:
        left, right = operands
        if (kind := called.args[1]) != _vector:
            right = _all_lanes(builder, context.cast(builder, right, kind, types.float32))
        return getattr(builder, instruction)(left, right, flags=_MAY_FUSE)

    for right_type in VectorType, types.Number:
        lower_builtin(operation, VectorType, right_type)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _instruction(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM's instructions into one that compiled code can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(*_: Any) -> Any:
            return result(*operands), lambda _, builder, __, values: emit(builder, *values)

        typed.__name__, typed.__wrapped__ = emit.__name__, emit  # type: ignore[attr-defined]
        return intrinsic(typed)

    return define


_pointer, _index = types.CPointer(types.float32), types.intp


def _pointer_to(_: Any, array: Any) -> Any:
    """An array's first item. A pointer is passed on without counting references to it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


pointer_to: Any = intrinsic(_pointer_to)


@_instruction(_vector, _pointer, _index)
def load(builder: Any, pointer: Pointer, at: Any) -> Vector:
    return builder.load(_address(builder, pointer, at), align=4)


@_instruction(types.none, _pointer, _index, _vector)
def store(builder: Any, pointer: Pointer, at: Any, value: Vector) -> None:
    builder.store(value, _address(builder, pointer, at), align=4)


def _prefetch(builder: Any, pointer: Pointer, at: Any) -> None:
    """Ask for that line to be brought into the second cache. Any address is harmless."""
    address, small = builder.gep(pointer, [at]), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, small, small, small])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, small(0), small(2), small(1)])


prefetch = _instruction(types.none, _pointer, _index)(_prefetch)


@_instruction(_vector, _vector, _vector)
def prelu(builder: Any, value: Vector, slope: Vector) -> Vector:
    is_negative = builder.fcmp_ordered("<", value, _FLOATS(None))
    return builder.select(is_negative, builder.fmul(value, slope), value)


@_instruction(_vector, _vector)
def to_half(builder: Any, value: Vector) -> Vector:
    """Round to the nearest FP16 value. Not every CPU has an instruction for that."""

    def part(mask: int) -> Any:
        return builder.and_(builder.bitcast(value, _BITS), _BITS(mask))

    size, power = (builder.bitcast(part(mask), _FLOATS) for mask in (0x7FFFFFFF, 0x7F800000))
    least = _FLOATS(2.0**-14)
    power = builder.select(builder.fcmp_ordered("<", power, least), least, power)
    # Adding this pushes the 13 bits that FP16 lacks off the end of the number.
    shift = builder.fmul(power, _FLOATS(2.0**13))
    rounded = builder.fsub(builder.fadd(size, shift), shift)
    overflows = builder.fcmp_ordered(">=", size, _FLOATS(65520.0))
    rounded = builder.select(overflows, _FLOATS(float("inf")), rounded)
    return builder.bitcast(builder.or_(builder.bitcast(rounded, _BITS), part(1 << 31)), _FLOATS)


def _multiplier(width: int) -> Any:
    indices = types.CPointer(types.int64)

    @_instruction(
        types.none, _pointer, _index, _index, _index, indices, _index, _index, _pointer, _index
    )
    def multiply(
        builder: Any,
        scratch: Pointer,
        source: Any,
        target: Any,
        block_step: Any,
        taps: Pointer,
        first_tap: Any,
        depth: Any,
        kernel: Pointer,
        panel: Any,
    ) -> None:
        """Multiply `ROWS` rows of `depth` numbers, which lie at `taps`, by a kernel's panel."""
        integer, add = depth.type, builder.add
        cells = list(product(range(ROWS), range(width)))
        sums = {cell: cgutils.alloca_once_value(builder, _FLOATS(None)) for cell in cells}
        rows, kernel = builder.gep(scratch, [source]), builder.gep(kernel, [panel])
        with cgutils.for_range(builder, depth) as loop:
            numbers = builder.gep(
                rows, [builder.load(builder.gep(taps, [add(first_tap, loop.index)]))]
            )
            line = builder.gep(kernel, [builder.mul(loop.index, integer(width * LANES))])
            weights = [
                builder.load(_address(builder, line, integer(block * LANES)), align=4)
                for block in range(width)
            ]
            for block in range(width):
                _prefetch(builder, line, integer(_KERNEL_AHEAD + block * LANES))
            for row, block in cells:
                number = builder.load(builder.gep(numbers, [integer(row * LANES)]))
                term = builder.fmul(_all_lanes(builder, number), weights[block], flags=_MAY_FUSE)
                total = builder.fadd(builder.load(sums[row, block]), term, flags=_MAY_FUSE)
                builder.store(total, sums[row, block])
        for row, block in cells:
            at = add(add(target, builder.mul(block_step, integer(block))), integer(row * LANES))
            builder.store(builder.load(sums[row, block]), _address(builder, scratch, at), align=4)

    return multiply


multiply_panel, multiply_block = _multiplier(PANEL), _multiplier(1)
