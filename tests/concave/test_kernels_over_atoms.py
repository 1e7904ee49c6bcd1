"""The simplex walks over a pool of atoms, against HiGHS."""

import numpy as np
import pytest
from scipy.optimize import linprog

from varspace.common.clock import Clock, OutOfTime
from varspace.concave import over_atoms
from varspace.concave.over_atoms import Walks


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


def assert_optimal(walks, left, right, linear):
    mixes, pool = walks.coefficients(), walks.pool
    inputs = mixes @ pool.T
    values = (linear * mixes).sum(axis=1) + np.minimum(left * inputs, right * inputs).sum(axis=1)
    assert np.abs(mixes).sum(axis=1).max() <= 1 + 1e-14
    assert ((right <= walks.slopes) & (walks.slopes <= left)).all()
    assert np.abs(linear + walks.slopes @ pool).max(axis=1) == pytest.approx(values, 1e-8, 1e-8)
    assert values[-1] == pytest.approx(by_highs(pool, left[-1], right[-1], linear[-1]), abs=1e-7)


@pytest.mark.parametrize("has_linear", [False, True])
def test_walks_end_at_the_optimum(has_linear):
    for seed in range(30):
        pool, left, right, random = draw(seed, 40)
        linear = has_linear * random.normal(size=(40, len(pool))) @ pool
        walks = Walks(pool, 40, random)
        walks.run(left, right, Clock(), linear if has_linear else None)
        assert_optimal(walks, left, right, linear)


def test_walks_go_on_with_a_larger_pool_and_other_slopes_one_pivot_at_a_time(monkeypatch):
    monkeypatch.setattr(over_atoms, "steps_per_call", lambda _: 1)
    for seed in range(20):
        pool, left, right, random = draw(seed, 4)
        walks = Walks(pool[:, : pool.shape[1] // 2 + 1], 4, random)
        walks.run(-right, -left, Clock())
        walks.use(pool)
        walks.run(left, right, Clock())
        assert_optimal(walks, left, right, np.zeros((4, pool.shape[1])))
    with pytest.raises(OutOfTime):
        walks.run(left, right, Clock(0))


def test_walks_end_at_the_optimum_from_any_start():
    for seed in range(30):
        pool, left, right, random = draw(seed, 6)
        cold, warm = Walks(pool, 6, random), Walks(pool, 6, random)
        cold.run(left, right, Clock())
        starts = cold.coefficients()[[0, 1, 2, 0, 1, 2]]  # its own optimum, or another's
        starts[-1] = random.normal(size=pool.shape[1]) / pool.shape[1]  # or no vertex at all
        warm.start_near(starts)
        warm.run(left, right, Clock())
        assert_optimal(warm, left, right, np.zeros((6, pool.shape[1])))


def test_a_walk_starts_at_the_vertex_that_it_is_given():
    random = np.random.default_rng(0)
    pool, left = random.normal(size=(20, 50)), random.normal(size=(8, 20))
    cold, warm = Walks(pool, 8, random), Walks(pool, 8, random)
    cold.run(left, left - random.exponential(size=left.shape), Clock())
    vertices = cold.coefficients()
    assert np.count_nonzero(vertices, axis=1).max() > 3
    warm.start_near(vertices)
    assert warm.coefficients() == pytest.approx(vertices, abs=1e-6)


def test_without_rows_the_best_atom_wins():
    walks = Walks(np.zeros((0, 3)), 2, np.random.default_rng(0))
    walks.run(np.zeros(0), np.zeros(0), Clock(), np.array([[1.0, -3, 2], [0, 0, 1]]))
    assert walks.coefficients().tolist() == [[0, -1, 0], [0, 0, 1]]
