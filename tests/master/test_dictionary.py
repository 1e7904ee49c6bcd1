"""One programme on a fixed dictionary, on every back end."""

import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles.brute_force import least_l1
from varspace.common.clock import Clock
from varspace.master.backends import choice as backends
from varspace.master.form import Form, SolverFailure
from varspace.model.losses.conic import ConicForm


def installed(backend):
    if backend == "ecos":
        pytest.importorskip("ecos")
    return backend


@pytest.mark.parametrize("backend", ["piqp", "highs", "ecos", "clarabel"])
@pytest.mark.parametrize(("data", "activation"), [(wave(12), "gelu"), (surface(12, 2), "relu")])
def test_back_ends_agree_with_an_independent_lp_on_a_grid(data, activation, backend, monkeypatch):
    monkeypatch.delattr(backends, "solve_cold")
    (X, y), grid = data, varspace.Grid(directions=12, biases=21, scales=7)
    fit = varspace.solve(
        X, y, activation, dictionary=grid, refine=False, backend=installed(backend)
    )
    atoms = grid.build(X, activation=activation).values(X, activation)
    assert fit.status == "restricted"
    assert fit.norm == pytest.approx(least_l1(atoms, y), rel=1e-7)
    assert fit.widths[0] <= len(y)
    assert fit.dual @ y == pytest.approx(fit.norm, rel=1e-6)
    assert np.abs(fit.dual @ atoms).max() == pytest.approx(1, rel=1e-6)


def ours(form, accuracy, clock):
    return backends.solve_cold(form, accuracy, clock).point


def cones(y):
    """Those of our losses, and others that the form allows: an absolute loss, and an ℓ¹ ball."""
    both = np.hstack([np.eye(9), -np.eye(9)])
    budget = np.block([[both, np.zeros((9, 1))], [np.ones((1, 19))]])
    return {
        "equations": ConicForm.of(y),
        "soft": ConicForm.of(y, softness=0.1),
        "ellipsoid": ConicForm.of(y, radii=np.linspace(0.1, 1, 9)),
        "two-sided": varspace.Within(0.2, np.inf).misfit(y, np.ones(9)).conic_form(),
        "one-sided": varspace.Margin().misfit(np.sign(y), np.ones(9)).conic_form(),
        "priced": ConicForm.of(y, slacks=both, price=2.0),
        "further row": ConicForm.of(np.append(y, 1.0), slacks=budget),
    }


@pytest.mark.parametrize("name", ["ours", "piqp", "highs", "ecos", "clarabel"])
@pytest.mark.parametrize("kind", cones(np.ones(9)))
def test_each_adapter_meets_the_optimality_conditions(kind, name):
    random = np.random.default_rng(0)
    atoms, cone = np.linalg.qr(random.normal(size=(40, 9)))[0].T, cones(random.normal(size=9))[kind]
    further_rows = ((0, len(cone.target) - 9), (0, 0))
    free = np.pad(np.full((9, int(cone.has_slacks)), 1 / 3), further_rows)
    form = Form.of(np.pad(atoms, further_rows), cone, free)
    solver = ours if name == "ours" else backends.solver_named(installed(name))
    if kind == "ellipsoid" and name in ("piqp", "highs"):
        with pytest.raises(SolverFailure, match="cone"):
            solver(form, 1e-9, Clock())
    else:
        assert form.error(solver(form, 1e-9, Clock())) < 1e-7


@pytest.mark.parametrize("weights", ["l1", "l2", "linf", "joint"])
def test_a_grid_lies_on_the_boundary_and_holds_both_limits(weights):
    atoms = varspace.Grid(8, 9, 5).build(np.zeros((1, 2)), activation="tanh", weights=weights)
    assert {0.0, 1.0, np.inf} < set(atoms.scales[0])
    sizes = np.linalg.norm(atoms.weights[0], {"l1": 1, "linf": np.inf}.get(weights, 2), axis=1)
    combine = np.hypot if weights == "joint" else np.maximum
    assert combine(sizes, np.abs(atoms.bias)) == pytest.approx(1)


def test_own_atoms():
    atoms = varspace.Dictionary([1, 1, -1], [0, 1, 0], [np.inf, 0, 2])
    x = np.array([-1, 0.2, 1])
    y = atoms.values(x, "gelu") @ [2, -1, 0.5]
    fit = varspace.solve(x, y, "gelu", dictionary=atoms, refine=False)
    assert fit.norm == pytest.approx(3.5)
    assert sorted(fit.network.scales[0]) == [0, 2, np.inf]
    refined = varspace.solve(x, y, "gelu", dictionary=atoms)
    assert refined.status == "optimal"
    assert fit.lower_bound <= refined.norm < 3.5


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        (varspace.Dictionary([2.0], [0.0]), "outside W×B by a factor of 2"),
        (varspace.Dictionary([[1.0, 0.0]], [0.0]), "takes 2 inputs"),
        (varspace.Dictionary([[[1.0]], [[1.0]]], [0.0]), "pass depth=3"),
        (varspace.Dictionary([1.0], [0.0]), "more atoms"),
        (varspace.Grid(biases=10**6), "coarser"),
        ("fine", "varspace.Grid"),
    ],
)
def test_unusable_dictionaries_are_refused(dictionary, message):
    with pytest.raises(varspace.InputError, match=message):
        varspace.solve(*wave(5), dictionary=dictionary, refine=False)


def test_a_network_without_neurons_is_a_dictionary_too():
    data, loss = ([-1, 0, 1], [1, 0, 1]), varspace.Squared(100)
    empty = varspace.solve(*data, loss=loss).network
    fit = varspace.solve(*data, loss=loss, dictionary=empty, refine=False)
    assert (fit.widths, fit.objective) == ((0,), 1.0)
