"""The commands trained, rademacher, entropy and residual."""

import json
from pathlib import Path

import numpy as np
import pytest

import varspace
from varspace.cli import main
from varspace.theory import domain_entropy, rademacher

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


def test_trained_takes_labels_a_loss_and_an_export(run):
    # The network is 2·ReLU(a) at Φ = 6, so its residuals are 0.5, 0.25 and 2.75.
    result = run(f"{TRAINED} --y b --penalty 0.1 --json")
    assert result["objective"] == pytest.approx((0.25 + 0.0625 + 2.75**2) / 2 + 0.6)
    best = varspace.solve([-1, 0, 1], [0.5, 0.25, -0.75], loss=varspace.Squared(0.1))
    assert result["excess"] == pytest.approx([result["objective"] / best.objective] * 2, rel=1e-5)
    assert run(f"{TRAINED} --y b --json")["violation"] == 2.75
    assert run("trained net.npz data.csv --x a --activation hardtanh --json")["path_norm"] == 6

    run("fit data.csv --x b --y a --activation leaky_relu --alpha 0.2 --out fit.json")
    run("export fit.json --out plain.npz")
    for labels in ("", "--y a"):  # the file names σ and the input
        result = run(f"trained plain.npz data.csv {labels} --json")
        assert result["excess"] == pytest.approx([1, 1], rel=1e-5)
        assert result["violation"] == 0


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


def test_entropy_matches_the_library_and_draws(run):
    assert run("entropy --eps 0.01") == f"{domain_entropy(0.01)}\n"
    result = run(
        "entropy --eps 0.01 --depth 2,3 --ord inf --box -1,1 --box 0,2 --activation gelu "
        "--bias -2,1 --json --plot bounds.svg"
    )
    expected = domain_entropy(0.01, "gelu", 3, ([-1, 0], [1, 2]), ord=np.inf, bias=(-2, 1))
    assert (result["d"], result["ord"], len(result["bounds"])) == (2, None, 2)
    assert result["bounds"][1]["lower"] == expected.lower
    assert result["bounds"][1]["upper_bounds"] == expected.upper_bounds
    assert "depth $L$" in Path("bounds.svg").read_text(encoding="utf-8")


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
        ("trained net.npz data.csv --x a --alpha 0.1", "--alpha needs an --activation"),
        (f"{TRAINED} --loss margin", "labels −1 and 1"),
        (f"{TRAINED} --bias 1", "pair"),
        ("rademacher data.csv --samples 1", "samples must be"),
        ("rademacher data.csv --x height", "height"),
        ("rademacher missing.csv", "missing.csv"),
        (f"{RESIDUAL} --blocks 3", "--a has 2 entries for 3 blocks"),
        (f"{RESIDUAL} --delta 2", "delta"),
        ("entropy --eps 0", "--eps must"),
        ("entropy --eps 1 --ord 0.5", "--ord, unless"),
        ("entropy --eps 1 --depth 2.5", "--depth must be a whole number"),
        ("entropy --eps 1 --box 1", "--box takes two numbers"),
        ("entropy --eps 1 --box 1,1", "--box has no width"),
        ("entropy --eps 1 --against depth", "add --plot"),
        ("entropy --eps 1 --plot bounds.txt", ".pdf, .svg or .png"),
        ("residual --a 1", "required"),
    ],
)
def test_bad_input_exits_with_status_two(run, line, message):
    assert message in run(line, status=2)
