"""Importing a plain network: the same function, in normal form, with true bounds."""

import itertools

import numpy as np
import pytest
from scipy.special import expit

from trained_networks import CLASSES, random_network
from varspace import ACTIVATIONS, Activation, Ball, InputError
from varspace.theory import import_network

USUAL = {"sigmoid": expit, "softplus": lambda z: np.logaddexp(0, z)}
EVERY = [
    *map(Activation, ACTIVATIONS),
    Activation("relu_power", m=3),
    Activation("hardtanh", lambda t: np.clip(t, -1, 1)),
]


def forward(matrices, biases, sigma, X):
    for matrix, bias in zip(matrices[:-1], biases, strict=False):
        X = sigma(X @ matrix.T + bias)
    return (X @ matrices[-1].T + biases[-1])[:, 0]


def gauges(network, trained):
    w, b, ball = network.weights[0], network.bias, trained.weights
    if ball.kind == "joint":
        return np.linalg.norm(np.column_stack([w, b]), axis=1) / ball.radius
    sizes = np.linalg.norm(w, {"l1": 1, "l2": 2, "linf": np.inf}[ball.kind], axis=1)
    return np.max([sizes / ball.radius, b / trained.bias[0], b / trained.bias[1]], axis=0)


def assert_bounds_hold(trained):
    bounds = [cost.bound for cost in trained.costs.values() if cost.bound is not None]
    assert trained.path_norm <= min(trained.product_norm, *bounds) * (1 + 1e-12)


@pytest.mark.parametrize("activation", EVERY, ids=str)
def test_random_networks_keep_their_function_in_normal_form_under_every_bound(activation):
    rng = np.random.default_rng(0)
    for depth, options, free in itertools.product((2, 3, 4), CLASSES, (None, "constant")):
        matrices, biases = random_network(rng, depth)
        trained = import_network(matrices, biases, activation=activation, free=free, **options)
        X, network = rng.normal(size=(20, 3)), trained.network
        expected = forward(matrices, biases, USUAL.get(activation.name, activation), X)
        np.testing.assert_allclose(network(X), expected, rtol=1e-11, atol=1e-13)
        assert free or network.intercept == 0
        assert gauges(network, trained).max() <= 1 + 1e-15
        assert all(np.abs(w).sum(axis=1).max() <= 1 + 1e-15 for w in network.weights[1:])
        assert_bounds_hold(trained)


@pytest.mark.parametrize(("name", "lipschitz"), [("relu", 1), ("gelu", 1.129), ("sigmoid", 0.25)])
def test_path_norm_is_above_the_slope_lower_bound(name, lipschitz):
    rng = np.random.default_rng(1)
    for depth in (2, 3, 4) * 10:
        trained = import_network(*random_network(rng, depth, d=1), activation=name)
        x = np.linspace(-3, 3, 200)
        slope = np.abs(np.diff(trained.network(x)) / np.diff(x)).max()
        assert slope / lipschitz ** (depth - 1) <= trained.path_norm * (1 + 1e-9)


def test_figures_of_a_network_worked_by_hand():
    matrices = [[[3, 4], [0, 1]], [[1, -2], [0, 3]], [2, -1]]
    trained = import_network(matrices, [[0, -2], None, None], activation="relu")
    assert (trained.path_norm, trained.product_norm, trained.constant_neurons) == (24, 45, 0)
    bartolucci, blocks = 2 + 6 + (5**0.5 + 3) + 3, (5 + 5**0.5) + (2 * 5**0.5 + 3)
    expected = {
        "squares": (49, (49 / 3) ** 1.5),
        "bartolucci": (bartolucci, (bartolucci / 3) ** 3),
        "parhi_nowak": (blocks, (blocks / 2) ** 2),
        "shenouda": (blocks, (blocks / 2) ** 2),
    }
    for name, cost in trained.costs.items():
        assert (cost.value, cost.bound) == pytest.approx(expected.pop(name), rel=1e-14)
    assert not expected


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_a_balanced_chain_attains_every_bound(depth):
    trained = import_network([[[1.0]]] * depth, activation="relu", weights=Ball("l2", 0.5))
    assert [c.bound for c in trained.costs.values()] == pytest.approx([2] * 4, rel=1e-14)
    assert trained.path_norm == 2


def test_powers_attain_two_bounds_and_escape_the_other_two():
    squared = import_network([[[2**0.5]], [1]], activation="relu_power")
    assert squared.costs["squares"].bound == pytest.approx(squared.path_norm, rel=1e-14)
    rows = import_network([[[2]], [1]], activation="relu_power")
    assert rows.costs["bartolucci"].bound == pytest.approx(rows.path_norm, rel=1e-14)
    lopsided = import_network([[[1e3]], [1e-3]], activation="relu_power")
    assert (lopsided.path_norm, lopsided.costs["shenouda"].value) == pytest.approx((1e3, 1))
    assert lopsided.costs["shenouda"].bound is lopsided.costs["parhi_nowak"].bound is None
    assert "no bound follows" in str(lopsided)


