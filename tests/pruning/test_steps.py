"""The steps whose cost must follow the width, against the same steps on all rows."""

import numpy as np
import pytest

import varspace
from varspace.common.clock import Clock
from varspace.descent.equations import Equations
from varspace.master.choice import programme_for
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose
from varspace.pruning.active import active_rows
from varspace.pruning.polish import _least_step
from varspace.pruning.refit import System
from varspace.pruning.vertex import Vertex


@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("is_near", [True, False], ids=["near", "far"])
@pytest.mark.parametrize(
    "loss",
    [
        varspace.Margin(),
        varspace.Hinge(0.5),
        varspace.Absolute(0.5),
        varspace.Within(0.2, np.inf),
        varspace.Within(25.0, 1),
    ],
    ids=str,
)
def test_a_working_set_finds_the_vertex_of_all_rows(loss, is_near, free):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (400, 2))
    atoms = random.normal(size=(400, 6))
    y = atoms @ random.normal(size=6)
    y = np.sign(y) if loss.takes_labels else y + random.uniform(-0.1, 0.1, 400)
    takes_weights = loss not in (varspace.Margin(), varspace.Within(0.2, np.inf))
    weights = random.uniform(0.5, 1.5, 400) if takes_weights else None
    problem = pose(X, y, loss=loss, free=free, sample_weight=weights)
    whole = programme_for(problem, "highs", Clock()).solve(atoms, 1e-9)
    vertex = Vertex(problem, atoms @ whole.weights * is_near, Clock()).solve(atoms, 1e-9)
    assert vertex.objective == pytest.approx(whole.objective, rel=1e-8)
    assert vertex.weights == pytest.approx(whole.weights, abs=1e-7)
    assert vertex.fitted == pytest.approx(whole.fitted, abs=1e-7)
    assert vertex.dual == pytest.approx(whole.dual, abs=1e-7)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30), (5, 0)])
def test_the_penalised_step_agrees_with_a_dense_solve(shape):
    random = np.random.default_rng(0)
    matrix = random.normal(size=shape)
    missing = random.normal(size=shape[0])
    step, change = _least_step(matrix, missing, 0.3, 1e-8)
    assert change == pytest.approx(
        np.linalg.solve(matrix @ matrix.T + 0.3 * np.eye(shape[0]), missing)
    )
    assert step == pytest.approx(change @ matrix)


def test_the_stiffness_of_many_rows_agrees_with_a_dense_inverse():
    random = np.random.default_rng(0)
    jacobian = random.normal(size=(40, 3))
    softness = random.uniform(0.1, 1, 40)
    rows = jacobian / np.sqrt(softness)[:, None]
    stiffness = Equations(np.eye(2)[None], np.ones(1), rows, softness).stiffness()
    dense = np.linalg.inv(np.diag(softness) + jacobian @ jacobian.T)
    assert stiffness(np.eye(40)) == pytest.approx(dense)


def test_margins_are_met_when_no_time_is_left_for_a_vertex():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(50, 6))
    loose = random.normal(size=6)
    y = np.sign(atoms @ loose)
    problem = pose(random.uniform(-1, 1, (50, 2)), y, loss=varspace.Margin())
    weights = active_rows(problem, atoms, loose, Clock(0.0))[1]
    assert (y * (atoms @ weights)).min() == pytest.approx(1.0, abs=1e-12)


@pytest.mark.parametrize("n", [12, 200], ids=["by reflections", "by Gram matrices"])
def test_a_refit_knows_how_far_the_others_fall_short_of_some_neurons(n):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (n, 2))
    neurons = Neurons.shallow(random.normal(size=(6, 3)) * [1, 1, 0.2])
    problem = pose(X, random.normal(size=n))
    atoms = neurons.values(problem.sigma, problem.design)
    active, weights = active_rows(problem, atoms, np.ones(6), Clock())
    fit = System(active, neurons, weights).fit(np.zeros(n))
    assert fit.weights == pytest.approx(np.linalg.lstsq(atoms, problem.y)[0])

    missed = np.linalg.lstsq(atoms[:, 2:], atoms[:, :2] @ fit.weights[:2])[1][0]
    assert fit.factor.distance(np.arange(2), fit.weights) == pytest.approx(np.sqrt(missed))
