"""Which columns and rows are used, and what the notes say about it."""

import numpy as np
import pytest

from flags import refused
from varspace.common.errors import InputError
from varspace.io.output import csv_text
from varspace.tables import read_table, select, select_inputs


@pytest.fixture
def table(tmp_path):
    def table(text, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "data.csv", **options)

    return table


def headed(header):
    """Two rows in which column k holds k and 10k + 1."""
    numbers = range(1, header.count(",") + 2)
    return "\n".join(
        [header, ",".join(map(str, numbers)), ",".join(str(10 * k + 1) for k in numbers)]
    )


@pytest.mark.parametrize(
    ("header", "options", "columns", "note"),
    [
        ("a,b,c", {}, [1, 2, 3], "Used 2 rows with the inputs a and b, and the target c."),
        ("a,b,c", {"y": "a"}, [2, 3, 1], "target a"),
        ("a,b,c", {"x": "c, A", "y": 2}, [3, 1, 2], "inputs c and a"),
        ("a,b,c", {"x": ["2"]}, [2, 3], "Left out a"),
        ("a,b,c", {"x": [3, 1]}, [3, 1, 2], "target b"),
        ("Air Speed,b,c", {"x": "airspeed"}, [1, 3], "Air Speed"),
        ("a,A,c", {"x": "A"}, [2, 3], "input A"),
        ("a,a,c", {"x": "column2"}, [2, 3], "input a"),
        ("y,x", {}, [2, 1], "because of its name"),
        ("Y,x1,x2", {}, [2, 3, 1], "because of its name"),
        ("y,x", {"y": "x"}, [1, 2], "target x"),
        ("y,x", {"x": "y"}, [1, 2], "target x"),
        ("x,y,z", {}, [1, 2, 3], "'y' is an input"),
        ("rownames,a,b", {}, [2, 3], "Skipped column 1"),
        (",a,b", {}, [2, 3], "Skipped column 1"),
        ("a,b,ID", {}, [1, 2], "Skipped column 3"),
        ("#,a,b", {}, [2, 3], "Skipped column 1"),
        ("id,a,b", {"x": "id,a"}, [1, 2, 3], "inputs id and a"),
    ],
)
def test_choice_of_columns(table, header, options, columns, note):
    data = select(table(headed(header)), **options)
    assert [*data.X[0], data.y[0]] == columns
    assert note in " ".join(data.notes)


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("a,b", {"y": "c"}, "columns are 'a' and 'b'"),
        ("a,b", {"y": 0}, "number from 1"),
        ("a,b", {"y": 1.0}, "names or numbers"),
        ("a,b", {"x": []}, "at least one"),
        ("a,b,c", {"x": "a,1"}, "only once"),
        ("a,b", {"x": "a", "y": "a"}, "both input and target"),
        ("a,b", {"x": "a,b"}, "left for the target"),
        ("a,b,c", {"x": "c"}, "with --y"),
        ("a,a,c", {"x": "a"}, "--x column1"),
        ("a,1,c", {"x": "1"}, "could be column 2 .* or column 1"),
        ("y,a,b", {}, "target could be"),
        ("x,y,z", {"x": "x"}, "target could be"),
        ("index,a", {}, "name one with --x"),
        ("a,b", {"ties": "median"}, "'mean'"),
    ],
)
def test_unclear_choices_are_refused(table, header, options, message):
    with refused(message):
        select(table(headed(header), header=True), **options)


@pytest.mark.parametrize("header", ["", "t,y\n"])
def test_an_input_may_count_the_rows(table, header):
    data = select(table(header + "0,1\n1,5\n2,3\n"))
    assert data.X.tolist() == [[0], [1], [2]]


def test_a_counting_column_among_others_is_pointed_out(table):
    data = select(table("t,a,y\n1,7,1\n2,4,5\n3,9,3\n"))
    assert data.x_names == ("t", "a")
    assert "('t') as an input although it counts the rows" in data.notes[1]


def test_a_measured_index_is_an_input(table):
    assert select(table("index,a,y\n1.33,7,1\n1.5,4,5\n")).x_names == ("index", "a")


