"""Several outputs as direct CVXPY models on exact dictionaries. Nothing here imports varspace."""

import itertools

import cvxpy as cp
import numpy as np

from oracles.brute_force import kink
from oracles.direct_models import TIGHT


def minimum(atoms, free, Y, loss=None, weights=None):
    """Under `Softmax`, Y has a 1 for each row's class."""
    weights = np.ones(len(Y)) if weights is None else np.asarray(weights, float)
    V = cp.Variable((atoms.shape[1], Y.shape[1]))
    fitted = atoms @ V
    if free.size:
        fitted = fitted + free @ cp.Variable((free.shape[1], Y.shape[1]))
    norm = cp.sum(cp.norm(V, 2, axis=1))
    residual = cp.multiply(np.sqrt(weights)[:, None], fitted - Y)
    name = type(loss).__name__
    if name == "Squared":
        problem = cp.Problem(cp.Minimize(cp.sum_squares(residual) / 2 + loss.penalty * norm))
    elif name == "Softmax":
        terms = cp.log_sum_exp(fitted, axis=1) - cp.sum(cp.multiply(Y, fitted), axis=1)
        problem = cp.Problem(cp.Minimize(weights @ terms + loss.penalty * norm))
    elif name == "Within":
        problem = cp.Problem(cp.Minimize(norm), [cp.norm(residual, "fro") <= loss.radius])
    else:
        problem = cp.Problem(cp.Minimize(norm), [fitted == Y])
    return problem.solve("CLARABEL", canon_backend="SCIPY", **TIGHT)


def cube_atoms(name, X):
    """Exact for W×B = [−1, 1]^(d + 1): the points where d + 1 faces and kinks meet."""
    design = np.column_stack([X, np.ones(len(X))])
    size = design.shape[1]
    planes = np.vstack([design, np.eye(size), -np.eye(size)])
    levels = np.append(np.zeros(len(X)), np.ones(2 * size))
    vertices = [
        np.linalg.solve(planes[rows], levels[rows])
        for rows in map(list, itertools.combinations(range(len(planes)), size))
        if abs(np.linalg.det(planes[rows])) > 1e-9 and levels[rows].any()
    ]
    inside = [theta for theta in vertices if np.abs(theta).max() <= 1 + 1e-12]
    return kink(name, design @ np.transpose(inside))


def ramp_atoms(x):
    """Exact for ReLU at depth 3 and beyond, with |x| < 1 and W = B = [−1, 1]."""
    atoms = []
    for points in (x, -x):
        atoms.append(1 + points)
        for z, t in itertools.combinations(np.sort(points), 2):
            atoms.append(np.maximum(points - z, 0) - (1 + z) / (1 + t) * np.maximum(points - t, 0))
    return np.transpose(atoms)
