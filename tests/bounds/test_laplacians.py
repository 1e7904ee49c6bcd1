"""The bound by graph Laplacians, against brute force, closed forms and the rigorous checker."""

import itertools
import json
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import varspace
from cases import surface, wave
from graphed import best_graphs, with_graphs
from oracles.brute_force import deep_minimum, deep_minimum_on_a_cube
from varspace import Activation, Ball, solve, verify
from varspace.bounds.laplacians.prover import Laplacians
from varspace.bounds.laplacians.zonotope import Ellipsoid, Net
from varspace.bounds.line.variation import Variation, variation_duals
from varspace.bounds.witness import height_witness
from varspace.check import enclose
from varspace.check.core.errors import BadWitness
from varspace.common.clock import Clock, OutOfTime
from varspace.model.posing import pose
from varspace.results import storage
from varspace.results.outcome import certificate_of, problem_of

HARDTANH = Activation("hardtanh", lambda t: np.clip(t, -1, 1), variation=1)
WITH_A_GROWTH = [name for name in varspace.ACTIVATIONS if name != "relu_power"]
WEIGHTS = ["l2", "l1", "linf", "joint", "sphere"]
LOSSES = [
    None,
    varspace.Squared(0.05),
    varspace.Absolute(0.2),
    varspace.Within(0.3),
    varspace.Within(0.5, 1),
    varspace.Within(0.1, math.inf),
    varspace.Margin(),
    varspace.Hinge(0.2),
    varspace.Logistic(0.1),
]


