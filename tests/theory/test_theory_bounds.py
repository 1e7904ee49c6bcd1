"""Covers, the peeling bound, its worst case, the generalisation bound and metric entropy."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from varspace import ACTIVATIONS, Activation, Ball, InputError, Network, Squared, solve
from varspace.model.activations.activation import formulas_of
from varspace.theory import (
    generalisation_bound,
    import_network,
    metric_entropy,
    rademacher,
    worst_case_rademacher,
)
from varspace.theory.complexity.peeling import mean_support, peeling_bound, unit_ball
from varspace.theory.covers import covers
from varspace.theory.entropy import on_a_sample as entropy

HOMOGENEOUS = ("relu", "leaky_relu", "abs", "relu_power")
SCALED = [Activation(name) for name in ACTIVATIONS if name not in HOMOGENEOUS]
SCALED.append(Activation("elu", alpha=3))
WEIGHTS = ["l2", "l1", "linf", "joint"]


def hardtanh(**lipschitz):
    return Activation("hardtanh", lambda t: np.clip(t, -1, 1), **lipschitz)


@pytest.mark.parametrize("sigma", SCALED, ids=str)
def test_the_derived_constants_hold_and_are_not_wasteful(sigma):
    z = np.geomspace(1e-3, 1e3, 4000) * np.array([[1], [-1]])
    defect = np.abs((sigma(z * (1 + 1e-5)) - sigma(z * (1 - 1e-5))) / 2e-5 - sigma(z))
    for measured, bound in zip(
        (defect.max(), (defect / z**2).max()), formulas_of(sigma).defects, strict=True
    ):
        assert bound / 3 < measured <= bound * (1 + 1e-4)


@pytest.mark.parametrize("sigma", SCALED, ids=str)
@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_derived_cover_covers_every_scale(sigma, size):
    far, near = formulas_of(sigma).defects
    along = (2 * np.arange(size) + 1) / size  # in halves of the curve's length
    centres = math.sqrt(far / near) * np.where(along <= 1, along, 1 / (2 - along))
    t, scales = np.linspace(-1, 1, 201), np.array([0, *np.geomspace(1e-3, 1e4, 300), np.inf])
    gaps = np.abs(sigma(t, scales[:, None])[:, None] - sigma(t, centres[:, None])).max(axis=2)
    log_sizes, errors = covers(sigma)
    (stated,) = errors[np.isclose(log_sizes, math.log(size))]
    assert gaps.min(axis=1).max() <= stated


@pytest.mark.parametrize("kind", WEIGHTS)
def test_the_first_layer_term_bounds_its_mean_over_all_signs(kind):
    rng, signs = np.random.default_rng(0), np.array(list(itertools.product((1, -1), repeat=9)))
    for d in (1, 3, 40):
        X = rng.normal(size=(9, d))
        sums, totals = signs @ X, signs.sum(axis=1)
        if kind == "joint":
            bias, exact = None, 2 * np.sqrt((sums**2).sum(axis=1) + totals**2)
        else:
            dual = np.linalg.norm(sums, {"l2": 2, "l1": np.inf, "linf": 1}[kind], axis=1)
            bias, exact = (-0.5, 3), 2 * dual + np.maximum(-0.5 * totals, 3 * totals)
        problem = unit_ball(X, weights=Ball(kind, 2), bias=bias)
        bound = mean_support(problem.parameters, problem.design)
        assert exact.mean() <= bound < 2 * exact.mean()


def test_bounds_worked_by_hand():
    def worst(*arguments):
        return worst_case_rademacher(100, *arguments, box=(-1, 1), d=1).bound

    def peeled(layers, log_size=0.0):
        return (2 + 2 * math.sqrt(2 * layers * (math.log(2) + log_size))) / 10

    assert worst("relu", 4) == pytest.approx(peeled(3))
    assert worst("relu_power", 3) == pytest.approx((2 * 2) * (2 * 4) * peeled(2))
    softsign = min(2 * 2 / size + peeled(2, math.log(size)) for size in range(1, 1000))
    assert softsign <= worst("softsign", 3) <= softsign * 1.001
    zigzags = min(2 / k + peeled(1, k * math.log(4)) for k in range(1, 100))
    assert worst(hardtanh(lipschitz=1), 2) == pytest.approx(zigzags)


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("activation", ["relu", "gelu", "relu_power"])
def test_the_worst_case_holds_for_samples_and_one_attains_it(kind, activation):
    rng, options = np.random.default_rng(0), {"activation": activation, "depth": 3, "weights": kind}
    low, high = np.array([-3, 0, 1]), np.array([1, 0.5, 2])
    in_box = worst_case_rademacher(50, box=(low, high), **options).bound
    in_ball = worst_case_rademacher(50, input_radius=2, d=3, **options).bound

    def bound(X):
        return peeling_bound(unit_ball(X, **options))

    for _ in range(10):
        directions = rng.normal(size=(50, 3)) ** rng.choice([1, 5])
        assert bound(2 * directions / np.linalg.norm(directions, axis=1)[:, None]) <= in_ball * (
            1 + 1e-14
        )
        assert bound(np.where(rng.random((50, 3)) < 0.5, low, high)) <= in_box
    assert bound([[-3, 0.5, 2]] * 50) == pytest.approx(in_box)
    assert max(bound([[2, 0, 0]] * 50), bound(np.full((50, 3), 2 / 3**0.5))) == pytest.approx(
        in_ball
    )


def test_the_generalisation_bound_worked_by_hand():
    trained, X = import_network([[[1.0]], [2.5]], activation="relu"), np.linspace(-1, 1, 40_000)
    result = generalisation_bound(trained, X, delta=0.05, input_radius=1, loss_lipschitz=2)
    assert result.radius == pytest.approx(2**2.5 / 2)  # the tenth step: 2^2.25 < 2·2.5 < 2^2.5
    assert result.complexity == pytest.approx((2 + 2 * math.sqrt(2 * math.log(2))) / 200)
    confidence = math.sqrt(math.log(11 * 12 / 0.05) / 80_000)
    assert result.bound == pytest.approx(2 * 2**2.5 * result.complexity + confidence)
    assert not result.vacuous
    assert "before the data" in str(result).replace("\n", " ")


@pytest.mark.parametrize("size", [0, 0.1, 1, 30])
def test_a_fit_lies_within_its_radius(size):
    fit = solve([-1, 0, 1], [0, 0, size])
    result = generalisation_bound(fit, delta=0.1, box=(-1, 1))
    assert fit.norm <= result.radius <= max(1, fit.norm * 2**0.25)
    assert result.vacuous
    assert "vacuous" in str(result)


@pytest.mark.parametrize(
    ("fitted", "asked", "message"),
    [
        ({"bias": "cover"}, {}, "cover.*voids"),
        ({"rescale": True}, {}, "rescale.*voids"),
        ({"free": "constant"}, {}, "free part.*voids"),
        ({"free": "affine"}, {}, "free part.*voids"),
        ({"activation": hardtanh(), "loss": Squared(9)}, {}, "needs a Lipschitz"),
        ({}, {"input_radius": 0.9}, "ball of radius 0.9 in rows 0 and 2"),
        ({}, {"input_radius": None, "box": (-0.5, 1)}, "the box in row 0"),
        ({}, {"input_radius": None}, "state the domain"),
        ({}, {"box": (-1, 1)}, "either"),
        ({}, {"input_radius": None, "box": 1}, "must be a pair"),
        ({}, {"input_radius": None, "box": (1, -1)}, "empty"),
        ({}, {"input_radius": None, "box": ([-1, -1], 1)}, "do not fit 1 inputs"),
        ({}, {"delta": 1}, "below 1"),
        ({}, {"loss_lipschitz": 0}, "loss_lipschitz must"),
        ({}, {"X": [0]}, "leave out X"),
    ],
)
def test_the_generalisation_bound_is_refused_where_its_hypotheses_fail(fitted, asked, message):
    fit = solve([-1, 0, 1], [0, 1, 0], **fitted)
    with pytest.raises(InputError, match=message):
        generalisation_bound(fit, **{"delta": 0.05, "input_radius": 1} | asked)


def test_networks_whose_norm_or_sample_is_unknown_are_refused():
    trained = import_network([[[1.0]], [1.0]], activation="relu")
    stretched = replace(trained, network=Network("relu", [[[5.0]]], [0], [[1]], [1]))
    for fit, X, message in [
        (trained, None, "pass its training inputs"),
        (trained, [[0, 0]], "1 inputs"),
        (trained.network, [0], "result of solve"),
        (stretched, [0], "outside W×B"),
    ]:
        with pytest.raises(InputError, match=message):
            generalisation_bound(fit, X, delta=0.05, input_radius=1)
    with pytest.raises(InputError, match="number of inputs d"):
        worst_case_rademacher(10, input_radius=1)


@pytest.mark.parametrize(
    ("activation", "depth"), [("relu", 2), ("gelu", 3), ("tanh", 4), ("relu_power", 3)]
)
def test_the_packing_is_a_packing_in_the_unit_ball(activation, depth):
    X = np.random.default_rng(0).uniform(-1, 1, (12, 2))
    result = metric_entropy(X, 0.3, activation, depth, candidates=300)
    values = [network(X) for network in result.packing]
    least = min(np.sqrt(np.mean((f - g) ** 2)) for f, g in itertools.combinations(values, 2))
    assert 0.3 < least == pytest.approx(result.separation)
    assert math.log(10) < math.log(len(values)) == result.lower < result.upper
    for network in result.packing:
        first, *later = network.weights
        sizes = [np.linalg.norm(first, axis=1), network.bias, *(abs(w).sum(axis=1) for w in later)]
        assert network.depth == depth
        assert max(network.norm, *(np.abs(size).max() for size in sizes)) <= 1 + 1e-12


def test_entropy_on_one_point_is_that_of_an_interval():
    # The values fill [−2, 2], which holds 6 points more than 0.7 apart.
    result = metric_entropy([1.0, 1.0], 0.7)
    assert result.upper == pytest.approx(math.log(6))
    assert len(result.packing) in (5, 6)
    coarse = metric_entropy([1.0], 4.0)
    assert (coarse.lower, coarse.upper, coarse.separation) == (0, 0, math.inf)
    nothing = metric_entropy([0.0], 0.1, bias=(0, 0))
    assert (nothing.lower, nothing.upper) == (0, 0)


def test_the_entropy_bound_does_not_grow_with_the_sample():
    for n in (200, 2000):
        X = np.linspace(-1, 1, n)
        t = math.sqrt(2 * n) * rademacher(X, samples=2).bound
        result = metric_entropy(X, 1.0, candidates=50)
        assert result.lower < result.upper == pytest.approx(-norm.logsf(t))
        assert result.upper < 18


@pytest.mark.parametrize("count", [2, 3, 10, 1000, 10**6])
def test_the_mean_of_a_gaussian_maximum_bounds_the_count(count):
    def above(t):
        return -math.expm1(count * norm.logcdf(t)) - math.exp(count * norm.logcdf(-t))

    assert count < 1 / norm.sf(quad(above, 0, 12)[0]) < 2.5 * count


def test_the_recheck_catches_a_false_packing(monkeypatch):
    monkeypatch.setattr(entropy, "_spread_out", lambda values, epsilon: np.arange(len(values)))
    with pytest.raises(ArithmeticError, match="failed its check"):
        metric_entropy([0.0, 1.0], 0.5, candidates=50)


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"candidates": 10**6}, {"seed": 0.5}])
def test_bad_entropy_requests_are_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        metric_entropy([0, 1], **{"epsilon": 1} | options)
