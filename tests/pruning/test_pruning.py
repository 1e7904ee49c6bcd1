"""Pruning as a stage of its own."""

import numpy as np
import pytest

import varspace
from cases import surface
from varspace import Network
from varspace.common.clock import Clock
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose
from varspace.pruning.pruner import Pruner
from varspace.pruning.reduce import basic_weights

X = np.linspace(-1, 1, 11)


def random_network(random, activation, widths, d):
    weights = [random.normal(size=shape) for shape in zip(widths, (d, *widths), strict=False)]
    weights = [layer / np.abs(layer).sum(axis=1, keepdims=True) for layer in weights]
    scales = [random.choice([0, 0.5, 3, 20, np.inf], width) for width in widths]
    bias, output = random.uniform(-1, 1, widths[0]), random.normal(size=widths[-1])
    return Network(activation, weights, bias, scales, output, intercept=3.0, input_shift=[0.1] * d)


@pytest.mark.parametrize("widths", [(60,), (30, 20), (20, 20, 15)])
@pytest.mark.parametrize("activation", ["relu", "abs", "gelu", "tanh", "selu", "relu_power"])
def test_any_network_prunes_to_the_width_bound(activation, widths):
    points = surface(6, 2)[0]
    network = random_network(np.random.default_rng(len(widths)), activation, widths, 2)
    pruned = varspace.prune(network, points)
    assert pruned(points) == pytest.approx(network(points), abs=1e-8)
    assert pruned.norm <= network.norm
    assert pruned.widths[-1] <= 6
    for layer in pruned.weights[1:]:
        assert (layer != 0).sum(axis=1).max() <= 6
        assert np.abs(layer).sum(axis=1).max() <= 1 + 1e-12
    assert pruned.intercept == 3


@pytest.mark.parametrize("seed", range(5))
def test_reduction_keeps_the_values_with_independent_atoms(seed):
    random = np.random.default_rng(seed)
    atoms = random.normal(size=(12, 7)) @ random.normal(size=(7, 300))
    weights = random.normal(size=300) * 10.0 ** random.integers(-9, 1, 300)
    reduced = basic_weights(atoms, weights, np.zeros((12, 0)))
    assert np.count_nonzero(reduced) <= 7
    assert atoms @ reduced == pytest.approx(atoms @ weights, abs=1e-10)
    assert np.abs(reduced).sum() <= np.abs(weights).sum()


def test_a_reduction_that_is_short_of_time_still_keeps_the_values_and_the_width(monkeypatch):
    random, clock, none = np.random.default_rng(0), Clock(), np.zeros((12, 0))
    atoms, weights = random.normal(size=(12, 600)), random.normal(size=600)
    answers = iter([True] * 3 + [False])  # to begin, and for one batch of pivots
    monkeypatch.setattr(clock, "allows", lambda _: next(answers))
    hurried = basic_weights(atoms, weights, none, clock)
    assert next(answers, None) is None
    assert np.count_nonzero(hurried) == 12
    assert atoms @ hurried == pytest.approx(atoms @ weights, abs=1e-10)


def test_kinks_between_the_same_points_merge_exactly():
    pruned = varspace.prune(Network("relu", [[[1.0], [1.0]]], [-0.05, -0.15], [[1, 1]], [1, 3]), X)
    assert pruned.output == pytest.approx([4])
    assert pruned.bias == pytest.approx([-0.125])


def test_a_tiny_weight_that_the_data_need_is_kept():
    network = Network("relu", [[[1.0], [1.0]]], [0.5, -0.5], [[1, 1]], [1, -1e-7])
    assert sorted(varspace.prune(network, X).output) == pytest.approx([-1e-7, 1], rel=1e-6)


def test_a_sharp_neuron_becomes_the_limit():
    pruned = varspace.prune(Network("gelu", [[[1.0]]], [-0.1], [[100.0]], [2.0]), X)
    assert pruned.scales[0].tolist() == [np.inf]


def test_mirror_neurons_of_an_odd_activation_are_one():
    pruned = varspace.prune(Network("tanh", [[[1.0], [-1.0]]], [0.3, -0.3], [[2, 2]], [1, -1]), X)
    assert pruned.widths == (1,)
    assert pruned.norm == pytest.approx(2)


@pytest.mark.parametrize("activation", ["gelu", "tanh", "silu", "arctan"])
def test_a_single_smooth_neuron_is_recovered(activation):
    y = varspace.Activation(activation)(X - 0.23, 4.0)
    fit = varspace.solve(X, y, activation)
    assert (fit.status, fit.widths) == ("optimal", (1,))
    assert fit.network.scales[0] == pytest.approx([4], rel=1e-5)


def test_a_network_outside_the_normal_form_is_refused():
    with pytest.raises(varspace.InputError, match="outside W×B"):
        varspace.prune(Network("relu", [[[2.0]]], [0.0], [[1]], [1]), X)


def test_a_neuron_whose_inputs_vanish_on_the_data_is_not_polished():
    problem = pose([-1, 0, 1], [0.5, 0, 0.5], activation="abs", depth=3)
    neurons = Neurons.shallow(np.array([[1.0, 0.0]])).topped(np.ones((1, 1)))
    pruner = Pruner(problem, neurons, np.array([0.5]), np.zeros(3), Clock())
    silent = Neurons.shallow(np.zeros((1, 2))).topped(np.ones((1, 1)))
    assert not pruner._try(silent, np.ones(1))
    assert pruner.result().objective == pytest.approx(0.5)