@pytest.mark.parametrize("cells", [("$1", "$2"), ("1 kg", "2 kg"), ("male", "male")])
def test_text_that_may_be_a_feature_is_not_skipped(table, cells):
    with refused(r"line 2, column 1.*--x"):
        select(table("a,b,y\n{},1,2\n{},3,4\n".format(*cells)))


def test_missing_values(table):
    gappy = table("a,b,y\n1,,2\n3,4,NA\n5,6,7\n")
    with refused(r"line 2, column 2 \('b'\).*2 and 3.*--drop-missing"):
        select(gappy)
    data = select(gappy, x="a", drop_missing=True)
    assert (data.y.tolist(), data.lines.tolist()) == ([2, 7], [2, 4])
    assert "Dropped 1 row with missing values: line 3." in data.notes
    with pytest.raises(InputError, match="every row"):
        select(table("a,y\n1,\n,2\n"), drop_missing=True)
    with pytest.raises(InputError, match="line 3"):
        select(table("a,y\n1,2\n3,4x\n"), drop_missing=True)


def test_ties(table):
    tied = table("x,y\n" + "5,0.1\n" * 7 + "0,1\n-0.0,4\n2,1.5e308\n2,1.7e308\n")
    assert len(select(tied).y) == 11
    data = select(tied, ties="mean")
    assert (data.X.ravel().tolist(), data.lines.tolist()) == ([5, 0, 2], [2, 9, 11])
    assert data.y.tolist() == [0.1, 2.5, 1.5e308 / 2 + 1.7e308 / 2]
    assert "Averaged 11 rows with equal inputs into 3, of which 2 had" in data.notes[-1]


@pytest.mark.parametrize(
    ("text", "names", "x", "expected"),
    [
        ("y,B,note,a\n1,2,hi,3\n", ["a", "b"], None, [[3, 2]]),
        ("4,5\n", ["a", "b"], None, [[4, 5]]),
        (",p,q\n0,4,5\n", None, None, [[4, 5]]),
        ("p,q\n4,5\n", ["column 1", "column 2"], None, [[4, 5]]),
        ("4,5,6\n", ["a", "b"], "3,1", [[6, 4]]),
        ("a\n0\n1\n2\n", ["a"], None, [[0], [1], [2]]),
        ("0.5\n1.5\n", ["a"], None, [[0.5], [1.5]]),
        ("a\n0,5\n1\n1,25\n2\n3\n", ["a"], None, [[0.5], [1], [1.25], [2], [3]]),
        ("id,a\n1,2\n", ["id", "a"], None, [[1, 2]]),
        (csv_text(["b", "=a"], [[1.5, 2.5]]), ["=a", "b"], None, [[2.5, 1.5]]),
    ],
)
def test_inputs_for_prediction(table, text, names, x, expected):
    assert select_inputs(table(text), names, len(expected[0]), x=x).X.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,c\n1,2\n", "no column is named 'b'.*--x"),
        ("a,b,b\n1,2,3\n", "no single column is named 'b'"),
        ("4,5,6\n", "takes 2 inputs .* gives 3.*--x"),
        ("a,b\n1,\n2,3\n", "line 2.*--drop-missing"),
    ],
)
def test_inputs_that_do_not_match(table, text, message):
    with refused(message):
        select_inputs(table(text), ["a", "b"], 2)


@pytest.mark.parametrize(
    ("text", "options", "n_rows", "names", "first"),
    [
        ("rownames,x,y,z\n1,0.5,6,80\n2,1.5,7,70\n3,2,4,75\n", {}, 3, "x y z", [0.5, 6, 80]),
        (
            "rownames,time,force\n1,2.5,0\n2,2.5,-3\n3,4,1\n",
            {"ties": "mean"},
            2,
            "time force",
            [2.5, -1.5],
        ),
        (
            "rownames,Smog,Sun.R,Wind\n1,,200,7.5\n2,40,120,8\n3,12,,11\n4,18,310,9\n",
            {"y": "smog", "drop_missing": True},
            2,
            "Sun.R Wind Smog",
            [120, 8, 40],
        ),
    ],
)
def test_tables_with_the_row_names_of_r(table, text, options, n_rows, names, first):
    data = select(table(text), **options)
    assert (len(data.y), [*data.x_names, data.y_name]) == (n_rows, names.split())
    assert np.append(data.X[0], data.y[0]).tolist() == first
