"""Tables with the flaws of measured data: row names, repeated inputs and gaps."""

import json
from itertools import pairwise

import numpy as np
import pytest

from varspace.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """On 40 noisy readings at 30 distinct times. Every tenth lacks the heat."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    times = np.append(np.arange(30), np.arange(0, 30, 3)) * 1.8 + 2.4
    forces = 80 * np.sin(times / 7) + 15 * random.normal(size=40)
    lines = ["rownames,time,heat,force"]
    for row, (time, force) in enumerate(zip(times, forces, strict=True), 1):
        heat = f"{random.uniform(50, 90):.1f}" if row % 10 else ""
        lines.append(f"{row},{time:.1f},{heat},{force:.1f}")
    (tmp_path / "data.csv").write_text("\n".join(lines), encoding="utf-8")

    def call(command, line):
        status = main([command, "data.csv", *line.split(), "--json"])
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return call


def test_the_norm_of_the_means_is_the_total_change_of_their_slope(run):
    figures = run("fit", "--x time --ties mean --bias cover --free affine --out fit.json")
    times, forces = np.loadtxt("data.csv", delimiter=",", skiprows=1, usecols=(1, 3), unpack=True)
    distinct = np.unique(times)
    means = [forces[times == time].mean() for time in distinct]
    slopes = np.diff(means) / np.diff(distinct)
    assert figures["norm"] == pytest.approx(np.abs(np.diff(slopes)).sum(), rel=2e-6)
    assert figures["status"] == "optimal"
    assert main(["verify", "fit.json"]) == 0


@pytest.mark.parametrize(
    ("line", "remedy", "rows"),
    [
        ("--x time --rescale", "--ties mean", 30),
        ("--y force --rescale --penalty 30", "--drop-missing", 36),
    ],
)
def test_the_remedy_that_is_named_works(run, line, remedy, rows):
    assert remedy in run("fit", line)
    figures = run("fit", f"{line} {remedy}")
    assert figures["rows"] == rows
    assert "rownames" not in figures["x_names"]


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_path_of_30_penalties(run, activation):
    path = run("path", f"--x time --rescale --activation {activation}")
    assert [entry["status"] for entry in path] == ["optimal"] * 30
    assert path[0]["widths"] == [0]
    assert all(a["norm"] < b["norm"] and a["rmse"] > b["rmse"] for a, b in pairwise(path))
