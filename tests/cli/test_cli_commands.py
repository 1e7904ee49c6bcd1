"""predict, verify, path and export."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

from cases import ROOT
from varspace import Squared, load, solve
from varspace.cli import main

SAVED = ROOT / "tests" / "saved"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAVED / "v1-relu-named.json", "fit.json")
    shutil.copy(SAVED / "v1-gelu-infinite-scale.json", "gelu.json")
    Path("line.csv").write_text("x,y\n-1,-1\n1,1\n")

    def call(line, table=None):
        if table is not None:
            Path("new.csv").write_text(table, encoding="utf-8")
        return main(line.split()), *capsys.readouterr()

    return call


def columns(text):
    return {name: values for name, *values in zip(*csv.reader(io.StringIO(text)), strict=True)}


def numbers(cells):
    return [float(cell) for cell in cells]


def test_predict_matches_columns_by_name(run):
    status, out, err = run("predict fit.json new.csv", "GRÖSSE;note;Dose\n1,5;a;2\n-3;b;4\n")
    assert status == 0
    assert "Used 2 rows" in err
    expected = load("fit.json").network([[2, 1.5], [4, -3]])
    assert numbers(columns(out)["prediction"]) == expected.tolist()


def test_predict_writes_names_as_text(run):
    flags = "--x =a,prediction --out out.csv"
    assert run(f"predict fit.json new.csv {flags}", "=a,prediction\n1,2\n")[:2] == (0, "")
    assert list(columns(Path("out.csv").read_text())) == ["'=a", "prediction", "prediction_"]


@pytest.mark.parametrize(
    ("line", "table", "words"),
    [
        ("fit.json new.csv", "dose,size\n1,2\n", "no column is named 'größe'"),
        ("fit.json new.csv", "dose,größe\n1,2\n3,NA\n", "--drop-missing"),
        ("new.csv fit.json", "x\n1\n", "not JSON"),
        ("fit.json new.csv --out new.csv", "x\n1\n", "overwrite an input"),
        ("fit.json new.csv --out fit.json", "x\n1\n", "overwrite an input"),
        ("steep.json new.csv", "x\n1\n-1.7e308\n", "overflows in line 3"),
    ],
)
def test_predict_refuses(run, line, table, words):
    shutil.copy(SAVED / "v1-no-neurons.json", "steep.json")
    status, out, err = run(f"predict {line}", table)
    assert (status, out) == (2, "")
    assert words in err


def test_verify_names_the_claim_that_fails(run):
    status, out, _ = run("verify fit.json")
    assert (status, out.count("ok  ")) == (0, 5)
    document = json.loads(Path("fit.json").read_bytes())
    document["result"]["lower_bound"] *= 1.01
    Path("fit.json").write_text(json.dumps(document))
    status, out, err = run("verify fit.json")
    assert status == 1
    assert "FAILED  lower bound" in out
    assert "fails on: lower bound" in err
    status, out, _ = run("verify fit.json --json")
    verdict = json.loads(out)
    assert (status, verdict["ok"], verdict["failed"][0]) == (1, False, "lower bound")
    assert run("verify line.csv")[0] == 2


def test_path_follows_the_closed_form(run):
    # Slope c costs c, so the path minimises (1 − c)² + penalty·c.
    status, out, _ = run("path line.csv --free constant --count 3 --ratio 0.25 --plot path.svg")
    table = columns(out)
    assert status == 0
    assert numbers(table["penalty"]) == pytest.approx([2, 1, 0.5])
    assert numbers(table["objective"]) == pytest.approx([1, 0.75, 0.4375])
    assert numbers(table["norm"]) == pytest.approx([0, 0.5, 0.75], abs=1e-6)
    assert numbers(table["rmse"]) == pytest.approx([1, 0.5, 0.25], abs=1e-6)
    assert (table["status"], table["width_1"][0]) == (["optimal"] * 3, "0")
    assert b"<svg" in Path("path.svg").read_bytes()


def test_path_cross_validates_as_separate_fits_would(run):
    x = np.linspace(-1, 1, 6)
    y = np.array([0.0, 1.0, 0.5, 2.0, 1.0, 1.5])
    text = "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))
    # Under the first penalty a fold predicts the mean of the other rows.
    status, out, err = run("path new.csv --free constant --penalties 100,0.6 --cv 6", text)
    table = columns(out)
    assert status == 0
    misses = np.array([(y - y.mean()) * 6 / 5, y])
    for row in range(6):
        fit = solve(np.delete(x, row), np.delete(y, row), free="constant", loss=Squared(0.5))
        misses[1, row] -= fit.network(x[row : row + 1])[0]
    squares = (misses**2).mean(axis=1)
    assert numbers(table["validation_loss"]) == pytest.approx(squares / 2, rel=1e-4)
    assert numbers(table["validation_rmse"]) == pytest.approx(squares**0.5, rel=1e-4)
    assert f"--penalty {[100, 0.6][squares.argmin()]}." in err


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_path_keeps_every_class_in_every_fold(run, loss):
    text = "x,y\n" + "".join(f"{k / 10},{1 if k > 7 else -1}\n" for k in range(10))
    line = f"path new.csv --loss {loss} --free constant --penalties 100 --cv 2 --json"
    (entry,) = json.loads(run(line, text)[1])
    entropy = -(0.2 * np.log(0.2) + 0.8 * np.log(0.8))
    assert entry["validation_loss"] == pytest.approx(entropy, rel=1e-4)


def test_path_with_chosen_penalties_as_json(run):
    assert run("path line.csv --penalties 0.5,1 --json --out path.json")[:2] == (0, "")
    assert [entry["penalty"] for entry in json.loads(Path("path.json").read_bytes())] == [1, 0.5]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--count 0", "--count must"),
        ("--ratio 2", "--ratio is"),
        ("--penalties 1,x", "numbers with commas"),
        ("--penalties 1,-1", "penalty must"),
        ("--penalties 1 --count 2", "leave out --count"),
        ("--free affine", "no path"),
        ("--cv 1", "--cv must"),
        ("--cv 3", "--cv must"),
        ("--cv 2 --loss hinge", "two of each class"),
        ("--out line.csv", "overwrite an input"),
    ],
)
def test_path_refuses(run, flags, words):
    status, out, err = run(f"path line.csv {flags}")
    assert (status, out) == (2, "")
    assert words in err


def test_export_reproduces_the_data_with_numpy_alone(run):
    assert run("export fit.json --out net.npz")[0] == 0
    fit = load("fit.json")
    with np.load("net.npz", allow_pickle=False) as net:
        hidden = np.maximum(fit.X @ net["W1"].T + net["b1"], 0)
        values = hidden @ net["W2"][0] + net["b2"] + fit.X @ net["linear"]
        assert net["activation"] == "relu"
    assert values == pytest.approx(fit.y, abs=1e-10)


def test_export_labels_limits_or_replaces_them(run):
    run("export gelu.json --out kept.npz")
    assert "proven on the box" in run("export gelu.json --out finite.npz --error 1e-4")[2]
    x = np.linspace(-1, 1, 201)
    with np.load("kept.npz") as kept, np.load("finite.npz") as net:
        assert (kept["labels1"].tolist(), net["labels1"].tolist()) == (["infinity"], ["sigma"])
        t = x[:, None] @ net["W1"].T + net["b1"]
        distance = np.abs((t * ndtr(t)) @ net["W2"][0] - np.maximum(x - 0.25, 0)).max()
        assert distance <= net["error"] <= 1e-4
    assert run("export gelu.json --out gelu.json")[0] == 2
