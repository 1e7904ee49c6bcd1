"""Minima and values by brute force. Nothing here imports varspace."""

import itertools

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

LEFT_SLOPES = {"relu": 0.0, "leaky_relu": 0.01, "abs": -1.0}


def kink(name, t):
    return np.where(t > 0, t, LEFT_SLOPES[name] * t)


def least_l1(atoms, y):
    result = linprog(np.ones(2 * atoms.shape[1]), A_eq=np.hstack([atoms, -atoms]), b_eq=y)
    assert result.status == 0
    return result.fun


def line_atoms(name, x):
    """The exact dictionary for |x| ≤ 1 and W = B = [−1, 1]."""
    rows = [(w, b) for w in (1, -1) for b in (1, -1, *(-w * x))]
    return np.column_stack([kink(name, w * x + b) for w, b in rows])


def gauge(weights, bias, theta):
    if weights == "joint":
        return cp.norm(theta, 2, axis=0)
    size = cp.norm(theta[:-1], {"l1": 1, "l2": 2, "linf": "inf"}[weights], axis=0)
    return cp.maximum(size, theta[-1] / bias[1], theta[-1] / bias[0])


def shallow_minimum(name, X, y, weights, bias=(-1, 1)):
    """One cone programme with a neuron of each sign for each of the 2^N sign patterns."""
    design = np.column_stack([X, np.ones(len(y))])
    signs = np.array(list(itertools.product((1.0, -1.0), repeat=len(y)))).T
    slopes = np.where(signs > 0, 1.0, LEFT_SLOPES[name])
    up, down = (cp.Variable((design.shape[1], signs.shape[1])) for _ in range(2))
    rules = [cp.multiply(signs, design @ theta) >= 0 for theta in (up, down)]
    rules.append(cp.sum(cp.multiply(slopes, design @ (up - down)), axis=1) == y)
    cost = sum(cp.sum(gauge(weights, bias, theta)) for theta in (up, down))
    return cp.Problem(cp.Minimize(cost), rules).solve(solver="CLARABEL")


def cube_atoms(name, X):
    """The exact dictionary for W×B = [−1, 1]^(d + 1): every point where d + 1 planes meet."""
    design = np.column_stack([X, np.ones(len(X))])
    size = design.shape[1]
    normals = np.vstack([design, np.eye(size), np.eye(size)])
    offsets = np.concatenate([np.zeros(len(X)), np.ones(size), -np.ones(size)])
    meetings = np.array(list(itertools.combinations(range(len(normals)), size)))
    meetings = meetings[np.abs(np.linalg.det(normals[meetings])) > 1e-9]
    points = np.linalg.solve(normals[meetings], offsets[meetings][..., None])[..., 0]
    return kink(name, design @ points[np.abs(points).max(axis=1) < 1 + 1e-9].T)


def depth_three_minimum(name, x, y):
    """One LP with a second-layer neuron of each sign for each of the 2^N sign patterns."""
    atoms = line_atoms(name, x) if np.ndim(x) == 1 else cube_atoms(name, x)
    signs = np.array(list(itertools.product((1.0, -1.0), repeat=len(y)))).T
    slopes = np.where(signs > 0, 1.0, LEFT_SLOPES[name])
    up, down = (cp.Variable((atoms.shape[1], signs.shape[1])) for _ in range(2))
    rules = [cp.multiply(signs, atoms @ mix) >= 0 for mix in (up, down)]
    rules.append(cp.sum(cp.multiply(slopes, atoms @ (up - down)), axis=1) == y)
    return cp.Problem(cp.Minimize(cp.sum(cp.abs(up)) + cp.sum(cp.abs(down))), rules).solve(
        "CLARABEL"
    )


def _deep_ball(x, depth, radius, bias):
    x, (low, high) = np.asarray(x, float), bias
    theta = [(w, b) for w in (radius, -radius) for b in (low, high, *(-w * x)) if low <= b <= high]
    theta += [(-b / t, b) for b in (low, high) for t in x if t and abs(b / t) <= radius]
    atoms = np.column_stack([np.maximum(w * x + b, 0) for w, b in theta])
    return _ball_above(atoms, depth)


