"""Text tables: series, indices, height maps, and the feature tables of `gpurec network`."""

from .heights import read_height_map
from .indices import open_index
from .reader import read_table
from .series import read_series

__all__ = ["open_index", "read_height_map", "read_series", "read_table"]
