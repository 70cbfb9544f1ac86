import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpurec import InputError, read_image, read_series, read_table

ROWS = [["0", "0.51", "-1.25"], ["1", "12.5", "3"], ["2", "-0.125", "1e-3"], ["3", "7.75", "2.5"]]
NUMBERS = np.array(ROWS, float)


@pytest.fixture
def file(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return write_text


VARIANTS = {
    "plain": lambda lines, sep: lines,
    "BOM": lambda lines, sep: ["\ufeff" + lines[0], *lines[1:]],
    "CRLF": lambda lines, sep: [line + "\r" for line in lines],
    "title": lambda lines, sep: ["Run 7, second try (2024)", "", *lines],
    "padded title": lambda lines, sep: [f"Run 7{sep}{sep}", sep * 2, *lines],
    "metadata": lambda lines, sep: [f"Rate{sep}100", f"Date{sep}2024-01-05", "", *lines],
    "comments": lambda lines, sep: ["# 1, 2; 3", "", *lines[:3], "# 9 9 9", *lines[3:]],
    "empty rows": lambda lines, sep: ["", *lines[:3], "", sep * 2, "  ", *lines[3:], "", ""],
    "trailing separator": lambda lines, sep: [line + sep for line in lines],
    "empty first column": lambda lines, sep: [sep + line for line in lines],
    "padding": lambda lines, sep: [" " + line.replace(sep, f" {sep} ") for line in lines],
    "quotes": lambda lines, sep: ['"' + line.replace(sep, f'"{sep}"') + '"' for line in lines],
    "total": lambda lines, sep: [*lines, sep.join(["Total", "20", "4"])],
    "footnote": lambda lines, sep: [*lines, "", "Source: the second run"],
    "minus sign": lambda lines, sep: [line.replace("-", "−") for line in lines],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_produce_equal_numbers(file, variant):
    for sep, mark in [",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]:
        for header in ([], [["t", "x", "y"]]):
            lines = [sep.join(row).replace(".", mark) for row in header + ROWS]
            table = read_table(file("\n".join(VARIANTS[variant](lines, sep))))
            assert_array_equal(table, NUMBERS, err_msg=repr((sep, mark, header)))
            assert not header or list(table.columns) == header[0], (sep, mark)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.51\n0.52\n", [0.51, 0.52]),
        ("x\n0,51\n1,5\n7,25\n", [0.51, 1.5, 7.25]),
        ("0,51\n1\n7,25\n", [0.51, 1, 7.25]),
        ('"0,51"\n"1,5"\n', [0.51, 1.5]),
        ("RR interval in ms\n800\n810\n", [800, 810]),
        ("x\n(mm)\n1.5\nNaN\nn/a\n#N/A\n2\n", [1.5, np.nan, np.nan, np.nan, 2]),
        ("NaN\n1.5\n2\n", [np.nan, 1.5, 2]),
        ("t,x\ns,mm\n0,5.5\n1,\n2,4\n", [5.5, np.nan, 4]),
        ("t,x\n0,\n1,5.5\n2,4\n", [np.nan, 5.5, 4]),
        (",0\n0,5.5\n1,2\n2,4\n", [5.5, 2, 4]),
        ('"x"\n"1" 5.5\n"2" 2\n"3" 4\n', [5.5, 2, 4]),
        ("date,x\n2020-01-01 12:00,5.5\n2020-01-02 12:00,2\n", [5.5, 2]),
        ("year,month,x\n2000,11,5.5\n2000,12,2\n2001,1,4\n", [5.5, 2, 4]),
        ("0.0 5\n0.1 2\n0.2 4\n", [5, 2, 4]),
        ("name\tx\tkind\na b\t1.5\tClass 3\nc d\t2\tClass 4\n", [1.5, 2]),
        ('name,x\na,"1,234.5"\nb,12.25\n', [1234.5, 12.25]),
        ("name;x\na;1.234,5\nb;12,25\n", [1234.5, 12.25]),
        ("name;x\na;1 234,5\nb;12,25\n", [1234.5, 12.25]),
        ("name, x, kind\na, 1, Class 12\nb, 2, Class 13\n", [1, 2]),
        ("name;x;kind\na;1;Class 12\nb;2;Class 13\n", [1, 2]),
        ("sep=;\nname;x\na;1,5\nb;2\n", [1.5, 2]),
        ("1\n2\n3\n", [1, 2, 3]),
        ("120\nt,x\n0,5\n1,9\n2,4\n", [5, 9, 4]),
        ("time\n0.4\n0.7\n0.3\n", [0.4, 0.7, 0.3]),
        ("1.5D+01\n2.0D-01\n", [15, 0.2]),
    ],
)
def test_read_series_finds_only_series(file, text, values):
    assert_array_equal(read_series(file(text)).to_numpy().ravel(), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3,25\n7,5\n4,75\n", "one number or two.*`decimal=.*`separator="),
        ("t;x\n1;1,234\n2;956\n", "1,234 may be a decimal mark or group thousands.*`decimal="),
        ("t;x\n1;1.234\n2;956\n", "1.234 may be a decimal mark or group thousands"),
        ("t,x\n0,1.5\n1,2,5\n2,3.5\n3,1\n", "line 3: 3 cells where the other rows have 2"),
        ("t x y\n0 1.5 2\n1 2.5\n2 3.5 1\n3 1 1\n", "line 3: 2 cells"),
        ("x\n1.5\n\noops\n2.5\n3.5\n", "line 4 has 'oops'"),
        ("x\n1.5*\n2.5\n3.5\n", r"line 2 has '1.5\*'"),
        ("x\nabout 1.5\n2.5\n3.5\n", "line 2 has 'about 1.5'"),
        ("1.5*\n2.5\n3.5\n", r"line 1 has '1.5\*'"),
        ("x\n1.5\n2.5\n#DIV/0!\n", "line 4 has '#DIV/0!'"),
        ("n,x\na,1.5\nb,2.5\nc,broken\n", "line 4 has 'broken'"),
        ("t;x\n0;1.5\n1;2,5\n2;3.5\n", "line 3 has '2,5'"),
        ("t;x\n0;1.5\n1;1.234.5\n2;3.5\n", "line 3 has '1.234.5'"),
        ("t;x\n0;1.236\n1;1,234\n2;3.5\n", "line 3 has '1,234'"),
        ("t,x,y\n0,1.5,2\n1,2.5,7\n2,1,3\n", r"several columns.*`column=`: t .*x \(1.5, 2.5.*y "),
        ("t,x\n0,1.5 mm\n1,2.5 mm\n2,1 mm\n", "other than times.*1.5 mm"),
        ("date,row\n2020-01-01,1\n2020-01-02,2\n2020-01-03,3\n", "other than times or row"),
        ("time\n0\n0.5\n1\n", "other than times or row.*`column=`"),
        ("t,x\n", "holds no numbers"),
        ("", "holds no numbers"),
        ("1\n2\x00\n", "NUL"),
    ],
)
def test_read_series_rejects_ambiguous_or_malformed_input(file, text, message):
    with pytest.raises(InputError, match=message):
        read_series(file(text))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Part,Finish\nimage,Ra\na.png,1.5\nb.png,2\n", ["image", "Ra"]),
        ("When,Index\ndate,nino\n2001-01-01,1.5\n2001-02-01,2\n", ["date", "nino"]),
        ("image,Ra\n-,um\na.png,1.5\nb.png,2\n", ["image", "Ra"]),
    ],
)
def test_second_header_row_is_names_or_units(file, text, names):
    assert list(read_table(file(text)).columns) == names


