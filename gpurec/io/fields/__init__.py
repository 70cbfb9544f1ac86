"""The reader of gridded records: netCDF, Zarr, .npy, TIFF stacks and image sequences."""

from .record import open_field

__all__ = ["open_field"]
