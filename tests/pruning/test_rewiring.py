"""Deep widths must not count the mirror images and near copies that search happens to leave."""

import numpy as np
import pytest

import varspace
from planted import relu, scattered
from varspace.common.clock import Clock
from varspace.descent.cost import Target
from varspace.descent.soft import SoftNetwork
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose
from varspace.pruning.inner import InnerLayer
from varspace.pruning.mirrors import with_whole_neurons
from varspace.pruning.remove import without_copies
from varspace.pruning.rewiring import rewired

X = scattered(40, 2)


def network_of(first, later, output, **options):
    problem = pose(X, X[:, 0], depth=2 + len(later), **options)
    neurons = Neurons.shallow(np.array(first))
    for rows in later:
        neurons = neurons.topped(np.array(rows))
    return SoftNetwork.of(problem, neurons, np.array(output), np.ones(problem.free_basis.shape[1]))


@pytest.mark.parametrize("options", [{}, {"activation": "leaky_relu"}, {"free": "affine"}])
@pytest.mark.parametrize("above", [[], [[[0.7, -0.3], [-0.1, 0.9]]]])
def test_two_receivers_come_to_share_the_neurons_of_one(options, above):
    """With x = (x)₊ − (−x)₊, turning three neurons whose rows sum to 0 changes no input."""
    angles = 2 * np.pi * np.arange(3) / 3
    star = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(3)])
    rows = [[0.2, 0.2, 0.2, 0, 0, 0, -0.4, 0], [0, 0, 0, 0.2, 0.2, 0.2, 0, -0.4]]
    tilted = [[0.6, 0.8, 0.3], [-0.8, 0.6, 0.3]]
    network = network_of([*star, *-star, *tilted], [rows, *above], [1.0, -2.0], **options)
    fewer = rewired(network, 0, 0.0, Clock())
    assert fewer.neurons.widths[0] == 5
    assert fewer.fitted == pytest.approx(network.fitted, abs=1e-10)
    assert fewer.norm <= network.norm * (1 + 1e-10)


@pytest.mark.parametrize(("room", "width"), [(0.0, 4), (1e-3, 3)])
def test_a_neuron_between_two_others_goes_only_if_there_is_room(room, width):
    """A mix of the two has its values, at 1/cos(0.02) times its norm. Each has a receiver of its
    own, so they stay."""
    fan = [[np.cos(angle), np.sin(angle), 1.9 * np.cos(angle)] for angle in (-0.02, 0.02)]
    first = [*fan, [1, 0, 1.9], [0, 1, 0.5]]
    rows = [[0.2, 0, 0, -0.8], [0, -0.3, 0, 0.7], [0, 0, 0.05, -0.95]]
    network = network_of(first, [rows], [1.0, 1.0, -1.0], bias=(-2, 2))
    fewer = rewired(network, 0, room, Clock())
    assert fewer.neurons.widths[0] == width
    assert fewer.fitted == pytest.approx(network.fitted, abs=1e-10)
    assert fewer.norm <= network.norm * (1 + room + 1e-10)


def test_neurons_merge_if_they_differ_only_where_their_receiver_is_off():
    """The first two bend at x₁ = 0.5 and 0.9, and the receiver is off beyond x₁ = 0."""
    first = [[1, 0, -0.5], [1, 0, -0.9], [0, -1, 0.2], [0, -1, 0.6], [0, 0, 1], [1, 0, 1]]
    network = network_of(first, [[[0.05, 0.05, 0.05, 0.05, 0.3, -0.5]]], [1.0])
    layer = InnerLayer(network.problem, network.neurons, 0, Clock())
    assert not list(layer.merged_exactly())
    (merged,) = layer.merged_where_seen()
    assert merged.widths[0] < 6
    assert merged.values(network.problem.sigma, network.problem.design)[:, 0] == pytest.approx(
        network.fitted, abs=1e-14
    )


def test_a_neuron_that_only_repairs_another_goes_from_a_planted_network():
    points = scattered(150, 2)
    true = np.array([[0.6, 0.8, 0.1], [-0.8, 0.6, 0.3], [0, 0, 1]])
    y = relu(relu(points @ true[:, :2].T + true[:, 2]) @ [-1, -1, 1])
    problem = pose(points, y, depth=3)
    first = np.vstack([true, true[0] + [0, 0, 0.05]])
    neurons = Neurons.shallow(first).topped(np.array([[-0.99, -1, 1, -0.01]]) / 3)
    network = SoftNetwork.of(problem, neurons, np.array([3.0]), np.zeros(0))
    fewer = list(without_copies(network, Target(y, y), Clock()))[-1]
    assert fewer.neurons.widths == (3, 1)
    assert fewer.fitted == pytest.approx(y, abs=1e-12)
    assert fewer.norm == pytest.approx(3)


def test_split_neurons_are_joined_and_face_the_way_that_keeps_the_next_input():
    """The first two rows sum to a multiple of the third, so all three can give a share to their
    mirror images."""
    true = np.array([[0.6, 0.8, 0.1], [0.6, -0.8, 0.2], [-1, 0, -0.25], [0, 1, 0.5]])
    weights = np.array([1, 1, 1.2, -2]) / 5.2
    whole = network_of(true, [[weights]], [1.0])
    shares = [*(0.3 * weights[:3]), weights[3], *(0.7 * weights[:3])]
    split = network_of([*true, *-true[:3]], [[shares]], [1.0])
    joined = with_whole_neurons(split)
    assert joined.neurons.widths == (4, 1)
    assert joined.fitted == pytest.approx(whole.fitted, abs=1e-14)


@pytest.mark.slow
def test_seeds_agree_on_the_norm_and_the_widths_at_depth_three():
    X = scattered(30, 2)
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    fits = [varspace.solve(X, y, depth=3, proof="none", seed=seed) for seed in range(3)]
    sizes = [sum(fit.widths) for fit in fits]
    assert max(sizes) <= min(1.1 * min(sizes), 63)
    assert max(fit.norm for fit in fits) <= (1 + 1e-5) * min(fit.norm for fit in fits)


def test_a_constant_replaces_the_affine_neurons_that_add_up_to_it():
    first = [[1, 0, 0], [0, 1, 0], [0.6, 0.3, 1], [-0.6, -0.3, 1]]
    network = network_of(first, [[[-0.3, -0.3, 0.2, 0.2]]], [1.0])
    fewer = rewired(network, 0, 0.0, Clock())
    assert fewer.neurons.widths == (3, 1)
    assert fewer.fitted == pytest.approx(network.fitted, abs=1e-10)
