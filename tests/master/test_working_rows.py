"""Limits on many rows, solved on the few that may bind."""

import numpy as np
import pytest
from scipy.optimize import linprog

import varspace
from varspace import Margin, Within
from varspace.common.clock import Clock
from varspace.master import working_rows
from varspace.master.reach import OutOfReach
from varspace.master.working_rows import WorkingRows
from varspace.model.posing import pose

LIMITS = [Margin(), Within(0.1, np.inf)]


def drawn(loss, free):
    """The last input is 0 but in two rows, which the first working set lacks."""
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (1500, 3))
    X[:, 2] = np.isin(np.arange(1500), [701, 702])
    atoms = np.maximum(X @ random.normal(size=(3, 20)) + random.normal(size=20), 0)
    y = atoms[:, :5] @ [2, -1, 1, -2, 1]
    y = np.where(y > np.median(y), 1, -1) if loss.takes_labels else y
    atoms[:, 5] = y / 30  # so that a margin exists
    return pose(X, y, loss=loss, free=free), atoms


def least_norm(problem, atoms):
    free = problem.free_basis
    columns = np.hstack([atoms, -atoms, free, -free])
    limits = np.concatenate([problem.misfit.intervals[1], -problem.misfit.intervals[0]])
    rows = np.vstack([columns, -columns])[np.isfinite(limits)]
    costs = np.arange(columns.shape[1]) < 2 * atoms.shape[1]
    return linprog(costs, A_ub=rows, b_ub=limits[np.isfinite(limits)]).fun


@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("loss", LIMITS, ids=str)
def test_it_matches_the_simplex_method_on_all_rows(loss, free):
    problem, atoms = drawn(loss, free)
    programme = WorkingRows(problem, "auto", Clock())
    for count in (12, 20):
        found = programme.solve(atoms[:, :count], 1e-8)
        assert found.objective == pytest.approx(least_norm(problem, atoms[:, :count]), rel=1e-6)
        assert problem.misfit.violation(found.fitted) < 1e-7
        assert np.abs(found.dual @ atoms[:, :count]).max() == pytest.approx(1, abs=1e-6)
        assert np.count_nonzero(found.dual) < len(atoms) / 2


def test_one_row_out_of_reach_is_found():
    problem, atoms = drawn(LIMITS[1], None)
    problem = problem.with_targets(problem.y + 5 * (np.arange(len(atoms)) == 3))
    with pytest.raises(OutOfReach) as failure:
        WorkingRows(problem, "auto", Clock()).solve(atoms, 1e-8)
    assert np.abs(failure.value.direction).argmax() == 3


@pytest.mark.parametrize("loss", [Margin(), Within(0.4, np.inf)], ids=str)
def test_a_solve_proves_the_same_minimum(loss, monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    X = X[np.abs(X.prod(axis=1)) > 0.05]
    y = np.sign(X.prod(axis=1)) if loss.takes_labels else np.sin(2 * X[:, 0]) * X[:, 1]
    whole = varspace.solve(X, y, loss=loss, free="constant", tol=1e-4)
    monkeypatch.setattr(working_rows, "_MANY_ROWS", 0)
    fit = varspace.solve(X, y, loss=loss, free="constant", tol=1e-4)
    assert fit.status == whole.status == "optimal"
    assert fit.norm == pytest.approx(whole.norm, rel=1e-4)
