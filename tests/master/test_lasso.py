"""The active-set method, against its optimality conditions and a conic solver."""

import cvxpy as cp
import numpy as np
import pytest

from varspace import Squared, Within
from varspace.common.clock import Clock
from varspace.master.lasso import Lasso
from varspace.model.posing import pose

NONE = np.zeros(0, np.intp)


def instance(seed, rows=40, count=60):
    """ReLU atoms, of which some repeat, vanish or are sums of others."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, 2))
    atoms = np.maximum(X @ random.normal(size=(2, count)) + random.uniform(-1, 1, count), 0)
    atoms = np.column_stack([atoms, atoms[:, :3], atoms[:, 3] + atoms[:, 4], np.zeros(rows)])
    y = np.sin(3 * X[:, 0]) + 0.1 * random.normal(size=rows)
    return X, y, atoms, random.uniform(0.5, 2, rows)


def fitted_by_lasso(problem, atoms, lasso=None, kept=NONE):
    lasso = lasso or Lasso(len(atoms), Clock())
    model = problem.misfit.least_squares(problem.y)
    return lasso.solve(atoms, kept, model, problem.free_basis, 1e-8)


@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("seed", range(3))
def test_a_penalty_gives_the_minimum_of_a_conic_solver(seed, free):
    X, y, atoms, weights = instance(seed)
    problem = pose(X, y, loss=Squared(0.05), free=free, sample_weight=weights)
    fit = fitted_by_lasso(problem, atoms)

    v = cp.Variable(atoms.shape[1])
    residual = y - atoms @ v - (X @ cp.Variable(2) + cp.Variable() if free else 0)
    cost = weights @ cp.square(residual) / 2 + 0.05 * cp.norm1(v)
    minimum = cp.Problem(cp.Minimize(cost)).solve("CLARABEL")
    ours = 0.05 * (fit.residual @ fit.residual / (2 * fit.multiplier) + np.abs(fit.weights).sum())
    assert ours == pytest.approx(minimum, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_radius_gives_the_minimum_of_a_conic_solver(seed):
    X, y, atoms, _ = instance(seed)
    fit = fitted_by_lasso(pose(X, y, loss=Within(1.0)), atoms)

    v = cp.Variable(atoms.shape[1])
    programme = cp.Problem(cp.Minimize(cp.norm1(v)), [cp.norm2(y - atoms @ v) <= 1])
    assert np.abs(fit.weights).sum() == pytest.approx(programme.solve("CLARABEL"), rel=1e-6)
    assert np.linalg.norm(y - atoms @ fit.weights) == pytest.approx(1.0, rel=1e-8)


def test_an_exchange_of_atoms_gives_the_fit_of_a_fresh_start():
    X, y, atoms, _ = instance(0)
    problem = pose(X, y, loss=Squared(0.05))
    lasso = Lasso(len(y), Clock())
    fitted_by_lasso(problem, atoms[:, :30], lasso)
    kept = np.arange(0, 30, 2)
    exchanged = np.hstack([atoms[:, kept], atoms[:, 30:]])
    warm = fitted_by_lasso(problem, exchanged, lasso, kept)
    assert warm.residual == pytest.approx(fitted_by_lasso(problem, exchanged).residual, abs=1e-8)
    assert np.count_nonzero(warm.weights) <= len(y)
