"""Public data sets as their owners saved them, against minima computed by other methods."""

import json
from itertools import pairwise

import pytest

from cases import ROOT
from varspace.cli import main

DATA = ROOT.parent / "shared" / "data"
slow = pytest.mark.slow
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are absent")


@pytest.fixture
def run(capsys):
    def call(command, line):
        name, *flags = line.split()
        status = main([command, str(DATA / name), *flags, "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return call


@pytest.mark.parametrize(
    ("line", "minimum"),
    [
        ("topo.csv --x x,y --y z --rescale", 2833.503),
        ("topo.csv --weights linf --rescale", 2586.1026),
        ("Eckerle4.dat", 111.93855),
        ("Eckerle4.dat --rescale", 12.382950),
        ("Eckerle4.dat --activation gelu --rescale", 9.75209),
        ("mcycle.csv --ties mean --bias cover --free affine", 9275.0141),
    ],
)
def test_reference_minima(run, line, minimum, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    figures = run("fit", f"{line} --out fit.json")
    assert figures["norm"] == pytest.approx(minimum, rel=2e-6)
    assert figures["status"] == "optimal"
    assert "rownames" not in figures["x_names"]
    assert main(["verify", "fit.json"]) == 0


@pytest.mark.parametrize(
    ("line", "remedy", "rows"),
    [
        ("mcycle.csv --rescale", "--ties mean", 94),
        ("trees.csv --rescale", "--ties mean", 29),
        ("airquality.csv --y Ozone --x Wind,Temp --rescale --penalty 30", "--drop-missing", 116),
        pytest.param("airquality.csv --y Ozone --rescale", "--drop-missing", 111, marks=slow),
    ],
)
def test_the_remedy_that_is_named_works(run, line, remedy, rows):
    assert remedy in run("fit", line)
    assert run("fit", f"{line} {remedy}")["rows"] == rows


@slow
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_path_of_30_penalties(run, activation):
    path = run("path", f"mcycle.csv --rescale --activation {activation}")
    assert [entry["status"] for entry in path] == ["optimal"] * 30
    assert path[0]["widths"] == [0]
    assert all(a["norm"] < b["norm"] and a["rmse"] > b["rmse"] for a, b in pairwise(path))
