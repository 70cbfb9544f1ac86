"""xarray and pandas labels: the time axis of an input, alignment, and labelled results."""

import contextlib
import re
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from .arrays import Array, is_device, is_labelled
from .timesteps import is_dated, is_temporal

TIME_NAME = re.compile(
    r"(valid_?)?times?(_?(step|counter|\d))?|t|"
    r"(date_?time|time_?stamp|step|date|frame|day|month|year)s?|"
    r"forecast_?(period|time|hour)|lead_?(time)?",
    re.IGNORECASE,
)
# Coordinates that differ by less than this fraction of their spacing are equal.
_COORDINATE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Labels:
    """What a result needs to be of the same kind as the input."""

    on_device: bool
    dims: tuple[Any, ...] = ()
    """Empty for an unlabelled input. The time dimension, if any, is first."""
    coords: Mapping[Any, Any] = field(default_factory=dict)
    """The xarray Variables that do not depend on time."""
    name: Any = None
    attrs: Mapping[Any, Any] = field(default_factory=dict)
    time_coords: Mapping[Any, Any] = field(default_factory=dict)
    """The auxiliary Variables along time, such as bounds, in the order of the timestamps."""
    columns: tuple[Any, ...] = ()
    """The column names of a DataFrame, which label ``dims[1]``."""

    def attach_coordinates(
        self, values: Array, dims: tuple[Any, ...], name: Any = None, **coords: Any
    ) -> Any:
        """Return `values` as a DataArray if the input was labelled, and otherwise unchanged.

        It gets the input's coordinates along `dims`, and those of `coords` that are not None.
        """
        if not self.dims:
            return values
        import xarray

        inherited = {key: c for key, c in self.coords.items() if set(c.dims) <= set(dims)}
        if self.columns and self.dims[1] in dims:
            inherited[self.dims[1]] = list(self.columns)
        explicit = {key: coord for key, coord in coords.items() if coord is not None}
        return xarray.DataArray(values, inherited | explicit, dims, name)

    def attach_time(self, values: Array, timestamps: Any, *dims: Any, name: Any = None) -> Any:
        """Label `values`, whose dimensions are time and then `dims`."""
        time = self.dims[:1]
        coords = dict.fromkeys(time, timestamps)
        return self.attach_coordinates(values, (*time, *dims), name, **coords)

    def attach_time_pairs(self, values: Array, timestamps: Any, name: Any, **leading: Any) -> Any:
        """Label `values`, whose dimensions are those of `leading`, time, and time again."""
        times = [f"{prefix}{dim}" for dim in self.dims[:1] for prefix in ("", "other_")]
        coords = leading | dict.fromkeys(times, timestamps)
        return self.attach_coordinates(values, tuple(coords), name, **coords)


