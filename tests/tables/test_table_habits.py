"""What people add to a table: summaries, comments, odd labels, error bars and merged cells."""

import json

import numpy as np
import openpyxl
import pytest

from flags import refused
from varspace.cli import main
from varspace.tables import read_table, select, select_inputs

POINTS = [[0, 0], [1, 2], [2, 3], [4, 1], [5, 4]]
SPLINE = ["--bias", "cover", "--free", "affine"]  # the least norm of POINTS is then 7
LETTERS = ["a", "b", "d", "c", "e"]
NAMES = ["Anna", "Bob", "Carla", "Dmitri", "Eve"]
SERIAL = ["S1", "S2", "S3", "S4", "S5"]


def labelled(labels, points=POINTS):
    rows = ([label, *point] for label, point in zip(labels, points, strict=True))
    return [["site", "day", "y"], *rows]


def write(path, rows, merges=()):
    """Save the rows in the format of the path's ending. None is an empty cell."""
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for merge in merges:
            book.active.merge_cells(merge)
        book.save(path)
        return path
    separator = {".csv": ",", ".tsv": "\t", ".txt": ";"}[path.suffix]
    lines = (separator.join("" if cell is None else str(cell) for cell in row) for row in rows)
    text = "\n".join(lines)
    path.write_text(text.replace(".", ",") if separator == ";" else text, encoding="utf-8")
    return path


@pytest.fixture(params=[".csv", ".tsv", ".txt", ".xlsx"])
def saved(request, tmp_path):
    return lambda rows: read_table(write(tmp_path / f"data{request.param}", rows))


@pytest.fixture
def typed(tmp_path):
    def typed(text):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "data")

    return typed


def points(table, **options):
    data = select(table, **options)
    return np.column_stack([data.X, data.y]).tolist()


def norm(capsys, path, *flags):
    assert main(["fit", str(path), *SPLINE, *flags, "--json"]) == 0
    return json.loads(capsys.readouterr().out)["norm"]


SUMMARIES = {
    "mean and deviation": [["Mean", 2.4, 2], ["SD", 2.07, 1.58]],
    "German": [["Summe", 12, 10]],
    "French": [["Moyenne", 2.4, 2], ["Écart-type", 2.0736, 1.5811]],
    "Russian": [["Итого", 12, 10]],
    "Chinese": [["合计", 12, 10]],
    "no label": [[None, 12, 10]],
    "a mean with no label": [[None, 2.4, 2]],
    "a deviation alone": [["Stabw", 2.07, 1.58]],
    "many": [["Count", 5, 5], ["Sum", 12, 10], ["Avg", 2.4, 2], ["Min", 0, 0], ["Max", 5, 4]],
    "with an unknown statistic": [["Media", 2.4, 2], ["CV", 86.4, 79.1]],
}


@pytest.mark.parametrize("labels", [LETTERS, NAMES, SERIAL], ids=lambda labels: labels[0])
@pytest.mark.parametrize("kind", SUMMARIES)
def test_summary_rows_are_named_and_can_be_dropped(saved, labels, kind):
    table = saved(labelled(labels) + SUMMARIES[kind])
    with refused(r"(line|row)s? 7\b.* a summary.*--summary-rows drop"):
        select(table)
    assert points(table, summary_rows="drop") == POINTS


@pytest.mark.parametrize(
    "rows",
    [
        [*labelled(SERIAL), [], ["Totaal", 12, 10]],
        [*labelled(SERIAL), ["Total", 0, 10]],
        [*labelled(SERIAL), ["Total", 12, 11]],
        [["site", "day", "y"], ["Gesamt", 12, 10], *labelled(SERIAL)[1:]],
        [["x", "y"], *POINTS, ["Summa", 10]],
        [["x", "y"], *POINTS, [None, 10]],
        [["x", "y"], *POINTS, [], [12, 10]],
        [["x", "y"], *POINTS, [2.4, 2], [2.07, 1.58]],
    ],
    ids=["gap", "one column", "stale", "top", "label as x", "no x", "bare total", "bare mean"],
)
def test_summaries_in_other_places(saved, rows):
    table = saved(rows)
    with refused("a summary of the other rows"):
        select(table)
    assert points(table, summary_rows="drop") == POINTS


