"""Count the set bits of 256 columns at once, down a list of rows.

A *plane* holds one bit for each of 256 columns, as sixteen 16-bit words: column c is bit c // 16 of
word c % 16. A *counter* is twelve planes, the binary digits of 256 counts. Only AND, OR, XOR and
shifts are used, so LLVM maps them onto the vector registers of any processor.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from skrank._core.jit import kernel

# These kernels allocate nothing, so they need not count references to their slices.
lean_kernel = partial(kernel, _nrt=False)
intrinsic: Any = extending.intrinsic

WORDS = 16
TILE = 256  # Columns in a plane.
BATCH = 32  # Rows that `add_rows` takes.
DIGITS = 12
MOST_ROWS = 2**DIGITS - BATCH  # That a counter may take before it is emptied.

_PLANE = ir.VectorType(ir.IntType(16), WORDS)
_SUMS = ir.VectorType(ir.IntType(32), WORDS)
_INDEX = ir.IntType(64)


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def _starts(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Replace each array by a pointer to its first item."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _at(builder: Any, start: Any, offset: Any, vector: Any) -> Any:
    offset = _INDEX(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())


@intrinsic
def add_rows(_: Any, counter: Any, planes: Any, offsets: Any) -> Any:
    """Add to `counter` the planes that start at ``planes[offset]``, for the first BATCH `offsets`.

    A tree of carry-save adders takes five operations for each row.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counter, planes, offsets = _starts(context, builder, signature, arguments)
        places = [_at(builder, counter, digit * WORDS, _PLANE) for digit in range(DIGITS)]
        low = [builder.load(place, align=2) for place in places[: BATCH.bit_length() - 1]]

        def carry_of(first: int, height: int) -> Any:
            if height == 0:
                offset = builder.zext(builder.load(builder.gep(offsets, [_INDEX(first)])), _INDEX)
                return builder.load(_at(builder, planes, offset, _PLANE), align=2)
            a, b = carry_of(first, height - 1), carry_of(first + 2 ** (height - 1), height - 1)
            odd, old = builder.xor(a, b), low[height - 1]
            low[height - 1] = builder.xor(odd, old)
            return builder.or_(builder.and_(a, b), builder.and_(odd, old))

        carry = carry_of(0, len(low))
        for digit, place in zip(low, places, strict=False):
            builder.store(digit, place, align=2)
        for place in places[len(low) :]:
            digit = builder.load(place, align=2)
            builder.store(builder.xor(digit, carry), place, align=2)
            carry = builder.and_(digit, carry)

    return types.none(counter, planes, offsets), generate


@intrinsic
def empty_into(_: Any, sums: Any, counter: Any, weight: Any) -> Any:
    """Add the counts, times the int32 `weight`, to TILE int32 `sums`, and zero the counter."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, counter, weight = _starts(context, builder, signature, arguments)
        words = [_PLANE(None)] * WORDS
        for digit in range(DIGITS):
            place = _at(builder, counter, digit * WORDS, _PLANE)
            words[digit] = builder.load(place, align=2)
            builder.store(_PLANE(None), place, align=2)
        # Transpose 16 × 16 bits in every word, by swapping ever smaller corners.
        for step, mask in ((8, 0x00FF), (4, 0x0F0F), (2, 0x3333), (1, 0x5555)):
            for low in (digit for digit in range(WORDS) if not digit & step):
                moved = builder.xor(builder.lshr(words[low], _PLANE(step)), words[low + step])
                moved = builder.and_(moved, _PLANE(mask))
                words[low + step] = builder.xor(words[low + step], moved)
                words[low] = builder.xor(words[low], builder.shl(moved, _PLANE(step)))
        weights = builder.insert_element(_SUMS(None), weight, ir.IntType(32)(0))
        weights = builder.shuffle_vector(weights, weights, _SUMS(None))
        for bit, counts in enumerate(words):
            place = _at(builder, sums, bit * WORDS, _SUMS)
            added = builder.mul(builder.zext(counts, _SUMS), weights)
            builder.store(builder.add(builder.load(place, align=4), added), place, align=4)

    return types.none(sums, counter, types.int32), generate


@intrinsic
def mark_equal(_: Any, plane: Any, codes: Any, wanted: Any) -> Any:
    """Write the plane of the columns in which the TILE uint8 `codes` equal those `wanted`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        plane, *sides = _starts(context, builder, signature, arguments)
        octets, marks = ir.VectorType(ir.IntType(8), WORDS), _PLANE(None)
        for bit in range(TILE // WORDS):
            a, b = (builder.load(_at(builder, x, bit * WORDS, octets), align=1) for x in sides)
            is_equal = builder.zext(builder.icmp_unsigned("==", a, b), _PLANE)
            marks = builder.or_(marks, builder.shl(is_equal, _PLANE(bit)))
        builder.store(marks, _at(builder, plane, 0, _PLANE), align=2)

    return types.none(plane, codes, wanted), generate
