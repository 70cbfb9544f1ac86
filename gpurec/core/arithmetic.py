"""Integer arithmetic for tile sizes and bit matrices."""

WORD_BITS = 64
"""Columns of a bit matrix in one uint64 word."""


def ceil_div(dividend: int, divisor: int) -> int:
    """Return ``dividend / divisor`` rounded up. Integer arrays work too."""
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return ceil_div(value, multiple) * multiple
