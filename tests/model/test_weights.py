"""The geometry of W×B against a conic solver and the definitions."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

from varspace import Ball, InputError
from varspace.model.arrangement import facets
from weight_sets import every, vectors

ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}


def constraints(box, theta):
    if box.kind == "joint":
        return [cp.norm(theta, 2, axis=1) <= box.radius]
    weights = cp.norm(theta[:, :-1], ORDERS[box.kind], axis=1)
    return [weights <= box.radius, theta[:, -1] >= box.low, theta[:, -1] <= box.high]


def holds(box, theta, slack=1e-12):
    if box.kind == "joint":
        return np.linalg.norm(theta, axis=1) <= box.radius + slack
    weights, bias = np.linalg.norm(theta[:, :-1], ORDERS[box.kind], axis=1), theta[:, -1]
    return (weights <= box.radius + slack) & (box.low - slack <= bias) & (bias <= box.high + slack)


def solved_support(box, gradients):
    theta = cp.Variable(gradients.shape)
    objective = cp.Maximize(cp.sum(cp.multiply(gradients, theta)))
    cp.Problem(objective, constraints(box, theta)).solve(solver="CLARABEL")
    return (gradients * theta.value).sum(axis=1)


@every
def test_support_and_reach_match_a_conic_solver(box):
    gradients = vectors(box)
    up, down = solved_support(box, gradients), solved_support(box, -gradients)
    np.testing.assert_allclose(box.support(gradients), up, atol=1e-5)
    np.testing.assert_allclose(box.reach(gradients), np.maximum(up, down), atol=1e-5)


@every
def test_maximiser_lies_in_the_set_and_attains_the_support(box):
    gradients = vectors(box)
    best = box.maximiser(gradients)
    assert holds(box, best).all()
    np.testing.assert_allclose((gradients * best).sum(axis=1), box.support(gradients), atol=1e-13)


@every
def test_gauge_matches_bisection_on_membership(box):
    theta = vectors(box)
    low, high = np.zeros(len(theta)), np.full(len(theta), 1e6)
    reachable = holds(box, theta / 1e6, slack=0)
    for _ in range(80):
        middle = (low + high) / 2
        inside = holds(box, theta / middle[:, None], slack=0)
        low, high = np.where(inside, low, middle), np.where(inside, middle, high)
    np.testing.assert_allclose(box.gauge(theta), np.where(reachable, high, np.inf), atol=1e-13)


@every
def test_projection_is_the_nearest_point(box):
    theta = vectors(box)
    nearest = box.project(theta)
    assert holds(box, nearest).all()
    # p is nearest to θ exactly when it maximises (θ − p)·x over the set.
    away = theta - nearest
    np.testing.assert_allclose((away * nearest).sum(axis=1), solved_support(box, away), atol=1e-5)
    inside = holds(box, theta, slack=0)
    np.testing.assert_array_equal(nearest[inside], theta[inside])


@every
def test_normals_are_subgradients_that_touch(box):
    theta, others = vectors(box), vectors(box, 200, seed=1)
    for normal, here, there in zip(
        box.normals(theta), box.gauges(theta), box.gauges(others), strict=True
    ):
        assert (normal @ others.T <= there + 1e-13).all()
        finite = np.isfinite(here)
        np.testing.assert_allclose((normal * theta).sum(axis=1)[finite], here[finite], atol=1e-13)


@every
def test_to_boundary_keeps_the_ray(box):
    theta = vectors(box)
    moved, divisor = box.to_boundary(theta)
    assert holds(box, moved).all()
    assert not holds(box, 1.001 * moved[moved.any(axis=1)]).any()
    finite = np.isfinite(box.gauge(theta))
    np.testing.assert_allclose((moved * divisor[:, None])[finite], theta[finite], atol=1e-13)


@every
def test_facets_enclose_the_set_and_equal_a_polytope(box):
    normals, offsets = facets(box)
    side = np.linspace(-3.1, 3.1, 17)
    grid = np.array(list(itertools.product(side, repeat=box.d + 1)))
    grid = np.vstack([grid, box.project(grid), np.clip(grid, *box.corners)])
    within = (grid @ normals.T <= offsets + 1e-12).all(axis=1)
    assert within[holds(box, grid, slack=0)].all()
    assert np.array_equal(within, holds(box, grid)) == box.is_polytope


@every
def test_methods_take_single_vectors_and_stacks(box):
    stack = vectors(box)[:6].reshape(2, 3, -1)
    for method in (box.support, box.gauge, box.project, box.maximiser):
        np.testing.assert_allclose(method(stack)[1, 2], method(stack[1, 2]), rtol=1e-15)


@pytest.mark.parametrize("arguments", [("l3", 1), ("l2", 0), ("l2", -1), ("l2", np.inf), (2, 1)])
def test_bad_balls_are_refused(arguments):
    with pytest.raises(InputError, match="must be"):
        Ball(*arguments)
