"""Selection of a dataset's variable, and of its time, frame and level dimensions."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...core.geography import find_coordinate
from ...core.labels import find_time_dimension
from ...errors import InputError
from ..paths import format_items
from .timestamps import find_time_variables

type Level = float | str | Mapping[str, float | str] | None

_LEVEL_NAME = re.compile(
    r"[pz]?lev|.*level|depth.?|height|alt(itude)?|z|pressure|member|ens|number|realization",
    re.IGNORECASE,
)
_LEVEL_UNITS = ("Pa", "hPa", "mb", "mbar", "millibar", "millibars")


def select_variable(dataset: xr.Dataset, name: str | None, path: Path) -> xr.DataArray:
    """Return the variable `name`, or the only field, with its coordinates and CF grid variables."""
    numeric = {key: data for key, data in dataset.data_vars.items() if data.dtype.kind in "biuf"}
    if name not in numeric:
        bounds = {v.attrs.get(k) for v in dataset.variables.values() for k in ("bounds", "edges")}
        bounds |= {*_find_position_names(numeric)}
        fields = {
            key: data
            for key, data in numeric.items()
            if data.ndim >= 2 and key not in bounds and not re.search("(bnds|bounds)$", str(key))
        }
        names = [key for key, data in fields.items() if find_time_dim(dataset, data)] or [*fields]
        if not names:
            raise InputError(f"{path} contains no numeric variable with two or more dimensions")
        if name is not None or len(names) > 1:
            problem = "has several variables" if name is None else f"has no variable {name!r}"
            raise InputError(
                f"{path} {problem}; select one of {format_items(names, 60)} with `variable=`"
            )
        name = str(names[0])
    data = numeric[name]
    text = " ".join(str(data.attrs.get(key, "")) for key in ("grid_mapping", "cell_measures"))
    linked = re.split(r"[\s:]+", text)
    if not _find_position_names(data.coords):
        linked += _find_position_names(numeric)
    coords = {
        key: dataset.variables[key]
        for key in linked
        if key in dataset.data_vars and key != name and set(dataset[key].dims) <= set(data.dims)
    }
    return data.assign_coords(coords) if coords else data


def find_time_dim(dataset: xr.Dataset, data: xr.DataArray) -> Hashable | None:
    """Return the time dimension of `data`, or None if it is a single frame."""
    if (time := find_time_dimension(data)) is not None:
        return time
    for dim in data.dims:  # dates as text or integers
        if data.coords.keys() & find_time_variables(dataset, dim):
            return dim
    horizontal = {dim for name in _find_position_names(data.coords) for dim in data[name].dims[-2:]}
    dims = [
        dim for dim in data.dims if dim not in horizontal and str(dim).lower() not in ("x", "y")
    ]
    return dims[0] if data.ndim > 2 and dims and not is_level(data[dims[0]]) else None


def is_level(coordinate: xr.DataArray) -> bool:
    """Return whether `coordinate` is vertical or numbers the members of an ensemble."""
    attrs = coordinate.attrs
    is_vertical = attrs.get("axis") == "Z" or "positive" in attrs
    has_level_name = _LEVEL_NAME.fullmatch(str(coordinate.name)) is not None
    return is_vertical or has_level_name or str(attrs.get("units")) in _LEVEL_UNITS


def find_frame_dims(data: xr.DataArray, time: Hashable | None, level: Level) -> list[Hashable]:
    """Return the one or two dimensions of a frame, latitude first."""
    dims = [dim for dim in data.dims if dim not in (time, "expver")]
    names = _find_position_names(data.coords)
    located = [dim for name in names for dim in data.coords.variables[name].dims if dim != time]
    if located:
        return list(dict.fromkeys(located))[:2]
    if len(dims) <= 2 and level is None:  # a profile or a section is also a field
        return dims
    return [dim for dim in dims if not is_level(data[dim])][-2:]


def find_level_indices(
    data: xr.DataArray, dims: list[Hashable], level: Level, path: Path
) -> dict[Hashable, int]:
    """Return the index that `level` selects along each of `dims`.

    ERA5's ``expver`` is omitted unless it is selected, because its slices are merged.
    """
    long_dims = [dim for dim in dims if data.sizes[dim] > 1 and dim != "expver"]
    values: dict[Any, Any]
    if isinstance(level, str) and "=" in level:
        values = {k.strip(): v for k, _, v in (pair.partition("=") for pair in level.split(","))}
    elif isinstance(level, Mapping):
        values = dict(level)
    else:
        values = {} if level is None else {[*long_dims, *dims, "level"][0]: level}
    if unknown := values.keys() - set(dims):
        raise InputError(
            f"{data.name} in {path} has no {format_items(unknown)} to select with `level=`; "
            f"its dimensions are {format_items(data.dims)}"
        )
    if not values.keys() >= set(long_dims):
        choices = " and ".join(f"{dim} ({_format_values(data[dim])})" for dim in long_dims)
        example = ",".join(f"{dim}={_format_values(data[dim][:1])}" for dim in long_dims)
        example = repr(example) if long_dims[1:] else example.partition("=")[2]
        raise InputError(
            f"{data.name} in {path} has several values of {choices}; "
            f"select one, as in `level={example}`"
        )
    indices = {dim: 0 for dim in dims if dim != "expver"}
    return indices | {dim: _find_index(data[dim], value, path) for dim, value in values.items()}


def _find_position_names(variables: Mapping[Any, Any]) -> list[Any]:
    """Return the names of the latitude and the longitude, or nothing unless both exist."""
    names = [find_coordinate(variables, "latitude"), find_coordinate(variables, "longitude")]
    return [] if None in names else names


def _format_values(axis: xr.DataArray) -> str:
    return format_items((f"{v:g}" if axis.dtype.kind == "f" else v for v in axis.values), 60)


def _find_index(axis: xr.DataArray, value: Any, path: Path) -> int:
    """Return the index of `value` on `axis`. On a fractional axis, 0.49 matches 0.494025."""
    try:
        distances = np.abs(axis.values.astype(float) - float(value))
        matches = distances <= 1e-5 * abs(float(value))
        if not matches.any() and (axis.values % 1).any():
            matches = distances <= 0.02 * abs(float(value))
    except (TypeError, ValueError):
        matches = axis.values.astype(str) == str(value).strip()
    if matches.sum() != 1:
        raise InputError(
            f"{path} has no {axis.name} {value}; set `level=` to one of {_format_values(axis)}"
        )
    return int(matches.argmax())
