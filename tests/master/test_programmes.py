"""The master that resumes from its last answer, and the choice of atoms for it."""

import numpy as np
import pytest
from scipy.optimize import linprog

from varspace import Absolute, Hinge, Margin, Within
from varspace.common.clock import Clock
from varspace.kernels.selection import cliques, unlike
from varspace.master import interpolating, rowwise
from varspace.master.choice import programme_for
from varspace.master.dikin import DikinEllipsoid
from varspace.master.reach import OutOfReach
from varspace.master.rows import are_independent
from varspace.model.posing import pose


def least_norm(atoms, y, free):
    columns = np.hstack([atoms, -atoms, free, -free])
    costs = np.arange(columns.shape[1]) < 2 * atoms.shape[1]
    return linprog(costs, A_eq=columns, b_eq=y).fun


@pytest.fixture
def cold_solves(monkeypatch):
    calls, solve = [], rowwise.solve_checked
    for module in (interpolating, rowwise):
        monkeypatch.setattr(module, "solve_checked", lambda *a: calls.append(1) or solve(*a))
    return calls


def ridges(problem, random, count):
    return np.maximum(problem.design @ random.normal(size=(problem.d + 1, count)), 0)


@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_it_follows_a_changing_dictionary_without_starting_again(free, size, cold_solves):
    random = np.random.default_rng(0)
    problem = pose(random.uniform(-1, 1, (25, 3)), random.normal(size=25), free=free)
    master, basis = programme_for(problem, "auto", Clock()), problem.free_basis
    atoms = ridges(problem, random, 150)
    for accuracy in np.geomspace(1e-2, 1e-9, 8):
        found, least = master.solve(size * atoms, accuracy), least_norm(atoms, problem.y, basis)
        assert size * found.objective == pytest.approx(least, rel=3 * accuracy)
        assert size * found.dual @ problem.y == pytest.approx(least, rel=3 * accuracy)
        assert np.abs(size * found.dual @ atoms).max() <= 1 + accuracy
        missed = problem.y - size * atoms @ found.weights
        assert missed == pytest.approx(basis @ (basis.T @ missed), abs=1e-9)
        kept = np.sort(np.argsort(-np.abs(found.weights))[:100])
        master.keep(kept)
        atoms = np.hstack([atoms[:, kept], ridges(problem, random, 50)])
    assert len(cold_solves) == 1


ROWWISE = [Absolute(0.1), Hinge(0.1), Margin(), Within(0.3, np.inf), Within(9, 1)]


@pytest.mark.parametrize("free", [None, "constant"])
@pytest.mark.parametrize(("rows", "count"), [(40, 150), (700, 60)])
@pytest.mark.parametrize("loss", ROWWISE, ids=str)
def test_either_shape_of_a_rowwise_programme_matches_the_simplex_method(
    loss, rows, count, free, cold_solves
):
    random = np.random.default_rng(0)
    problem = pose(X := random.uniform(-1, 1, (rows, 3)), np.zeros(rows))
    atoms = ridges(problem, random, count)
    y = atoms[:, :5] @ [2, -1, 1, -2, 1]
    y = np.where(y > 0, 1, -1) if loss.takes_labels else y + random.uniform(-0.02, 0.02, rows)
    atoms[:, 5] = y  # so that a margin exists
    problem = pose(X, y, loss=loss, free=free)
    master = programme_for(problem, "auto", Clock())
    for accuracy in (1e-2, 1e-5, 1e-8):
        found = master.solve(atoms / 3, accuracy)
        simplex = programme_for(problem, "highs", Clock()).solve(atoms / 3, 1e-9)
        assert found.objective == pytest.approx(simplex.objective, rel=10 * accuracy)
        master.keep(np.arange(count - 10))
        atoms = np.hstack([atoms[:, :-10], ridges(problem, random, 10)])
    assert len(cold_solves) == 1 + 3


def test_atoms_that_reach_new_directions_are_used():
    master = programme_for(pose([0, 1, 2], [1, 1, 0]), "auto", Clock())
    atoms = np.array([[0.1, 0.1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0]]).T
    assert master.solve(atoms[:, :2], 1e-9).objective == pytest.approx(10)
    assert master.solve(atoms, 1e-9).objective == pytest.approx(2)


def test_dropping_an_atom_that_the_fit_needs_is_noticed():
    master = programme_for(pose([0, 1, 2], [1, 2, 3]), "auto", Clock())
    assert master.solve(np.eye(3), 1e-9).objective == pytest.approx(6)
    master.keep(np.arange(2))
    with pytest.raises(OutOfReach):
        master.solve(np.eye(3)[:, :2], 1e-9)


def ellipsoid_of(atoms, emphasis):
    free = np.zeros((len(atoms), 0))
    return DikinEllipsoid.of(atoms, emphasis, free, np.random.default_rng(0), Clock())


def test_leverage_follows_the_normal_equations():
    random = np.random.default_rng(1)
    atoms, emphasis = random.normal(size=(40, 300)), 10 ** random.uniform(-4, 4, 300)
    normal = (atoms * emphasis) @ atoms.T
    exact = emphasis * (atoms * np.linalg.solve(normal, atoms)).sum(axis=0)
    ratios = ellipsoid_of(atoms, emphasis).leverage(atoms) / exact
    assert exact.max() > 1e6 * exact.min()
    assert ratios.std() < 0.4 * ratios.mean()  # χ² with 24 degrees of freedom gives 0.29


def test_the_deepest_cuts_go_where_the_dual_has_least_room_and_none_twice():
    ellipsoid = ellipsoid_of(np.eye(3), np.array([1.0, 1e4, 1e2]))
    atoms = np.array([[1, 0, 0], [0, 1, 0], [0, -1.01, 0], [0, 0, 1]]).T
    assert ellipsoid.deepest(atoms, np.ones(len(atoms)), np.ones(4), 4, 0.955).tolist() == [1, 3, 0]
    assert ellipsoid.deepest(atoms, np.ones(len(atoms)), np.ones(4), 2, 0.955).tolist() == [1, 3]


def test_unlike_rows_are_chosen_greedily():
    directions = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    chosen = []
    for row, direction in enumerate(directions):
        if (np.abs(directions[chosen] @ direction) < 0.9).all():
            chosen.append(row)
    assert unlike(directions, 0.9, 200).tolist() == chosen
    assert unlike(directions, 0.9, 5).tolist() == chosen[:5]


def test_cliques_are_compatible_and_cannot_take_a_later_member():
    random = np.random.default_rng(0)
    upper, order = np.triu(random.random((60, 60)) < 0.6), random.permutation(60)
    compatible = upper | upper.T | np.eye(60, dtype=bool)
    groups, left = cliques(compatible, order), np.ones(60, bool)
    for seed in order[groups[order] == order]:
        members = groups == seed
        left &= ~members
        assert compatible[np.ix_(members, members)].all()
        assert not compatible[members].all(axis=0)[left].any()
    assert not left.any()


def test_independence_counts_the_free_part():
    atoms, constant = np.array([[1.0, 0, 0], [0, 1, 1]]).T, np.full((3, 1), 3**-0.5)
    assert are_independent(atoms, constant[:, :0])
    assert not are_independent(atoms, constant)
