"""Branch and bound for kinked σ at depth 2, against the list of all activation patterns."""

import itertools
import math

import numpy as np
import pytest

import varspace
from cases import surface
from checked import checked_height, witness_for
from oracles import patterns as pattern_oracle
from varspace.bounds import partial as subsets
from varspace.bounds import schedule
from varspace.bounds.cones.cover import ConeCover
from varspace.bounds.cones.kernels import state
from varspace.bounds.cones.prover import Cones
from varspace.bounds.cones.tree import ConeTree
from varspace.bounds.rounding import UNDERFLOW, of_order_one, rounding_margin
from varspace.common.clock import Clock, OutOfTime
from varspace.engine.routes import atoms_for
from varspace.model.posing import pose

LAYOUTS = {
    "uniform": lambda X, random: X,
    "lattice with ties": lambda X, random: np.round(1.4 * X),
    "finer lattice": lambda X, random: np.round(2.4 * X) / 2,
    "collinear": lambda X, random: np.outer(X[:, 0], X[0]) + random.integers(2) * X[-1],
    "nearly collinear": lambda X, random: np.outer(X[:, 0], X[0]) + 1e-9 * X,
    "at the origin": lambda X, random: X * random.integers(2, size=(len(X), 1)),
    "far from 0": lambda X, random: X + 10.0 ** random.integers(1, 4),
    "tiny or huge": lambda X, random: X * 10.0 ** random.integers(-12, 13),
    "unlike columns": lambda X, random: X * 10.0 ** random.integers(-4, 5, X.shape[1]),
    "unlike rows": lambda X, random: X * 10.0 ** random.integers(-4, 5, (len(X), 1)),
}
BIASES = [(-1, 1), (0, 0), (0, 1), (-2, 0), (-0.3, 1.7), (-1e-6, 1), "cover"]
ACTIVATIONS = ["relu", "relu", "abs", "leaky_relu", varspace.Activation("leaky_relu", alpha=3)]


def only(has_boxes, problem):
    """A prover held to one kind of tree."""
    prover = Cones(problem)
    prover._costs = lambda dual: {has_boxes: 1.0}
    return prover


def random_case(seed):
    random = np.random.default_rng(seed)
    n = random.integers(1, 25)
    d = random.integers(1, 5)
    X = list(LAYOUTS.values())[seed % len(LAYOUTS)](random.uniform(-1, 1, (n, d)), random)
    kind = str(random.choice(["l2", "l1", "linf", "joint"]))
    problem = pose(
        X,
        np.ones(n),
        activation=ACTIVATIONS[random.integers(len(ACTIVATIONS))],
        weights=varspace.Ball(kind, float(random.choice([1, 1, 0.01, 30]))),
        bias=None if kind == "joint" else BIASES[random.integers(len(BIASES))],
    )
    dual = random.normal(size=n) if random.integers(2) else random.choice([-1.0, 1.0], n)
    if n > d + 1 and random.integers(2):  # as a minimiser's dual nearly is
        dual -= problem.design @ np.linalg.lstsq(problem.design, dual)[0]
    return problem, dual * 10.0 ** random.integers(-30, 31)


def compare(seed):
    problem, dual = random_case(seed)
    attained, bound = pattern_oracle.height(problem, dual)
    margin = rounding_margin(problem, dual)
    floor = 2 * UNDERFLOW * (np.abs(dual).max() or 1.0)  # p = 0 is not rescaled
    for has_boxes in (True, False):
        prover = only(has_boxes, problem)
        for share in (0.5, 1 - 1e-7):  # false goals
            height = prover.prove(dual, share * attained, Clock(60))
            assert attained - margin <= height.bound <= bound * (1 + 1e-6) + 1000 * margin + floor
            if attained > 1e9 * margin:
                values = dual @ height.violators.values(problem.sigma, problem.design)
                assert np.abs(values).max() > share * attained
        if attained > 1e9 * margin:
            goal = bound * (1 + 1e-8)
            assert prover.prove(dual, goal, Clock(60)).bound <= goal * (1 + 1e-14)
            found = checked_height(prover, dual, witness_for(prover, dual, goal))
            assert attained - margin <= found <= goal + 20 * margin


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_heights_agree_with_all_patterns(first):
    for seed in range(first, first + 20):
        compare(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(60, 660, 200))
