"""The test of the design: a new loss or prover is one class, and nothing else changes."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import varspace
from cases import surface, wave
from oracles import line_atoms
from varspace.bounds import catalogue as provers
from varspace.bounds.base import Height, Prover
from varspace.model.losses import Loss
from varspace.model.losses.conic import ConicForm


@dataclass(frozen=True)
class LeastDeviations(Loss):
    penalty: float
    kind, is_penalised = "deviations", True

    def cone(self, y):
        identity = sparse.eye_array(len(y))
        return ConicForm.of(y, slacks=sparse.hstack([identity, -identity]), price=1 / self.penalty)

    def violation(self, y, fitted):
        return 0.0

    def shortfall(self, y, fitted):
        return self.residual(y, fitted)

    def objective(self, y, fitted, norm):
        return np.abs(fitted - y).sum() + self.penalty * norm

    def dual_value(self, y, dual, gain, height):
        return gain * min(self.penalty / height, 1 / np.abs(dual).max())

    def height_for(self, y, dual, gain, bound):
        return self.penalty * gain / bound

    def describe(self):
        return "least deviations"

    @classmethod
    def usage(cls):
        return "LeastDeviations(penalty)"

    def tie_fault(self, violation):
        return None


@pytest.mark.parametrize("free", [None, "constant"])
@pytest.mark.parametrize("penalty", [0.02, 0.3])
def test_a_new_loss_is_solved_and_proven(penalty, free):
    x, y = wave(15)
    atoms = line_atoms("relu", x)
    v = cp.Variable(atoms.shape[1])
    cost = cp.norm1(atoms @ v + (cp.Variable() if free else 0) - y) + penalty * cp.norm1(v)
    fit = varspace.solve(x, y, loss=LeastDeviations(penalty), free=free)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(cp.Problem(cp.Minimize(cost)).solve("CLARABEL"), rel=1e-6)
    assert varspace.verify(fit)


class SumOfRanges(Prover):
    method, description = "ranges", "the range at each point"
    is_tight = searches = False

    @staticmethod
    def applies(problem):
        return True

    def prove(self, dual, goal, clock, budget=np.inf):
        return Height(np.abs(dual) @ self.problem.parameters.reach(self.problem.design))


def test_a_new_prover_is_used(monkeypatch):
    monkeypatch.setattr(provers, "PROVERS", (SumOfRanges,))
    X, y = surface(8, 2)
    fit = varspace.solve(X, y)
    assert (fit.stats["proof"], fit.status) == ("ranges", "converged")
    assert fit.lower_bound >= np.max(np.abs(y) / (np.linalg.norm(X, axis=1) + 1)) * (1 - 1e-9)
