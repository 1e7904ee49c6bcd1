"""Each loss as a direct CVXPY model on a given dictionary."""

import cvxpy as cp
import numpy as np

from oracles.brute_force import kink

TERMS = {
    "Squared": lambda y, f: cp.square(f - y) / 2,
    "Absolute": lambda y, f: cp.abs(f - y),
    "Hinge": lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    "Logistic": lambda y, f: cp.logistic(-cp.multiply(y, f)),
}
TIGHT = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def free_columns(x, free):
    named = [None, "constant", "affine"]
    return np.vander(x, named.index(free) if free in named else free.degree + 1)


def model(fitted, norm, y, loss, weights=None):
    """The objective and the constraints."""
    name, weights = type(loss).__name__, np.ones(len(y)) if weights is None else np.array(weights)
    if name in TERMS:
        return weights @ TERMS[name](y, fitted) + loss.penalty * norm, []
    if name == "Margin":
        return norm, [cp.multiply(y, fitted) >= 1]
    if loss is None or not loss.radius:
        return norm, [fitted == y]
    scaled = cp.multiply(weights ** (1 / loss.ord), fitted - y)
    return norm, [cp.norm(scaled, loss.ord) <= loss.radius]


def minimum(atoms, free, y, loss, weights=None):
    v = cp.Variable(atoms.shape[1])
    fitted = atoms @ v + (free @ cp.Variable(free.shape[1]) if free.size else 0)
    cost, rules = model(fitted, cp.norm1(v), y, loss, weights)
    return cp.Problem(cp.Minimize(cost), rules).solve("CLARABEL", **TIGHT)


def value_range(fit, point):
    """Of f(point) over the ReLU networks of one input within 1e-9 of the fit's objective."""
    x, options = np.append(fit.X, point), fit.options
    knots = np.union1d(x, np.linspace(-1, 1, 21))
    atoms = np.hstack([kink("relu", side * (x[:, None] - knots)) for side in (1, -1)])
    free = free_columns(x, options["free"])
    # Without bounds, CVXPY derives NaN for those of abs and pos.
    v, c = (cp.Variable(part.shape[1], bounds=[-1e4, 1e4]) for part in (atoms, free))
    f = atoms @ v + free @ c
    cost, rules = model(f[:-1], cp.norm1(v), fit.y, options["loss"], options.get("sample_weight"))
    rules.append(cost <= fit.objective * (1 + 1e-9))
    problems = (cp.Problem(end(f[-1]), rules) for end in (cp.Minimize, cp.Maximize))
    return [problem.solve("SCIPY") for problem in problems]
