"""The semidefinite bound: it is never false, it is worth having, and it can be checked again."""

import json
import math
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from functools import cache
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import scs

import varspace
from cases import surface
from checked import checked_height, witness_for
from quartile import UpperQuartile
from varspace.bounds.laplacians.prover import Laplacians
from varspace.bounds.rounding import ranges, rounding_margin
from varspace.bounds.rules.prover import Rules
from varspace.bounds.semidefinite.certify import Local, Multipliers, certify
from varspace.bounds.semidefinite.effort import Effort
from varspace.bounds.semidefinite.layers import Relaxation
from varspace.bounds.semidefinite.moments import Moments
from varspace.bounds.semidefinite.programmes import for_height
from varspace.bounds.semidefinite.prover import Semidefinite
from varspace.common.clock import Clock, OutOfTime
from varspace.common.settings import Settings
from varspace.engine.heights import highest_atoms
from varspace.results.outcome import problem_of

ACTIVATIONS = ["relu", "relu", "abs"] + [
    varspace.Activation("leaky_relu", alpha=alpha) for alpha in (0.2, 1.0, 3.0)
]
BIASES = [(-1, 1), (0, 0), (0, 2), (-0.5, 0), (-0.1, 3), "cover"]
LOSSES = [
    None,
    varspace.Squared(0.05),
    varspace.Within(0.3),
    varspace.Within(0.1, math.inf),
    varspace.Margin(),
    UpperQuartile(0.1),
]


def posed(X, y, *arguments, **options):
    return replace(problem_of(varspace.solve(X, np.zeros(len(X)), *arguments, **options)), y=y)


def pick(random, choices):
    return choices[random.integers(len(choices))]


def awkward(seed, depth):
    """A small problem with a dual for its y: ties, lines, the origin, extreme scales."""
    random = np.random.default_rng([depth, seed])
    n = random.integers(1, 8)
    d = random.integers(1, 5 if depth == 2 else 3)
    X = pick(
        random,
        [
            random.uniform(-1, 1, (n, d)),
            random.uniform(-1, 1, (n, d)),
            random.integers(-1, 2, (n, d)).astype(float),
            np.outer(random.normal(size=n), random.normal(size=d)),
            random.normal(size=(n, d)) * 10.0 ** random.integers(-3, 3, (n, 1)),
            1 + 1e-4 * random.normal(size=(n, d)),
        ],
    )
    X[0] *= random.random() < 0.8
    X *= pick(random, [1, 1, 1, 1, 1e-30, 1e-4, 1e4, 1e30])
    weights = varspace.Ball(
        pick(random, ["l2", "l1", "linf", "joint"]), pick(random, [1, 1, 0.3, 50])
    )
    bias = {} if weights.kind == "joint" else {"bias": pick(random, BIASES)}
    dual = random.normal(size=n) * pick(random, [1, 1, 1e-20, 1e20])
    if n > 1 and random.random() < 0.5:
        dual -= dual.mean()
    return posed(X, dual, pick(random, ACTIVATIONS), depth, weights=weights, **bias), random


def true_height(problem):
    """Attained by an atom. It is h_L itself wherever a tight prover applies."""
    proof = (
        "auto"
        if problem.depth == 2 or (Rules.applies(problem) and Rules(problem).is_tight)
        else "none"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Semidefinite, "applies", staticmethod(lambda problem: False))
        return highest_atoms(problem, problem.y[None], Settings(proof=proof))[0].found


def disturbed(layer, random, size):
    def moved(*parts):
        return (part + size * random.normal(size=part.shape) for part in parts)

    by_sign = [Local(*moved(m.products, m.tilts, m.steepness, m.balls)) for m in layer.by_sign]
    return Multipliers(by_sign, *moved(layer.mean, layer.jensen, layer.convex))


def assert_never_false(seed, depth):
    """From the solver's multipliers at any stage, and from worse ones."""
    problem, random = awkward(seed, depth)
    dual = problem.y
    kept = ranges(problem)[0] > 0
    if not kept.any() or not (height := true_height(problem)) > 0:
        return
    least = (height - rounding_margin(problem, dual)) / height
    relaxation = Relaxation.of(problem, problem.design[kept])
    schedule = Effort.of(problem, len(dual)).schedule(pick(random, [3, 30, 300, 300]))
    moments = Moments(relaxation)
    scaled = dual[kept] * relaxation.units / height
    lowest = []
    for side in (scaled, -scaled):
        bounds = [math.inf]
        for guess, _ in for_height(moments, side, schedule, Clock()):
            bounds.append(certify(relaxation, side, guess)[0])
        for size in (1e-4, 1e-2, 10.0) if len(bounds) > 1 else ():
            bounds.append(certify(relaxation, side, [disturbed(m, random, size) for m in guess])[0])
        lowest.append(min(bounds))
    assert max(lowest) >= least
    return max(lowest)


