"""`varspace minimisers`."""

import io
import json

import numpy as np
import pytest

from cases import surface
from varspace import solve
from varspace.cli import main


@pytest.fixture
def command(tmp_path, capsys):
    def run(fit, *flags):
        fit.save(tmp_path / "fit.json")
        return main(["minimisers", str(tmp_path / "fit.json"), *flags]), *capsys.readouterr()

    return run


def published():
    return solve(np.arange(-2, 4), [0, 0, 1, 1, 0, 0], bias="cover", free="affine")


def test_the_band_as_csv(command, tmp_path):
    status, out, err = command(published())
    assert (status, out.splitlines()[0]) == (0, "x,low,high")
    table = np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1)
    assert table[table[:, 2].argmax()] == pytest.approx([0.5, 1, 1.5])
    assert "not unique as a function on [-2, 3]" in err
    assert command(published(), "--out", str(tmp_path / "band.csv"))[:2] == (0, "")
    assert (tmp_path / "band.csv").read_text() == out


def test_chosen_points_as_json(command):
    band = json.loads(command(published(), "--at", "-1.5,0.5", "--at", "4", "--json")[1])
    assert (band["points"], band["unique"], band["interval"]) == ([-1.5, 0.5, 4], False, [-2, 4])
    assert band["high"] == pytest.approx([0, 1.5, 0], abs=1e-9)
    band = json.loads(command(solve([0], [1], free="affine"), "--at", "1", "--json")[1])
    assert (band["low"], band["high"]) == (["-inf"], ["inf"])


def test_two_inputs_need_points(command):
    fit = solve(*surface(5, 2), weights="l1")
    status, out, _ = command(fit, "--at", "0,0.5", "--at", "-1,0")
    assert (status, len(out.splitlines())) == (0, 3)
    for flags in ([], ["--at", "1"]):
        status, _, err = command(fit, *flags)
        assert status == 2
        assert "--at with 2 numbers" in err


def test_a_band_by_search_says_so(command):
    fit = solve([[-1, 0], [1, 0]], [[1, 2], [1, 2]])
    status, out, err = command(fit, "--at", "0,0.5")
    assert (status, out.splitlines()[0]) == (0, "x1,x2,low_y1,low_y2,high_y1,high_y2")
    assert np.loadtxt(out.splitlines()[1:], delimiter=",")[2:] == pytest.approx([0.5, 1, 1.5, 3])
    assert "may be too narrow" in err
    band = json.loads(command(fit, "--at", "0,0.5", "--json")[1])
    assert (band["exact"], band["high"][0]) == (False, pytest.approx([1.5, 3]))


def test_a_deep_fit_needs_ramps(command):
    status, _, err = command(solve([0, 1], [1, 2], "abs", 3, proof="none"))
    assert status == 2
    assert "--depth 2" in err
