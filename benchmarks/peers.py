"""The plain recipe, celer and pyscnn. Each returns a network in normal form, so norms compare."""

import numpy as np
from scipy.optimize import linprog
from scipy.special import ndtr, ndtri

from instances import Array, Case
from varspace import Network

_SCALES = np.array([0.0, *np.geomspace(1, 300, 18), np.inf])


def activate(activation: str, z: Array) -> tuple[Array, Array]:
    """σ and its derivative."""
    if activation == "relu":
        return np.maximum(z, 0), (z > 0).astype(float)
    if activation == "tanh":
        value = np.tanh(z)
        return value, 1 - value**2
    gate = ndtr(z)
    return z * gate, gate + z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def with_ones(X: Array) -> Array:
    return np.column_stack([X, np.ones(len(X))])


def shallow(case: Case, rows: Array, scales: Array, output: Array) -> Network:
    return Network(case.activation, [rows[:, :-1]], rows[:, -1], [scales], output)


def grid(case: Case, atoms: int) -> tuple[Array, Array, Array]:
    """Rows (w, b), scales, and values on the data. Only the boundary of W×B can hold a best atom,
    so the grid covers that evenly, and ReLU's spends no atom where it vanishes on all the data."""
    design = with_ones(case.data()[0])
    if case.weights == "joint":
        rows = _sphere(case.d + 1, atoms)
        alive = (design @ rows.T > 0).any(axis=0).mean()
        rows = _sphere(case.d + 1, round(atoms / alive))
        rows = rows[(design @ rows.T > 0).any(axis=0)][:atoms]
        return rows, np.ones(len(rows)), np.maximum(design @ rows.T, 0)
    if (case.activation, case.d) != ("gelu", 1):
        raise ValueError(f"there is no grid for {case}; use ReLU with d ≥ 2, or GELU with d = 1")
    along = np.linspace(-1, 1, atoms // (4 * len(_SCALES)), endpoint=False)
    side = np.column_stack([np.ones_like(along), along])
    turned = side[:, ::-1] * [-1, 1]
    square = np.concatenate([side, turned, -side, -turned])
    z = design @ square.T
    values = [z * (ndtr(scale * z) if scale < np.inf else z > 0) for scale in _SCALES]
    return np.tile(square, (len(_SCALES), 1)), np.repeat(_SCALES, len(square)), np.hstack(values)


def _sphere(dimension: int, count: int) -> Array:
    """A Fibonacci lattice in three dimensions, and a low-discrepancy set in more."""
    if dimension == 3:
        height = 1 - (2 * np.arange(count) + 1) / count
        angle, radius = np.pi * (3 - 5**0.5) * np.arange(count), np.sqrt(1 - height**2)
        return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
    from scipy.stats import qmc

    points = ndtri(qmc.Halton(dimension, seed=0).random(count))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def least_weights(values: Array, y: Array) -> Array:
    """The v of least ℓ¹ norm with values @ v = y, by SciPy's HiGHS."""
    count = values.shape[1]
    # Presolve finds nothing to remove in a dense matrix, and would only slow this peer down.
    answer = linprog(
        np.ones(2 * count), A_eq=np.hstack([values, -values]), b_eq=y, options={"presolve": False}
    )
    if answer.x is None:
        raise ArithmeticError("HiGHS finds no weights that fit the data")
    return answer.x[:count] - answer.x[count:]


def recipe(case: Case, atoms: int) -> Network:
    """With several outputs, it is a group lasso."""
    import cvxpy

    rows, scales, values = grid(case, atoms)
    y = case.data()[1]
    output = cvxpy.Variable((len(rows), *y.shape[1:]))
    norm = cvxpy.norm1(output) if y.ndim == 1 else cvxpy.sum(cvxpy.norm(output, 2, axis=1))
    programme = cvxpy.Problem(cvxpy.Minimize(norm), [values @ output == y])
    programme.solve(solver="ECOS")
    if output.value is None:
        raise ArithmeticError(f"ECOS ends with the status {programme.status}")
    return shallow(case, rows, scales, output.value)


def highs(case: Case, atoms: int) -> Network:
    rows, scales, values = grid(case, atoms)
    return shallow(case, rows, scales, least_weights(values, case.data()[1]))


def celer(case: Case, atoms: int) -> Network:
    """A lasso on random neurons with unit w and uniform b. It divides the squares by N."""
    from celer import Lasso

    assert case.penalty is not None
    X, y = case.data()
    random = np.random.default_rng(0)
    directions = random.normal(size=(atoms, case.d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rows = np.column_stack([directions, random.uniform(-1, 1, atoms)])
    values = np.maximum(rows @ with_ones(X).T, 0).T
    output = Lasso(case.penalty / case.n, fit_intercept=False, tol=1e-5).fit(values, y).coef_
    used = output != 0
    return shallow(case, rows[used], np.ones(used.sum()), output[used])


def pyscnn(case: Case, width: int, penalty: float = 1e-5) -> Network:
    """It cannot interpolate, so a small penalty stands in. A column of ones makes its penalty the
    joint norm of (w, b)."""
    from scnn.optimize import optimize
    from scnn.regularizers import NeuronGL1

    X, y = case.data()
    model, _ = optimize(
        "relu", width, with_ones(X), y[:, None], regularizer=NeuronGL1(penalty),
        unitize_data=False, dtype="float64",
    )  # fmt: skip
    rows, output = model.get_parameters()
    sizes = np.linalg.norm(rows, axis=1)
    used = sizes > 0
    return shallow(
        case, rows[used] / sizes[used, None], np.ones(used.sum()), (output.ravel() * sizes)[used]
    )