def test_options_resolve_ambiguous_numbers(file):
    pairs = file("3,25\n7,5\n4,75\n")
    assert_array_equal(read_table(pairs, decimal=","), [[3.25], [7.5], [4.75]])
    assert_array_equal(read_table(pairs, separator=","), [[3, 25], [7, 5], [4, 75]])
    grouped = file("t;x\n1;1,234\n2;956\n")
    assert read_table(grouped, decimal=".")["x"].tolist() == [1234, 956]
    assert read_table(grouped, decimal=",")["x"].tolist() == [1.234, 956]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_produce_equal_text(file, encoding):
    table = read_table(file("Teil\tHöhe (µm)\r\ncafé – 1\t1,5\r\n€\t2,25\r\n", encoding))
    assert table.to_dict("list") == {"Teil": ["café – 1", "€"], "Höhe (µm)": [1.5, 2.25]}


def test_columns_are_selected_by_name_or_position(file):
    path = file("Time (s),Left Foot (mm),y\n0,1.5,2\n1,2.5,7\n")
    for column in ("Left Foot (mm)", "left_foot", 2, "2"):
        assert_array_equal(read_series(path, column), [[1.5], [2.5]])
    assert_array_equal(read_series(path, ["y", 1]), [[2, 0], [7, 1]])
    with pytest.raises(InputError, match=r"no column 'z'.*Time \(s\), Left Foot"):
        read_series(path, "z")


