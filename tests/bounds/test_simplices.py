"""The tree for several outputs: its heights against brute force, and its witness in the checker."""

import json
import math

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace import Softmax, Squared, Within, solve, verify
from varspace.bounds.simplices import tree
from varspace.bounds.simplices.cover import SimplexCover
from varspace.bounds.simplices.prover import Simplices
from varspace.check import enclose
from varspace.check.arguments import ARGUMENTS
from varspace.check.core.duality import Dual
from varspace.check.core.errors import BadWitness
from varspace.check.core.exact import rationals
from varspace.check.core.fit_file import read_fit
from varspace.check.core.precision import checking
from varspace.check.core.witness import Witness
from varspace.check.core.witness_file import read_witness
from varspace.common.clock import Clock
from varspace.model.outputs import heights
from varspace.results import storage
from varspace.results.outcome import problem_of

WITNESSES = ROOT / "tests/saved/witnesses"
CLASSES = [
    {},
    {"weights": "l1", "activation": "abs"},
    {"weights": "linf", "bias": (-0.2, 2)},
    {"weights": "joint", "activation": "leaky_relu"},
    {"weights": varspace.Ball("l2", 3), "bias": (0, 1)},
    {"bias": (0, 0)},
]


def data(rows, d, outputs):
    random = np.random.default_rng(0)
    return random.uniform(-1, 1, (rows, d)), random.normal(size=(rows, outputs))


def posed(options):
    """A fit that needs no neurons, for its problem; and any dual."""
    X, dual = data(9, 2, 3)
    return solve(X, 0 * dual, **options), dual / 4


def highest_sampled(problem, dual):
    """Random atoms, and then ever nearer ones around the best."""
    random = np.random.default_rng(1)
    best = np.zeros(problem.d + 1)
    for spread in 0.6 ** np.arange(30):
        steps = spread * problem.parameters.extent * random.normal(size=(2000, len(best)))
        theta = problem.parameters.to_boundary(np.vstack([best, best + steps]))[0]
        t = problem.design @ theta.T
        found = heights(np.where(t > 0, t, problem.sigma.at_zero[0] * t), dual)
        best = theta[found.argmax()]
    return found.max()


def checkers_height(fit, dual, arrays):
    with checking():
        problem = read_fit(storage.encode(fit)).problem
        totals = problem.totals(dual)
        given = Dual(rationals(totals), totals)
        return ARGUMENTS["simplices"].height(problem, given, Witness(arrays))


@pytest.mark.parametrize("options", CLASSES, ids=str)
def test_the_height_is_that_of_the_highest_atom(options):
    fit, dual = posed(options)
    problem = problem_of(fit)
    sampled = highest_sampled(problem, dual)
    found = Simplices(problem).prove(dual, sampled / 2, Clock())
    assert sampled <= found.bound <= sampled * (1 + 1e-4)
    values = found.violators.values(problem.sigma, problem.design)
    assert heights(values, dual).max() == pytest.approx(found.bound, rel=1e-6)
    with pytest.raises(ValueError, match="above the height"):
        Simplices(problem).witness(dual, sampled * (1 - 1e-6), Clock())


@pytest.mark.parametrize("options", [*CLASSES, {"bias": (0.5, 1)}], ids=str)
def test_the_checker_confirms_a_tree_and_no_edit_proves_less_than_an_atom(options):
    fit, dual = posed(options)
    problem = problem_of(fit)
    sampled = highest_sampled(problem, dual)
    height = 1.01 * Simplices(problem).prove(dual, 0.0, Clock()).bound
    arrays = Simplices(problem).witness(dual, height, Clock())
    assert sampled <= checkers_height(fit, dual, arrays) <= height

    random = np.random.default_rng(2)
    for size in (1e-3, 0.1, 10):
        for name in ("shares", "planes"):
            noise = size * random.normal(size=arrays[name].shape)
            assert checkers_height(fit, dual, arrays | {name: arrays[name] + noise}) >= sampled


@pytest.mark.parametrize("options", CLASSES, ids=str)
def test_the_kinks_inside_a_leaf_are_charged(options):
    """The orthants are the leaves, and most kinks cross them."""
    fit, dual = posed(options)
    problem = problem_of(fit)
    width = problem.d + problem.parameters.has_bias
    sampled = highest_sampled(problem, dual)
    loose = Simplices(problem).witness(dual, math.inf, Clock())
    signs = np.array(np.meshgrid(*[[-1.0, 1.0]] * width, indexing="ij")).reshape(width, -1).T
    planes = signs[signs[:, -1] > 0] if options.get("bias") == (0, 1) else signs
    assert sampled <= checkers_height(fit, dual, loose | {"planes": planes}) < math.inf


