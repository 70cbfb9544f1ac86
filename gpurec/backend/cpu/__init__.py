"""The primitives on NumPy, with Numba for loops that arrays cannot express fast."""