def test_constant_neurons_count_in_every_norm_and_the_report_says_so():
    carried = import_network([[[1]], [[2]], [3]], [None, [-4], 5], activation="relu")
    explicit = import_network(
        [[[1], [0]], [[2, -4], [0, 1]], [3, 5]], [[0, 1], None, None], activation="relu"
    )
    assert carried.path_norm == explicit.path_norm == 23
    assert (carried.product_norm, carried.costs) == (explicit.product_norm, explicit.costs)
    assert (carried.widths, carried.network.widths, carried.constant_neurons) == ((1, 1), (2, 2), 2)
    assert "constant neurons" in str(carried)
    assert "constant neurons" not in str(explicit)
    assert {figure.kind for figure in carried.figures} == {"exact", "proven bound"}


def test_a_free_output_bias_is_not_counted():
    trained = import_network([[[1]], [3]], [None, 5], activation="sigmoid", free="constant")
    assert (trained.path_norm, trained.network.intercept) == (3, 6.5)
    assert "output bias 6.5 is free" in str(trained)


def test_centred_activations_need_no_constant_neuron():
    trained = import_network([[[2]], [3]], activation="sigmoid", centred=True)
    assert trained.constant_neurons == 0
    assert trained.network([1.0]) == pytest.approx(3 * (expit(2) - 0.5))


def test_bottlenecks_separate_the_two_block_costs():
    rng = np.random.default_rng(2)
    for _ in range(30):
        first, v, u, output = (rng.normal(size=s) for s in ((4, 3), (2, 4), (5, 2), (1, 5)))
        biases, X = [rng.normal(size=k) for k in (4, 5, 1)], rng.normal(size=(9, 3))
        trained = import_network([first, u, output], biases, activation="tanh", inner=[v])
        expected = forward([first, u @ v, output], biases, np.tanh, X)
        np.testing.assert_allclose(trained.network(X), expected, atol=1e-13)
        assert trained.costs["shenouda"].value < trained.costs["parhi_nowak"].value
        assert_bounds_hold(trained)
    small = import_network([[[2]], [[1, 0]], [1]], activation="relu", inner=[[[3], [4]]])
    assert (small.costs["parhi_nowak"].value, small.costs["shenouda"].value) == (15, 11)


def test_tiny_rows_keep_their_cost():
    trained = import_network([[[3e-190, 4e-190]], [[1e100]], [1e90]], activation="relu")
    assert trained.path_norm == pytest.approx(5)
    assert trained.network([[1, 1]]) == pytest.approx(7)


def test_a_zero_network_has_zero_norms():
    trained = import_network([np.zeros((2, 2)), np.zeros(2)], activation="gelu")
    assert {figure.value for figure in trained.figures} == {0}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[[1]]],), {}, "at least two"),
        (({"W1": 1},), {}, "lacks W1 or W2"),
        ((1,), {}, "pass a list"),
        (([[[1]], [1]],), {"activation": None}, "which σ"),
        (([[[1, 2]], [1, 2]],), {}, "W2 has shape.*transposing"),
        (([[[1]], np.ones((1001, 1))],), {}, "1,001 outputs.*limits"),
        (([[[np.nan]], [1]],), {}, "W1 has NaN"),
        (([[[1e200]], [1]],), {}, "past the limit"),
        (([[[1e100]]] * 5,), {}, "overflows at layer 4"),
        (([[[1]], [1]], [[1]]), {}, "list of length 2"),
        (([[[1]], [1]], [[1, 2], None]), {}, "b1 has shape"),
        (([[[1]], [1]], [[-1], None]), {"bias": (0, 1)}, "row 0; widen bias"),
        (([[[1]], [1]], [None, 1]), {"bias": (0, 0)}, "no constant neuron"),
        (([[[1]], [1]], [None, 1]), {"bias": (-1, 0)}, "no constant neuron"),
        (([[[1]], [1]],), {"bias": "cover"}, "pass a pair"),
        (([[[1]], [1]],), {"free": "cubic"}, "free must be"),
        (([[[1]]] * 3,), {"inner": [[[1, 2]]]}, "V1 has shape"),
        (("model.npz", [None]), {}, "leave out biases"),
    ],
)
def test_bad_networks_are_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        import_network(*arguments, **{"activation": "relu"} | options)
