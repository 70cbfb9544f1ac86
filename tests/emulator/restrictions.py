"""Calls that fit CuPy's signatures and work in NumPy, but fail on a GPU.

Add each difference that a run on real hardware reveals.
"""

import numpy as np

# Functions that take host data and upload it.
UPLOADS = {"array", "asarray", "asanyarray"}
# Functions whose first argument is a shape or a number, and therefore on the host.
FROM_SHAPE = {"empty", "zeros", "ones", "full", "eye", "identity", "indices", "tri", "ndindex"}
JOINS = {"concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"}
# Functions that launch nothing if NumPy returns a view.
VIEWS = UPLOADS | {
    *("reshape", "ravel", "view", "astype", "ascontiguousarray", "squeeze", "expand_dims"),
    *("transpose", "swapaxes", "moveaxis", "flip", "diagonal", "split", "array_split"),
    *("broadcast_to", "broadcast_arrays", "as_strided", "sliding_window_view", "real", "imag"),
    *("atleast_1d", "atleast_2d", "atleast_3d"),
}
UFUNC_KEYWORDS = {"out", "dtype", "casting"}
UFUNC_METHODS = {
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}


def _is_strided(array):
    return array is not None and not array.flags.c_contiguous


# Each rule reads the bound arguments and returns a true value if CuPy rejects them.
RULES = {
    "packbits": lambda arguments: arguments.get("axis") is not None,
    "unpackbits": lambda arguments: arguments.get("axis") is not None,
    "interp": lambda arguments: _is_strided(arguments["x"]),
    "sort": lambda arguments: _is_strided(arguments.get("self")),
    "partition": lambda arguments: _is_strided(arguments.get("self")),
    "astype": lambda arguments: arguments.get("casting") is not None,
    "nonzero": lambda arguments: next(iter(arguments.values())).ndim == 0,
    # Atomics exist for 32 and 64 bits only.
    "at": lambda arguments: np.dtype(arguments["a"].dtype).itemsize < 4,
}
