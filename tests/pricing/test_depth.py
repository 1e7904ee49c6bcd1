"""Depth L ≥ 3: brute force, the inequalities of the theory, and the width bound."""

import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles.brute_force import assert_sound, depth_three_minimum


@pytest.mark.parametrize("seed", range(6))
def test_depth_three_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    n, name = 4 + seed // 2, ("relu", "leaky_relu", "abs")[seed % 3]
    x, y = random.uniform(-1, 1, n), random.normal(size=n)
    fit = varspace.solve(x, y, name, 3)
    assert_sound(fit)
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(depth_three_minimum(name, x, y), rel=1e-6)


@pytest.mark.parametrize("a", [0.5, 0.1, 0.01])
def test_depth_saturation_example(a):
    fits = varspace.solve_depths([-1, -a, 0, a, 1], [0, 0, a, 0, 0], 4)
    assert list(fits) == [2, 3, 4]
    assert fits[2].norm == pytest.approx(4, rel=1e-9)
    assert fits[3].norm == pytest.approx(2 + a, rel=1e-9)
    assert 2 * (1 - 1e-9) <= fits[4].lower_bound <= fits[4].norm <= (2 + a) * (1 + 1e-7)


@pytest.mark.parametrize("weights", ["l2", "joint", "l1"])
def test_depth_three_is_proven_in_the_plane(weights):
    fit = varspace.solve(*surface(6, 2), depth=3, weights=weights)
    assert_sound(fit)
    assert fit.status == "optimal"
    assert varspace.verify(fit).ok


@pytest.mark.parametrize("activation", ["relu", "tanh", "arctan", "softsign", "elu"])
def test_the_minimum_never_rises_with_depth(activation):
    x, y = wave(5, seed=1)
    norms = [varspace.solve(x, y, activation, depth, tol=1e-4).norm for depth in (2, 3, 4)]
    assert norms[2] <= norms[1] * (1 + 1e-4) <= norms[0] * (1 + 1e-4) ** 2


@pytest.mark.parametrize("activation", varspace.ACTIVATIONS)
def test_every_activation_gives_a_width_bounded_network(activation):
    x, y = wave(4, seed=2)
    fit = varspace.solve(x, y, activation, 3, tol=1e-3)
    assert_sound(fit)
    assert fit.width_bounds == (16, 4)
    assert "layer 2" in fit.summary()
    if activation in ("gelu", "silu", "mish", "elu", "softplus"):
        assert fit.norm <= varspace.solve(x, y, "relu", 3).norm * (1 + 1e-3)


def test_depth_six_stores_shared_neurons_once():
    fit = varspace.solve(*wave(8), depth=6)
    assert_sound(fit)
    for weights in fit.network.weights[1:]:
        assert len(np.unique(weights, axis=0)) == len(weights) <= 16


def test_one_programme_on_a_deep_grid():
    x, y = wave(6)
    fit = varspace.solve(x, y, "gelu", 3, dictionary=varspace.Grid(mixtures=300), refine=False)
    assert_sound(fit)
    assert fit.status == "restricted"
    assert fit.norm > varspace.solve(x, y, "gelu", 3, tol=1e-3).norm