def test_hundreds_of_heights_agree_with_all_patterns(first):
    for seed in range(first, first + 200):
        compare(seed)


@pytest.mark.parametrize(("d", "side"), [(1, 14), (2, 4), (3, 3)])
def test_the_oracle_lists_every_pattern_on_a_lattice(d, side):
    points = np.array(list(itertools.product(np.linspace(-1, 1, side), repeat=d)))
    design = np.column_stack([points, np.ones(len(points))])
    listed = {row.tobytes() for row in pattern_oracle.sign_patterns(design)}
    theta = np.random.default_rng(0).normal(size=(50_000, d + 1))
    assert {row.tobytes() for row in np.packbits(theta @ design.T > 0, axis=1)} <= listed


@pytest.mark.parametrize("has_boxes", [True, False])
@pytest.mark.parametrize("weights", ["l2", "l1", "linf", "joint"])
def test_a_narrow_atom_is_found(weights, has_boxes):
    """Second differences at close points are 0, but for kinks that pass between them. Those along
    two directions add up only where a kink passes through both clusters."""
    random = np.random.default_rng(0)
    gap = 1e-5
    X = random.uniform(-1, 1, (12, 2))
    dual = 1e-3 * random.normal(size=12)
    for centre in ([0.31, -0.52], [-0.44, -0.17]):
        X = np.vstack([X, centre + np.outer([-gap, 0, gap], [0.6, 0.8])])
        dual = np.append(dual, np.array([1, -2, 1]) / gap)
    problem = pose(X, np.ones(len(X)), weights=weights)
    search = atoms_for(problem, 0, Clock())
    sampled = np.abs(dual @ search.values(search.sample(np.arange(20_000) % 12))).max()
    attained = pattern_oracle.height(problem, dual)[0]
    assert sampled < 0.9 * attained
    height = only(has_boxes, problem).prove(dual, 0.999 * attained, Clock())
    assert height.bound >= attained * (1 - 1e-9)
    assert np.abs(dual @ search.values(height.violators)).max() == pytest.approx(attained)


@pytest.mark.parametrize("has_boxes", [True, False])
def test_a_changed_witness_fails(has_boxes):
    X, y = surface(20, 2)
    fit = varspace.solve(X, y)
    problem = pose(X, y)
    height = pattern_oracle.height(problem, fit.dual)[1] * (1 + 1e-7)
    witness = witness_for(prover := only(has_boxes, problem), fit.dual, height)
    assert checked_height(prover, fit.dual, witness) <= height * (1 + 1e-11)
    for change in (
        {"goal": witness["goal"] * (1 - 1e-6)},
        {"axes": witness["axes"][:-1]},
        {"alphas": witness["alphas"] * 0.999},
        {"leaves": np.roll(witness["leaves"], 1)},
        {"rows": np.roll(witness["rows"], 1)},
    ):
        assert checked_height(prover, fit.dual, witness | change) > height * (1 + 1e-6)
    with pytest.raises(ValueError, match="does not hold"):
        only(has_boxes, problem).witness(fit.dual, 0.99 * height, Clock())


@pytest.fixture(scope="module")
def hard():
    X, y = surface(70, 6)
    return pose(X, y), varspace.solve(X, y, proof="none", tol=1e-2).dual


def test_a_small_budget_gives_a_height_that_is_proven_again(hard):
    problem, dual = hard
    low, same, high = (Cones(problem).prove(dual, 1.0, Clock(), b) for b in (0.8, 0.8, 0.3))
    assert 1 < low.bound == same.bound < high.bound < 3
    assert low.spent < 2 * 0.8
    again = Cones(problem)
    again.cores = 2
    assert again.prove(dual, low.bound, Clock()).bound <= low.bound * (1 + 1e-14)


