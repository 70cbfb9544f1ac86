"""Operations on 64-bit words for compiled loops."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .vectors import emit_broadcast, emit_pointer, emit_shuffle, intrinsic

_WORD, _SHORT, _FALSE = ir.IntType(64), ir.IntType(16), ir.IntType(1)(0)
# For each byte, the positions of its set bits and then of its clear bits.
_POSITIONS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype("u2")


@intrinsic
def count_set_bits(_: Any, word: Any) -> Any:
    """Return the population count, in the word's own type."""
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, in the word's own type, or else its width."""
    return word(word), lambda context, builder, signature, args: builder.cttz(args[0], _FALSE)


@intrinsic
def count_leading_zeros(_: Any, word: Any) -> Any:
    """Return the number of clear bits above the highest set bit, or 64."""
    signature = types.int64(types.uint64)
    return signature, lambda context, builder, signature, args: builder.ctlz(args[0], _FALSE)


@intrinsic
def mask_bits_from(_: Any, position: Any) -> Any:
    """Return a word with the bits from `position` up set: all below 0, and none above 63."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift = builder.select(builder.icmp_signed("<", args[0], _WORD(0)), _WORD(0), args[0])
        is_inside = builder.icmp_signed("<", shift, _WORD(64))
        return builder.select(is_inside, builder.shl(_WORD(-1), shift), _WORD(0))

    return types.uint64(types.int64), emit_code


@intrinsic
def list_bits(_: Any, word: Any, base: Any, out: Any, length: Any) -> Any:
    """Append `base` plus the positions of the set bits of `word` to the uint16 ``out[:length]``.

    Returns the new length, and overwrites up to eight entries after it. A table gives a byte's
    positions at once, so no branch depends on the bits.
    """

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, base, array, length = args
        table_type = types.Array(types.uint16, 2, "C")
        table = context.make_constant_array(builder, table_type, _POSITIONS)
        bases = emit_broadcast(builder, builder.trunc(base, _SHORT), 8)
        for shift in range(0, 64, 8):
            byte = builder.and_(builder.lshr(word, _WORD(shift)), _WORD(255))
            row = emit_pointer(context, builder, table_type, table, builder.mul(byte, _WORD(8)), 8)
            offsets = builder.add(bases, bases.type(shift))
            positions = builder.add(builder.load(row, align=2), offsets)
            builder.store(positions, emit_pointer(context, builder, out, array, length, 8), align=2)
            length = builder.add(length, builder.ctpop(byte))
        return length

    return types.uint64(types.uint64, types.uint64, out, types.uint64), emit_code


@intrinsic
def transpose_bits(_: Any, words: Any, index: Any) -> Any:
    """Transpose, in place, the 64 × 64 bits that start at a flat `index` of a uint64 array."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = emit_pointer(context, builder, words, args[0], args[1], 64)
        square = builder.load(pointer, align=8)
        for step in (32, 16, 8, 4, 2, 1):
            # Swap the off-diagonal quarters of every square of side 2 * step.
            low_rows = [row for row in range(64) if not row & step]
            high_rows = [row + step for row in low_rows]
            a, b = (emit_shuffle(builder, square, square, rows) for rows in (low_rows, high_rows))
            mask, shifts = a.type(sum(1 << row for row in low_rows)), a.type(step)
            change = builder.and_(builder.xor(builder.lshr(a, shifts), b), mask)
            a, b = builder.xor(a, builder.shl(change, shifts)), builder.xor(b, change)
            square = emit_shuffle(builder, a, b, np.argsort(low_rows + high_rows))
        builder.store(square, pointer, align=8)

    return types.none(words, types.int64), emit_code
