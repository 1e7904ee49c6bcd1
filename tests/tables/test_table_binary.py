"""NumPy files and workbooks, whole and damaged."""

import datetime
import io
import random
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest

from binary_tables import ARRAY, FORMS, ROWS, saved, workbook
from flags import refused
from varspace.common import limits
from varspace.common.errors import InputError
from varspace.tables import read_table, select


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header) + bytes(64)


def zipped(name, content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "data").write_bytes(content)
        data = select(read_table(tmp_path / "data", **options))
        return np.column_stack([data.X, data.y]).tolist(), data

    return load


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_same_numbers(load, form):
    assert load(FORMS[form])[0] == ROWS


def test_matrices_in_an_archive_get_numbered_names(load):
    data = load(saved(np.savez, y=[1, 2, 3], X=ARRAY))[1]
    assert (data.x_names, data.y_name, data.locate([0])) == (("X1", "X2"), "y", "row 1")


def test_sheet_chooses_among_sheets_and_arrays(load):
    book = workbook(first=[[1, 2]], second=ROWS)
    archive = saved(np.savez, first=np.eye(2), second=ARRAY)
    for content in (book, archive):
        for sheet in (None, "third"):
            with refused("--sheet"):
                load(content, sheet=sheet)
        assert load(content, sheet="second")[0] == ROWS
    assert load(book, sheet="2", decimal=",")[0] == ROWS


REFUSED = {
    "pickled": saved(np.save, np.array([{}, 1], dtype=object)),
    "holds pickled": saved(np.savez, X=np.array([{}, 1], dtype=object)),
    "complex": saved(np.save, ARRAY * 1j),
    "has shape": saved(np.save, np.zeros((2, 2, 2))),
    "more than .* rows": claiming((10**15, 2)),
    "more than .* cells": claiming((2, 10**15)),
    "too short": claiming((1000, 2)),
    "damaged": claiming((-2, 2)),
    "cut short": FORMS["xlsx"][:-40],
    "no arrays": saved(np.savez, seed=1),
    "neither": zipped("data.csv", "1,2"),
    "unusual compression": zipped("a.npy", FORMS["npy"], zipfile.ZIP_BZIP2),
    "row 2, column 1 has no value": saved(np.save, [[1, 2], [np.nan, 3]]),
    "row 3, column 2.*DIV": workbook(a=[["x", "y"], [1, 2], [2, "#DIV/0!"]]),
    "row 2, column 1.*2024": workbook(a=[["x", "y"], [datetime.date(2024, 1, 2), 2]]),
    "formulas": workbook(a=[["x", "y"], ["=1+1", "=2+2"]]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(load, message):
    with refused(message):
        load(REFUSED[message])


def test_the_unpacked_size_is_limited(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    for content in (saved(np.savez_compressed, np.zeros((999, 2))), FORMS["xlsx"]):
        with pytest.raises(InputError, match="unpacked file is larger"):
            load(content)


@pytest.mark.parametrize("form", ["npy", "records", "npz with y first", "xlsx", "text"])
def test_mutated_files_give_finite_numbers_or_an_input_error(load, form):
    original = FORMS.get(form, b'Title\n"x";"y"\n0,5;-2\n# no\n1.000,5;3e2\n4;5\n')
    generator = random.Random(0)
    refused = 0
    for _ in range(100):
        content = bytearray(original)
        at = generator.randrange(len(content))
        content[at : at + generator.randrange(3)] = generator.choices(b'\0\xff\n",;.09(-e ', k=1)
        try:
            assert np.isfinite(load(content)[0]).all()
        except InputError:
            refused += 1
    assert refused


def test_heavy_libraries_stay_unloaded():
    script = "import sys, varspace.tables; print({'pandas', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


def with_xml(content, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return file.getvalue()


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("row", [["=1+1", "=2+2"], [7, "=2+2"], ["=1+1"]])
def test_formulas_without_a_saved_value_are_named(load, position, row):
    with refused(f"row {position + 2}.*formula.*no saved value.*spreadsheet program"):
        load(workbook(a=[["x", "y"], *ROWS[:position], row, *ROWS[position:]]))


def test_formulas_that_do_no_harm(load):
    unused = workbook(a=[["x", "y", "notes"], *([*row, "=1+1"] for row in ROWS)])
    assert load(unused)[0] == ROWS
    last, no_value = workbook(a=[["x", "y"], *ROWS, ["=1+1", "=1+1"]]), rb"<v ?/>|<v></v>"
    assert load(with_xml(last, no_value, b"<v>2</v>"))[0] == [*ROWS, [2, 2]]
    assert load(with_xml(last, rb"><f>", b' t="str"><f>'))[0] == ROWS  # the empty text
    assert "saved value 0" in " ".join(load(with_xml(last, no_value, b"<v>0</v>"))[1].notes)


def test_hidden_rows_and_columns_are_pointed_out(load):
    book = openpyxl.load_workbook(io.BytesIO(FORMS["xlsx"]))
    for hidden in (*map(book.active.row_dimensions.__getitem__, (2, 4, 9)),
                   *map(book.active.column_dimensions.__getitem__, "AF")):  # fmt: skip
        hidden.hidden = True
    values, data = load(saved(book.save))
    assert values == ROWS
    assert [note.split(", although hidden")[0] for note in data.notes[1:]] == [
        "Read rows 2 and 4",
        "Read column 1",
    ]
    assert not load(FORMS["xlsx"])[1].notes[1:]
