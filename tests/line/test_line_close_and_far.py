"""The exact routes for one input, on inputs that are very close or far from 0."""

from fractions import Fraction

import numpy as np
import pytest

from varspace import Absolute, Hinge, Logistic, Margin, Squared, Within, solve, verify

DIGITS = np.array([3, 1, 4, 1, 5, 9.0])
LOG_GRID = np.append(0, np.logspace(-12, 0, 13))
LOSSES = [
    None,
    Squared(0.01),
    Absolute(0.01),
    Within(0.3, 1),
    Within(0.2),
    Within(0.05, np.inf),
    Margin(),
    Hinge(0.01),
    Logistic(0.01),
]


def assert_proven(fit, minimum=None):
    assert fit.status == "optimal"
    assert verify(fit, exact=True)
    if minimum is not None:
        assert fit.objective == pytest.approx(minimum, rel=1e-6)


def with_a_close_pair(gap, rise, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-1, 1, 8))
    y = random.normal(size=8)
    return np.append(x, x[3] + gap), np.append(y, y[3] + rise)


@pytest.mark.parametrize(
    ("x", "y", "depth", "minimum"),
    [
        (LOG_GRID, LOG_GRID**0.9, 3, 10**1.2),
        ([0, 1e-10, 1], [0, 1e-9, 1], 3, 10),
        ([0, 1e-8, 1], [0, 1e-8, 0], 2, 1),
        (20240101 + np.arange(6), DIGITS, 2, 364_321_856),
        (20240101 + np.arange(6), DIGITS, 3, 242_881_238),
        (1e7 + np.arange(6), DIGITS, 3, 120_000_026),
        (1.7e9 + np.arange(6), DIGITS, 3, 12 * 1.7e9),
        (2e9 + np.arange(6), DIGITS, 4, 12 * 2e9),
    ],
)
def test_known_minima(x, y, depth, minimum):
    assert_proven(solve(x, y, depth=depth), minimum)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-11, 1e-13])
@pytest.mark.parametrize("is_steep", [False, True])
def test_the_bracket_holds_the_exact_sum_of_slope_changes(gap, is_steep):
    x, y = with_a_close_pair(gap, 1.0 if is_steep else 20 * gap)
    order = np.argsort(x)
    rises = np.diff([Fraction(value) for value in y[order]])
    runs = np.diff([Fraction(value) for value in x[order]])
    minimum = float(np.abs(np.diff(rises / runs)).sum())
    fit = solve(x, y, bias="cover", free="affine")
    assert verify(fit, exact=True)
    assert fit.lower_bound <= minimum
    assert fit.norm == pytest.approx(minimum, rel=1e-6 if fit.status == "optimal" else 1e-3)
    assert fit.status == "optimal" or gap < 1e-10


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize(("depth", "free"), [(2, "affine"), (3, None), (4, "constant")])
@pytest.mark.parametrize("kind", ["close", "far"])
def test_every_loss(kind, depth, free, loss):
    x, y = with_a_close_pair(1e-8, 1.0)
    if kind == "far":
        x = 20240101.0 + np.arange(len(y))
    if loss is not None and loss.takes_labels:
        y = np.where(y > np.median(y), 1.0, -1.0)
    assert_proven(solve(x, y, depth=depth, free=free, loss=loss))


def test_a_radius_below_the_tolerance_of_a_fit_is_honoured():
    assert_proven(solve([0, 1e-9, 1], [0, 1e-8, 1], depth=3, loss=Within(1e-9)), 10 - 2**0.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_tiny_radius_is_proven_on_inputs_that_nearly_coincide(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, 8)
    x = np.append(x, x.astype(np.float32))
    loss = Within(1e-10, 1)
    assert solve(x, np.sin(3 * x), depth=3, loss=loss, bias="cover").status == "optimal"
