"""The concave programme over W×B: its bound meets its value, and CVXPY agrees."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import varspace
from programmes import draw, inputs
from varspace.common.clock import Clock, OutOfTime
from varspace.common.tolerances import ROUNDING
from varspace.concave import over_weights
from varspace.concave.kernels import over_weights as kernels
from varspace.model.weights import KINDS, SETS


def assert_exact(programmes, theta, bounds):
    assert (programmes.parameters.gauge(theta) <= 1 + ROUNDING).all()
    assert (np.abs(bounds - programmes.values(theta)) <= ROUNDING * programmes.sizes()).all()


def by_cvxpy(parameters, points, gain, penalties):
    theta = cp.Variable(parameters.d + 1)
    ball = theta[:-1] if parameters.takes_bias else theta
    inside = [cp.norm(ball, parameters.order) <= parameters.radius]
    inside += [theta[-1] >= parameters.low, theta[-1] <= parameters.high]
    objective = cp.Maximize(gain @ theta - penalties @ cp.pos(points @ theta))
    return cp.Problem(objective, inside).solve(solver="CLARABEL")


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.slow)])
def test_the_bound_meets_the_value_on_degenerate_programmes(count):
    for seed in range(count):
        programmes = draw(seed)
        assert_exact(programmes, *over_weights.maximise(*programmes, accuracy=0))


@pytest.mark.parametrize("bias", [(0.5, 2), (-1, -0.25), (-1, -1), (1e-7, 1)])
def test_the_biases_need_not_hold_zero(bias):
    for seed in range(40):
        programmes = draw(seed, is_scaled=False)
        if programmes.parameters.takes_bias:
            parameters = replace(programmes.parameters, low=bias[0], high=bias[1])
            programmes = programmes._replace(parameters=parameters)
            assert_exact(programmes, *over_weights.maximise(*programmes, accuracy=0))


def test_any_start_and_penalties_of_their_own_serve():
    for seed in range(120):
        programmes, random = draw(seed), np.random.default_rng(seed)
        shares = random.integers(0, 3, (len(programmes.gains), len(programmes.points)))
        programmes = programmes._replace(penalties=programmes.penalties * shares)
        starts = random.integers(-2, 3, programmes.gains.shape) * programmes.parameters.extent
        assert_exact(programmes, *over_weights.maximise(*programmes, accuracy=0, starts=starts))


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("count", [24, pytest.param(1000, marks=pytest.mark.slow)])
def test_cvxpy_finds_the_same_maximum(count):
    for seed in range(count):
        parameters, points, gains, penalties = programmes = draw(seed, count=1, is_scaled=False)
        bound = over_weights.maximise(*programmes, accuracy=0)[1][0]
        expected = by_cvxpy(parameters, points, gains[0], penalties)
        assert bound == pytest.approx(expected, abs=1e-7 * (1 + programmes.sizes()[0]))


def test_an_early_end_keeps_its_promise():
    for seed in range(60):
        programmes = draw(seed, is_scaled=False)
        exact = over_weights.maximise(*programmes, accuracy=0)[1]
        theta, bounds = over_weights.maximise(*programmes, accuracy=0.1, ignore_below=1.0)
        rounding = ROUNDING * programmes.sizes()
        assert (bounds >= exact - rounding).all()
        assert (bounds <= np.maximum(programmes.values(theta) + 0.1, 1.0) + rounding).all()


@pytest.mark.parametrize("kind", KINDS)
def test_without_points_the_maximum_is_the_support(kind):
    parameters, gains = SETS[kind](2.0, -2.0, 2.0, 2), np.array([[1.0, -2, 3], [0, 0, 0]])
    theta, bounds = over_weights.maximise(
        parameters, np.zeros((0, 3)), gains, np.zeros(0), accuracy=0
    )
    assert bounds == pytest.approx(parameters.support(gains))
    assert (gains * theta).sum(axis=1) == pytest.approx(bounds)


def test_slices_change_nothing_and_the_clock_is_read_between_them(monkeypatch):
    cases = [draw(seed) for seed in range(12)]
    whole = [over_weights.maximise(*programmes, accuracy=0) for programmes in cases]
    monkeypatch.setattr(over_weights, "steps_per_call", lambda _: 1)
    for programmes, expected in zip(cases, whole, strict=True):
        np.testing.assert_equal(over_weights.maximise(*programmes, accuracy=0), expected)
    with pytest.raises(OutOfTime):
        over_weights.maximise(*cases[0], accuracy=0, clock=Clock(0))


def test_every_set_shares_the_compiled_code():
    for seed in range(40):
        over_weights.maximise(*draw(seed, count=1), accuracy=0)
    assert len(kernels.maximise_some.signatures) == 1


def degenerate_fit(seed):
    random = np.random.default_rng(seed)
    d, kind = int(random.choice([2, 2, 3, 5])), KINDS[seed % len(KINDS)]
    X = np.unique(inputs(random, int(random.integers(4, 16)), d).round(3), axis=0)
    y = random.integers(-2, 3, len(X)) + (seed % 3 == 0) * random.normal(size=len(X))
    activation = str(random.choice(["relu", "relu", "abs", "leaky_relu"]))
    options = {"weights": kind, "free": random.choice([None, None, "constant"])}
    if seed % 5 < 2:  # not all data can be interpolated with these biases
        options["loss"] = varspace.Squared(0.05)
        if SETS[kind].takes_bias:
            options["bias"] = [(0, 0), (0, 1)][seed % 5]
    else:
        X = X / max(np.abs(X).max(), 1.0)
    return varspace.solve(X, y, activation, **options)


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.slow)])
def test_proofs_on_degenerate_data_can_be_proven_again(count):
    fits = [degenerate_fit(seed) for seed in range(count)]
    assert [seed for seed, fit in enumerate(fits) if not varspace.verify(fit).ok] == []
    assert [seed for seed, fit in enumerate(fits) if fit.status != "optimal"] == []