@pytest.mark.parametrize(("depth", "seeds"), [(2, 25), (3, 8), (4, 3)])
def test_a_height_is_never_false(depth, seeds):
    ratios = [assert_never_false(seed, depth) for seed in range(seeds)]
    assert min(filter(None, ratios)) < 1.05, "only a close bound can show a fault"


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "seeds"), [(2, 200), (3, 80), (4, 25), (5, 5)])
def test_a_height_is_never_false_on_hundreds(depth, seeds):
    for seed in range(seeds, 2 * seeds):
        assert_never_false(seed, depth)


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_the_moments_of_a_neuron_meet_every_rule(depth):
    """Each inequality by itself, since a false one could hide behind a loose bound."""
    for seed in range(30):
        problem, random = awkward(seed, depth)
        if not len(design := problem.design[ranges(problem)[0] > 0]):
            continue
        relaxation = Relaxation.of(problem, design)
        unit = problem.parameters.in_unit_coordinates()
        xi = unit.maximiser(random.normal(size=(12, problem.d + 1)))
        first = relaxation.layers[0]
        n = len(design)
        r = np.maximum(np.hstack([xi @ relaxation.rows.T, xi[:, : first.kinks - n]]), 0)
        v = np.hstack([np.ones((12, 1)), xi, r])
        majorant = np.zeros((12, n))
        for index, layer in enumerate(relaxation.layers):
            assert (v @ layer.signed.T >= -1e-12).all()
            assert (layer.steepness @ v.T >= -1e-12).all()
            assert (v**2 @ np.vstack([layer.balls, layer.trace_weights]).T <= 1 + 1e-12).all()
            # A convex, homogeneous m has Σ λ_j·m_j ≥ m_i wherever Σ λ_j·row_j = row_i with λ ≥ 0.
            values = majorant + v @ layer.convex.transpose(0, 2, 1)
            for i in range(n):
                shares = np.maximum(
                    np.linalg.lstsq(np.delete(relaxation.rows, i, 0).T, relaxation.rows[i], 1e-6)[
                        0
                    ],
                    0,
                )
                W = np.insert(shares, i, -1.0)
                missed = np.sqrt((W @ relaxation.rows) ** 2 @ relaxation.balls.T).sum()
                assert (
                    values @ W >= -(relaxation.growth**index) * missed - 1e-9 * np.abs(W).sum()
                ).all()
            mix = random.normal(size=(12, 12)) ** 5
            mix /= np.abs(mix).sum(axis=1, keepdims=True)
            majorant = np.abs(mix) @ (relaxation.carry * majorant + v @ layer.majorant.T)
            u = mix @ v @ layer.outputs.T
            v = np.hstack([np.ones((12, 1)), np.maximum(-u, 0), np.maximum(u, 0)])


@pytest.mark.parametrize("depth", [2, 3])
def test_a_narrow_atom_is_not_missed(depth):
    """A second difference across a sliver: only a kink inside the sliver scores at all."""
    random = np.random.default_rng(0)
    width = 1e-3
    normal = np.linalg.qr(random.normal(size=(6, 1)))[0][:, 0]
    centre = random.uniform(-0.3, 0.3, 6)
    X = np.vstack([centre + width * np.outer([-1, 0, 1], normal), random.uniform(-1, 1, (5, 6))])
    dual = np.append(np.array([1, -2, 1]) / width, 0.02 * random.normal(size=5))
    planted = abs(dual @ np.maximum((X - centre) @ normal, 0))
    sampled = np.maximum(X @ random.normal(size=(6, 20)) / 6 + random.uniform(-1, 1, 20), 0)
    assert np.abs(dual @ sampled).max() < planted / 2
    prover = Semidefinite(posed(X, dual, "relu", depth))
    assert prover.prove(dual, planted / 2, Clock(), budget=5.0).bound >= planted


def assert_bounds_the_minimum(seed, loss, free, points):
    X, y = surface(9, 3, seed)
    X[-1] = X[0]
    y[-1] = y[0]
    y = np.sign(y) if loss == varspace.Margin() else y
    fit = varspace.solve(
        X, y, loss=loss, free=free, weights=["l2", "l1", "linf", "joint"][seed % 4]
    )
    if not fit.norm:
        return 1.0
    prover = Semidefinite(problem_of(fit))
    points = np.argsort(-np.abs(fit.dual))[:points]
    found = list(prover.best_duals(np.sort(points), fit.norm, 400, 1, Clock()))
    bounds = [prover.lower_bound(dual, height) / fit.objective for dual, height, _ in found]
    assert max(bounds) <= 1 + 1e-7
    dual, height, _ = found[np.argmax(bounds)]
    assert prover.prove(dual, 1.002 * height, Clock()).bound <= 1.002 * height
    return max(bounds)


