"""Networks with several outputs go out as plain weights, and come back with their norms."""

import numpy as np
import pytest
from scipy.special import expit

import varspace
from varspace import InputError, Network, theory
from varspace.export import to_plain, to_torch

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (12, 2))
OUTPUT = RANDOM.normal(size=(3, 4))
QUADRATIC = {
    "shift": [0.5, -1],
    "scale": [2, 3],
    "exponents": [[0, 0], [1, 1]],
    "coefficients": RANDOM.normal(size=(2, 4)),
}
FREE_PARTS = [
    {},
    {"intercept": [1, 2, 3, 4], "linear": RANDOM.normal(size=(2, 4))},
    {"polynomial": QUADRATIC},
]


def network(width=3, **options):
    first = np.array([[0.6, 0.8], [-1, 0], [0, 1]])[:width]
    later = np.array([[0.5, 0.25, -0.25], [0, -1, 0], [0.5, 0, 0.5]])[:width, :width]
    scales = [np.array([0, 2, np.inf])[:width]] * 2
    return Network("gelu", [first, later], np.full(width, 0.3), scales, OUTPUT[:width], **options)


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("free", FREE_PARTS)
def test_plain_weights_keep_the_values_and_come_back(free, width):
    rescaled = network(width, input_shift=[1, -2], input_scale=[2, 0.5], **free)
    plain = to_plain(rescaled)
    assert plain.weights[-1].shape == (4, width)
    assert plain(X) == pytest.approx(rescaled(X))
    assert theory.import_network(plain).network(X) == pytest.approx(rescaled(X))
    original = network(width, **free)
    assert theory.import_network(to_plain(original)).path_norm == pytest.approx(original.norm)


@pytest.mark.parametrize("where", [{"box": (-1, 1)}, {"points": X}])
def test_the_error_bounds_the_length_of_the_change(where):
    plain = to_plain(network(), error=1e-3, **where)
    change = np.linalg.norm(plain(X) - network()(X), axis=1).max()
    assert 0 < change <= plain.error * (1 + 1e-12) <= 1e-3


@pytest.mark.parametrize("free", FREE_PARTS)
def test_a_module_keeps_the_values_and_comes_back(free):
    torch = pytest.importorskip("torch")
    original = network(**free)
    module = to_torch(original)
    assert module(torch.tensor(X)).detach().numpy() == pytest.approx(original(X))
    assert theory.import_network(module).network(X) == pytest.approx(original(X))


@pytest.mark.parametrize("free", [None, "constant"])
@pytest.mark.parametrize("seed", range(5))
def test_an_import_keeps_the_values_and_every_bound_is_above_the_path_norm(seed, free):
    random = np.random.default_rng(seed)
    matrices = [random.normal(size=shape) for shape in ((4, 2), (5, 4), (3, 5))]
    biases = [random.normal(size=len(matrix)) for matrix in matrices]
    trained = theory.import_network(matrices, biases, activation="sigmoid", free=free)
    hidden = X
    for matrix, bias in zip(matrices[:-1], biases, strict=False):
        hidden = expit(hidden @ matrix.T + bias)
    assert trained.network(X) == pytest.approx(hidden @ matrices[-1].T + biases[-1])
    assert trained.path_norm <= trained.product_norm
    assert all(trained.path_norm <= cost.bound for cost in trained.costs.values())
    assert "3 outputs" in repr(trained)


def test_the_norms_of_one_shared_neuron():
    trained = theory.import_network([[[5]], [[3], [-4]]], activation="relu")
    assert trained.path_norm == trained.product_norm == 25
    costs = {name: cost.value for name, cost in trained.costs.items()}
    expected = {"squares": 50, "bartolucci": 10, "parhi_nowak": 35, "shenouda": 25}
    assert costs == pytest.approx(expected)


def test_separate_neurons_are_further_from_the_minimum_than_a_shared_one():
    trained = theory.import_network([[[1], [1]], [[3, 0], [0, 4]]], activation="relu", bias=(0, 0))
    result = theory.compare_with_minimum(trained, [-1, 0.5, 1])
    assert result.excess == pytest.approx((7 / 5, 7 / 5))
    assert result.compression_error < 1e-9
    labelled = theory.compare_with_minimum(trained, [-1, 1], ["a", "b"], loss=varspace.Softmax(0.1))
    assert labelled.objective == pytest.approx(np.log(2) + np.log1p(np.exp(-1)) + 0.7)
    assert labelled.excess[0] > 1
    with pytest.raises(InputError, match=r"has 2 output\(s\), but y asks for 1"):
        theory.compare_with_minimum(trained, [-1, 1], [0, 1])


def test_the_generalisation_bound_refuses_several_outputs():
    trained = theory.import_network([[[1]], [[3], [4]]], activation="relu")
    with pytest.raises(InputError, match="one output, but this network has 2"):
        theory.generalisation_bound(trained, [0, 1], delta=0.1, input_radius=1)
