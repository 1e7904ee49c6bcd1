"""The batch of simplex solves over a pool of atoms, against HiGHS."""

import numpy as np
import pytest
from scipy.optimize import linprog

from varspace.common.clock import Clock, OutOfTime
from varspace.concave import over_atoms
from varspace.concave.over_atoms import SimplexBatch


def draw(seed, count):
    """ReLU atoms, which are full of zeros, and on a lattice also of ties."""
    random = np.random.default_rng(seed)
    n, m = random.choice([1, 5, 20]), random.choice([1, 10, 200])
    points, theta = random.normal(size=(n, 3)), random.normal(size=(3, m))
    pool = np.maximum(points.round() @ theta.round() if seed % 2 else points @ theta, 0)
    left = random.normal(size=(count, n))
    right = left - random.exponential(size=(count, n)) * (random.random((count, n)) < 0.6)
    return pool, left, right, random


def by_highs(pool, left, right, linear):
    """The least max |linear + q·pool| over q between the slopes."""
    rows = np.column_stack([np.vstack([pool.T, -pool.T]), -np.ones(2 * pool.shape[1])])
    bounds = [*zip(right, left, strict=True), (0, None)]
    return linprog(np.eye(len(pool) + 1)[-1], rows, np.append(-linear, linear), bounds=bounds).fun


def assert_optimal(batch, left, right, linear):
    mixes, pool = batch.coefficients(), batch.pool
    inputs = mixes @ pool.T
    values = (linear * mixes).sum(axis=1) + np.minimum(left * inputs, right * inputs).sum(axis=1)
    assert np.abs(mixes).sum(axis=1).max() <= 1 + 1e-14
    assert ((right <= batch.slopes) & (batch.slopes <= left)).all()
    assert np.abs(linear + batch.slopes @ pool).max(axis=1) == pytest.approx(values, 1e-8, 1e-8)
    assert values[-1] == pytest.approx(by_highs(pool, left[-1], right[-1], linear[-1]), abs=1e-7)


@pytest.mark.parametrize("has_linear", [False, True])
def test_solves_end_at_the_optimum(has_linear):
    for seed in range(30):
        pool, left, right, random = draw(seed, 40)
        linear = has_linear * random.normal(size=(40, len(pool))) @ pool
        batch = SimplexBatch(pool, 40, random)
        batch.solve(left, right, Clock(), linear if has_linear else None)
        assert_optimal(batch, left, right, linear)


def test_solves_go_on_with_a_larger_pool_and_other_slopes_one_pivot_at_a_time(monkeypatch):
    monkeypatch.setattr(over_atoms, "steps_per_call", lambda _: 1)
    for seed in range(20):
        pool, left, right, random = draw(seed, 4)
        batch = SimplexBatch(pool[:, : pool.shape[1] // 2 + 1], 4, random)
        batch.solve(-right, -left, Clock())
        batch.use(pool)
        batch.solve(left, right, Clock())
        assert_optimal(batch, left, right, np.zeros((4, pool.shape[1])))
    with pytest.raises(OutOfTime):
        batch.solve(left, right, Clock(0))


def test_solves_end_at_the_optimum_from_any_start():
    for seed in range(30):
        pool, left, right, random = draw(seed, 6)
        cold, warm = SimplexBatch(pool, 6, random), SimplexBatch(pool, 6, random)
        cold.solve(left, right, Clock())
        starts = cold.coefficients()[[0, 1, 2, 0, 1, 2]]  # its own optimum, or another's
        starts[-1] = random.normal(size=pool.shape[1]) / pool.shape[1]  # or no vertex at all
        warm.start_near(starts)
        warm.solve(left, right, Clock())
        assert_optimal(warm, left, right, np.zeros((6, pool.shape[1])))


def test_a_solve_starts_at_the_vertex_that_it_is_given():
    random = np.random.default_rng(0)
    pool, left = random.normal(size=(20, 50)), random.normal(size=(8, 20))
    cold, warm = SimplexBatch(pool, 8, random), SimplexBatch(pool, 8, random)
    cold.solve(left, left - random.exponential(size=left.shape), Clock())
    vertices = cold.coefficients()
    assert np.count_nonzero(vertices, axis=1).max() > 3
    warm.start_near(vertices)
    assert warm.coefficients() == pytest.approx(vertices, abs=1e-6)


def test_without_rows_the_best_atom_wins():
    batch = SimplexBatch(np.zeros((0, 3)), 2, np.random.default_rng(0))
    batch.solve(np.zeros(0), np.zeros(0), Clock(), np.array([[1.0, -3, 2], [0, 0, 1]]))
    assert batch.coefficients().tolist() == [[0, -1, 0], [0, 0, 1]]
