"""Slow, literal formulas that the fast code is tested against."""
