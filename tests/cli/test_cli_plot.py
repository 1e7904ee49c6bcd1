"""`varspace plot`."""

import pytest

import varspace
from cases import surface, wave
from varspace import plots
from varspace.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    for depth, fit in varspace.solve_depths(*wave(4), 3).items():
        fit.save(folder / f"line{depth}.json")
    varspace.solve(*surface(5, 2)).save(folder / "plane.json")
    varspace.solve(*wave(4), loss=varspace.Squared(0.1)).save(folder / "squared.json")
    varspace.studies.widths([3, 4], trials=1, workers=1, out=folder / "study.csv")
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize(
    ("words", "label"),
    [
        ("line2.json --terms --band --no-neurons", "terms of the sum"),
        ("plane.json --kind contours --inputs 2,x1 --size page", "neurons"),
        ("plane.json --kind surface", "$x_{2}$"),
        ("plane.json --kind boundary", "f = ±1"),
        ("plane.json --kind slices --at -1,0", "$x_{2}$"),
        ("line3.json --kind certificate", "$p$ · atom"),
        ("line3.json --kind neurons", "scale $s$"),
        ("line2.json --kind activation", "normalized relu"),
        ("line3.json --kind network", "output"),
        ("line2.json --kind rounds --show gap", "relative gap"),
        ("line2.json line3.json --kind depths", "depth $L$"),
        ("squared.json --kind path --show width", "penalty"),
        ("study.csv", "points $N$"),
        ("study.csv --against d --show passing --no-legend", "inputs $d$"),
        ("line2.json line3.json --kind compare --label a_b --label $c$", "a minimiser"),
        ("line2.json plane.json --panels 1,2 --size page --color red", "(b) "),
        ("line2.json --kind complexity --samples 4", "Rademacher complexity"),
    ],
)
def test_every_kind_is_reachable(tmp_path, words, label):
    assert main(["plot", *words.split(), "--out", str(tmp_path / "a.svg")]) == 0
    assert f"<!-- {label} -->" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_the_default_is_the_librarys_figure(folder, tmp_path, capsys):
    assert main(["plot", "line3.json"]) == 0
    assert capsys.readouterr().out == "line3-fit.pdf\n"
    plots.save_fit(varspace.load("line3.json"), tmp_path / "same.pdf")
    assert (folder / "line3-fit.pdf").read_bytes() == (tmp_path / "same.pdf").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.json", "missing.json"),
        ("missing.csv", "missing.csv"),
        ("line2.json --out line2.json", "overwrite an input"),
        ("line2.json --kind surface", "two inputs"),
        ("line2.json --layer 2", "belongs to --kind widths"),
        ("line2.json a.pdf", "--out"),
        ("line2.json line3.json --panels 1,1", "too few places"),
        ("line2.json --panels 1,3", "--size page"),
        ("line2.json line3.json --kind compare --label a", "2 times"),
        ("line2.json --color nope", "--color must"),
        ("plane.json --kind slices --inputs z", "'x1', 'x2'"),
        ("line2.json line2.json --kind depths", "one for each depth"),
    ],
)
def test_bad_input_exits_with_2(capsys, words, message):
    assert main(["plot", *words.split()]) == 2
    assert message in capsys.readouterr().err