def test_names_are_found_under_groups_and_over_units(file):
    for head in ("Details,Values,,\nfile,Ra,a,b\n", "file,Ra,a,b\n,µm,s,s\n"):
        assert list(read_table(file(head + "x,1.5,2,3\ny,2.5,1,4\n"))) == ["file", "Ra", "a", "b"]


def test_files_from_numpy_and_pandas_read_back_exactly(tmp_path):
    values, path = np.random.default_rng(0).normal(size=(700, 3)), tmp_path / "t.txt"
    np.savetxt(path, values, header="a b c")
    pd.testing.assert_frame_equal(
        read_table(path), pd.DataFrame(values, columns=list("abc")), check_exact=True
    )
    pd.DataFrame(values).to_csv(path, index=False)
    assert_array_equal(read_table(path), values)


def test_malformed_row_in_middle_is_reported(file):
    lines = [f"{n},{n % 7}.5" for n in range(2000)]
    for line, message in [("1000,x", "line 1001 has 'x'"), ("1000", "line 1001: 1 cells")]:
        with pytest.raises(InputError, match=message):
            read_series(file("\n".join([*lines[:1000], line, *lines[1001:]])))


@pytest.mark.parametrize("code", ["-99.99", "99.99", "-999", "-9999.0", "1e20", "-9.96921e36"])
def test_codes_for_missing_are_not_data(file, code):
    path = file(f"x\n1.5\n{code}\n-2.5\n")
    with pytest.warns(UserWarning, match="read as missing"):
        assert_array_equal(read_series(path)["x"], [1.5, np.nan, -2.5])
    assert read_series(path, missing=[])["x"][1] == float(code)


def test_common_code_is_detected_near_or_inside_data_range(file):
    for rest, count in (([-90, 0, 95], 1), ([-400, -100, 0, 400], 5)):
        with pytest.warns(UserWarning, match="-99.99 is read as missing"):
            values = read_series(file("\n".join(map(str, rest + [-99.99] * count))))
        assert values.dropna()["1"].tolist() == rest


def test_nines_among_their_neighbours_are_data(file):
    for text in ("98.2\n99.99\n97.5\n", "950\n999\n1020\n", "-120\n-99\n30\n", "-1\n1\n-1\n0\n"):
        assert read_series(file(text)).notna().all(axis=None)


NAN = np.nan
SINE = np.round(np.sin(np.arange(40) / 3) + 2, 4)