def compare_after_drift(seed):
    """Returns how often the remembered tree served."""
    problem, dual = random_case(seed)
    dual = of_order_one(dual, 1.0)[0]
    random = np.random.default_rng(seed)
    served = 0
    attained = pattern_oracle.height(problem, dual)[0]
    if not attained > 1e9 * rounding_margin(problem, dual):
        return 0
    goal = attained * random.choice([0.99, 1.001, 1.3])
    safety = random.choice([0.01, 0.3])
    tree = ConeTree(ConeCover(problem, dual, goal), True, goal, safety)
    tree.run(math.inf, Clock(60), cores=1 + seed % 2)
    tree.spent = 10.0  # so that it is always worth reopening
    prover = Cones(problem)
    prover._remembered = tree
    for size in (0, 1e-4, 1e-2, 0.1, 1):
        moved = dual + size * random.normal(size=len(dual)) * np.abs(dual[::-1])
        attained, bound = pattern_oracle.height(problem, moved)
        margin = rounding_margin(problem, moved)
        false_goal = attained * (1 - 1e-7)
        if (again := prover._closed_again(moved, false_goal, Clock(60), math.inf)[0]) is not None:
            height = again.height
            served = served + 1
            assert attained - margin <= height <= bound * (1 + 1e-6) + 1000 * margin, seed
    return served


def test_a_remembered_tree_never_closes_below_an_atom():
    assert sum(map(compare_after_drift, range(40))) > 40


@pytest.mark.slow
def test_hundreds_of_remembered_trees_never_close_below_an_atom():
    assert sum(map(compare_after_drift, range(40, 400))) > 370


@pytest.mark.parametrize("weights", ["l2", "l1", "linf", "joint"])
def test_a_remembered_tree_holds_every_atom_above_its_safe_height(weights):
    problem = pose(*surface(30, 2), weights=weights)
    random = np.random.default_rng(0)
    dual = varspace.solve(*surface(30, 2), weights=weights).dual
    search = ConeTree(ConeCover(problem, dual, 1.001), True, 1.001, safety=1 - 0.8 / 1.001)
    search.run(math.inf, Clock(60))
    phi = random.uniform(-1, 1, (20_000, 3))
    phi /= np.abs(phi).max(axis=1, keepdims=True)
    values = (
        np.maximum(search.cover.weights(phi @ search.cover.frame.T) @ problem.design.T, 0) @ dual
    )
    boxes = state.fields(search.unsafe, state.box_type(3))
    is_kept = np.array(
        [
            (np.abs(point - boxes["centre"]) <= boxes["half"])[boxes["side"] * value > 0]
            .all(1)
            .any()
            for point, value in zip(phi, values, strict=True)
        ]
    )
    is_above = np.abs(values) > 0.8
    assert is_above.sum() > 100
    assert is_kept[is_above].all()
    assert not is_kept.all()


def test_a_nearby_dual_costs_less_than_the_first():
    X, y = surface(80, 4)
    dual = np.append(varspace.solve(X, y).dual, 0.0)
    prover = Cones(pose(np.vstack([X, X[0] / 2]), np.append(y, 0)))
    scale = np.abs(dual).max()
    dual = dual / scale
    goal = 1.001 / scale  # a lower dual is then scaled by another power of two
    first = prover.prove(dual, goal, Clock(60))
    for moved in (dual * (1 + 1e-8 * np.arange(81)), dual * (1 - 1e-9), dual + 1e-318):
        again = prover.prove(moved, goal, Clock(60))
        assert again.bound <= goal * (1 + 1e-14)
        assert again.spent < 0.7 * first.spent


def test_the_clock_stops_a_proof(hard):
    problem, dual = hard
    with pytest.raises(OutOfTime):
        Cones(problem).prove(dual, 1.0, Clock(0.05))


@pytest.mark.parametrize(("n", "d"), [(24, 50), (32, 10)])
def test_few_points_in_many_dimensions_are_proven(n, d):
    fit = varspace.solve(*surface(n, d))
    assert (fit.status, fit.stats["proof"]) == ("optimal", "cones")


@pytest.mark.parametrize(
    "options", [{}, {"loss": varspace.Margin(), "free": "constant"}], ids=["plain", "margin"]
)
def test_subsets_bound_a_problem_that_is_out_of_reach(options, monkeypatch):
    monkeypatch.setitem(schedule.BUDGETS, "auto", (0.02,))
    monkeypatch.setattr(subsets, "_LEAST_BUDGET", 0.0)
    monkeypatch.setattr(subsets, "_EXCHANGES", 1)
    X, y = surface(50, 13)
    fit = varspace.solve(X, np.sign(y) if options else y, tol=1e-2, **options)
    assert (fit.status, fit.stats["proof"]) == ("converged", "cones")
    assert 0.6 * fit.norm < fit.lower_bound < fit.norm
    assert varspace.verify(fit)
