"""Sixteen float32 values as one value in a kernel, for loops that numba does not vectorise.

LLVM maps a `Lanes` onto whatever vector registers the processor has. Lanes take ``+ - * /`` with
each other and with numbers. The order of every sum is fixed here, so results are repeatable.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from skrank._core.jit import kernel

# These kernels allocate nothing. Counting references to their slices would halve their speed.
lean_kernel = partial(kernel, _nrt=False)
intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.

WIDTH = 16
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


def padded_zeros(*shape: int, multiple: int = WIDTH) -> np.ndarray:
    """Return float32 zeros whose rows are whole lanes long and start on a cache line."""
    shape = (*shape[:-1], -(-shape[-1] // multiple) * multiple)
    size = math.prod(shape)
    memory = np.zeros(size + WIDTH, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)


def padded(values: np.ndarray, multiple: int = WIDTH) -> np.ndarray:
    """Copy `values` into `padded_zeros`."""
    result = padded_zeros(*values.shape, multiple=multiple)
    result[..., : values.shape[-1]] = values
    return result


class Lanes(types.Type):
    """The numba type of sixteen float32 values."""

    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_LANES = Lanes()


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), list(picks))
    return builder.shuffle_vector(first, second, mask)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _lower_with(build: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``build(builder, *lanes)`` into a code generator that also accepts numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return generate


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    generate = _lower_with(
        lambda build, a, b: getattr(build, instruction)(a, b, flags=["contract"])
    )
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int = WIDTH) -> Any:
    """Point at `width` values of the first argument, from the index that is the second."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    if isinstance(index_kind, types.BaseTuple):
        pairs = list(
            zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
        )
    else:
        pairs = [(arguments[1], index_kind)]
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    check = context.enable_boundscheck
    if check:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(width - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=check)
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(first, vector.as_pointer())


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]`` without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 1)
        kind = context.get_data_type(array.dtype)
        return builder.load(builder.bitcast(address, kind.as_pointer()))

    return array.dtype(array, index), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of ``array[index]``, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, 1)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read_data_soon = map(cgutils.int32_t, (0, 2, 1))
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *read_data_soon])

    return types.none(array, index), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the lanes that start at ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or a number sixteen times, from ``array[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _as_lanes(context, builder, arguments[2], value)
        builder.store(lanes, _address(context, builder, signature, arguments), align=4)

    return types.none(array, index, value), generate


@intrinsic
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add lanes to a float32 or float64 array, from ``array[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        old, lanes = builder.load(address, align=4), arguments[2]
        lanes = lanes if old.type == _FLOATS else builder.fpext(lanes, old.type)
        builder.store(builder.fadd(old, lanes, flags=["contract"]), address, align=4)

    return types.none(array, index, value), generate


def _add_pairs(builder: Any, first: Any, second: Any, step: int, size: int) -> Any:
    """Add neighbouring runs of `step` values of two vectors laid end to end; keep `size` sums."""
    left = [place + place // step * step for place in range(size)]
    right = [place + step for place in left]
    return builder.fadd(*(_shuffle(builder, first, second, picks) for picks in (left, right)))


@intrinsic
def store_totals(_: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write the totals of four lanes, which takes half the work of four calls of `total`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def add(first: Any, second: Any, left: list[int], shift: int) -> Any:
            picks = left, [place + shift for place in left]
            return builder.fadd(*(_shuffle(builder, first, second, each) for each in picks))

        # Values stay within their group of four until the last step: crossing groups is slow.
        eights = [_add_pairs(builder, lanes, lanes, 8, 8) for lanes in arguments[2:]]
        pairs = [add(eights[at], eights[at + 1], [0, 8, 1, 9, 4, 12, 5, 13], 2) for at in (0, 2)]
        sums = add(pairs[0], pairs[1], [0, 1, 8, 9, 4, 5, 12, 13], 2)
        sums = _add_pairs(builder, sums, sums, 4, 4)
        builder.store(sums, _address(context, builder, signature, arguments, 4), align=4)

    return types.none(array, index, a, b, c, d), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Add up the lanes."""

    def build(builder: Any, sums: Any) -> Any:
        for size in (8, 4, 2, 1):
            sums = _add_pairs(builder, sums, sums, size, size)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(value), _lower_with(build)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """Repeat a number in every lane."""
    return _LANES(number), _lower_with(lambda _, lanes: lanes)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Take the larger in each lane; NaN in `first` gives `second`."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _LANES(first, second), _lower_with(build)


@intrinsic
def minimum(_: Any, first: Any, second: Any) -> Any:
    """Take the smaller in each lane; NaN in `first` gives `second`."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    return _LANES(first, second), _lower_with(build)


@intrinsic
def where_positive(_: Any, test: Any, first: Any, second: Any) -> Any:
    """Take `first` in the lanes where `test` is above zero, and `second` in the others."""

    def build(builder: Any, signs: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", signs, _FLOATS(0.0)), a, b)

    return _LANES(test, first, second), _lower_with(build)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """Take the square root of each lane."""

    def build(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
        return builder.call(root, [lanes])

    return _LANES(value), _lower_with(build)


@intrinsic
def log_sum(_: Any, first: Any, second: Any) -> Any:
    """Take log(first + second) of a positive sum. ``log_sum(1, x)`` is accurate for tiny x."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        def multiply_add(x: Any, y: Any, z: Any) -> Any:
            return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

        # The sum is 2^power (1 + rest), with 1 + rest between 1 / sqrt(2) and sqrt(2).
        bits = builder.sub(builder.bitcast(builder.fadd(a, b), _INTEGERS), _INTEGERS(0x3F3504F3))
        power = builder.ashr(bits, _INTEGERS(23))
        scale = builder.shl(builder.sub(_INTEGERS(127), power), _INTEGERS(23))
        scale = builder.bitcast(scale, _FLOATS)
        rest = multiply_add(b, scale, multiply_add(a, scale, _FLOATS(-1.0)))
        # log(1 + rest) = 2 atanh(ratio), whose series needs five terms.
        ratio = builder.fdiv(rest, builder.fadd(rest, _FLOATS(2.0)))
        square, series = builder.fmul(ratio, ratio), _FLOATS(2 / 9)
        for order in (7, 5, 3, 1):
            series = multiply_add(series, square, _FLOATS(2 / order))
        whole = builder.fmul(builder.sitofp(power, _FLOATS), _FLOATS(math.log(2)))
        return multiply_add(ratio, series, whole)

    return _LANES(first, second), _lower_with(build)
