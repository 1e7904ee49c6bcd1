"""Failing solvers, the clock, Ctrl-C, seeds and threads."""

import itertools
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import varspace
from cases import surface, wave
from oracles.brute_force import assert_sound
from varspace.common.clock import Clock, OutOfTime
from varspace.master import interior
from varspace.master.backends import choice as backends
from varspace.master.backends import with_highs, with_piqp
from varspace.master.form import Form, Point, SolverFailure
from varspace.model.losses.conic import ConicForm
from varspace.pricing.columns import Columns
from varspace.pricing.generation import ColumnGeneration


def crashes(*_):
    raise SolverFailure("on purpose")


def lies(form, *_):
    n, m = form.atoms.shape
    return Point(np.zeros(m), np.zeros(0), np.zeros(n), np.zeros(n))


def returns_nan(form, *_):
    return replace(lies(form), weights=np.full(form.atoms.shape[1], np.nan))


@pytest.mark.parametrize("broken", [crashes, lies, returns_nan])
def test_another_back_end_takes_over(broken, monkeypatch):
    monkeypatch.setattr(with_piqp, "solve", broken)
    fit = varspace.solve(*wave(8), "gelu", backend="piqp")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(8.390148, rel=1e-6)


def test_no_network_is_returned_when_every_back_end_lies(monkeypatch):
    monkeypatch.setattr(backends, "solver_named", lambda name: lies)
    monkeypatch.setattr(interior.Method, "_advance", crashes)
    with pytest.raises(varspace.NumericalError, match="a failure of varspace") as caught:
        varspace.solve(*wave(8), "gelu")
    assert not caught.value.rows
    assert "row" not in str(caught.value)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that advances a millisecond whenever it is read, so that stops are repeatable."""
    ticks = itertools.count()
    monkeypatch.setattr("varspace.common.clock._now", lambda: next(ticks) / 1000)


@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize("seconds", [0.03, 0.1, 0.25])
@pytest.mark.parametrize(
    ("activation", "depth"), [("relu", 2), ("gelu", 2), ("relu", 4), ("gelu", 3)]
)
def test_the_time_limit_gives_the_best_pruned_network(activation, depth, seconds):
    with pytest.warns(varspace.StoppedWarning, match="time_limit=.* ended the solve") as caught:
        fit = varspace.solve(
            *surface(25, 3), activation, depth, time_limit=seconds / (4 if depth == 2 else 1)
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert fit.status == "stopped"
    assert_sound(fit)
    assert fit.lower_bound > 0
    assert varspace.verify(fit).ok


@pytest.mark.usefixtures("ticking")
def test_a_stop_stands_though_pruning_leaves_no_time_for_the_cheap_bounds(monkeypatch):
    monkeypatch.setattr("varspace.engine.driver._GRACE", 1e-3)
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(*wave(6), "silu", 3, loss=varspace.Squared(0.01), time_limit=0.05)
    assert varspace.verify(fit).ok


def test_a_path_warns_once_of_all_its_stops():
    with pytest.warns(varspace.StoppedWarning, match="2 of 2 solves") as caught:
        varspace.penalty_path(*surface(25, 3), [0.1, 0.01], time_limit=1e-9)
    assert len(caught) == 1


def test_a_limit_that_passes_before_any_fit_is_a_timeout():
    with pytest.raises(TimeoutError, match="time_limit"):
        varspace.solve(*surface(300, 3), time_limit=1e-9)


@pytest.mark.parametrize("calls", [5, 40, 90, 150])
@pytest.mark.parametrize("depth", [2, 3])
def test_ctrl_c_carries_the_best_solution(depth, calls, monkeypatch):
    count, check = itertools.count(), Clock.check

    def interrupt(clock):
        if next(count) == calls:
            raise KeyboardInterrupt
        check(clock)

    monkeypatch.setattr(Clock, "check", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        varspace.solve(*surface(20, 2), "gelu", depth)
    assert isinstance(caught.value, varspace.Interrupted)
    assert caught.value.fit.status == "stopped"
    assert_sound(caught.value.fit)


def test_parallel_calls_repeat_the_serial_results_bit_for_bit():
    jobs = [
        (*surface(12, 2), "relu", 2, "auto"),
        (*wave(8), "gelu", 2, "highs"),
        (*wave(8), "tanh", 2, "clarabel"),
        (*wave(6), "relu", 3, "piqp"),
    ]

    def run(job):
        return varspace.solve(*job[:4], backend=job[4], seed=5).network.output.tolist()

    serial = list(map(run, jobs))
    threads = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, jobs)) == serial
    assert [pool["num_threads"] for pool in threadpool_info()] == threads


BLAS_THREADS = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from varspace import solve  # which loads BLAS

def look(_=None):
    print(max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))

look()
solve([0, 1, 2], [0, 1, 0], progress=look)
with ThreadPoolExecutor(1) as pool:
    pool.submit(solve, [0, 1, 2], [0, 1, 0], progress=look).result()
look()
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="BLAS takes no more threads than there are cores")
def test_a_solve_in_any_thread_uses_one_blas_thread_and_gives_the_others_back():
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    environment = os.environ | dict.fromkeys(names, "2")
    printed = subprocess.check_output([sys.executable, "-c", BLAS_THREADS], env=environment)
    assert printed.split() == [b"2", b"1", b"1", b"2"]


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_stats_tell_the_work(activation, tmp_path):
    rounds = []
    fit = varspace.solve(*wave(8), activation, progress=rounds.append)
    assert fit.stats["rounds"] == len(rounds)
    assert fit.stats["atoms"] >= fit.widths[0]
    assert fit.stats["proof"] == {"relu": "line", "gelu": "boxes"}[activation]
    assert list(fit.stats["seconds"]) == ["master", "pricing", "pruning", "proof"]
    assert fit.stats["seconds"]["master"] > 0
    for mapping in (fit.stats, fit.stats["seconds"]):
        with pytest.raises(TypeError):
            mapping["proof"] = 0
    assert pickle.loads(pickle.dumps(fit)).stats == fit.stats
    fit.save(tmp_path / "fit.json")
    assert varspace.load(tmp_path / "fit.json").stats == {**fit.stats, "atoms": None, "seconds": {}}


def test_progress_and_history_bracket_the_minimum():
    rounds = []
    fit = varspace.solve(*wave(8), "gelu", progress=rounds.append)
    assert tuple(rounds) == fit.history[:-1]
    for objective, _, lower_bound in fit.history:
        assert 0 < lower_bound <= fit.norm <= objective * (1 + 1e-7)


def test_solutions_and_errors_cross_process_borders():
    fit = pickle.loads(pickle.dumps(varspace.solve(*wave(5), "elu")))
    assert varspace.verify(fit).ok
    assert pickle.loads(pickle.dumps(varspace.InputError("bad", [3]))).rows == (3,)


def test_the_ctrl_c_that_ecos_catches_reaches_the_user(monkeypatch):
    ecos = pytest.importorskip("ecos")
    solve = ecos.solve

    def interrupted(*arguments, **options):
        result = solve(*arguments, **options)
        return result | {"info": result["info"] | {"exitFlag": -4}}

    monkeypatch.setattr(ecos, "solve", interrupted)
    with pytest.raises(varspace.Interrupted):
        varspace.solve(*wave(8), "gelu", backend="ecos")


def test_the_simplex_method_gives_the_same_in_slices(monkeypatch):
    options = {"dictionary": varspace.Grid(), "refine": False, "backend": "highs"}
    whole = varspace.solve(*surface(30, 2), **options)
    monkeypatch.delattr(backends, "solve_cold")
    monkeypatch.setattr(with_highs, "_ENTRIES_AT_ONCE", 0)
    monkeypatch.setattr(with_highs, "_LEAST_STEPS_AT_ONCE", 7)
    assert varspace.solve(*surface(30, 2), **options).norm == pytest.approx(whole.norm, rel=1e-9)


def test_a_back_end_in_its_own_process_gives_the_same_answer_and_leaves_nothing(monkeypatch):
    atoms = np.random.default_rng(0).normal(size=(5, 12))
    form, started = Form.of(atoms, ConicForm.of(atoms[:, 0] + atoms[:, 1])), []
    here = backends.solve_checked(form, "piqp", 1e-8, Clock()).point

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    monkeypatch.setitem(backends._LONGEST_WORK, "piqp", 0)
    threads = threading.active_count()
    assert backends.solve_checked(form, "piqp", 1e-8, Clock()).point.weights == pytest.approx(
        here.weights
    )
    with pytest.raises(OutOfTime):
        backends.solve_checked(form, "piqp", 1e-8, Clock(0))
    assert [process.returncode == 0 for process in started] == [True, False]
    assert None not in [process.returncode for process in started]
    assert threading.active_count() == threads


def test_a_factorisation_that_would_overrun_is_not_begun(monkeypatch):
    monkeypatch.setattr("varspace.pricing.base.AtomSet.first_atoms", None)  # using them would raise
    with pytest.raises(TimeoutError, match="time_limit"):
        varspace.solve(*surface(5000, 5), time_limit=5)


@pytest.mark.parametrize("depth", [2, 3])
def test_a_hopeless_time_limit_is_refused_before_any_programme(depth, monkeypatch):
    monkeypatch.setattr(Columns, "_solve", lambda *_: pytest.fail("a programme was begun"))
    X = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    with pytest.raises(TimeoutError, match=r"5,000 rows takes about 300\..*Squared"):
        varspace.solve(X, np.sin(3 * X[:, 0]), depth=depth)


def test_a_network_is_made_early_when_time_runs_short(monkeypatch):
    """Programmes claim to be slow, and no pruning after the first gets anywhere."""
    X = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    y = np.sin(3 * X[:, 0])
    answered, prune, calls = ColumnGeneration.answered, ColumnGeneration.prune, []

    def slowly(self, accuracy):
        answer = answered(self, accuracy)
        self.round_seconds = 10.0
        return answer

    def only_once(self, answer):
        calls.append(answer.objective)
        if len(calls) > 1:
            self.clock.check_before(1e9)
        return prune(self, answer)

    monkeypatch.setattr(ColumnGeneration, "answered", slowly)
    monkeypatch.setattr(ColumnGeneration, "prune", only_once)
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(X, y)
    assert calls[-1] < fit.norm <= calls[0] * (1 + 1e-6)
    assert fit.network(X) == pytest.approx(y, abs=1e-8)
