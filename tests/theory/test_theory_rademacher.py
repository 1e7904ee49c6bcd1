"""The Rademacher estimate against brute force that shares no code with the oracle."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp, minimize
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.special import ndtr

from varspace import ACTIVATIONS, Activation, Ball, InputError
from varspace.theory import rademacher


def points(n, d=1, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n, d))


def all_signs(n):
    return np.array(list(itertools.product((1.0, -1.0), repeat=n)))


def mean_height(atoms):
    """Over all 2^N signs, for atoms in rows."""
    n = atoms.shape[1]
    return np.abs(all_signs(n) @ atoms.T).max(axis=1).mean() / n


def relu_atoms_on_a_line(x):
    """w = ±1, with a knot at each point and at each end of B."""
    return np.array([np.maximum(w * (x - knot), 0) for w in (1, -1) for knot in (*x, -1, 1)])


def next_relu_atoms(atoms):
    """ReLU is linear on each orthant, so the vertices of the hull's pieces are enough."""
    n = atoms.shape[1]
    facets = np.unique(
        ConvexHull(np.vstack([atoms, -atoms]), qhull_options="Qx Q12").equations, axis=0
    )
    inside = -facets[:, -1].max() / (2 * n)
    corners = [
        HalfspaceIntersection(
            np.vstack([facets, np.column_stack([-np.diag(side), np.zeros(n)])]),
            inside * side,
            qhull_options="Qx Q12",
        ).intersections
        for side in all_signs(n)
    ]
    return np.unique(np.maximum(np.vstack(corners), 0).round(11), axis=0)


@pytest.mark.parametrize("n", range(1, 9))
def test_relu_on_a_line_matches_all_signs(n):
    result = rademacher(points(n))
    assert (result.exact, result.enumerated, result.standard_error) == (True, True, 0)
    assert (result.n, result.depth, result.activation) == (n, 2, Activation("relu"))
    assert len(result.signs) == 2 ** (n - 1)
    expected = mean_height(relu_atoms_on_a_line(points(n)[:, 0]))
    assert result.estimate == pytest.approx(expected, rel=1e-12)
    assert result.figures[0].kind == "exact"


def test_relu_in_the_plane_matches_all_signs():
    # On the sphere, a maximum is the gradient of its cell, projected onto the hyperplanes it is on.
    design = np.column_stack([points(8, 2), np.ones(8)])
    gradients = np.array(list(itertools.product((-1, 0, 1), repeat=8))) @ design
    theta = [np.cross(a, b) for a, b in itertools.permutations(design, 2)]
    theta += [gradients, *(gradients - np.outer(gradients @ a, a) / (a @ a) for a in design)]
    theta = np.vstack(theta)
    theta /= np.maximum(np.linalg.norm(theta, axis=1, keepdims=True), 1e-9)
    result = rademacher(design[:, :2], weights="joint")
    assert result.exact
    assert result.estimate == pytest.approx(mean_height(np.maximum(theta @ design.T, 0)), rel=1e-8)


def test_deep_relu_matches_the_vertices_of_the_unit_balls():
    x = np.array([-0.9, -0.3, 0.1, 0.8])
    atoms = relu_atoms_on_a_line(x)
    for depth in (3, 4):
        atoms, result = next_relu_atoms(atoms), rademacher(x, depth=depth)
        assert result.estimate == pytest.approx(mean_height(atoms), rel=1e-8)
        assert result.exact
    result = rademacher(3 * x, depth=4)  # past the biases, where the ramps only bound
    assert not result.exact
    assert "from below" in str(result)
    assert result.figures[0].kind == "estimate"


@pytest.mark.slow
def test_depth_three_matches_a_mixed_integer_programme_on_eight_points():
    x, eye = points(8)[:, 0], np.eye(8)
    atoms = relu_atoms_on_a_line(x).T
    atoms = np.hstack([atoms, -atoms])
    k = atoms.shape[1]
    # The variables are a mixture c, the positive and negative parts of its values, and their signs.
    rows = [
        LinearConstraint(np.hstack([atoms, -eye, eye, 0 * eye]), 0, 0),
        LinearConstraint(np.append(np.ones(k), np.zeros(24)), ub=1),
        LinearConstraint(np.hstack([0 * atoms, eye, 0 * eye, -2 * eye]), ub=0),
        LinearConstraint(np.hstack([0 * atoms, 0 * eye, eye, 2 * eye]), ub=2),
    ]
    whole, settings = np.arange(k + 24) >= k + 16, {"mip_rel_gap": 0}
    best = np.array(
        [
            -milp(
                np.pad(-signs, (k, 16)), constraints=rows, integrality=whole, options=settings
            ).fun
            for signs in all_signs(8)
        ]
    )
    result = rademacher(x, depth=3)
    assert result.exact
    assert result.estimate == pytest.approx(np.maximum(best, best[::-1]).mean() / 8, rel=1e-6)
    assert result.estimate > rademacher(x).estimate * (1 + 1e-5)


