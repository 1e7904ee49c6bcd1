"""Text tables: each form gives the clean file's numbers, or a message that settles it."""

import gzip
import io
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flags import refused
from text_tables import BODY, CLEAN, GERMAN, NAMED, SPACED
from varspace.common import limits
from varspace.common.errors import InputError
from varspace.tables import read_table, select

ROWS = [[0.5, -2], [1.25, 1500.5], [3, 0.125]]


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return select(read_table(path, **options))

    return load


def rows(data):
    return np.column_stack([data.X, data.y]).tolist()


@pytest.mark.parametrize("form", NAMED)
def test_forms_give_the_clean_result(load, form):
    data = load(NAMED[form])
    assert (rows(data), data.x_names, data.y_name) == (ROWS, ("x",), "y")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (BODY, ("column 1", "column 2")),
        ("Results\n" + BODY, ("column 1", "column 2")),
        ("Results of the day\n\n" + SPACED, ("column 1", "column 2")),
        ("time (s) height (m)\n" + SPACED, ("time (s)", "height (m)")),
        ("air speed   lift\n" + SPACED, ("air speed", "lift")),
        ("% fat,mass\n" + BODY, ("fat", "mass")),
        (",0,1\n0,0.5,-2\n1,1.25,1500.5\n2,3,0.125\n", ("0", "1")),
        (("µ,€\n" + BODY).encode("cp1252"), ("µ", "€")),
    ],
)
def test_names(load, content, names):
    data = load(content)
    assert (rows(data), (*data.x_names, data.y_name)) == (ROWS, names)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("x;y\n1;1,250\n", "line 2, column 2.*--decimal", {"decimal": ","}, [[1, 1.25]]),
        ('x,y\n1,"1,250"\n', "line 2, column 2.*--decimal", {"decimal": "."}, [[1, 1250]]),
        ("x;y\n1;1.250\n", "line 2, column 2.*--decimal", {"decimal": "."}, [[1, 1.25]]),
        ("x;y\n0,5;1.250\n", "line 2, column 2.*--decimal", {"decimal": ","}, [[0.5, 1250]]),
        ("t,400\n" + BODY, "line 1.*--header", {"header": True}, ROWS),
        ("0,1\n0.5,2.0\n", "line 1.*--header", {"header": True}, [[0.5, 2]]),
        ("0,1\n0.5,2.0\n", "line 1.*--no-header", {"header": False}, [[0, 1], [0.5, 2]]),
        (",0,1\n5,1,2\n3,4,5\n", "line 1.*--header", {"header": True}, [[1, 2], [4, 5]]),
        ("My data\nx y\n" + SPACED, "lines 1 and 2.*--skip 1", {"skip": 1}, ROWS),
        ("My own data\n" + SPACED, "line 1.*--skip 1", {"skip": 1}, ROWS),
        ("2024\n" + BODY, "line 1.*--skip 1", {"skip": 1}, ROWS),
        ("y\n1,5\n2,5\n", "line 2.*--decimal.*--skip 1", {"skip": 1}, [[1, 5], [2, 5]]),
        (CLEAN.replace(",", ":"), "--sep", {"separator": ":"}, ROWS),
        (CLEAN.encode("utf-16-be"), "--encoding", {"encoding": "utf-16-be"}, ROWS),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, ROWS),
        (CLEAN.encode("utf-32-le"), "--encoding", {"encoding": "utf-32-le"}, ROWS),
    ],
)
def test_the_named_option_settles_an_ambiguity(load, content, message, options, expected):
    with refused(message):
        load(content)
    assert rows(load(content, **options)) == expected


