"""Whenever a solve is stopped, it keeps its network and its bounds."""

import itertools

import numpy as np
import pytest

import varspace
from cases import surface
from varspace.bounds import schedule
from varspace.common.clock import Clock


@pytest.fixture
def ticking(monkeypatch):
    """A clock that advances a millisecond whenever it is read, so that stops are repeatable."""
    ticks = itertools.count()
    monkeypatch.setattr("varspace.common.clock._now", lambda: next(ticks) / 1000)


@pytest.mark.usefixtures("ticking")
def test_a_child_deadline_ends_its_block_and_no_more():
    clock = Clock(10)
    with clock.child(0.01) as child:
        while True:
            clock.check()
    assert child.was_cut
    assert 9.9 < clock.remaining < 10
    with clock.child(1) as child:
        clock.check()
    assert not child.was_cut


@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize("activation", ["relu", "abs", "gelu", "tanh"])
def test_a_shallow_network_is_carried_up_when_time_runs_out(activation):
    X, y = surface(20, 2)
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(X, y, activation, 9, time_limit=0.4, proof="none")
    assert fit.network.depth == 9
    assert fit.network(X) == pytest.approx(y, abs=1e-7)
    assert fit.lower_bound > 0
    assert varspace.verify(fit)


@pytest.mark.usefixtures("ticking")
def test_a_search_that_uses_up_its_time_still_gets_a_bound():
    X, y = surface(16, 2)
    formulas = varspace.solve(X, y, depth=4, proof="none", tol=1e-2).lower_bound
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(X, y, depth=4, time_limit=1.5)
    assert fit.lower_bound > 1.2 * formulas


def test_a_full_proof_that_is_interrupted_has_the_default_bound(monkeypatch):
    monkeypatch.setitem(schedule.BUDGETS, "auto", (3.0,))
    monkeypatch.setitem(schedule.BUDGETS, "full", (3.0, 1000.0))
    X, y = surface(60, 10)
    default = varspace.solve(X, y, tol=1e-4)

    def interrupt(self, fit):
        if self._later_budgets:
            raise KeyboardInterrupt

    monkeypatch.setattr(schedule.Schedule, "begin_next_pass", interrupt)
    with pytest.raises(varspace.Interrupted) as stop:
        varspace.solve(X, y, tol=1e-4, proof="full")
    assert 0.7 * default.norm < default.lower_bound < 0.999 * default.norm
    assert stop.value.fit.lower_bound == default.lower_bound


@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize("loss", [varspace.Margin(), varspace.Hinge(0.1)], ids=str)
def test_the_simplex_method_of_pruning_keeps_to_the_clock(loss, monkeypatch):
    from varspace.master.backends.with_highs import LinearProgramme

    deadlines = []
    minimise = LinearProgramme.minimise

    def watched(programme, cost):
        deadlines.append(programme._clock.remaining)
        return minimise(programme, cost)

    monkeypatch.setattr(LinearProgramme, "minimise", watched)
    X, y = surface(30, 4)
    varspace.solve(X, np.sign(y), loss=loss, weights="joint", proof="none", tol=1e-3)
    assert deadlines
    assert max(deadlines) < 66
