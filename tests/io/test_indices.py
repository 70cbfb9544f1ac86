import calendar

import numpy as np
import pandas as pd
import pytest

from gpurec import InputError, open_index

pytestmark = pytest.mark.filterwarnings("ignore:.*is read as missing")

MONTHS = pd.period_range("1999-01", periods=36, freq="M")
INDEX = pd.Series(np.random.default_rng(0).normal(size=36).round(2), MONTHS)
INDEX.iloc[-2:] = np.nan
SEASONS = "DJF JFM FMA MAM AMJ MJJ JJA JAS ASO SON OND NDJ".split()  # noqa: SIM905


def format_years(code, sep=" "):
    rows = INDEX.fillna(code).to_numpy().reshape(3, 12)
    return "".join(sep.join(map(str, [1999 + n, *row])) + "\n" for n, row in enumerate(rows))


def format_rows(header, format_date):
    return header + "".join(
        f"{format_date(month)}{value}\n" for month, value in INDEX.fillna(-99.99).items()
    )


FORMATS = {
    "PSL": f"  1999 2001\n{format_years(-99.99)}  -99.99\n Nino 3.4 from CPC\n https://example.org\n",
    "PSL's own code": f"1999 2001\n{format_years(-9.9)} -9.90\n AMO\n",
    "NCEI": f"PDO Index:\nYear {' '.join(calendar.month_abbr[1:])}\n{format_years(99.99)}",
    "CPC": f"  {' '.join(calendar.month_abbr[1:])}\n{format_years(0)[:-9]}\n",
    "seasons across": f"Year,{','.join(SEASONS)}\n{format_years(-999, ',')}",
    "numbered months": f"year;{';'.join(map(str, range(1, 13)))}\n{format_years(-999, ';')}",
    "seasons down": format_rows(
        "SEAS YR TOTAL ANOM\n", lambda m: f"{SEASONS[m.month - 1]} {m.year} 2{m.month % 3}.5 "
    ),
    "year and month": format_rows("YR MON x\n", lambda m: f"{m.year} {m.month} "),
    "no header": format_rows("", lambda m: f"{m.year};{m.month:02};"),
    "decimal years": format_rows("time,x\n", lambda m: f"{m.year + (m.month - 1) / 12:.2f},"),
    "mid-month years": format_rows("", lambda m: f"{m.year + (m.month - 0.5) / 12:.3f} "),
    "month ends": format_rows("date,x\n", lambda m: f"{m.end_time:%Y-%m-%d},"),
    **{
        form: format_rows("date,x\n", lambda m, form=form: m.start_time.strftime(form) + ",")
        for form in (
            "%Y-%m", "%Y%m", "%Y%m15", "%Y/%m/15", "15.%m.%Y", "%m/15/%Y", "%d/%m/%Y", "%m/%d/%Y",
            "%Y.%m", "%b %Y", "%d %B %Y", "%Y-%m-%dT00:00:00+01:00",
        )
    },
}  # fmt: skip


@pytest.fixture
def file(tmp_path):
    def write_text(text):
        (tmp_path / "nino.txt").write_text(text)
        return tmp_path / "nino.txt"

    return write_text


@pytest.mark.parametrize("format_name", FORMATS)
def test_monthly_formats_produce_one_series(file, format_name):
    index = open_index(file(FORMATS[format_name]))
    pd.testing.assert_series_equal(index, INDEX, check_names=False)
    assert index.name in ("nino", "x")


def test_yearly_daily_and_hourly_indices_keep_their_frequency(file):
    yearly = open_index(file("year,x\n2001,0.5\n2000,1.5\n2002,0.25\n"))
    assert yearly.index.equals(pd.period_range("2000", periods=3, freq="Y"))
    assert yearly.tolist() == [1.5, 0.5, 0.25]
    days = pd.date_range("2000-02-28", periods=3)
    for text in (
        "2000 2 28 .5\n2000 2 29 1.5\n2000 3 1 .2\n",
        "28/2/2000,.5\n29/2/2000,1.5\n1/3/2000,.2",
    ):
        assert open_index(file(text)).index.tolist() == days.tolist()
    hourly = open_index(file("t,x\n2000-01-01 01:00+01:00,1.5\n2000-01-01 02:00+01:00,2\n"))
    assert hourly.index.hour.tolist() == [0, 1]


def test_column_is_required_for_several_series(file):
    path = file("date,a,b\n2000-01,1.5,2\n2000-02,0.5,7\n2000-03,1,3\n")
    with pytest.raises(InputError, match=r"`column=`: a .*b "):
        open_index(path)
    assert open_index(path, "b").tolist() == [2, 7, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,x\n01/02/2000,1.5\n01/03/2000,2\n01/04/2000,1\n", "day or the month first"),
        ("date,x\n01/02/99,1.5\n01/03/99,2\n", "'01/02/99' is no date"),
        ("date,x\n2000-01-31,1.5\n2000-02-30,2\n", "'2000-02-30' is no date"),
        ("year,month,day,x\n2000,2,28,1.5\n2000,2,30,2\n", "impossible date"),
        ("date,x\n2000-01,1.5\n2000-01,2\n2000-02,1\n", "repeats the dates 2000-01"),
        ("date,x\n36526,1.5\n36557,2\n", "has no dates"),
        ("YR,SEAS,x\n2000,DJF,1.5\n2000,JFN,2\n", "JFN is no month or season"),
        ("1.5\n2.5\n", "has no dates"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(file, text, message):
    with pytest.raises(InputError, match=message):
        open_index(file(text))


def test_netcdf_series_is_index(tmp_path):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("netCDF4")
    series = xarray.DataArray(INDEX.to_numpy(), {"time": MONTHS.to_timestamp()})
    xarray.Dataset({"a": series, "b": -series}).to_netcdf(path := tmp_path / "index.nc")
    pd.testing.assert_series_equal(open_index(path, "b"), -INDEX.rename("b"))
    with pytest.raises(InputError, match=r"`column=`.*a, b"):
        open_index(path)


def test_codes_are_data_with_empty_missing(file):
    assert open_index(file(FORMATS["year and month"]), missing=[]).iloc[-1] == -99.99


def test_touching_codes_are_split(file):
    rows = INDEX.fillna(-999.9).round(1).to_numpy().reshape(3, 12)
    text = "".join(f"{1999 + n}" + "%6.1f" * 12 % tuple(row) + "\n" for n, row in enumerate(rows))
    pd.testing.assert_series_equal(open_index(file(text)), INDEX.round(1), check_names=False)


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "month", "value", "missing"),
    [
        ("nina34.anom.data", "1950-02", -1.69, 34),
        ("ersst.v5.pdo.dat", "2026-03", -1.44, 9),
        ("oni.ascii.txt", "1950-02", -1.34, 0),
    ],
)
def test_real_indices(data, name, month, value, missing):
    index = open_index(data / "indices" / name)
    assert (index[month], index.isna().sum()) == (value, missing)
    assert index.abs().max() < 5