def join_rows(pattern, values=SINE):
    return "".join(pattern.format(i=i, v=value) + "\n" for i, value in enumerate(values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n1.5,2\n,\n0.5,1\n,\n,\n", [1.5, NAN, 0.5]),
        ("x,y\n,\n1.5,2\n0.5,1\n", [NAN, 1.5, 0.5]),
        ("x,y\n1.5,2\n\n0.5,1\n2.5,0\n", [1.5, 0.5, 2.5]),
        ("x\n1.5\n0.5\n\n2.5\n\n\n", [1.5, 0.5, NAN, 2.5]),
        ('x\n""\n1.5\n0.5\n""\n2.5\n""\n', [NAN, 1.5, 0.5, NAN, 2.5, NAN]),
        ("x\n\n1.5\n\n0.5\n\n2.5\n\n", [1.5, 0.5, 2.5]),
        ("x\r\r\n1.5\r\r\n0.5\r\r\n\r\r\n2.5\r\r\n", [1.5, 0.5, NAN, 2.5]),
        ("x y\n1.5 2\n*** ***\n0.5 1\n", [1.5, NAN, 0.5]),
        ("id,x\n#1,1.5\n#2,0.5\n#3,2.5\n", [1.5, 0.5, 2.5]),
        ("id,x\n11,1.5\n#12,0.5\n13,2.5\n", [1.5, 0.5, 2.5]),
        ("id x\na 1.5\n# checked twice\n%b 0.5\nc 2.5\n", [1.5, 0.5, 2.5]),
        ("y,x,z\n1,1.5,2\n3,0.5,1\n2,2.5\n", [1.5, 0.5, 2.5]),
        ("y,x,z\n1,1.5,2\n3,0.525,1\n2,2.5", [1.5, 0.525, NAN]),
        ("y,x,z\n1,1.5,2\n3,0.5,1\n2", [1.5, 0.5, NAN]),
        ("   y     x     z\n 1.0   1.5   2.0\n 3.0         1.0\n 2.0-999.9-999.9\n"
         " 1.0   2.5   4.0\n 5.0   0.5   4.0\n", [1.5, NAN, NAN, 2.5, 0.5]),
        ("y     x     z\n1     1.5   2\n3           1.25\n2.5   2.25  4\n", [1.5, NAN, 2.25]),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rows_with_missing_cells_keep_their_position(file, text, expected):
    assert_array_equal(read_series(file(text), "x")["x"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n1.5\n0.5\n\n2.5\n", "empty, and read as missing: line 4"),
        ("x,y\n1.5,2\n#0.5,1\n2.5,0\n3.5,1\n", "left out as comments: line 3"),
        ("x,y\n1.5,2\n0.5,1\n2.5\n", "line 4: 1 cells where the other rows have 2"),
        ("120\nx,y\n1.5,2\n0.5,1\n", r"line 1 \('120'\) is not read as data"),
        ("id,x\na,1.5\nb,0.5\nmean,1\n", r"line 4 \('mean,1'\) is not read as data"),
        ("id,x\na,broken\nb,0.5\nc,1.5\n", "line 2 is read as column names; `header=1`"),
    ],
)
def test_line_that_could_be_data_is_reported(file, text, message):
    with pytest.warns(UserWarning, match=message):
        read_table(file(text))


def test_read_and_excluded_lines_are_logged(file, caplog):
    with caplog.at_level(logging.INFO, "gpurec"):
        read_table(file("Run 7\n# a\nx,y\nmm,mm\n1.5,2\n# b\n0.5,1\n\nSource: none\n"))
    expected = "read 2 rows from lines 5-7 and the column names from line 3; left out lines 1-2, 4"
    assert caplog.messages[0].endswith(f"{expected}, 6, 9")


@pytest.mark.parametrize(
    ("preamble", "pattern", "header"),
    [
        ("1700000000.0\n4.0\n", "{v}", 2),
        ("250\n", "{v}", 1),
        ("4.000000\n", "{v}", 1),
        ("EDA\n1700000000\n4\n", "{v}", 3),
        ("1700000000,1700000000\n32,32\n", "{v},{v}", 2),
        ("120\nx\n", "{v}", 2),
        ("1,2\n", "{v},{v}", 1),
        ("1\n", "{v}", 1),
        ("400\n", "{v}", 1),
    ],
)
def test_header_resolves_numbers_above_data(file, preamble, pattern, header):
    path = file(preamble + join_rows(pattern))
    with pytest.raises(InputError, match="`header="):
        read_series(path, 1)
    assert_array_equal(read_series(path, 1, header=header).iloc[:, 0], SINE)


def test_header_zero_reads_every_line_as_data(file):
    assert read_table(file("250\n" + join_rows("{v}")), header=0)["1"].tolist() == [250, *SINE]


STEPS = np.arange(60)
NOISE = np.random.default_rng(0).normal(size=(60, 3))


def format_rows(*columns):
    return "".join(",".join(f"{v:.9g}" for v in row) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.filterwarnings("ignore:.*is read as data")
@pytest.mark.parametrize(
    "columns",
    [
        [np.sin(STEPS / 7)],
        [np.cos(STEPS / 7)],
        [1 - np.exp(-STEPS / 1.1)],
        [100 * 0.43**STEPS],
        [np.r_[0, NOISE[1:, 0]]],
        [np.r_[1, NOISE[1:, 0]], np.r_[0, NOISE[1:, 1]]],
        [STEPS / 100, np.cos(STEPS / 7)],
        [STEPS / 100, np.r_[1, NOISE[1:, 0]]],
        [STEPS / 100, np.cos(STEPS / 7), 2 * np.cos(STEPS / 9)],
        [1 + np.sin(STEPS / 7), 2 * np.cos(STEPS / 9), 20 * np.exp(-STEPS / 9)],
    ],
)
def test_integer_initial_values_are_data(file, columns):
    np.testing.assert_allclose(read_table(file(format_rows(*columns))).T, columns, rtol=1e-8)


@pytest.mark.parametrize(
    ("names", "columns"),
    [("400", [400 + 50 * np.cos(STEPS / 7 + 0.1)]), ("400", [NOISE[:8, 0]]), ("1,2,3", NOISE.T)],
)
def test_numbers_that_may_be_names_or_data_are_rejected(file, names, columns):
    path = file(f"{names}\n{format_rows(*columns)}")
    with pytest.raises(InputError, match="`header="):
        read_table(path)
    assert list(read_table(path, header=1)) == names.split(",")
    assert len(read_table(path, header=0)) == len(columns[0]) + 1


@pytest.mark.parametrize(
    "values", [NOISE, np.c_[STEPS / 100, np.cos(STEPS / 7)], np.sin(STEPS[:, None] / [5, 7, 9])]
)
def test_default_column_names_of_pandas_are_not_data(file, values):
    np.testing.assert_allclose(read_table(file(pd.DataFrame(values).to_csv(index=False))), values)


@pytest.mark.filterwarnings("error:.*is read as column names")
@pytest.mark.parametrize(
    ("header", "pattern", "names"),
    [
        ("time,400,500", "{i},{v},{v}", ["time", "400", "500"]),
        ("400,500,600", "{v},{v},{v}", ["400", "500", "600"]),
        ("id,1,2,3", "a{i},{v},{v},{v}", ["id", "1", "2", "3"]),
        ("x-axis,1\nsecond,Volt", "{i},{v}", ["x-axis", "1"]),
        ("Markers,,,\n120,,,\n,heel,,\nFrame,X,Y,X\n,mm,mm,mm", "{i},{v},{v},{v}",
         ["Frame", "X", "Y", "X 4"]),
        ("Depth m  Temp C", "{i}  {v}", ["Depth m", "Temp C"]),
    ],
)  # fmt: skip
def test_unusual_headers_are_not_data(file, header, pattern, names):
    table = read_table(file(f"{header}\n{join_rows(pattern)}"))
    assert list(table.columns) == names
    assert_array_equal(table.iloc[:, -1], SINE)


def test_ambiguous_column_name_is_rejected(file):
    path = file("t,1,a,a\n0,1.5,2.5,3.5\n1,0.5,1.5,2.5\n")
    for column, positions in (("a", "'#3' or '#4'"), ("1", "'#1' or '#2'")):
        with pytest.raises(InputError, match=positions):
            read_series(path, column)
    assert_array_equal(read_series(path, ["#2", 4]), [[1.5, 3.5], [0.5, 2.5]])


def test_second_table_is_rejected(file):
    path = file(2 * ("Run\nt x\n" + join_rows("{i} {v}")))
    with pytest.raises(InputError, match="second table, whose header is on line 44"):
        read_series(path)
    assert_array_equal(read_series(path, header=44)["x"], SINE)


@pytest.mark.parametrize("separator", [",", " ", ";"])
def test_single_long_row_is_series(file, separator):
    values = np.random.default_rng(0).normal(size=100_000).round(4)
    assert_array_equal(read_series(file(separator.join(map(str, values))))["1"], values)


@pytest.mark.parametrize(
    ("header", "frequency", "pattern"),
    [
        ("date", "D", "%Y-%m-%d"),
        ("when", "D", "%d.%m.%Y"),
        ("date", "D", "%m/%d/%y"),
        ("date", "D", "%Y%m%d"),
        ("date", "MS", "%d/%m/%Y"),
        ("date", "ME", "%d %b %Y"),
        ("stamp", "h", "%Y-%m-%dT%H:%M:%S+02:00"),
        ("stamp", "h", "%m/%d/%Y %I:%M %p"),
        ("date,clock", "h", "%Y-%m-%d,%H:%M"),
        ("year,month", "MS", "%Y,%m"),
        ("year,doy,hour", "6h", "%Y,%j,%H"),
        ("year", "YS", "%Y"),
        ("date", "D", "%A %d %B %Y"),
        ("Zeit", "s", "%S"),
        ("Time (s)", "s", "%S"),
        ("t", "s", "0.%S"),
        ("frame", "s", "%S"),
    ],
)
def test_rows_are_sorted_by_time_and_holes_become_gaps(file, header, frequency, pattern):
    times = pd.date_range("2001-01-20 12:00", periods=40, freq=frequency).strftime(pattern)
    rows = np.random.default_rng(0).permutation(np.delete(np.arange(40), [7, 20, 21]))
    path = file(f"{header},x\n" + "".join(f"{times[row]},{SINE[row]}\n" for row in rows))
    assert_array_equal(read_series(path)["x"], np.where(np.isin(range(40), rows), SINE, NAN))
    assert_array_equal(read_series(path, time=None)["x"], SINE[rows])


def test_clock_times_continue_past_midnight(file):
    path = file("at,x\n23:59:58,1.5\n23:59:59,0.5\n00:00:00,2.5\n00:00:02,3.5\n")
    assert_array_equal(read_series(path)["x"], [1.5, 0.5, 2.5, NAN, 3.5])


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 1, 1.4, 2.9, 3.9], "uneven.*resample"),
        ([0, 1, 1, 2, 3], "repeated"),
        ([0, 1, "", 3, 4], "no time on line 4"),
        ([0, 1, 2, 3, 10**9], "check the time on line 6"),
    ],
)
def test_irregular_times_are_rejected_unless_rows_are_steps(file, times, message):
    path = file("time,x\n" + "".join(f"{t},{v}\n" for t, v in zip(times, SINE, strict=False)))
    with pytest.raises(InputError, match=f"{message}.*`time=None`"):
        read_series(path)
    assert_array_equal(read_series(path, time=None)["x"], SINE[:5])


