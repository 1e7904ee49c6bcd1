"""Descent on all weights: its derivatives, its equations, and what it recovers."""

import numpy as np
import pytest

import varspace
from cases import surface
from oracles.brute_force import assert_sound
from planted import corner, grid, pyramid, scattered, searched
from varspace.common.clock import Clock
from varspace.descent.cost import Cost, Target
from varspace.descent.equations import Equations
from varspace.descent.expansion import Expansion
from varspace.descent.soft import SoftNetwork
from varspace.descent.training import trained
from varspace.engine.rectified import problems_of_inputs
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose


def random_network(activation, depth, **options):
    random = np.random.default_rng(depth)
    problem = pose(*surface(15, 2), activation=activation, depth=depth, **options)
    rows = [random.normal(size=(4, 4 if layer else 3)) for layer in range(depth - 1)]
    scales = [problem.sigma.effective(np.array([0, 0.7, 3, np.inf]))] * (depth - 1)
    neurons, output = Neurons(tuple(rows), tuple(scales)), random.normal(size=4)
    free = random.normal(size=problem.free_basis.shape[1])
    fitted = neurons.values(problem.sigma, problem.design) @ output + problem.free_basis @ free
    return SoftNetwork.of(problem, neurons, output, free), fitted


@pytest.mark.parametrize("depth", [2, 3, 4])
@pytest.mark.parametrize("activation", ["relu", "abs", "relu_power", "gelu", "selu", "tanh"])
def test_the_expansion_has_the_derivatives_of_the_cost(activation, depth):
    network, fitted = random_network(activation, depth, free="affine")
    assert network.fitted == pytest.approx(fitted, rel=1e-12), "normal form keeps the values"
    y = network.problem.y
    cost = Cost(Target(y, y), np.linspace(0.5, 2, len(y)), 0.05)
    expansion = Expansion(network.smoothed(cost.smoothing), cost)
    step = 1e-6 * np.random.default_rng(0).normal(size=len(expansion.gradient))
    ahead, behind = expansion.moved(step), expansion.moved(-step)
    change = (ahead.fitted - behind.fitted) / 2
    assert expansion.jacobian @ step == pytest.approx(change, abs=1e-5 * np.abs(change).max())
    assert expansion.gradient @ step == pytest.approx((cost(ahead) - cost(behind)) / 2, rel=1e-5)


@pytest.mark.parametrize("count", [6, 40], ids=["wide", "tall"])
def test_the_equations_agree_with_a_dense_solve(count):
    random, softness = np.random.default_rng(0), np.array([0.1, 0.2, 0.3, 0.4])
    halves, diagonal = random.normal(size=(3, 2, 5)), random.uniform(1, 2, 7)
    blocks, rows = halves @ halves.transpose(0, 2, 1), random.normal(size=(count, 13))
    dense = rows.T @ rows + np.diag(np.append(np.zeros(6), diagonal))
    for k, block in enumerate(blocks):
        dense[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] += block
    equations, vector = Equations(blocks, diagonal, rows, softness), random.normal(size=13)
    pulls = rows[:4] / np.sqrt(softness)[:, None]
    assert equations.step(vector) == pytest.approx(-np.linalg.solve(dense, vector))
    assert equations.step_towards(vector[:4]) == pytest.approx(
        np.linalg.solve(dense, vector[:4] @ pulls)
    )
    stiffness = np.diag(1 / softness) - pulls @ np.linalg.solve(dense, pulls.T)
    assert equations.stiffness()(np.eye(4)) == pytest.approx(stiffness)


def test_training_recovers_a_single_neuron():
    y, norm = corner(X := scattered(100, 2))
    problem, random = pose(X, y, depth=3), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        (network,) = trained(problem, Target(y, y), 2 * norm, 2, random, Clock())
    values = network.neurons.values(problem.sigma, problem.design) @ network.rows[-1][0]
    assert values == pytest.approx(y, abs=1e-10)
    assert network.norm <= 1.001 * norm


SINGLE_NEURONS = {
    "pyramid on a grid": (X := grid(15, 2), *pyramid(X, 0.5)),
    "corner on a grid": (X := grid(6, 3), *corner(X)),
    "corner": (X := scattered(200, 3), *corner(X)),
    "pyramid": (X := scattered(200, 2), *pyramid(X, 1.0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SINGLE_NEURONS)
def test_a_single_neuron_is_found_and_comes_back_at_its_own_size(name):
    X, y, norm = SINGLE_NEURONS[name]
    fit = varspace.solve(X, y, depth=3, proof="none", time_limit=np.inf)
    assert_sound(fit)
    assert fit.norm <= 1.001 * norm
    assert sum(varspace.narrowest(fit, 0.02, time_limit=np.inf).widths) <= 12


@pytest.mark.parametrize("seed", range(2))
def test_a_pyramid_is_found_exactly(seed):
    y, norm = pyramid(X := grid(9, 2), 1.0)
    fit = varspace.solve(X, y, depth=3, proof="none", seed=seed)
    assert fit.norm == pytest.approx(norm, rel=1e-9)
    assert fit.widths[0] <= 5
    assert fit.widths[1] == 1


@pytest.mark.parametrize(("activation", "power"), [("relu", 1), ("relu_power", 2)])
def test_targets_of_each_sign_have_an_input_of_their_own(activation, power):
    u = np.array([-3.0, -1, 0, 0, 2])
    y = np.sign(u) * np.abs(u) ** power
    problem = pose(scattered(5, 2), y, activation=activation, depth=3)
    for sign, part in zip((1, -1), problems_of_inputs(problem), strict=True):
        assert part.depth == 2
        assert part.misfit.violation(sign * u) == 0
        assert part.misfit.violation(sign * u - 0.5) == 0.5
        assert part.misfit.violation(np.abs(u)) > 0


@pytest.mark.slow
def test_a_steep_pyramid_comes_back_at_its_own_size():
    y, norm = pyramid(X := grid(17, 2), 0.5)
    fit = varspace.solve(X, 2 * y, depth=3, proof="none")
    assert fit.norm == pytest.approx(2 * norm, rel=1e-9)
    assert fit.widths == (5, 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::varspace.StoppedWarning")
@pytest.mark.parametrize("seed", range(0, 24, 5))
def test_no_planted_network_beats_the_search(seed):
    fit, norm = searched(seed)
    assert_sound(fit)
    assert fit.norm <= 1.001 * norm


@pytest.mark.slow
def test_seeds_agree():
    norms = [varspace.solve(*surface(40, 2), depth=3, proof="none", seed=s).norm for s in range(3)]
    assert max(norms) <= 1.001 * min(norms)


@pytest.mark.slow
def test_a_very_deep_solve_that_is_stopped_carries_a_shallower_fit_up():
    X, y = surface(300, 2)
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(X, y, depth=8, time_limit=30)
    assert_sound(fit)
    assert fit.norm <= 1.01 * varspace.solve(X, y, proof="none", tol=1e-3).norm