def test_a_tree_that_is_cut_short_has_a_bound_that_can_be_proven_again():
    X, dual = data(40, 2, 2)
    problem = problem_of(solve(X, 0 * dual))
    short = Simplices(problem).prove(dual, 0.0, Clock(), budget=0.002).bound
    whole = Simplices(problem).prove(dual, 0.0, Clock()).bound
    assert whole < short < math.inf
    assert Simplices(problem).prove(dual, short * (1 + 1e-9), Clock()).bound <= short * (1 + 1e-9)


def test_a_tree_that_fills_its_memory_closes_at_the_same_height(monkeypatch):
    X, dual = data(40, 2, 2)
    problem = problem_of(solve(X, 0 * dual))
    whole = Simplices(problem).prove(dual, 0.0, Clock()).bound
    monkeypatch.setattr(tree, "_MOST_OPEN_BYTES", 2000)
    assert Simplices(problem).prove(dual, 0.0, Clock()).bound == pytest.approx(whole, rel=1e-6)


def test_a_forecast_tells_the_work_down_to_a_level():
    X, dual = data(30, 4, 3)
    cover = SimplexCover(problem_of(solve(X, 0 * dual)), dual)
    growing = tree.SimplexTree(cover, 0.0)
    growing.run(0.05, Clock())
    growing.level = max(growing.level, growing.forecast(0.1, Clock()).level_after(0.2))
    before = growing.spent
    assert growing.bound > 1.1 * growing.level
    growing.run(math.inf, Clock())
    assert 0.2 / 3 < growing.spent - before < 0.2 * 3


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((50, 2, 2), {}),
        pytest.param((50, 2, 3), {}, marks=pytest.mark.slow),
        ((8, 3, 3), {"weights": "linf", "free": "affine", "loss": Within(0.5)}),
        ((8, 1, 2), {"weights": "joint", "loss": Squared(0.1), "sample_weight": np.arange(8)}),
    ],
    ids=str,
)
def test_fits_are_optimal_and_pass_both_checks(shape, options):
    fit = solve(*data(*shape), **options)
    assert (fit.status, fit.stats["proof"]) == ("optimal", "simplices")
    assert verify(fit).failed == ()
    report = verify(fit, exact=True)
    assert report.failed == ()
    assert report.enclosure == pytest.approx((fit.objective, fit.objective), rel=1e-6)


def test_classes_in_a_plane_are_proven():
    X, scores = data(12, 2, 3)
    fit = solve(X, scores.argmax(axis=1), loss=Softmax(0.05), free="constant")
    assert (fit.status, fit.stats["proof"]) == ("optimal", "simplices")
    assert verify(fit, exact=True).failed == ()


def test_biases_without_zero_still_get_a_true_bound():
    fit = solve(*data(8, 2, 2), bias=(0.3, 1))
    assert fit.lower_bound > 0.5 * fit.objective
    assert verify(fit, exact=True).failed == ()


def test_verify_catches_a_lower_height(tmp_path):
    document = json.loads((WITNESSES / "simplices.json").read_bytes())
    assert verify(WITNESSES / "simplices.json").failed == ()
    document["certificate"]["height"] *= 0.99
    (tmp_path / "fit.json").write_text(json.dumps(document))
    assert "lower bound" in verify(tmp_path / "fit.json").failed
    assert "lower bound" in verify(tmp_path / "fit.json", exact=True).failed


def test_a_tree_must_be_whole():
    document = (WITNESSES / "simplices.json").read_bytes()
    arrays = read_witness(str(WITNESSES / "simplices.npz"))
    edges = arrays["edges"]
    planes = arrays["planes"]
    with pytest.raises(BadWitness, match="lacks a leaf"):
        enclose(document, arrays | {"edges": edges[:-1], "planes": planes[:-1]})
    longer = {"edges": np.append(edges, -1), "planes": np.vstack([planes, planes[:1]])}
    with pytest.raises(BadWitness, match="a node too many"):
        enclose(document, arrays | longer)
    assert enclose(document, arrays | {"planes": -planes})[0] == 0