@pytest.mark.parametrize(("name", "sigma"), [("tanh", np.tanh), ("gelu", lambda z: z * ndtr(z))])
def test_smooth_activations_match_a_polished_grid(name, sigma):
    x, limits = points(6)[:, 0], [(-1, 1), (-1, 1), (-18, 18)]

    def atom(w, b, log_scale):
        return sigma(np.exp(log_scale) * (w * x + b)) / np.exp(log_scale)

    sides = np.union1d(np.linspace(-1, 1, 81), np.append(x, -x))
    logs = [-18, *np.linspace(-2, 5, 29), 18]
    grid = np.array([(w, b, s) for w in (-1, 1) for b in sides for s in logs])
    values, heights = atom(*grid.T[..., None]), []
    for signs in all_signs(6)[:32]:
        starts = grid[np.argsort(-np.abs(values @ signs))[:2]]
        ends = [
            minimize(lambda p, e: -abs(e @ atom(*p)), p, (signs,), bounds=limits, tol=1e-13)
            for p in starts
        ]
        heights.append(max(-end.fun for end in ends))
    result = rademacher(x, name)
    assert result.exact
    assert result.estimate == pytest.approx(np.mean(heights) / 6, rel=1e-6)


def assert_under_the_bounds(result):
    assert 0 < result.estimate <= min(result.bound, result.range_bound)
    assert (result.values <= result.upper_values).all()
    assert not result.stopped


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("depth", [2, 3, pytest.param(4, marks=pytest.mark.slow)])
def test_all_signs_stay_under_the_bound(activation, depth):
    assert_under_the_bounds(rademacher(points(4), activation, depth, proof="none"))


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "joint"},
        {"weights": Ball("l1", 3), "bias": (0, 0.5)},
        {"weights": "linf", "bias": "cover", "activation": "tanh"},
        {"activation": "selu"},
        {"activation": "relu_power", "depth": 3},
        {"activation": Activation("hardtanh", lambda t: np.clip(t, -1, 1), lipschitz=1)},
    ],
    ids=str,
)
def test_many_points_stay_under_the_bound(options):
    result = rademacher(points(100, 3), samples=3, proof="none", **options)
    assert_under_the_bounds(result)


def test_sampling_agrees_with_enumeration_within_its_standard_error():
    X = points(12)
    whole, sampled = rademacher(X, samples=2048), rademacher(X, samples=500, seed=3)
    assert (whole.enumerated, sampled.enumerated, sampled.exact) == (True, False, True)
    assert sampled.standard_error == pytest.approx(sampled.values.std(ddof=1) / math.sqrt(500))
    assert abs(sampled.estimate - whole.estimate) < 3 * sampled.standard_error
    assert sampled.figures[0].kind == "estimate"
    assert (rademacher(X, "abs", samples=500, seed=3).signs == sampled.signs).all()
    assert rademacher(X, samples=500, seed=4).estimate != sampled.estimate


@pytest.mark.parametrize(("activation", "depth"), [("relu", 2), ("relu", 4), ("tanh", 2)])
def test_repeated_points_have_a_closed_form(activation, depth):
    result = rademacher([0.5] * 4, activation, depth)
    assert result.estimate == pytest.approx(1.5 * 1.5 / 4)  # the largest value times E|Σε| / N
    assert result.exact


@pytest.mark.parametrize(("activation", "depth"), [("relu", 2), ("gelu", 2), ("gelu", 3)])
def test_a_class_of_zero_functions_has_no_complexity(activation, depth):
    result = rademacher(np.zeros((3, 2)), activation, depth, bias=(0, 0))
    assert (result.estimate, result.bound, result.exact) == (0, 0, True)


def test_an_unknown_lipschitz_constant_proves_nothing():
    result = rademacher(points(3), Activation("hardtanh", lambda t: np.clip(t, -1, 1)))
    assert (result.bound, result.exact) == (math.inf, False)
    assert result.estimate == pytest.approx(rademacher(points(3), "tanh").estimate, rel=0.2)


def test_a_passed_time_limit_is_reported():
    result = rademacher(points(20, 2), "gelu", samples=4, time_limit=1e-9)
    assert (result.stopped, result.exact) == (True, False)
    assert "time limit" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 1}, "samples must be"),
        ({"samples": 10**9}, "samples must be"),
        ({"seed": -1}, "seed must be"),
        ({"depth": 1}, "depth must be"),
        ({"activation": "relu_power", "depth": 12}, "outside the limits 1e-100"),
        ({"X": [0, np.nan]}, "row 1"),
        ({"X": np.zeros(6000)}, "past the limit"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        rademacher(**{"X": [0, 1]} | options)
