"""The choice among minimisers: widths must measure the problem, and not the seed."""

import itertools

import numpy as np
import pytest

import varspace
from planted import grid, relu, scattered
from varspace.common.clock import Clock
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose
from varspace.pruning.mirrors import _whole_shares
from varspace.pruning.pruner import Pruner


def wave(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])


def cone(X):
    return np.linalg.norm(X - 0.2, axis=1)


@pytest.mark.parametrize(
    ("X", "target", "options"),
    [
        (scattered(120, 2, 10), cone, {}),
        (scattered(100, 2, 15), lambda X: np.exp(-3 * (X**2).sum(axis=1)), {"weights": "l1"}),
        (scattered(60, 2, 7), wave, {"activation": "relu_power"}),
    ],
    ids=["cone", "bump", "squared"],
)
def test_seeds_agree_on_the_width(X, target, options):
    fits = [varspace.solve(X, target(X), seed=s, proof="none", **options) for s in range(3)]
    widths = [fit.widths[0] for fit in fits]

    assert max(widths) <= 1.03 * min(widths)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_mirror_images_do_not_widen_a_long_fit(seed):
    X = scattered(201, 2)
    fit = varspace.solve(X, wave(X), seed=seed)

    assert fit.status == "optimal"
    assert fit.widths[0] <= 143


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
def test_an_affine_part_costs_one_neuron_for_each_coefficient(activation):
    """Where the free part would save no norm, it saves only the neurons that face both ways."""
    X = scattered(50, 2, 1)
    plain = varspace.solve(X, wave(X), activation=activation)
    free = varspace.solve(X, wave(X), activation=activation, free="affine")

    assert plain.norm == pytest.approx(free.norm, rel=1e-7)
    assert plain.widths[0] <= free.widths[0] + 3


@pytest.mark.parametrize("X", [scattered(100, 2), grid(10, 2)], ids=["scattered", "grid"])
def test_a_planted_layer_comes_back_at_its_own_size(X):
    random = np.random.default_rng(6)
    angles = random.uniform(0, 2 * np.pi, 6)
    inputs = X @ [np.cos(angles), np.sin(angles)] + random.uniform(-0.6, 0.6, 6)
    output = random.uniform(0.5, 1.5, 6)
    fit = varspace.solve(X, relu(inputs) @ output, proof="none")

    assert fit.norm == pytest.approx(output.sum(), rel=1e-7)
    assert fit.widths == (6,)


@pytest.mark.parametrize("count", [1, 2, 7, 12])
def test_the_neurons_to_turn_round_are_found_if_there_are_any(count):
    random = np.random.default_rng(count)
    columns = random.normal(size=(3, count))
    for shares in itertools.islice(itertools.product([0.0, 1.0], repeat=count), 0, None, count**2):
        assert np.array_equal(_whole_shares(columns, columns @ shares), shares)
    assert _whole_shares(columns, columns @ np.full(count, 0.5)) is None


def test_weight_flows_across_the_face_to_fewer_pieces():
    """Three knots in three gaps take the values of two: one between each pair of points. None of
    the three can merge with another, or go."""
    x = np.linspace(-1, 1, 6)
    knots = np.append([-0.55, 0.0, 0.55], x[1:-1])
    neurons = Neurons.shallow(np.column_stack([np.ones(7), -knots]))
    weights = np.append(np.ones(3), np.zeros(4))
    y = relu(x[:, None] - knots) @ weights
    problem = pose(x, y, free="affine")
    dual = np.array([1, -1, 0, 0, -1, 1]) / 0.4
    pruner = Pruner(problem, neurons, weights, dual, Clock())
    assert len(pruner.fit.neurons) == 3

    pruner.simplify(may_polish=False)
    network = pruner.result().network

    assert network.widths == (2,)
    assert network.norm == pytest.approx(3)
    assert network(x) == pytest.approx(y, abs=1e-12)