def test_a_subtotal_after_each_group(saved):
    rows = labelled(SERIAL)
    rows.insert(4, ["Subtotal A", 3, 5])
    table = saved([*rows, ["Subtotal B", 9, 5], ["Subtotal all", 12, 10]])
    with refused("5, 8 and 9 look like a summary"):
        select(table)
    assert points(table, summary_rows="drop") == POINTS


def test_a_row_that_only_looks_like_a_summary_can_be_kept(saved):
    table = saved([*labelled(SERIAL), ["pooled", 12, 10]])
    assert points(table, summary_rows="keep") == [*POINTS, [12, 10]]


def test_inputs_for_prediction_hold_no_summary(saved):
    table = saved(labelled(LETTERS) + SUMMARIES["German"])
    with refused("a summary"):
        select_inputs(table, ["day"], 1)
    assert select_inputs(table, ["day"], 1, summary_rows="drop").X.max() == 5


@pytest.mark.parametrize("command", ["fit", "path"])
def test_the_commands_name_summary_rows(tmp_path, capsys, command):
    path = write(tmp_path / "data.csv", labelled(LETTERS) + SUMMARIES["mean and deviation"])
    assert main([command, str(path), *SPLINE]) != 0
    assert "lines 7 and 8 look like a summary" in capsys.readouterr().err
    assert norm(capsys, path, "--summary-rows", "drop") == pytest.approx(7)


GRIDS = [
    np.arange,
    lambda n: np.arange(1, n + 1),
    lambda n: np.linspace(-1, 1, n),
    lambda n: 2.0 ** np.arange(n),
    lambda n: np.r_[0, 2.0 ** np.arange(n - 1)],
    lambda n: np.resize([1, 2, 5], n) * 10.0 ** (np.arange(n) // 3),
]


@pytest.mark.parametrize("n", [3, 4, 5, 7, 12, 25])
@pytest.mark.parametrize("grid", range(len(GRIDS)))
def test_regular_tables_are_plain_data(typed, grid, n):
    x = GRIDS[grid](n)
    for y in (x, x**2, abs(x), np.cumsum(x), x % 2, np.sin(x)):
        rows = np.column_stack([x, y]).astype(float).tolist()
        assert points(typed("\n".join(["x,y", *(f"{a},{b}" for a, b in rows)]))) == rows


@pytest.mark.parametrize("seed", range(4))
def test_random_whole_numbers_are_plain_data(typed, seed):
    random = np.random.default_rng(seed)
    for n in random.integers(3, 10, 25):
        rows = random.integers(0, 10, (n, 2)).tolist()
        assert points(typed("\n".join(["x,y", *(f"{a},{b}" for a, b in rows)]))) == rows


@pytest.mark.parametrize("labels", [["a", "b", "c"], NAMES[:3], ["S1", "S2", "ctl"]], ids=str)
def test_a_last_row_may_happen_to_be_a_sum(saved, labels):
    rows = [[1, 2], [2, 4], [3, 6]]
    assert points(saved(labelled(labels, rows))) == rows


@pytest.mark.parametrize(
    "labels",
    [
        ["blank", "#2", "std", "#4", "ctl"],
        ["#1", "#2", "#3", "#4", "#5"],
        ["#1", "b", "c", "d", "#5"],
        ["a", "%b", "//c", "# 4", "e"],
        ["lot #1", "lot #2", "lot #3", "lot #4", "lot #5"],
        ["(blank)", "5a", "std", "lot 4", "ctl"],
        ["A\0", "B", "C", "D", "E"],
    ],
    ids=ascii,
)
@pytest.mark.parametrize("ending", [".csv", ".tsv", ".txt"])
def test_a_label_may_hold_any_sign(tmp_path, capsys, labels, ending):
    path = write(tmp_path / f"data{ending}", labelled(labels))
    assert points(read_table(path)) == POINTS
    assert norm(capsys, path) == pytest.approx(7)


def test_a_label_in_a_sheet_may_start_with_a_comment_sign(tmp_path):
    path = write(tmp_path / "data.xlsx", labelled(["blank", "#2", "std", "#4", "ctl"]))
    assert points(read_table(path)) == POINTS


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0,0\n1,2\n#3,9\n2,3\n# 3,9\n4,1\n5,4\n",
        "id x y\na 0 0\n#2 1 2\n# a remark here\nc 2 3\nd 4 1\ne 5 4\n",
        "id,x,y\na,0,0\nb,1,2\n# new day, new lamp, same lab\nc,2,3\nd,4,1\ne,5,4\n",
        "# x y\n0 0\n1 2 # repeated\n2 3\n4 1\n5 4\n",
        "x y # in mm\n0 0 # 1 of 5\n1 2 # 2\n2 3 #3\n4 1 % odd\n5 4 // last\n",
        "x,y\n0,0 # first, of 5\n1,2#again\n2,3\n4,1,# odd\n5,4\n",
        "x;y\n0;0\n1;2,0 # wiederholt; 2 mal\n2;3\n4;1\n5;4\n",
        "x\ty\n0\t0\t# first\n1\t2\n2\t3\n4\t1\n5\t4 # last\n",
        "x,y,note\n0,0,a\0b\n1,2,\1\n2,3,see #4\n4,1,\n5,4,\n",
    ],
)
def test_comments_are_left_out(typed, text):
    assert points(typed(text)) == POINTS


