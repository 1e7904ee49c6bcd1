"""One programme on a fixed dictionary, on every back end."""

import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles import least_l1
from varspace.common.clock import Clock
from varspace.master import backends
from varspace.master.form import Form


def installed(backend):
    if backend == "ecos":
        pytest.importorskip("ecos")
    return backend


@pytest.mark.parametrize("backend", ["piqp", "highs", "ecos", "clarabel"])
@pytest.mark.parametrize(("data", "activation"), [(wave(12), "gelu"), (surface(12, 2), "relu")])
def test_back_ends_agree_with_an_independent_lp_on_a_grid(data, activation, backend, monkeypatch):
    monkeypatch.setattr(backends, "_FALLBACKS", ())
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


@pytest.mark.parametrize("name", ["lapack", "piqp", "highs", "ecos", "clarabel"])
@pytest.mark.parametrize("kind", ["equations", "soft", "two-sided", "one-sided"])
def test_each_adapter_meets_the_optimality_conditions(kind, name):
    random = np.random.default_rng(0)
    atoms, y = np.linalg.qr(random.normal(size=(40, 9)))[0].T, random.normal(size=9)
    free = np.full((9, 1), 1 / 3)
    form = {
        "equations": Form.equations(atoms, y, np.zeros(9)),
        "soft": Form.equations(atoms, y, np.full(9, 0.1)),
        "two-sided": Form(atoms, free, y - 0.2, y + 0.2, np.zeros(9)),
        "one-sided": Form(
            atoms, free, np.where(y > 0, y, -np.inf), np.where(y > 0, np.inf, y), 0 * y
        ),
    }[kind]
    assert form.error(backends.solver_named(installed(name))(form, 1e-9, Clock())) < 1e-7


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
