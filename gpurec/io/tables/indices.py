"""Climate indices and other dated series, to compare with driving forces."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.labels import split_labels
from ...core.timesteps import format_timestamps, is_dated
from ...errors import InputError
from ..nodata import Missing, mask_nodata
from ..paths import NETCDF_SUFFIXES, PathLike, format_items, wrap_read_errors
from .dates import find_year_column, parse_dates, parse_month
from .layout import NODATA_FOOTER
from .reader import Table, load_table
from .series import find_only_series

_ANOMALY_NAME = re.compile(r"anom(aly)?", re.IGNORECASE)
# The file name is more informative than these column names.
_GENERIC_NAME = re.compile(r"\d*|values?|index|data|anom(aly)?( \d+)?|.{30,}", re.IGNORECASE)


def open_index(
    path: PathLike,
    column: str | int | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    missing: Missing = "auto",
) -> pd.Series:
    """Read an index such as NINO3.4.

    Parameters
    ----------
    path : path
        A table with a year and twelve months or seasons on each row, as NOAA publishes; a table
        with one value a row, dated by a date, a decimal year, or a year with a month or a season;
        or a netCDF file with a variable that depends on time alone.
    column : str or int, optional
        A name, or a position from 1. Needed if there are several series, unless one is called ANOM.
    separator, decimal, header, missing
        As for `read_table`. A no-data value that the file declares replaces "auto".

    Returns
    -------
    pandas.Series
        Sorted and named, with codes such as -99.99 as NaN. Monthly and yearly values have a
        PeriodIndex, whatever day they were stamped with; finer ones a DatetimeIndex. A season
        such as DJF belongs to its middle month.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = Path(directory, "oni.txt")
    ...     _ = path.write_text("SEAS YR ANOM\\nDJF 1950 -1.5\\nJFM 1950 -1.3")
    ...     open_index(path)
    1950-01   -1.5
    1950-02   -1.3
    Freq: M, Name: oni, dtype: float64
    """
    declared: list[float] = []
    if Path(path).suffix.lower() in NETCDF_SUFFIXES:
        series = _read_netcdf_series(path, column)
    else:
        table = load_table(path, separator, decimal, header)
        months = {} if column is not None else _find_month_columns(table)
        footer = map(
            str.strip, table.layout.lines.get_range(table.layout.stop, table.layout.stop + 3)
        )
        declared = [float(line) for line in footer if NODATA_FOOTER.fullmatch(line)]
        if declared:  # the format of NOAA PSL, with a range of years above the data
            table.layout.warnings.clear()
        table.report_lines()
        series = _stack_months(table, months) if months else _select_column(table, column)
    if series.index.has_duplicates:
        repeated = series.index[series.index.duplicated()].unique().astype(str)
        raise InputError(f"{path} repeats the dates {format_items(repeated, 5)}; keep one of each")
    is_declared = declared and isinstance(missing, str)
    values = mask_nodata(series.to_numpy(float), declared if is_declared else missing, str(path))
    if np.isnan(values).all() or np.isinf(values).any():
        raise InputError(f"{path} holds infinite values, or only missing ones")
    name = Path(path).stem if _GENERIC_NAME.fullmatch(series.name or "") else series.name
    return pd.Series(values, series.index, name=name).sort_index()


def _find_month_columns(table: Table) -> dict[int, str]:
    """Return the column of each month if each row is a year, and otherwise {}."""
    cells = table.cells
    year = find_year_column(cells)
    if year is None or cells.shape[1] < 8 or (cells[year] % 1).any() or cells[year].max() > 2500:
        return {}
    others = [name for name in cells.columns if name != year]
    if not any(table.names):
        is_yearly = len(others) == 12 and cells[year].nunique() > len(cells) / 2
        return dict(enumerate(others, 1)) if is_yearly else {}
    # Reversed, so that a later column of seasonal means, such as DJF, does not replace January.
    months = {month: name for name in reversed(others) if (month := parse_month(name))}
    if 6 < len(months) < 12:
        raise InputError(f"{table.source} has columns for only {len(months)} months")
    return months if len(months) == 12 else {}


def _stack_months(table: Table, months: dict[int, str]) -> pd.Series:
    values = np.column_stack([table.get_numbers(months[month]) for month in range(1, 13)])
    years = table.cells[find_year_column(table.cells)].to_numpy(int)
    ordinals = (years[:, None] - 1970) * 12 + np.arange(12)
    return pd.Series(values.ravel(), pd.PeriodIndex.from_ordinals(ordinals.ravel(), freq="M"))


def _select_column(table: Table, column: str | int | None) -> pd.Series:
    cells = table.cells.dropna(how="all")
    if (found := parse_dates(table, cells, is_absolute=True)) is None:
        raise InputError(
            f"{table.source} has no dates; an index needs a column of dates such as 1997-06-15, "
            "columns of years and months or seasons, or a year and twelve values on each row"
        )
    anomalies = [name for name in cells.columns if name.lower().startswith("anom")]
    if column is not None:
        name = table.find_column(column)
    elif len(anomalies) == 1 and _ANOMALY_NAME.fullmatch(anomalies[0]):
        name = anomalies[0]
    else:
        name = find_only_series(table, found[1])
    return pd.Series(table.get_numbers(name)[cells.index], _convert_to_periods(found[0]), name=name)


def _read_netcdf_series(path: PathLike, column: str | int | None) -> pd.Series:
    import xarray

    with wrap_read_errors(path, "netCDF"), xarray.open_dataset(path) as dataset:
        variables = [variable.squeeze() for variable in dataset.data_vars.values()]
        labelled = [split_labels(v, str(path))[:2] for v in variables if v.ndim == 1]
        series = {v.name: (v, t) for v, t in labelled if t is not None and is_dated(t)}
        if not series:
            raise InputError(f"{path} has no variable that depends on dates alone")
        if column not in series and (column is not None or len(series) > 1):
            raise InputError(f"set `column=` to a series of {path}: {format_items(series)}")
        variable, timestamps = series[column] if column else next(iter(series.values()))
        dates = pd.DatetimeIndex(np.array(format_timestamps(timestamps), "M8[s]"))
        return pd.Series(variable.values, _convert_to_periods(dates), name=variable.name)


def _convert_to_periods(dates: pd.DatetimeIndex) -> pd.Index:
    """Return months or years if `dates` are that far apart, and otherwise `dates`."""
    days = np.diff(dates.unique().sort_values()) / np.timedelta64(1, "D")
    if days.size and np.median(days) < 28:
        return dates.rename(None)
    return dates.to_period("Y" if days.size and days.min() > 360 else "M").rename(None)