def _ball_above(atoms, depth, left=0.0):
    """Values and cost of a mixture of deep atoms, over unknowns ≥ 0 with rules·unknowns ≤ 0.

    Each layer has two neurons, of either sign, for each of the 2^N patterns of active points.
    """
    values, rules = np.hstack([atoms, -atoms]), sparse.csr_array((0, 2 * atoms.shape[1]))
    for _ in range(depth - 2):
        patterns = np.array(list(itertools.product((1.0, 0.0), repeat=len(atoms))))[:, :, None]
        patterns = patterns if left else patterns[:-1]  # ReLU is 0 if no point is active
        blocks = [sparse.vstack([rules, (1 - 2 * active) * values]) for active in patterns]
        outputs = np.hstack(list(np.where(patterns, 1.0, left) * values))
        values, rules = np.hstack([outputs, -outputs]), sparse.block_diag(2 * blocks)
    return values, rules


def deep_minimum(x, y, depth, radius=1.0, bias=(-1, 1)):
    values, rules = _deep_ball(x, depth, radius, bias)
    return linprog(np.ones(values.shape[1]), rules, np.zeros(rules.shape[0]), values, y).fun


def deep_minimum_on_a_cube(X, y, depth, name="relu"):
    """For W×B = [−1, 1]^(d + 1). The data's kinks cut that cube into cells, and the
    first layer needs only their vertices."""
    design = np.column_stack([X, np.ones(len(y))])
    size = design.shape[1]
    normals = np.vstack([design, np.eye(size), -np.eye(size)])
    offsets = np.append(np.zeros(len(y)), np.ones(2 * size))
    meetings = np.array(list(itertools.combinations(range(len(normals)), size)))
    meetings = meetings[np.abs(np.linalg.det(normals[meetings])) > 1e-9]
    vertices = np.linalg.solve(normals[meetings], offsets[meetings, None])[:, :, 0]
    vertices = vertices[np.abs(vertices).max(axis=1) <= 1 + 1e-12]
    atoms = np.unique(kink(name, design @ vertices.T), axis=1)
    values, rules = _ball_above(atoms, depth, LEFT_SLOPES[name])
    return linprog(np.ones(values.shape[1]), rules, np.zeros(rules.shape[0]), values, y).fun


def range_of_deep_minimisers(x, y, point):
    values, rules = _deep_ball([*x, point], 3, 1.0, (-1, 1))
    limits = np.append(np.zeros(rules.shape[0]), deep_minimum(x, y, 3) * (1 + 1e-9))
    rules = sparse.vstack([rules, np.ones((1, values.shape[1]))])
    return [s * linprog(s * values[-1], rules, limits, values[:-1], y).fun for s in (1, -1)]


def evaluate(network, X):
    """A network's values from its public arrays alone."""
    inputs = (np.reshape(X, (len(X), -1)) - network.input_shift) / network.input_scale
    hidden = network.activation(inputs @ network.weights[0].T + network.bias, network.scales[0])
    for weights, scales in zip(network.weights[1:], network.scales[1:], strict=True):
        hidden = network.activation(hidden @ weights.T, scales)
    return hidden @ network.output + inputs @ network.linear + network.intercept


def assert_sound(fit, order=2):
    """Normal form for the unit ball of this order and B = [−1, 1], interpolation and widths."""
    network, n = fit.network, len(fit.y)
    assert np.abs(evaluate(network, fit.X) - fit.y).max() <= 1e-8 * np.abs(fit.y).max()
    assert (np.linalg.norm(network.weights[0], order, axis=1) <= 1 + 1e-12).all()
    assert (np.abs(network.bias) <= 1 + 1e-12).all()
    for weights in network.weights[1:]:
        assert (np.abs(weights).sum(axis=1) <= 1 + 1e-12).all()
        assert ((weights != 0).sum(axis=1) <= n).all()
        assert weights.any(axis=0).all(), "a dead neuron"
    assert all(k <= n ** (len(fit.widths) - layer) for layer, k in enumerate(fit.widths))
    assert fit.norm == np.abs(network.output).sum()
    # fit.lower_bound is capped at the norm, so weak duality is checked on the certificate itself.
    dual, height = fit._certificate.dual, fit._certificate.height
    assert 0 <= fit.lower_bound * height <= (dual @ fit.y) * (1 + 1e-12)
    owed = dual @ (fit.y - evaluate(network, fit.X)) + 1e-14 * np.abs(dual) @ np.abs(fit.y)
    assert dual @ fit.y <= height * fit.norm * (1 + 1e-12) + owed
