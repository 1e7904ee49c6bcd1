"""The tight atoms of a fit, against closed forms and against all the vertices of small problems."""

import itertools

import numpy as np
import pytest

import varspace
from varspace.common.clock import Clock
from varspace.model.network.network import neurons_of
from varspace.pricing import tight
from varspace.results.outcome import problem_of


def tight_atoms_of(fit):
    return tight.tight_atoms(problem_of(fit), neurons_of(fit.network), fit.dual, Clock())


def rank(values):
    return np.linalg.matrix_rank(values, 1e-7)


def wave(n, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])


@pytest.mark.parametrize("activation", ["relu", "abs", "gelu", "tanh", "relu_power"])
def test_the_atoms_are_tight_and_begin_with_the_fit(activation):
    fit = varspace.solve(*wave(8), activation=activation)
    atoms = tight_atoms_of(fit)

    assert np.array_equal(atoms.neurons.rows[0][: atoms.own], neurons_of(fit.network).rows[0])
    assert np.array_equal(atoms.signs[: atoms.own], np.sign(fit.network.output))
    assert np.allclose(fit.dual @ atoms.values * atoms.signs, 1, atol=1e-4)
    assert problem_of(fit).parameters.gauge(atoms.neurons.rows[0]).max() <= 1 + 1e-12
    assert not atoms.is_listed


def test_an_isolated_maximum_is_found_once():
    """Every ascent ends a little elsewhere."""
    fit = varspace.solve(*wave(8), activation="tanh")

    assert len(tight_atoms_of(fit).neurons) == fit.widths[0]


def test_under_a_free_affine_part_every_mirror_image_is_tight():
    fit = varspace.solve(*wave(15), free="affine")
    theta = tight_atoms_of(fit).neurons.rows[0]

    assert np.abs(theta[:, None] + theta).max(axis=2).min(axis=1).max() < 3e-3


def test_the_knots_of_a_convex_function_are_all_tight():
    x = np.linspace(-1, 1, 7)
    atoms = tight_atoms_of(varspace.solve(x, x**2, free="affine"))
    w, b = atoms.neurons.rows[0].T

    assert atoms.is_listed
    for facing, knot in itertools.product([-1, 1], x[1:-1]):
        assert np.isclose(-b[w == facing] / facing, knot).any()


@pytest.mark.parametrize("seed", range(3))
def test_search_spans_what_the_exact_list_spans(seed, monkeypatch):
    fit = varspace.solve(*wave(25, seed), weights="linf")
    listed = tight_atoms_of(fit)
    monkeypatch.setattr(tight, "_LISTED_ENTRIES", 0)
    monkeypatch.setattr(tight.KinkedLayer, "_vertices", None)
    searched = tight_atoms_of(fit)

    assert listed.is_listed
    assert not searched.is_listed
    assert rank(searched.values) == rank(listed.values)
    assert rank(np.hstack([searched.values, listed.values])) == rank(listed.values)


def test_a_fit_without_neurons_has_none_of_its_own():
    X, y = wave(10)
    atoms = tight_atoms_of(varspace.solve(X, y, loss=varspace.Squared(1e3)))

    assert atoms.own == len(atoms.neurons) == 0