def is_pandas(data: object) -> bool:
    """Return whether `data` is a Series or a DataFrame, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series | pandas.DataFrame)


def find_time_dimension(data: Any) -> Hashable | None:
    """Return the time dimension of a DataArray, or None if no dimension shows evidence of time.

    The evidence is, from strongest to weakest: dates along the dimension (decoded or with CF
    units), CF attributes, the name "time", durations, and another name such as "date" or "t".
    A dimension of size 1 is chosen last.
    """

    def rank_evidence(dim: Hashable) -> tuple[bool, ...]:
        coords = [c for c in data.coords.variables.values() if c.dims == (dim,)]
        has_dates = any(_has_dates(c) or " since " in str(c.attrs.get("units")) for c in coords)
        has_name = TIME_NAME.fullmatch(str(dim)) is not None
        evidence = (
            has_dates and has_name,
            str(dim).lower() == "time",
            has_dates,
            any(
                c.attrs.get("axis") == "T" or c.attrs.get("standard_name") == "time" for c in coords
            ),
            any(c.dtype.kind == "m" for c in coords),
            has_name,
        )
        return any(evidence) and data.sizes[dim] > 1, *evidence

    best = max(data.dims, key=rank_evidence, default=None)
    return best if best is not None and any(rank_evidence(best)) else None


def split_labels(data: Any, name: str, *, sort: bool = True) -> tuple[Any, Any, Labels]:
    """Return `data` with time on axis 0, its timestamps or None, and its labels.

    With `sort`, the steps are in the order of their timestamps. `data` keeps its type, and a
    lazy array is not loaded. Without a time dimension, axis 0 is time.
    """
    if isinstance(data, np.ndarray):
        return data, None, Labels(False)
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(data, xarray.Dataset):
        variables = ", ".join(map(str, data.data_vars))
        raise InputError(f"{name} is a Dataset; pass one of its variables: {variables}")
    if is_pandas(data):
        timestamps = _read_index(data.index, name)
    elif is_labelled(data) and data.ndim:
        time = find_time_dimension(data) or data.dims[0]
        data = data if time == data.dims[0] else data.transpose(time, ...)
        timestamps = _read_time_coordinate(data)
    else:
        return data, None, Labels(is_device(data))
    if sort and is_temporal(timestamps) and not (timestamps[1:] >= timestamps[:-1]).all():
        order = np.argsort(timestamps, kind="stable")
        data, timestamps = data.take(order) if is_pandas(data) else data[order], timestamps[order]
    if is_pandas(data):
        dims = () if timestamps is None else ("time", "channel")[: data.ndim]
        if data.ndim == 1:
            return data, timestamps, Labels(False, dims, name=data.name)
        return data, timestamps, Labels(False, dims, columns=tuple(data.columns))
    variables = data.coords.variables
    coords = {key: c for key, c in variables.items() if time not in c.dims}
    time_coords = {key: c for key, c in variables.items() if c.dims == (time,) and key != time}
    labels = Labels(is_device(data), data.dims, coords, data.name, dict(data.attrs), time_coords)
    return data, timestamps, labels


def align_labels(data: Any, reference: Any, name: str, *, skip_time: bool = True) -> Any:
    """Return `data` with its dimensions, coordinates or columns in the order of `reference`.

    Unlabelled inputs, and labels that have nothing in common, are matched by position. With
    `skip_time`, the time axes of two series are left as they are; otherwise all axes are aligned,
    and a DataArray that lacks a dimension is broadcast along it, as suits a mask.
    """
    if not all(is_labelled(item) or is_pandas(item) for item in (data, reference)):
        return data
    if skip_time:
        data, reference = (split_labels(item, name, sort=False)[0] for item in (data, reference))
    elif is_labelled(data) and is_labelled(reference):
        if set(data.dims) <= set(reference.dims):
            absent = {dim: size for dim, size in reference.sizes.items() if dim not in data.dims}
            data = data.expand_dims(absent).transpose(*reference.dims)
        elif set(data.dims) & set(reference.dims):
            raise InputError(f"{name} has the dimensions {data.dims}; expected {reference.dims}")
    for axis in range(int(skip_time), min(data.ndim, reference.ndim)):
        actual, expected = (_get_axis_labels(item, axis) for item in (data, reference))
        if actual is None or expected is None or actual.equals(expected):
            continue
        order = match_labels(actual, expected, name, allow_renamed=skip_time)
        if order is not None:
            data = data.take(order, axis) if is_pandas(data) else data[{data.dims[axis]: order}]
    return data


def drop_channel_axis(image: Any, channel_axis: int | None) -> Any:
    """Return one channel of a DataArray, which has its spatial labels; other input unchanged."""
    if channel_axis is None or not is_labelled(image):
        return image
    return image.isel({image.dims[channel_axis]: 0}, drop=True)


def _get_axis_labels(data: Any, axis: int) -> Any:
    return data.axes[axis] if is_pandas(data) else data.indexes.get(data.dims[axis])


def match_labels(actual: Any, expected: Any, name: str, allow_renamed: bool) -> np.ndarray | None:
    """Return the position in `actual` of each `expected` label, or None to match by position."""
    order = np.full(len(expected), -1)
    if actual.is_unique and actual.dtype.kind == expected.dtype.kind == "f" and len(actual) > 1:
        ascending = actual.sort_values()
        tolerance = _COORDINATE_TOLERANCE * np.diff(ascending).min()
        nearest = ascending.get_indexer(expected, "nearest", tolerance=tolerance)
        order = np.where(nearest < 0, -1, actual.argsort()[nearest])
    elif actual.is_unique:
        order = actual.get_indexer(expected)
    is_matched = order >= 0
    if is_matched.all() and (len(actual) == len(expected) or not allow_renamed):
        return order
    if allow_renamed and (order == np.arange(len(order)))[is_matched].all():
        return None
    raise InputError(
        f"the labels of {name}, {_format_labels(actual)}, do not match "
        f"{_format_labels(expected)}; use the same labels, or pass .to_numpy() to match by position"
    )


def _format_labels(index: Any) -> str:
    return f"[{', '.join(map(repr, index[:4].tolist()))}{', ...' if len(index) > 4 else ''}]"


def _has_dates(coord: Any) -> bool:
    return coord.dtype.kind in "MO" and is_dated(coord.values)


def _read_time_coordinate(data: Any) -> Any:
    """Return the coordinate of axis 0; an auxiliary one if only that one holds dates."""
    time, variables = data.dims[0], data.coords.variables
    keys = [key for key, c in variables.items() if c.dims == (time,) and _has_dates(c)]
    if keys and time not in keys:
        return variables[min(keys, key=lambda key: not TIME_NAME.fullmatch(str(key)))].values
    return variables[time].values if time in variables else None


def _read_index(index: Any, name: str) -> Any:
    """Return the timestamps of a pandas index, or None if it only numbers the rows."""
    pandas = sys.modules["pandas"]
    if index.dtype.kind in "iu" and index.name is None:
        if isinstance(index, pandas.RangeIndex) or _is_row_numbering(index):
            return None
        if not index.is_monotonic_increasing:
            raise InputError(
                f"{name} has a shuffled integer index, so its order in time is ambiguous; call "
                ".sort_index() if the index is time, or .reset_index(drop=True) if the rows are"
            )
    if isinstance(index, pandas.PeriodIndex):
        index = index.to_timestamp()
    elif index.inferred_type in ("string", "date", "datetime"):
        with contextlib.suppress(ValueError):  # other text only names the rows
            index = pandas.to_datetime(index, format="ISO8601")
    if getattr(index, "tz", None) is not None:
        # Daily steps are even in local time. Shorter ones are in UTC, which also aligns time zones.
        local = index.tz_localize(None)
        index = local if (local - local.normalize()).nunique() == 1 else index.tz_convert(None)
    return np.asarray(index)


def _is_row_numbering(index: Any) -> bool:
    """Return whether integers are a default index after concat, sort_values, dropna or a filter."""
    is_dense = index.min() >= 0 and index.max() < 2 * len(index)
    is_edited = is_dense and (np.diff(index) != 1).any()
    return is_edited or index.has_duplicates or index.is_monotonic_decreasing