def test_measured_column_with_axis_name_is_not_time(file):
    table = pd.DataFrame({"T": SINE[::-1], "sample": np.arange(40) // 4, "x": SINE})
    assert_array_equal(read_series(file(table.to_csv(index=False)), "x")["x"], SINE)


def test_constant_date_yields_to_time_column(file):
    path = file(
        "date,t,x\n2020-01-05,1,1.5\n2020-01-05,0,0.5\n2020-01-05,2,2.5\n"
        + "".join(f"2020-01-05,{t},0\n" for t in range(3, 9))
    )
    assert read_series(path)["x"].tolist()[:3] == [0.5, 1.5, 2.5]


def test_time_names_column(file):
    path = file("k,x\n2,1.5\n1,0.5\n3,2.5\n")
    assert read_series(path, time="k")["x"].tolist() == [0.5, 1.5, 2.5]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(40))
def test_pandas_output_with_random_gaps_reads_back(file, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(30, 300), rng.integers(1, 5))) * 10.0 ** rng.integers(
        -3, 4
    )
    values[:-1][rng.random(len(values) - 1) < 0.1] = NAN
    values[rng.random(values.shape) < 0.05] = NAN
    values[-1] = values[np.isfinite(values).all(axis=1)][0]
    expected = pd.DataFrame(values).add_prefix("channel")
    separator, decimal = [",.", ";,", "\t.", "\t,", "|."][seed % 5]
    text = expected.to_csv(index=False, sep=separator, decimal=decimal, na_rep=["", "NA"][seed % 2])
    pd.testing.assert_frame_equal(read_table(file(text)), expected, check_exact=True)


