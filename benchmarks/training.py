"""Full-batch Adam on a wide plain network, with the path norm as penalty."""

import numpy as np

from instances import Array, Case
from peers import activate, least_weights, with_ones
from varspace import Network

_RATES = (3e-2, 1e-4)  # at the first step and the last
_PENALTIES = (1e-2, 1e-4)


def adam(case: Case, width: int, steps: int, seed: int = 0, refit: bool = False) -> Network:
    """With `refit`, an LP makes the last layer interpolate with the least norm."""
    X, y = case.data()
    design, layers = with_ones(X), initial_layers(case, width, seed)
    means, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]
    schedule = zip(np.geomspace(*_RATES, steps), np.geomspace(*_PENALTIES, steps), strict=True)
    for step, (rate, penalty) in enumerate(schedule, 1):
        slopes = gradient(case, layers, design, y, penalty)
        rate *= np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for index, slope in enumerate(slopes):
            means[index] += 0.1 * (slope - means[index])
            squares[index] += 0.001 * (slope**2 - squares[index])
            # Steps that shrink with the fan-in keep a wide layer's output from jumping.
            size = rate / np.sqrt(layers[index].shape[1])
            layers[index] -= size * means[index] / (np.sqrt(squares[index]) + 1e-8)
    weights = None
    if refit:
        atoms = _forward(case, layers, design)[0][-1] / _costs(case, layers)[-2]
        weights = least_weights(atoms, y)
    return normal_form(case, layers, weights)


def initial_layers(case: Case, width: int, seed: int) -> list[Array]:
    """Each first-layer neuron bends near a data point; smooth ones start at many sharpnesses."""
    random, X = np.random.default_rng(seed), case.data()[0]
    w = random.normal(size=(width, case.d))
    if case.activation != "relu":
        w *= np.geomspace(1, 50, width)[:, None]
    centres = X[random.integers(case.n, size=width)] + random.normal(size=w.shape) / case.n
    first = np.column_stack([w, -(w * centres).sum(axis=1)])
    inner = [random.normal(size=(width, width)) / width**0.5 for _ in range(case.depth - 2)]
    return [first, *inner, random.normal(size=(1, width)) / width]


def gradient(
    case: Case, layers: list[Array], design: Array, y: Array, penalty: float
) -> list[Array]:
    """Of ½‖f(X) − y‖² + penalty · path norm."""
    inputs, derivatives = _forward(case, layers, design)
    costs = _costs(case, layers)
    error, price = inputs[-1] @ layers[-1].T - y[:, None], np.array([penalty])
    slopes = []
    for index in range(len(layers) - 1, 0, -1):
        layer = layers[index]
        slopes.append(error.T @ inputs[index] + np.sign(layer) * np.outer(price, costs[index - 1]))
        error, price = error @ layer * derivatives[index - 1], price @ np.abs(layer)
    first = error.T @ design + (price / costs[0])[:, None] * _binding(case, layers[0])
    return [first, *slopes[::-1]]


def normal_form(case: Case, layers: list[Array], output: Array | None = None) -> Network:
    """A neuron σ(z) whose input costs c equals c·σ_c(z/c)."""
    costs = _costs(case, layers)
    first = layers[0] / costs[0][:, None]
    inner = [layers[k] * costs[k - 1] / costs[k][:, None] for k in range(1, len(layers) - 1)]
    scales = [np.ones(len(cost)) if case.activation == "relu" else cost for cost in costs[:-1]]
    output = layers[-1][0] * costs[-2] if output is None else output
    return Network(case.activation, [first[:, :-1], *inner], first[:, -1], scales, output)


def _forward(case: Case, layers: list[Array], design: Array) -> tuple[list[Array], list[Array]]:
    inputs, derivatives = [design], []
    for layer in layers[:-1]:
        value, derivative = activate(case.activation, inputs[-1] @ layer.T)
        inputs.append(value)
        derivatives.append(derivative)
    return inputs, derivatives


def _binding(case: Case, rows: Array) -> Array:
    """The part of each (w, b) whose Euclidean norm is its gauge in W×B."""
    if case.weights == "joint":
        return rows
    bias_binds = np.abs(rows[:, -1]) > np.linalg.norm(rows[:, :-1], axis=1)
    return rows * (bias_binds[:, None] == (np.arange(case.d + 1) == case.d))


def _costs(case: Case, layers: list[Array]) -> list[Array]:
    """Each neuron's path norm; the last is the network's."""
    costs = [np.linalg.norm(_binding(case, layers[0]), axis=1)]
    for layer in layers[1:]:
        costs.append(np.abs(layer) @ costs[-1])
    return costs
