"""Sets that are hollow or lack 0, with a free polynomial and each weighted loss, all at once."""

import numpy as np
import pytest

import varspace
from oracles.direct_models import free_columns, minimum
from varspace import Absolute, Hinge, Logistic, Polynomial, Squared, Within
from varspace.cli import main
from varspace.export import to_plain

X = np.array([-1, -0.7, -0.5, -0.35, -0.1, 0.15, 0.3, 0.5, 0.75, 1])
Y = np.array([0.3, -0.4, -0.2, 0.6, 0.5, -0.3, -0.5, 0.2, 0.7, -0.6])
WEIGHTS = np.array([1, 3, 0.2, 1, 2, 0.5, 1, 3, 1, 0.2])
LOSSES = [Squared(0.005), Within(0.3), Within(0.8, 1), Absolute(0.05), Hinge(0.05), Logistic(0.01)]
CLASSES = [("sphere", (-0.6, 0.6)), ("sphere", (0.2, 1.5)), ("l2", (-0.6, -0.05))]


def exact_atoms(kind, bias):
    """For each sign of w, the ends of B and the knots at the data, at their longest in W×B."""
    rows = [(w, b) for w in (1, -1) for b in (*bias, *-w * X) if bias[0] <= b <= bias[1]]
    if kind != "sphere":
        rows += [(-b / x, b) for b in bias for x in X if abs(b) <= abs(x)]
    return np.maximum(np.vander(X, 2) @ np.transpose(rows), 0)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize(("kind", "bias"), CLASSES)
def test_fits_agree_with_a_direct_model_and_survive_every_step(kind, bias, loss, tmp_path):
    y, free, path = np.sign(Y) if loss.takes_labels else Y, Polynomial(2), tmp_path / "fit.json"
    fits = varspace.solve_depths(
        X, y, 3, weights=kind, bias=bias, free=free, loss=loss, sample_weight=WEIGHTS
    )
    expected = minimum(exact_atoms(kind, bias), free_columns(X, free), y, loss, WEIGHTS)
    assert fits[2].objective == pytest.approx(expected, rel=1e-6)
    assert fits[2].lower_bound <= expected * (1 + 1e-7)
    assert fits[3].objective <= expected * (1 + 1e-6)
    for fit in fits.values():
        assert fit.status == "optimal"
        assert fit.norm > 0
        fit.save(path)
        assert varspace.verify(path)
        assert to_plain(varspace.load(path).network)(X) == pytest.approx(fit.network(X))


def test_the_command_takes_them_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack([X, WEIGHTS, Y])
    np.savetxt("data.csv", table, delimiter=",", header="x,w,y", comments="")
    flags = "--weights sphere --bias 0.2,1.5 --free 2 --within 0.8 --ord 1 --sample-weight w"
    assert main(f"fit data.csv {flags} --out fit.json".split()) == 0
    assert main(["verify", "fit.json"]) == 0
    atoms, free = exact_atoms("sphere", (0.2, 1.5)), free_columns(X, Polynomial(2))
    expected = minimum(atoms, free, Y, Within(0.8, 1), WEIGHTS)
    assert varspace.load("fit.json").norm == pytest.approx(expected, rel=1e-6)


def test_margins_hold_when_other_rows_lie_far_beyond_theirs():
    """Some fitted values are near 30,000, so the weights alone do not show which rows bind."""
    x = [
        0.31902419684852656, 0.20720239340198132, -0.29379167425318675, 0.0043981608424750185,
        -0.08156001619553299, 0.1886717911701088, 0.8993019619366382, 0.1871306602384608,
        -0.7640277706361776, 0.1378992103174168, 0.24619144477219446, 0.7891020164247111,
        -0.9184002836900871,
    ]  # fmt: skip
    y, cube = [1, 1, -1, -1, 1, 1, -1, -1, -1, 1, -1, 1, -1], varspace.Activation("relu_power", m=3)
    fit = varspace.solve(x, y, cube, 3, weights="sphere", bias="cover", loss=varspace.Margin())
    assert (fit.network(x) * y).min() == pytest.approx(1, abs=1e-8)
    assert varspace.verify(fit)
