"""Several targets, and columns of classes, through the command."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from varspace import InputError, load, theory
from varspace.cli import main
from varspace.tables import read_table, select

SOFTMAX = "--loss softmax --penalty 0.01 --free constant --proof none"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("vee.csv").write_text("a,x,b\n3,-1,4\n0,0,0\n3,1,4\n")

    def call(line, status=0):
        code = main(line.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return call


def write_classes(labels, header="x,kind\n"):
    rows = "".join(f"{k / 4 - 0.6},{label}\n" for k, label in enumerate(labels))
    Path("kinds.csv").write_text(header + rows, encoding="utf-8")


def columns(text):
    return {name: values for name, *values in zip(*csv.reader(io.StringIO(text)), strict=True)}


def test_several_targets_are_fitted_predicted_verified_and_exported(run):
    report = json.loads(run("fit vee.csv --y b,a --free affine --out fit.json --json"))
    assert report["norm"] == pytest.approx(10)
    assert report["y_names"] == ["b", "a"]
    predicted = columns(run("predict fit.json vee.csv"))
    assert list(predicted) == ["x", "prediction_b", "prediction_a"]
    assert list(map(float, predicted["prediction_b"])) == pytest.approx([4, 0, 4], abs=1e-9)
    run("verify fit.json")
    run("export fit.json --out net.npz")
    with np.load("net.npz") as arrays:
        assert arrays["y_names"].tolist() == ["b", "a"]
        assert arrays["version"] == 3
    assert theory.import_network("net.npz").network([0.5])[0] == pytest.approx([2, 1.5])
    compared = json.loads(run("trained net.npz vee.csv --y b,a --json"))
    assert compared["excess"] == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("names", "written"),
    [
        (["=1+1", "oak", "$a$"], ["'=1+1", "oak", "$a$"]),
        (["none", "mild", "severe"], None),
        (["-1", "10", "9"], None),
        (["1", "2", "3+"], None),
        (["TRUE", "FALSE"], None),
    ],
)
def test_classes_come_back_under_their_names(run, names, written):
    write_classes(np.repeat(names, 2))
    run(f"fit kinds.csv {SOFTMAX} --out fit.json")
    assert sorted(load("fit.json").y_names) == sorted(names)
    predicted = columns(run("predict fit.json kinds.csv"))
    assert predicted["prediction"] == np.repeat(written or names, 2).tolist()
    chances = np.array([predicted[f"probability_{name}"] for name in names], float)
    assert chances.sum(axis=0) == pytest.approx(1)
    assert chances.argmax(axis=0).tolist() == np.repeat(range(len(names)), 2).tolist()


def test_both_spellings_of_an_accent_name_one_class(run):
    write_classes(["caf\u00e9", "cafe\u0301", "tea", "tea"])
    data = select(read_table("kinds.csv"), classes=True)
    assert data.y.tolist() == ["caf\u00e9", "caf\u00e9", "tea", "tea"]


def test_classes_need_no_header_and_a_missing_one_is_named(run):
    write_classes(["ash", "ash", "NA", "elm", "elm"], header="")
    assert "line 3" in run(f"fit kinds.csv {SOFTMAX}", 2)
    data = select(read_table("kinds.csv"), classes=True, drop_missing=True)
    assert data.y.tolist() == ["ash", "ash", "elm", "elm"]
    assert "Its classes are 'ash' and 'elm'." in data.notes


@pytest.mark.parametrize("data", ["vee.csv --y a,b", "kinds.csv --loss softmax --cv 2"])
def test_a_path_starts_without_neurons(run, data):
    write_classes(["ash", "ash", "elm", "elm", "oak", "oak"])
    path = columns(run(f"path {data} --count 3 --ratio 0.1 --free constant --proof none"))
    norms = list(map(float, path["norm"]))
    assert norms[0] == pytest.approx(0, abs=1e-4)
    assert norms[0] < norms[1] < norms[2]


def test_ties_are_averaged_in_each_target_and_error_bars_are_skipped(tmp_path):
    path = tmp_path / "ties.csv"
    path.write_text("x,a,a_err,b,b_err\n0,1,9,0.1,9\n0,3,9,0.1,9\n1,5,9,7,9\n")
    data = select(read_table(path), y="a,b", ties="mean", summary_rows="keep")
    assert data.x_names == ("x",)
    assert data.y.tolist() == [[2, 0.1], [5, 7]]
    with pytest.raises(InputError, match="each only once"):
        select(read_table(path), y="a,2", summary_rows="keep")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit kinds.csv", "if it names a class, pass --loss softmax"),
        (f"fit kinds.csv {SOFTMAX} --ties mean", "classes have no mean"),
        (f"fit kinds.csv {SOFTMAX} --narrowest 0.1", "--narrowest takes one output"),
        ("fit vee.csv --y a,b --loss absolute --penalty 1", "2 outputs"),
        ("fit vee.csv --y a,b,x", "take one out of --y"),
        ("fit vee.csv --y a,b --x b", "both input and target"),
    ],
)
def test_refusals_name_the_remedy(run, line, message):
    write_classes(["ash", "ash", "elm", "elm"])
    assert message in run(line, 2)
