"""CF masking and unpacking of netCDF and Zarr variables, with netCDF4's rules for both."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

_FILL_ATTRS = ("_FillValue", "missing_value")
RANGE_ATTRS = ("valid_range", "valid_min", "valid_max")
STORAGE_ATTRS = (*_FILL_ATTRS, *RANGE_ATTRS, "scale_factor", "add_offset", "_Unsigned")
"""Attributes that describe stored values and do not apply to decoded ones."""


class Decoder:
    """Converts the stored values of `variable` to floats, with NaN where netCDF4 masks them."""

    def __init__(self, variable: xr.Variable, use_range: bool) -> None:
        attrs, dtype = variable.attrs, variable.dtype.newbyteorder("=")
        # netCDF has neither bool nor float16.
        self.stored_dtype = np.dtype({"?": "i1", "e": "f4"}.get(dtype.char, dtype))
        self.is_unsigned = dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
        names = _FILL_ATTRS + RANGE_ATTRS * use_range
        values = {name: self._cast_attribute(name, attrs[name]) for name in names if name in attrs}
        self.mask_attrs = tuple((name, value) for name, value in values.items() if value)
        self.scale, self.offset = attrs.get("scale_factor"), attrs.get("add_offset")
        factors = [np.asarray(factor) for factor in (self.scale, self.offset) if factor is not None]
        self.dtype = np.result_type(self.stored_dtype, np.float32, *factors)

    def decode_values(self, stored: np.ndarray) -> np.ndarray:
        """Return the decoded values. `stored` may be overwritten."""
        masked = np.ma.asarray(stored.astype(self.stored_dtype, copy=False))
        # Without attributes, only the default fill value of 9.97e36 is masked in floats.
        if (
            self.mask_attrs
            or masked.dtype.kind != "f"
            or np.fmax.reduce(masked.data, None, initial=0) > 9e36
        ):
            template = _create_template(self.stored_dtype, self.is_unsigned, self.mask_attrs)
            # This is the masking step of `netCDF4.Variable[...]`. The public way to apply it to an
            # array, writing and rereading an in-memory variable, is up to twice as slow.
            masked = template._toma(masked.data)
        values = np.require(masked.data, self.dtype, "W")
        if self.scale is not None:
            values *= self.scale
        if self.offset is not None:
            values += self.offset
        if masked.mask is not np.ma.nomask:
            np.copyto(values, np.nan, where=masked.mask)
        return values

    def _cast_attribute(self, name: str, value: Any) -> tuple[Any, ...]:
        """Return `value` in the stored type; empty if it is NaN or the type cannot represent it."""
        value = np.ravel(value)
        if value.dtype.kind not in "iuf" or np.isnan(value).all():
            return ()
        with np.errstate(invalid="ignore", over="ignore"):
            cast = value.astype(self.stored_dtype)
        is_exact = (cast == value) | (self.is_unsigned and cast.view(f"u{cast.itemsize}") == value)
        # A float64 fill value on float32 data was rounded when the data were written.
        is_rounded_fill = name in _FILL_ATTRS and cast.dtype.kind == "f"
        return tuple(cast.tolist()) if is_exact.all() or is_rounded_fill else ()


def decode_coordinate(variable: xr.Variable) -> xr.Variable:
    """Load `variable`, and apply its fill value and packing if it declares any."""
    values = variable.values
    attrs = {name: value for name, value in variable.attrs.items() if name not in STORAGE_ATTRS}
    if values.dtype.kind in "iuf" and len(attrs) < len(variable.attrs):
        decoder = Decoder(variable, use_range=False)
        if decoder.mask_attrs or decoder.scale is not None or decoder.offset is not None:
            values = decoder.decode_values(values.flatten()).reshape(values.shape)
    return xr.Variable(variable.dims, values, attrs, fastpath=True)


@functools.cache
def _create_template(dtype: np.dtype, is_unsigned: bool, attrs: tuple[Any, ...]) -> Any:
    """Return an in-memory netCDF variable without data that has the masking attributes `attrs`."""
    import netCDF4

    with NETCDF4_PYTHON_LOCK:
        # This format has every integer type, and reading its attributes needs no HDF5 lock.
        dataset = netCDF4.Dataset("template", "w", memory=0, format="NETCDF3_64BIT_DATA")
        variable = dataset.createVariable("values", dtype)
        variable.setncatts({name: np.array(value, dtype) for name, value in attrs})
        variable.setncattr("_Unsigned", str(is_unsigned))
    return variable
