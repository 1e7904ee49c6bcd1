"""A free polynomial part, from the solver to files and exports."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import varspace
from cases import ROOT, surface, wave
from oracles.brute_force import line_atoms
from oracles.direct_models import free_columns, minimum, value_range
from varspace import Absolute, InputError, Network, Polynomial, Squared, solve
from varspace.bounds.line.sweep import Sweep
from varspace.cli import main
from varspace.common.clock import Clock
from varspace.export import to_plain, to_torch
from varspace.model.free.monomials import exact_rank, exponents_up_to
from varspace.results.outcome import problem_of

X8 = np.array([-1, -0.7, -0.35, -0.1, 0.15, 0.5, 0.75, 1])
WAVE = np.array([0, 0.1, 0, 0.5, 0.05, -0.3, 0.2, 0.25])
SAVED = ROOT / "tests/saved/v2-polynomial.json"


@pytest.mark.parametrize(("power", "degree"), [(1, 2), (2, 2), (3, 3), (2, 4)])
def test_it_agrees_with_a_linear_programme_on_a_dense_grid(power, degree):
    """The grid runs round the boundary of W×B."""
    t, ones = np.union1d(np.linspace(-1, 1, 2001), [*X8, *-X8]), np.ones((8, 1))
    inner = np.hstack([s * X8[:, None] + t for s in (1, -1)] + [X8[:, None] * t + ones])
    atoms, free = np.maximum(inner, 0) ** power, np.vander(X8, degree + 1)
    cost = np.repeat([1.0, 0.0], [2 * atoms.shape[1], 2 * degree + 2])
    expected = linprog(cost, A_eq=np.hstack([atoms, -atoms, free, -free]), b_eq=WAVE).fun
    sigma = varspace.Activation("relu_power", m=power) if power > 1 else "relu"
    fit = solve(X8, WAVE, sigma, free=Polynomial(degree))
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(expected, rel=1e-5)
    assert fit.lower_bound <= expected * (1 + 1e-9)
    assert varspace.verify(fit)


@pytest.mark.parametrize("loss", [Squared(0.02), Absolute(0.1), varspace.Within(0.2, 1)], ids=repr)
def test_it_agrees_with_a_direct_model_under_a_loss(loss):
    (x, y), free, weights = wave(14), Polynomial(3), np.linspace(0.5, 2, 14)
    expected = minimum(line_atoms("relu", x), free_columns(x, free), y, loss, weights)
    fit = solve(x, y, loss=loss, free=free, sample_weight=weights)
    assert (fit.status, fit.objective) == ("optimal", pytest.approx(expected, rel=1e-6))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (wave(12), {"depth": 3}),
        (wave(12), {"depth": 5}),
        (wave(9), {"activation": "tanh"}),
        (surface(11, 2), {"weights": "l1"}),
        (surface(8, 2), {"depth": 3}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_adding_a_polynomial_to_y_changes_no_minimum(data, options):
    X, y = data
    first, last = X.reshape(len(y), -1).T[[0, -1]]
    plain, added = (
        solve(X, y + size * (first * last - last**2 / 3 + first), free=Polynomial(2), **options)
        for size in (0, 40)
    )
    assert (plain.status, added.status) == ("optimal", "optimal")
    assert added.norm == pytest.approx(plain.norm, rel=1e-6)
    assert varspace.verify(added)


def test_a_dual_that_is_orthogonal_only_to_lines_proves_nothing():
    dual = solve(X8, X8**2, free="affine").dual
    prover = Sweep(problem_of(solve(X8, X8**2, free=Polynomial(2))))
    assert prover.lower_bound(dual, prover.prove(dual, 0, Clock()).bound) == 0


@pytest.mark.parametrize("options", [{"bias": "cover"}, {"rescale": True}], ids=str)
def test_inputs_far_from_zero_lose_nothing(options):
    x, y = np.arange(-8.0, 9) / 8, np.sin(np.arange(17.0))
    near, far = (solve(x + shift, y, free=Polynomial(6), **options) for shift in (0, 2.0**30))
    assert far.status == "optimal"
    assert far.norm == pytest.approx(near.norm, rel=1e-8)
    assert to_plain(far.network)(x + 2.0**30) == pytest.approx(y, abs=1e-4)


def test_a_polynomial_needs_no_neurons_and_is_itself_everywhere():
    def cubic(X):
        a, b = (X - [2000, 0]).T
        return 1 + a * b - 2 * b**3 + a**2 * b

    X, elsewhere = (surface(20, 2, seed)[0] + [2000, 0] for seed in (0, 1))
    fit = solve(X, cubic(X), "gelu", 3, free=Polynomial(3))
    assert (fit.status, fit.norm) == ("optimal", 0)
    assert fit.network(elsewhere) == pytest.approx(cubic(elsewhere), abs=1e-10)
    assert "free polynomial of degree 3" in fit.summary()
    assert "u1^2·u2" in fit.summary()


def test_low_degrees_are_the_named_parts():
    names = [solve(X8, WAVE, free=Polynomial(degree)).options["free"] for degree in range(3)]
    assert names == ["constant", "affine", Polynomial(2)]


def test_inputs_with_few_values_leave_fewer_terms():
    x, y = wave(12)
    X = np.column_stack([x, np.arange(12) % 2, np.full(12, 0.1)])
    fit = solve(X, y, free=Polynomial(2))
    assert fit.status == "optimal"
    assert problem_of(fit).free_basis.shape[1] == 5


def test_the_exact_rank_sees_what_rounding_hides():
    cubics, grid = exponents_up_to(3, 1), np.array([[a, b] for a in (0.1, 7) for b in (-1, 0, 0.3)])
    assert exact_rank(np.array([[0], [1e-200], [2e-200], [1]]), cubics) == 4
    assert exact_rank(grid, exponents_up_to(2, 2)) == 5


def test_what_is_too_large_or_too_faint_is_refused():
    for degree in (-1, 11, 2.0, True):
        with pytest.raises(InputError, match="from 0 to 10"):
            Polynomial(degree)
    with pytest.raises(InputError, match="528 terms, past the limit of 500"):
        solve(*surface(5, 31), free=Polynomial(2))
    with pytest.raises(InputError, match="too nearly dependent"):
        solve([*X8, 1e5], [*WAVE, 0], free=Polynomial(5))


def test_the_band():
    fit = solve(X8, WAVE, free=Polynomial(2))
    band = varspace.minimisers(fit, points := [-0.9, -0.2, 0.3, 0.6])
    expected = np.array([value_range(fit, point) for point in points]).T
    assert np.array([band.low, band.high]) == pytest.approx(expected, abs=1e-5)
    # x·(x² − 1) vanishes at the two points and between them.
    assert varspace.minimisers(solve([-1, 0, 1], [1, 0, 1], free=Polynomial(3))).unique is False
    assert varspace.minimisers(solve([-1, 0, 1], [1, 0, 1], free=Polynomial(2))).unique is True


def test_it_survives_pickling_pruning_and_reordered_columns():
    fit = varspace.load(SAVED)
    values, frame = fit.network(fit.X), pd.DataFrame(fit.X, columns=fit.x_names)
    assert np.array_equal(pickle.loads(pickle.dumps(fit.network))(fit.X), values)
    assert varspace.prune(fit.network, fit.X)(fit.X) == pytest.approx(values)
    swapped = varspace.model.network.network.reordered(fit.network, fit.x_names[::-1])
    assert swapped(frame.iloc[:, ::-1].to_numpy()) == pytest.approx(values)


@pytest.mark.parametrize(
    "change",
    [
        {"scale": [0]},
        {"exponents": [[0.5]]},
        {"exponents": [[11]]},
        {"coefficients": [1, 2]},
        {"x": 1},
    ],
    ids=str,
)
def test_a_network_checks_its_polynomial(change):
    terms = {"shift": [1], "scale": [2], "exponents": [[2]], "coefficients": [3]}
    assert Network("relu", [[[1]]], [0], [[1]], [0], polynomial=terms)([5]) == [12]
    with pytest.raises(InputError, match="polynomial"):
        Network("relu", [[[1]]], [0], [[1]], [0], polynomial=terms | change)


@pytest.mark.parametrize(
    ("section", "change"), [("problem", {"free": "affine"}), (None, {"version": 1})]
)
def test_a_file_cannot_hold_more_than_it_declares(section, change, tmp_path):
    document = json.loads(SAVED.read_bytes())
    document.get(section, document).update(change)
    (tmp_path / "fit.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        varspace.load(tmp_path / "fit.json")


def test_the_command_fits_and_exports_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([x := 100 + 5 * X8, WAVE]), delimiter=",")
    assert main(["fit", "data.csv", "--free", "3", "--rescale", "--out", "fit.json"]) == 0
    assert main(["export", "fit.json", "--out", "net.npz"]) == 0
    net = np.load("net.npz")
    u = (x[:, None] - net["polynomial_shift"]) / net["polynomial_scale"]
    free = (u[:, None] ** net["polynomial_exponents"]).prod(axis=2) @ net["polynomial_coefficients"]
    hidden = np.maximum(x[:, None] @ net["W1"].T + net["b1"], 0)
    assert hidden @ net["W2"][0] + net["b2"] + free == pytest.approx(WAVE, abs=1e-8)
    assert net["version"] == 2


@pytest.mark.slow
def test_a_study_with_a_polynomial_resumes(tmp_path):
    options = {
        "n": [9],
        "family": "random",
        "trials": 1,
        "free": Polynomial(2),
        "loss": varspace.Hinge(0.1),
    }
    first, again = (varspace.studies.widths(out=tmp_path / "s.csv", **options) for _ in range(2))
    assert first.rows == again.rows
    assert first.rows[0]["status"] == "optimal"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_module_holds_and_trains_the_polynomial():
    import torch

    fit = varspace.load(SAVED)
    module, points = to_torch(fit.network), torch.tensor(fit.X, requires_grad=True)
    module(points).sum().backward()
    assert module.polynomial[0].coefficients.grad[0] == len(fit.y)
    assert points.grad.isfinite().all()
    torch.save(module, buffer := io.BytesIO())
    folder, fresh = ROOT / "tests/exported", to_torch(fit.network)
    fresh.polynomial[0].coefficients.data.zero_()
    fresh.load_state_dict(torch.load(folder / "v2-state.pt", weights_only=True))
    sources = io.BytesIO(buffer.getvalue()), folder / "v2-module.pt"
    loaded = [torch.load(source, weights_only=False) for source in sources]
    for each in (module, torch.jit.script(module), fresh, *loaded):
        np.testing.assert_allclose(each(points).detach().numpy(), fit.network(fit.X), atol=1e-10)
