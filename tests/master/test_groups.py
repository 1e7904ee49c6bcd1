"""The group programme closes its own duality gap, from the numbers that it returns."""

import numpy as np
import pytest
from scipy.special import entr

from varspace import Softmax, Squared, Within
from varspace.common.clock import Clock
from varspace.master.choice import programme_for
from varspace.model.posing import pose

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (20, 2))
X[1] = X[0] + 1e-5
ATOMS = np.maximum(np.column_stack([X, np.ones(20)]) @ RANDOM.normal(size=(3, 150)), 0)


def optimum_for(y, loss):
    """Its dual must be feasible."""
    optimum = programme_for(pose(X, y, loss=loss), "auto", Clock()).solve(ATOMS, 1e-8)
    assert np.linalg.norm(ATOMS.T @ optimum.dual, axis=1).max() <= 1 + 1e-7
    return optimum, np.linalg.norm(optimum.weights, axis=1).sum()


# With 2 outputs the equations are solved in the dual, and with 12 in the atoms.
@pytest.mark.parametrize("outputs", [2, 12])
@pytest.mark.parametrize("radius", [0.0, 1e-4, 2.0])
def test_a_constraint_is_met_at_the_duals_value(radius, outputs):
    Y = np.random.default_rng(1).normal(size=(20, outputs))
    optimum, norm = optimum_for(Y, Within(radius))
    assert np.linalg.norm(ATOMS @ optimum.weights - Y) <= radius + 1e-8
    value = np.vdot(optimum.dual, Y) - radius * np.linalg.norm(optimum.dual)
    assert norm == pytest.approx(value, rel=1e-7)


@pytest.mark.parametrize("outputs", [2, 12])
@pytest.mark.parametrize("penalty", [1e-7, 0.1, 1e3])
def test_the_squared_loss_meets_the_duals_value(penalty, outputs):
    Y = np.random.default_rng(1).normal(size=(20, outputs))
    optimum, norm = optimum_for(Y, Squared(penalty))
    objective = np.square(ATOMS @ optimum.weights - Y).sum() / 2 + penalty * norm
    dual = penalty * optimum.dual
    assert objective == pytest.approx(np.vdot(dual, Y - dual / 2), rel=1e-7)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("penalty", [1e-8, 1e-4, 0.1])
def test_the_softmax_loss_meets_the_duals_entropy(penalty, classes):
    Y = np.eye(classes)[np.arange(20) % classes]
    optimum, norm = optimum_for(Y, Softmax(penalty))
    fitted = ATOMS @ optimum.weights
    leads = fitted - (fitted * Y).sum(axis=1, keepdims=True)
    objective = np.logaddexp.reduce(leads, axis=1).sum() + penalty * norm
    assert objective == pytest.approx(entr(Y - penalty * optimum.dual).sum(), rel=1e-7)


def test_many_classes_meet_the_duals_entropy_with_a_free_part():
    random = np.random.default_rng(2)
    inputs = random.uniform(-1, 1, (120, 2))
    atoms = np.maximum(np.column_stack([inputs, np.ones(120)]) @ random.normal(size=(3, 40)), 0)
    Y = np.eye(110)[np.arange(120) % 110]
    problem = pose(inputs, Y, loss=Softmax(0.05), free="constant")
    optimum = programme_for(problem, "auto", Clock()).solve(atoms, 1e-8)
    assert np.linalg.norm(atoms.T @ optimum.dual, axis=1).max() <= 1 + 1e-7
    assert optimum.dual.sum(axis=0) == pytest.approx(0, abs=1e-7)
    assert np.ptp(optimum.fitted - atoms @ optimum.weights, axis=0) == pytest.approx(0, abs=1e-9)
    losses = np.logaddexp.reduce(optimum.fitted, axis=1) - (optimum.fitted * Y).sum(axis=1)
    objective = losses.sum() + 0.05 * np.linalg.norm(optimum.weights, axis=1).sum()
    assert objective == pytest.approx(entr(Y - 0.05 * optimum.dual).sum(), rel=1e-7)
