"""The commands trained, rademacher and residual."""

import json
from pathlib import Path

import numpy as np
import pytest

import varspace
from varspace.cli import main
from varspace.theory import rademacher

RESIDUAL = (
    "residual --a 0.5,0.5 --b 0.5 --frobenius-a 1 --frobenius-b 1 --width 3 --output-norm 1 "
    "--input-radius 1 --n 1e5 --delta 0.05"
)
TRAINED = "trained net.npz data.csv --x a --activation relu"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("a,b\n-1,0.5\n0,0.25\n1,-0.75\n")
    np.savez("net.npz", W1=[[1], [2]], W2=[4, -1])

    def run(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return run


def test_trained_reports_the_norms_and_saves_the_minimum(run):
    result = run(f"{TRAINED} --json --out fit.json")
    assert (result["path_norm"], result["product_norm"], result["widths"]) == (6, 10, [2])
    assert result["excess"] == pytest.approx([3, 3])
    assert result["compressed"] == {"norm": pytest.approx(2), "widths": [1]}
    assert result["costs"]["squares"] == {"value": pytest.approx(22), "bound": pytest.approx(11)}
    assert result["fit"]["norm"] == varspace.load("fit.json").norm == pytest.approx(2)
    assert "Φ / minimum ≥" in run(TRAINED)
    assert run(f"{TRAINED} --radius 2 --bias -1 2 --json")["path_norm"] == 3


def test_rademacher_matches_the_library(run):
    result, expected = (
        run("rademacher data.csv --x a --depth 3 --json"),
        rademacher([-1, 0, 1], depth=3),
    )
    for name in ("estimate", "standard_error", "bound", "exact", "n", "depth"):
        assert result[name] == getattr(expected, name)
    assert result["figures"][0]["kind"] == "exact"
    both = rademacher([[-1, 0.5], [0, 0.25], [1, -0.75]], "abs", samples=3, seed=1)
    assert run("rademacher data.csv --activation abs --samples 3 --seed 1") == f"{both}\n"


def test_residual_gives_the_worked_example(run):
    result = run(f"{RESIDUAL} --tau 0.001 --json")
    figures = [result[name] for name in ("K", "log_covering", "bound")]
    assert figures == pytest.approx([4.0625, 296.4547, 0.166176], rel=3e-6)
    assert run(f"{RESIDUAL} --json")["bound"] < result["bound"]
    assert "0.166176" in run(f"{RESIDUAL} --tau 0.001")


def test_overflow_is_null_beside_its_logarithm(run):
    result = run(f"{RESIDUAL} --a 2 --b 1 --blocks 1000 --json")
    assert (result["Q"], result["vacuous"]) == (None, True)
    assert result["log_Q"] == pytest.approx(1000 * np.log(3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rademacher data.csv --samples 1", "--samples must"),
        ("trained net.npz data.csv --x a", "--activation relu"),
        ("trained net.npz data.csv --activation relu", "--x"),
        ("trained data.csv data.csv --x a --activation relu", "as an .npz file"),
        (f"{TRAINED} --out net.npz", "overwrite an input"),
        (f"{TRAINED} --bias 1", "pair"),
        ("rademacher data.csv --samples 1", "samples must be"),
        ("rademacher data.csv --x height", "height"),
        ("rademacher missing.csv", "missing.csv"),
        (f"{RESIDUAL} --blocks 3", "--a has 2 entries for 3 blocks"),
        (f"{RESIDUAL} --delta 2", "delta"),
        ("residual --a 1", "required"),
    ],
)
def test_bad_input_exits_with_status_two(run, line, message):
    assert message in run(line, status=2)