HEIGHTS = np.random.default_rng(0).normal(size=(9, 7)).round(3)


def test_height_map_keeps_missing_rows_and_columns(file):
    heights = HEIGHTS.copy()
    heights[[0, 4]] = heights[:, 3] = NAN
    assert_array_equal(
        read_image(file(pd.DataFrame(heights).to_csv(header=False, index=False))), heights
    )
    heights[:, -1] = heights[-1] = NAN
    text = pd.DataFrame(heights).to_csv(header=False, index=False, sep=" ", na_rep="nan")
    assert_array_equal(read_image(file(text)), heights)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("cell_count", [1, 4])
def test_truncated_height_map_is_rejected(file, separator, cell_count):
    rows = [*HEIGHTS[:-1], HEIGHTS[-1, :cell_count]]
    with pytest.raises(InputError, match="truncated: line 9"):
        read_image(file("\n".join(separator.join(map(str, row)) for row in rows)))


@pytest.mark.parametrize("variant", ["plain", "shuffled", "colour", "north first", "hole"])
def test_point_list_is_read_as_its_grid(file, variant):
    y, x = np.indices(HEIGHTS.shape).reshape(2, -1)
    points, expected = (
        pd.DataFrame({"x": x / 3, "y": y * 2.5, "z": HEIGHTS.ravel()}),
        HEIGHTS.copy(),
    )
    if variant == "shuffled":
        points = points.sample(frac=1, random_state=0)
    elif variant == "colour":
        points = points.assign(r=1, g=2, b=3)
    elif variant == "north first":
        points["y"] *= -1
    elif variant == "hole":
        points, expected[1, 3] = points.drop(10), NAN
    assert_array_equal(
        read_image(file(points.round(3).to_csv(index=False, header=False))), expected
    )