@pytest.mark.parametrize("header", ["", "x,y\n", "Title\n\nx,y\n"])
@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize(
    "damaged",
    ["1,abc", "abc,1", "1", "1,2,3", "1;2", "1 2", "1.2.3,4x", "NA,NA", "#N/A,1", "#REF!,#REF!",
     '"1,2', "1_0,2", "1,inf", "1,1e999", "1,", "1,5%", "abc,def", "oops"],
)  # fmt: skip
def test_a_damaged_row_is_never_dropped(load, header, position, damaged):
    lines = BODY.split()
    lines.insert(position, damaged)
    content = header + "\n".join(lines)
    if not header and not position and damaged in ("abc,def", "oops"):
        assert rows(load(content)) == ROWS  # here these are a header and a title
        return
    line = header.count("\n") + position + 1
    with pytest.raises(InputError, match=rf"(line|and) {line}\b"):
        load(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("x,y\n", "no rows of numbers"),
        ("x\n1\n2\n", "at least two columns"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "2 names but the data have 4 columns"),
        ("x,y\n1,2,5\n2,4,5\n", "2 names but the data have 3 columns"),
        ("t,y\ns,m\n1,2\n3,4\n", "lines 1 and 2.*If it holds units"),
        ("t,y\n,furlongs\n1,2\n3,4\n", "lines 1 and 2.*If it holds units"),
        ("t,y\nfortnights,\n1,2\n3,4\n", "line 2.*row of units"),
        ("x;y\n1,5;2,5\n2.5;3\n", "line 3.*one style"),
        ("who,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4.*summary"),
        ("x,y\n1,2\n3,4\nfoo,bar\n5,6\n7,8\n", "line 4"),
        pytest.param("1," * 20_000, "more than 16,384 columns", id="wide"),
        (b"\xd0\xcf\x11\xe0", r"old \.xls"),
        (b"\x89PNG\0\0\1", "no rows of numbers; give a text table"),
        (CLEAN.encode("utf-16")[:-1], "no rows of numbers.*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
    ],
)
def test_refusals(load, content, message):
    with refused(message):
        load(content)


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"skip": -1}, {"skip": 9}, {"encoding": "klingon"},
     {"encoding": "hex"}, {"encoding": 8}, {"sheet": "a"}, {"header": "yes"}],
)  # fmt: skip
def test_bad_options_are_named(load, options):
    with pytest.raises(InputError, match=next(iter(options))[:3]):
        load(CLEAN, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("names", [("año", "señal"), ("µ", "€"), ("€", "y ‰"), ("x²", "y³")])
@pytest.mark.parametrize("body", ["1\t2\n", "2.230e+02\t-7.301e+01\n" * 300], ids=["short", "long"])
def test_names_survive_numbers_that_look_nothing_like_prose(load, encoding, names, body):
    data = load(("\t".join(names) + "\n" + body).encode(encoding))
    assert (*data.x_names, data.y_name) == names


def test_a_named_encoding_is_obeyed(load):
    assert load(("время,y\n" + BODY).encode("cp1251"), encoding="cp1251").x_names == ("время",)
    assert load(CLEAN.encode("utf-8-sig"), encoding="utf-8").x_names == ("x",)
    with refused("not utf-16 text.*--encoding"):
        load(CLEAN.encode("utf-16")[:-1], encoding="utf-16")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x;y\n1;1,250\n", "pass decimal=',' for the first or decimal='.' for the second"),
        ("t,400\n" + BODY, "pass header=True or header=False, or skip=1 if it is a title"),
        ("x,y\n1,\n2,3\n", "pass drop_missing=True to leave"),
    ],
)
def test_python_is_told_of_arguments_and_not_of_flags(load, content, words):
    with pytest.raises(InputError, match=words):
        load(content)


def test_bad_paths(tmp_path):
    for path, message in [
        (tmp_path / "no", "no such file"),
        (tmp_path, "cannot read"),
        (3, "path"),
    ]:
        with refused(message):
            read_table(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    assert rows(select(read_table("-"))) == ROWS


def test_lines_count_everything_in_the_file(load):
    data = load('Title\n\nid,x,y\n"a\nb",1,2\n# no\n\nc,3,4\n')
    assert data.lines.tolist() == [4, 8]
    assert data.locate([0, 1]) == "lines 4 and 8"


def test_limits(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS_ON_A_LINE", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        load(CLEAN)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 800)
    for content, message in [
        (b"1" * 801, "the file is larger"),
        (gzip.compress(b"1" * 801, mtime=0), "unpacked file is larger"),
        ("1 " * 200, "more than 100 cells"),
    ]:
        with refused(message):
            load(content)


def test_random_tables_read_back_exactly(load):
    number = st.floats(allow_nan=False, allow_infinity=False)

    @settings(derandomize=True, deadline=None, database=None)
    @given(
        st.lists(st.lists(number, min_size=3, max_size=3), min_size=1, max_size=6),
        st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
        st.sampled_from([[], [["a", "b", "c"]]]),
    )
    def check(values, style, header):
        separator, mark = style
        cells = [[f"{value:.17e}".replace(".", mark) for value in row] for row in values]
        assert rows(load("\n".join(map(separator.join, header + cells)))) == values

    check()


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("date", "2020-01 2020-02 2020-03"),
        ("when", "2020-01 2020-02 2020-03"),
        ("when", "10:00 10:05 10:10"),
        ("when", "2020 2021 2022"),
        ("when", '"2020-01" "2020-02" "2020-03"'),
        ('"date"', '"2020-01" "2020-02" "2020-03"'),
        ("month", "Jan Feb Mar"),
        ("sample_id", "A1 A2 A3"),
        ("id", "1 2 3"),
    ],
)
def test_a_header_with_a_name_too_few_shifts_no_column(load, separator, name, labels):
    body = map("{},{}".format, labels.split(), ["1,10,5", "2,30,5.5", "3,20,7"])
    with refused("header in line 1.*3 names but the data have 4 columns.*name every column"):
        load("\n".join([f"{name},t,y", *body]).replace(",", separator))


@pytest.mark.parametrize("row", ['"{0}" {0}.5 7', "{0} {0}.5 7"])
def test_a_long_table_from_r_is_read(load, row):
    header = '"time" "y"' if '"' in row else "x y"
    data = load("\n".join([header, *map(row.format, range(1, 301))]))
    assert rows(data) == [[k + 0.5, 7] for k in range(1, 301)]