def columns(header):
    """Four rows of whole numbers that do not count the rows."""
    values = [[2001, 2002, 2003, 2004], [7, 3, 9, 4], [100, 103, 109, 118], [5, 8, 6, 2]]
    rows = zip(*values[: header.count(",") + 1], strict=True)
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize(
    "header",
    [
        "x,y,yerr", "x,y,dy", "X,Y,sigma", "x,y,weight", "x,y,xerr,yerr", "x,y,z,zerr", "y,x,yerr",
        "t,flux,flux_err", "t,mean,SD", "t,v,Δv", "t,U [V],u(U) [V]", "Zeit,Wert,Fehler",
        "year,rate,index", "hour,wind,NO", "day,model,obs",
    ],
)  # fmt: skip
def test_a_doubtful_target_is_asked_for(typed, header):
    table = typed(columns(header))
    with refused("the target could be.*--y"):
        select(table)
    assert select(table, x="column1", y="column3").y.tolist() == [100, 103, 109, 118]


@pytest.mark.parametrize(
    "header",
    ["x,y,z", "a,b,c", "x1,x2,y", "var_1,var_2,var_3", "height,age,weight", "n_steps,error"],
)
def test_a_plain_header_has_the_target_last(typed, header):
    data = select(typed(columns(header)))
    assert [*data.x_names, data.y_name] == header.split(",")


def test_the_error_bars_of_the_target_are_no_input(typed):
    assert select(typed(columns("x,y,yerr")), y="y").x_names == ("x",)
    with refused("could be an input or an uncertainty.*--x"):
        select(typed(columns("x,y,sigma")), y="y")


def test_merged_cells_hold_the_value_that_they_show(tmp_path, capsys):
    rows = [["x", "y"], [0, 0], [1, 2], [None, 4], [2, 3], [4, 1], [5, None]]
    path = write(tmp_path / "data.xlsx", rows, ["A3:A4", "B6:B7"])
    assert points(read_table(path)) == [[0, 0], [1, 2], [1, 4], [2, 3], [4, 1], [5, 1]]
    # The slopes are 3, 0, −1 and 0.
    assert norm(capsys, path, "--ties", "mean") == pytest.approx(5)


@pytest.mark.parametrize(
    ("rows", "merges", "expected"),
    [
        ([["Trial 7"], ["x", "y"], *POINTS], ["A1:B1"], POINTS),
        ([["x", "y"], [], *POINTS], ["A1:A2", "B1:B2"], POINTS),
        ([["x", "y"], [None, "(mm)"], *POINTS], ["A1:A2"], POINTS),
        ([["x", None, "y"], [1, None, 2], [3, None, 5]], ["A1:B1", "A2:B2"], [[1, 2], [3, 5]]),
        ([["a", "b", "y"], [1, None, 2], [3, 4, 5]], ["A2:B2"], [[1, 1, 2], [3, 4, 5]]),
    ],
    ids=["title", "tall header", "units", "wide column", "across"],
)
def test_other_merges(tmp_path, rows, merges, expected):
    assert points(read_table(write(tmp_path / "data.xlsx", rows, merges))) == expected


def test_a_year_merged_across_the_table_is_no_point(tmp_path):
    path = write(tmp_path / "data.xlsx", [[2024], *POINTS], ["A1:B1"])
    with refused("row 1, column 2 has no value"):
        select(read_table(path))


def test_inputs_that_differ_by_rounding_are_averaged(typed):
    table = typed(f"x,y\n0,0\n0.3,3\n{3 * 0.1},2\n0.3000001,7\n")
    assert points(table, ties="mean") == [[0, 0], [0.3, 2.5], [0.3000001, 7]]