@pytest.mark.filterwarnings("error::UserWarning")
def test_esri_grid_declares_nodata_and_shape(file):
    header = "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value 7\n"
    assert_array_equal(
        read_image(file(header + "1 7 3\n-9999 0 2\n")), [[1, NAN, 3], [-9999, 0, 2]]
    )
    with pytest.raises(InputError, match="declares 2 rows of 3"):
        read_image(file(header + "1 7 3\n" * 3))


@pytest.mark.data
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "column", "rows", "first", "missing"),
    [
        ("GISP2_d18O.csv", None, 1404, -34.73, 14),
        ("LR04.csv", "Benthic d18O", 2115, 3.23, 0),
        ("PostureData.csv", 2, 1801, 3.267, 0),
        ("RockingChairData.csv", 1, 3600, 87.86368, 0),
        ("SN_m_tot_V2.0.csv", 4, 3238, 96.7, 0),
        ("co2_mm_mlo.txt", 4, 722, 315.71, 7),
        ("rest_rri.txt", None, 910, 1114, 0),
        ("roessler200.txt", None, 200, -3.3466835350712048, 0),
    ],
)
def test_real_series(data, name, column, rows, first, missing):
    time = None if name in ("GISP2_d18O.csv", "LR04.csv") else "auto"  # these have uneven steps
    values = read_series(data / "series" / name, column, time=time).iloc[:, 0]
    assert (len(values), values[0], values.isna().sum()) == (rows, first, missing)