@pytest.mark.parametrize(("depth", "n"), [(3, 5), (4, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_it_never_exceeds_the_minimum_over_sign_patterns(depth, n, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1.5, 1.5, (n, 2))
    y = random.normal(size=n) + 3 * (seed % 2)
    minimum = deep_minimum_on_a_cube(X, y, depth)
    bound, _ = best_graphs(pose(X, y, depth=depth, weights="linf"))
    assert 0.5 * minimum < bound <= minimum * (1 + 1e-7)

    minimum = deep_minimum(X[:, 0], y, depth, bias=(-0.5, 1))
    bound, _ = best_graphs(pose(X[:, 0], y, depth=depth, bias=(-0.5, 1)))
    assert 0.4 * minimum < bound <= minimum * (1 + 1e-7)


@pytest.mark.parametrize("activation", [*WITH_A_GROWTH, HARDTANH], ids=str)
def test_no_layer_raises_the_seminorm_by_more_than_the_growth(activation):
    X, y = surface(9, 2)
    problem = pose(X, y + 4, activation=activation, depth=3, bias=(-0.2, 0.2))
    _, certificate = best_graphs(problem)
    rows, neighbours, conductances = map(
        certificate.evidence.get, ("rows", "neighbours", "conductances")
    )

    def seminorm(values):
        values = np.vstack([0 * values[:1], values[rows]])
        steps = values[:, None] - values[neighbours]
        return np.abs((conductances[..., None] * steps).sum(axis=2)).sum(axis=(0, 1)) / 2

    random = np.random.default_rng(0)
    inputs = random.normal(size=(9, 3000)) + random.normal(size=3000)
    inputs[:, :1500] = problem.design @ random.normal(size=(3, 1500))
    outputs = problem.activation(inputs, np.exp(3 * random.normal(size=3000)))
    growth = problem.sigma.variation_growth
    assert (seminorm(outputs) <= growth * seminorm(inputs) * (1 + 1e-6)).all()
    assert (np.abs(certificate.dual @ inputs) <= seminorm(inputs) * (1 + 1e-6)).all()


def test_a_cone_costs_its_slope():
    """ReLU(w·x + b) has the norm ‖w‖ at every depth, and an offset is charged at the ground."""
    X, _ = surface(40, 2)
    bound, _ = best_graphs(pose(X, np.maximum(X @ [3, 4] + 1, 0), depth=5))
    assert 0.99 * 5 < bound <= 5
    bound, _ = best_graphs(pose(X / 10, np.full(40, 7.0), activation="tanh", depth=5))
    assert 0.9 * 7 < bound <= 7


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_on_a_line_it_is_the_variation_of_slopes(loss):
    x, y = wave(12)
    x = np.append(x, x[:2])
    y = np.append(y, y[:2] + (0.05 if loss else 0))
    y = np.sign(y - 0.3) if loss and loss.takes_labels else y
    takes_weights = loss not in (None, varspace.Margin(), varspace.Within(0.1, math.inf))
    weights = 1 + np.arange(14) % 3 * takes_weights
    options = {"free": "constant", "bias": (-50, 50), "sample_weight": weights}
    problem = pose(x, y, activation="gelu", depth=3, loss=loss, **options)
    prover = Variation(problem)
    (dual,) = map(prover.repaired, variation_duals(problem, Clock()))
    expected = prover.lower_bound(dual, prover.prove(dual, 0.0, Clock()).bound)
    assert best_graphs(problem)[0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("d", [1, 2, 4])
def test_both_covers_hold_the_zonotope(kind, d):
    bias = None if kind == "joint" else (-0.3, 2)
    weights = pose(*surface(3, d), weights=Ball(kind, 1.5), bias=bias).parameters
    generators = np.random.default_rng(d).normal(size=(10, d + 1))
    signs = np.array(list(itertools.product((1, -1), repeat=10)))
    greatest = weights.support(signs @ generators).max()

    def bound_by(cover, unit=1e-180):
        """The squares of that unit underflow."""
        return cover.greatest(weights, unit * generators, Clock()) / unit / greatest

    assert 1 - 1e-14 <= bound_by(Net.finest(weights, 3000)) < math.inf
    assert 1 - 1e-14 <= bound_by(Net.finest(weights, 100_000)) < 1.02
    if kind != "l1":  # whose vertices are always few
        assert 1 <= bound_by(Ellipsoid.around(weights, generators, Clock())) < 1.3


@cache
def graphed(d, activation="relu", weights="l2"):
    fit = solve(*surface(6, d), activation, 4, weights=weights, proof="none", tol=0.1)
    return with_graphs(fit, seconds=1.0)


def witnessed(fit):
    witness = height_witness(problem_of(fit), certificate_of(fit), np.ones(len(fit.y)), Clock())
    return json.loads(storage.encode(fit)), witness


@pytest.mark.parametrize(
    ("d", "weights", "array"),
    [
        *((2, kind, "divisions") for kind in WEIGHTS),
        *((24, kind, "scales") for kind in ("l2", "linf", "joint")),
    ],
)
def test_a_saved_fit_passes_both_checks(d, weights, array, tmp_path):
    fit = graphed(d, weights=weights)
    assert array in certificate_of(fit).evidence
    fit.save(tmp_path / "fit.json")
    assert verify(tmp_path / "fit.json")
    report = verify(tmp_path / "fit.json", exact=True)
    assert report.ok
    assert report.enclosure[0] == pytest.approx(fit.lower_bound, rel=1e-6)


def negated_away_from_the_ground(arrays):
    return np.where(arrays["neighbours"] == 0, 1, -1) * arrays["conductances"]


EDITS = {
    "lighter": (2, "conductances", lambda arrays: 0.99 * arrays["conductances"]),
    "negative": (2, "conductances", negated_away_from_the_ground),
    "overflowing": (2, "conductances", lambda arrays: np.full_like(arrays["conductances"], 1e308)),
    "one graph": (2, "conductances", lambda arrays: arrays["conductances"][:1]),
    "other ends": (2, "neighbours", lambda arrays: np.roll(arrays["neighbours"], 1, axis=2)),
    "no such end": (2, "neighbours", lambda arrays: arrays["neighbours"] - 1),
    "other rows": (2, "rows", lambda arrays: arrays["rows"][::-1]),
    "a row twice": (2, "rows", lambda arrays: arrays["rows"] // 2),
    "no such row": (2, "rows", lambda arrays: arrays["rows"] + 1),
    "coarse": (2, "divisions", lambda arrays: np.array(2)),
    "too coarse": (2, "divisions", lambda arrays: np.array(1)),
    "endless": (2, "divisions", lambda arrays: np.array(10**15)),
    "other scales": (24, "scales", lambda arrays: arrays["scales"][::-1]),
    "no scales": (24, "scales", lambda arrays: 0 * arrays["scales"]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_evidence_is_refused(edit):
    d, name, edited = EDITS[edit]
    fit = graphed(d)
    stored = certificate_of(fit)
    evidence = stored.evidence | {name: edited(stored.evidence)}
    forged = replace(fit, _certificate=replace(stored, evidence=evidence))
    assert "lower bound" in verify(forged).failed
    assert "lower bound" in verify(forged, exact=True).failed


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_witness_is_refused_or_loses_the_bound(edit):
    d, name, edited = EDITS[edit]
    fit = graphed(d)
    document, witness = witnessed(fit)
    try:
        low, _ = enclose(document, witness | {name: edited(witness)})
    except BadWitness:
        low = 0.0
    assert low < 0.999 * fit.lower_bound


@pytest.mark.parametrize("of_scales", [1e-300, 1e-8, 1e8, 1e150])
@pytest.mark.parametrize("of_axes", [1e-300, 1e8, 1e300])
def test_no_units_of_an_ellipsoid_lower_the_height(of_scales, of_axes):
    """Dividing by both can leave a matrix of zeros."""
    fit = graphed(24)
    stored = certificate_of(fit)
    arrays = stored.evidence
    edits = {"scales": of_scales * arrays["scales"], "axes": of_axes * arrays["axes"]}
    lowered = replace(stored, height=0.999 * stored.height, evidence=arrays | edits)
    assert "lower bound" in verify(replace(fit, _certificate=lowered)).failed


def test_an_ellipsoid_around_endless_generators_proves_nothing():
    weights = pose(*surface(3, 2)).parameters
    cover = Ellipsoid(np.ones(4), np.ones(3))
    assert cover.greatest(weights, np.full((4, 3), math.inf), Clock()) == math.inf


@pytest.mark.parametrize("exact", [False, True])
def test_a_lowered_height_and_missing_evidence_are_refused(exact):
    fit = graphed(2)
    stored = certificate_of(fit)
    lowered = replace(stored, height=stored.height * (1 - 1e-6))
    for certificate in (lowered, replace(stored, evidence={})):
        assert "lower bound" in verify(replace(fit, _certificate=certificate), exact=exact).failed


def test_only_a_kink_allows_negative_conductances_to_the_ground():
    document, witness = witnessed(graphed(2))
    assert witness["conductances"].min() < 0
    document["problem"]["activation"]["name"] = "softplus"
    with pytest.raises(BadWitness, match="negative conductance"):
        enclose(document, witness)
    smooth = replace(problem_of(graphed(2)), activation=Activation("softplus"))
    assert Laplacians(smooth).recheck(certificate_of(graphed(2)), Clock()) == math.inf


def test_a_solve_takes_it_and_says_for_which_depths_it_holds():
    X, y = surface(8, 2)
    fit = solve(X, y, depth=6, tol=0.05)
    assert fit.stats["proof"] == "laplacians"
    assert "That bound holds at every depth." in fit.summary()
    assert "holds at every greater depth too" in graphed(2, "sigmoid").summary()
    assert "holds at every" not in graphed(2, "gelu").summary()


def test_it_serves_your_own_activation():
    fit = solve(*surface(6, 2), HARDTANH, 3, tol=0.05)
    assert fit.stats["proof"] == "laplacians"
    assert verify(fit, HARDTANH)


def test_many_rows_get_a_bound_within_the_budget_and_the_same_one_again():
    X, y = surface(3000, 2)
    problem = pose(X, y, depth=4)
    runs = [list(Laplacians(problem).search(0.5, Clock())) for _ in range(2)]
    assert sum(progress.spent for progress in runs[0]) <= 0.5
    first, again = (run[0].certificate for run in runs)
    assert len(first.evidence["rows"]) < 3000
    assert first.height == again.height
    assert Laplacians(problem).lower_bound(first.dual, first.height) > 7


def test_a_stop_keeps_the_rounds_before_it():
    prover = Laplacians(pose(*surface(20, 2), depth=4))
    clock = Clock()
    search = prover.search(5.0, clock)
    certificate = next(search).certificate
    with clock.child(0.0), pytest.raises(OutOfTime):
        next(search)
    assert prover.recheck(certificate, Clock()) <= certificate.height
