"""The test of the design: a new loss or bound is one class in each list."""

import cvxpy as cp
import numpy as np
import pytest
from flint import arb

import varspace
from cases import surface, wave
from oracles.brute_force import line_atoms
from quartile import UpperQuartile
from varspace.bounds import catalogue
from varspace.bounds.base import Height, Prover
from varspace.check.core import losses as checked
from varspace.check.core.exact import rationals
from varspace.model.losses import LOSSES


class CheckedQuartile(checked.Penalised):
    def row_loss(self, f, y):
        return (f - y).max(3 * (y - f))

    def lower_end(self, problem, dual, height, witness):
        shares = dual / rationals(problem.row_weights)
        c = self.multiple(height, 1 / max(shares.max() / 3, -shares.min()))
        return c * arb(dual @ rationals(problem.y))


@pytest.mark.parametrize("free", [None, "constant"])
@pytest.mark.parametrize("penalty", [0.02, 0.8])
@pytest.mark.parametrize("backend", ["auto", "piqp"])
def test_a_new_loss_is_solved_saved_loaded_and_checked(
    backend, penalty, free, monkeypatch, tmp_path
):
    monkeypatch.setitem(LOSSES, "quartile", UpperQuartile)
    monkeypatch.setitem(checked.LOSSES, "quartile", CheckedQuartile)
    x, y = wave(15)
    atoms = line_atoms("relu", x)
    v = cp.Variable(atoms.shape[1])
    residual = y - atoms @ v - (cp.Variable() if free else 0)
    cost = cp.sum(cp.maximum(3 * residual, -residual)) + penalty * cp.norm1(v)
    minimum = cp.Problem(cp.Minimize(cost)).solve("CLARABEL")

    loss = UpperQuartile(penalty)
    varspace.solve(x, y, loss=loss, free=free, backend=backend).save(tmp_path / "fit.json")
    fit = varspace.load(tmp_path / "fit.json")
    assert (fit.status, fit.options["loss"]) == ("optimal", loss)
    assert fit.objective == pytest.approx(minimum, rel=1e-6)
    report = varspace.verify(tmp_path / "fit.json", exact=True)
    assert report.ok
    assert report.enclosure == pytest.approx((minimum, minimum), rel=2e-6)


class SumOfRanges(Prover):
    method = "ranges"
    description = "the range at each point"
    is_tight = False
    searches = False

    @staticmethod
    def applies(problem):
        return True

    def prove(self, dual, goal, clock, budget=np.inf):
        return Height(np.abs(dual) @ self.problem.parameters.reach(self.problem.design))


def test_a_new_bound_is_used(monkeypatch):
    monkeypatch.setattr(catalogue, "BOUNDS", (SumOfRanges,))
    X, y = surface(8, 2)
    fit = varspace.solve(X, y)
    assert (fit.stats["proof"], fit.status) == ("ranges", "converged")
    assert fit.lower_bound >= np.max(np.abs(y) / (np.linalg.norm(X, axis=1) + 1)) * (1 - 1e-9)