@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_it_finds_a_dual_for_every_loss(loss, free):
    assert assert_bounds_the_minimum(LOSSES.index(loss), loss, free, points=8) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("free", [None, "constant", "affine"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_its_duals_bound_the_minimum(loss, free):
    for seed in range(3):
        assert_bounds_the_minimum(seed, loss, free, points=7 + seed % 3)


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_a_witness_gives_the_height_without_the_solver(depth):
    for seed in range(100, 116 - 3 * depth):
        problem, _ = awkward(seed, depth)
        prover = Semidefinite(problem)
        dual = problem.y
        goal = 1.1 * prover.prove(dual, 0.3 * np.abs(dual) @ ranges(problem)[0], Clock(), 5.0).bound
        if goal < math.inf:
            found = checked_height(prover, dual, witness_for(prover, dual, goal))
            assert found <= goal + 1e-100


def test_a_changed_multiplier_fails():
    X, dual = surface(7, 2)
    prover = Semidefinite(posed(X, dual, "relu", 3))
    goal = 1.01 * prover.prove(dual, 1.0, Clock(), 5.0).bound
    witness = witness_for(prover, dual, goal)
    assert checked_height(prover, dual, witness) <= goal
    for name in (
        "1_products",
        "1_tilts",
        "1_balls",
        "2_jensen",
        "2_mean",
        "2_convex",
        "2_steepness",
        "2_level",
    ):
        changed = witness[key := f"plus_{name}"].copy()
        changed.flat[np.abs(changed).argmax()] += -1 if name in ("1_balls", "2_level") else 3
        assert checked_height(prover, dual, witness | {key: changed}) > goal, name


def without_laplacians():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Laplacians, "applies", staticmethod(lambda problem: False))
        return varspace.solve(*surface(6, 8), depth=4)


@cache
def deep_fit():
    return without_laplacians()


def test_a_saved_fit_is_verified_from_its_dual_and_height(tmp_path):
    fit = deep_fit()
    path = tmp_path / "fit.json"
    assert (fit.stats["proof"], fit.status) == ("semidefinite", "converged")
    assert 0.8 * fit.norm < fit.lower_bound < fit.norm
    fit.save(path)
    assert varspace.verify(path)
    document = json.loads(path.read_text(encoding="utf-8"))
    assert set(document["certificate"]) == {"dual", "height", "method"}
    document["certificate"]["height"] *= 0.9
    path.write_text(json.dumps(document), encoding="utf-8")
    assert varspace.verify(path).failed == ("lower bound",)


def test_it_bounds_a_single_height():
    X, y = surface(8, 5)
    (highest,) = highest_atoms(posed(X, y, "relu", 3), y[None], Settings())
    (cheap,) = highest_atoms(posed(X, y, "relu", 3), y[None], Settings(proof="none"))
    assert highest.found <= highest.bound < min(1.3 * highest.found, cheap.bound)


@pytest.mark.parametrize(
    ("activation", "d", "runs"), [("relu", 7, False), ("relu", 12, True), ("abs", 2, True)]
)
def test_at_depth_4_it_runs_only_where_laplacians_may_lose(activation, d, runs):
    problem = posed(*surface(6, d), activation, 4)
    fit = SimpleNamespace(objective=1.0, is_restricted=False)
    for is_full in (False, True):
        task = SimpleNamespace(fit=fit, proven=0.5, is_full=is_full)
        assert Semidefinite(problem).is_promising(task) == runs


def test_it_stays_out_of_a_solve_that_is_proven():
    code = "import sys, varspace; varspace.solve([[0, 1], [1, 0], [1, 1]], [1, 0, 2])"
    code += "; print('scs' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_clock_ends_it():
    prover = Semidefinite(problem_of(deep_fit()))
    with pytest.raises(OutOfTime):
        prover.prove(deep_fit().dual, 0.0, Clock(0.0))


def test_ctrl_c_inside_scs_keeps_the_bound_so_far(monkeypatch):
    solve = scs.SCS.solve
    calls = count(1)

    def interrupted(solver, **start):
        answer = solve(solver, **start)
        if next(calls) == 3:
            answer["info"]["status_val"] = scs.SIGINT
        return answer

    monkeypatch.setattr(scs.SCS, "solve", interrupted)
    with pytest.raises(varspace.Interrupted) as stop:
        without_laplacians()
    assert (stop.value.fit.status, stop.value.fit.stats["proof"]) == (
        "stopped",
        "semidefinite",
    )


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_is_not_lost_while_scs_factorises(monkeypatch):
    X, y = surface(50, 20)
    prover = Semidefinite(posed(X, y))
    factorise = scs.SCS.__init__

    def interrupted(*arguments, **options):
        threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
        factorise(*arguments, **options)

    monkeypatch.setattr(scs.SCS, "__init__", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(prover.best_duals(np.arange(50), 3.0, 300, 1, Clock()))
    finally:
        signal.signal(signal.SIGINT, before)
