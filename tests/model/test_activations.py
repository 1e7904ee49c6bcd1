"""The activations against their definitions, written again in mpmath."""

import math
import pickle

import mpmath as mp
import numpy as np
import pytest

from activations import EVERY
from varspace import ACTIVATIONS, Activation, InputError
from varspace.model.activations.activation import as_activation, formulas_of

SELU_ALPHA, SELU_GAIN = 1.6732632423543772848, 1.0507009873554804934


def normal_cdf(t):
    return mp.ncdf(t) if abs(t) < 1e4 else mp.mpf(t > 0)


def exp(t):
    return mp.exp(max(t, -1e6))


def log_one_plus_exp(t):
    return max(t, 0) + mp.log1p(exp(-abs(t)))


def logistic(t):
    return exp(min(t, 0)) / (1 + exp(-abs(t)))


def elu(t, alpha=1):
    return t if t > 0 else alpha * (exp(t) - 1)


DEFINITIONS = {
    "relu": lambda t: max(t, 0),
    "leaky_relu": lambda t, alpha: max(t, 0) + alpha * min(t, 0),
    "abs": abs,
    "relu_power": lambda t, m: max(t, 0) ** m,
    "gelu": lambda t: t * normal_cdf(t),
    "silu": lambda t: t * logistic(t),
    "mish": lambda t: t * mp.tanh(min(log_one_plus_exp(t), 1e6)),
    "elu": elu,
    "selu": lambda t: SELU_GAIN * elu(t, SELU_ALPHA),
    "softplus": lambda t: log_one_plus_exp(t) - mp.log(2),
    "bent_identity": lambda t: (mp.sqrt(t * t + 1) - 1) / 2 + t,
    "tanh": lambda t: mp.tanh(max(min(t, 1e6), -1e6)),
    "sigmoid": lambda t: logistic(t) - mp.mpf(1) / 2,
    "arctan": mp.atan,
    "softsign": lambda t: t / (1 + abs(t)),
}
every = pytest.mark.parametrize("activation", EVERY, ids=str)


def definition(activation):
    return lambda t: mp.mpf(DEFINITIONS[activation.name](t, **activation.parameters))


def normalized(activation, t, scale):
    """σ_s(t), with enough digits to outlast the cancellation of the centred forms."""
    scale = {0: mp.mpf("1e-400"), math.inf: mp.mpf("1e400")}.get(scale, mp.mpf(scale))
    with mp.workdps(450 if scale < 1e-10 else 60):
        return float(definition(activation)(scale * t) / scale ** activation.parameters.get("m", 1))


def derivative(activation, points, order):
    with mp.workdps(50):
        return np.array([float(mp.diff(definition(activation), mp.mpf(z), order)) for z in points])


def test_every_activation_has_a_definition_here():
    assert set(DEFINITIONS) == set(ACTIVATIONS)


@every
def test_values_at_every_scale_and_both_limits(activation):
    powers = (-300, -200, -101, -99, -30, -16, -8, -3, -1, 0, 1, 2, 3, 8, 30, 149, 151, 200, 300)
    points = [-1e9, -7.3, -1.0, -0.02, -1e-9, 0.0, 1e-9, 0.02, 1.0, 7.3, 1e9]
    for scale in (0, *(10.0**power for power in powers), math.inf):
        expected = [normalized(activation, t, scale) for t in points]
        np.testing.assert_allclose(
            activation(points, scale), expected, rtol=1e-13, atol=1e-305, err_msg=f"s = {scale}"
        )


@every
def test_jets_are_the_derivatives(activation):
    points = np.outer([-1, 1], [1e-7, 0.01, 0.4, 1, 1.7, 3, 6, 15, 40, 150]).ravel()
    for order, computed in enumerate(formulas_of(activation).jet(points)):
        expected = derivative(activation, points, order)
        np.testing.assert_allclose(computed, expected, rtol=1e-12, atol=1e-15)


@every
def test_curvature_at_zero_is_the_one_sided_second_derivative(activation):
    expected = derivative(activation, [-1e-15, 1e-15], 2)
    np.testing.assert_allclose(formulas_of(activation).curvature_at_zero, expected, atol=1e-13)


@every
def test_parity_and_degree_are_claimed_exactly_when_they_hold(activation):
    sigma, t = formulas_of(activation), np.linspace(0.1, 5, 30)
    symmetries = [p for p in (-1, 1) if np.allclose(activation(-t), p * activation(t), atol=1e-14)]
    assert sigma.parity == sum(symmetries)
    t = np.append(t, -t)
    degrees = [m for m in range(1, 11) if np.allclose(activation(3 * t), 3**m * activation(t))]
    assert degrees == ([] if sigma.degree is None else [sigma.degree])


@every
def test_lipschitz_constant_holds_and_is_nearly_attained(activation):
    sigma = formulas_of(activation)
    near = np.geomspace(1e-9, 1e6, 20_000)
    steepest = np.abs(sigma.jet(np.append(-near, near))[1]).max()
    if activation.parameters.get("m", 1) > 1:
        assert sigma.lipschitz == math.inf
    else:
        assert sigma.lipschitz * 0.999 <= steepest <= sigma.lipschitz * (1 + 1e-15)


@pytest.mark.parametrize("activation", [a for a in EVERY if formulas_of(a).degree != 1], ids=str)
def test_envelopes_hold_on_random_intervals(activation):
    sizes = np.concatenate([np.geomspace(1e-9, 0.05, 10), np.linspace(0.06, 6, 120), [8, 12, 20]])
    grid = np.concatenate([-sizes[::-1], sizes])
    first, third = derivative(activation, grid, 1), np.abs(derivative(activation, grid, 3))
    random = np.sort(np.random.default_rng(0).integers(len(grid), size=(1000, 2)), axis=1)
    index, last = np.arange(len(grid)), np.full(len(grid), len(grid) - 1)
    points_and_tails = [
        np.column_stack(p) for p in ((index, index), (0 * last, index), (index, last))
    ]
    ends = np.vstack([random, *points_and_tails])
    spread_bound, third_bound = formulas_of(activation).envelope(*grid[ends.T])
    spreads = np.array([np.ptp(first[low : high + 1]) for low, high in ends])
    thirds = np.array([third[low : high + 1].max() for low, high in ends])
    assert (spreads <= spread_bound * (1 + 1e-14) + 2.3e-16).all()  # σ′ is rounded near 1
    assert (thirds <= third_bound * (1 + 1e-14) + 1e-45).all()


@pytest.mark.parametrize("activation", [a for a in EVERY if not formulas_of(a).degree], ids=str)
def test_envelope_of_the_whole_line_covers_every_slope(activation):
    sigma, near = formulas_of(activation), np.geomspace(1e-9, 1e9, 20_000)
    spread, third = sigma.envelope(np.array([-np.inf]), np.array([np.inf]))
    assert np.ptp(sigma.jet(np.append(-near, near))[1]) <= spread[0] * (1 + 1e-15) < np.inf
    assert np.isfinite(third[0])


def test_arguments_broadcast_and_scalars_stay_scalars():
    gelu = Activation("gelu")
    assert gelu(2.0, 0).shape == ()
    np.testing.assert_array_equal(gelu([[-2.0], [2.0]], [0, np.inf]), [[-1, 0], [1, 2]])


@pytest.mark.parametrize(
    ("function", "at_zero", "at_infinity"),
    [
        (lambda t: np.clip(t, -1, 1), (1, 1), (0, 0)),
        (lambda t: np.clip(t, 0, 6), (0, 1), (0, 0)),
        (np.sin, (1, 1), (0, 0)),
        (lambda t: t + np.sin(t) ** 2, (1, 1), (1, 1)),
        (lambda t: np.logaddexp(0, t) - np.log(2), (0.5, 0.5), (0, 1)),
        (lambda t: 1 / (1 + np.exp(-t)) - 0.5, (0.25, 0.25), (0, 0)),
        (lambda t: np.where(t > 0, t, np.exp(t) - 1), (1, 1), (0, 1)),
        (lambda t: t - np.tanh(t), (0, 0), (1, 1)),
        (lambda t: np.sign(t) * np.log1p(np.abs(t)), (1, 1), (0, 0)),
        (lambda t: t * np.clip(t + 3, 0, 6) / 6, (0.5, 0.5), (0, 1)),
        (lambda t: 1 - np.exp(-t * t), (0, 0), (0, 0)),
    ],
)
def test_own_activations_get_their_limits(function, at_zero, at_infinity):
    own, t = Activation("own", function), np.array([-2.0, 3.0])
    np.testing.assert_allclose(own(t, 0), t * at_zero, atol=1e-9)
    np.testing.assert_allclose(own(t, 1e-30), t * at_zero, atol=1e-9)
    np.testing.assert_allclose(own(t, np.inf), t * at_infinity, atol=1e-12)
    np.testing.assert_array_equal(own(t, 2.0), function(2 * t) / 2)


def test_own_activation_has_numerical_jets():
    z = np.linspace(-4, 4, 33)
    own, exact = formulas_of(Activation("own", np.tanh)), formulas_of(Activation("tanh"))
    np.testing.assert_allclose(own.jet(z), exact.jet(z), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (np.expm1, {}, "no limit σ_∞.*Continue it linearly"),
        (lambda t: t * t, {}, "no limit σ_∞.*relu_power"),
        (lambda t: t * np.sin(t), {}, "no limit σ_∞"),
        (lambda t: np.log1p(np.exp(t)) - np.log(2), {}, "overflows.*logaddexp"),
        (np.cbrt, {}, "no limit σ_0"),
        (np.sign, {}, "no limit σ_0"),
        (np.cos, {}, "σ\\(0\\) = 1.*centre it"),
        (math.tanh, {}, "NumPy functions"),
        (lambda t: max(t, 0), {}, "NumPy functions"),
        (lambda t: t.clamp(0), {}, "NumPy functions"),
        (lambda t: t * 1j, {}, "real"),
        (np.sum, {}, "same shape"),
        (np.sqrt, {}, "finite values.*all real numbers"),
        (lambda t: np.tanh(3 * t), {"lipschitz": 1}, "above lipschitz=1.*true bound"),
        (lambda t: np.tanh(1e4 * t), {"lipschitz": 300}, "above lipschitz=300"),
        (lambda t: t + np.maximum(t - 100, 0), {"lipschitz": 1}, "above lipschitz=1"),
        (np.tanh, {"lipschitz": 0}, "above 0"),
        (np.tanh, {"alpha": 1}, "leave out 'alpha'"),
    ],
)
def test_own_activations_are_refused_with_a_remedy(function, options, message):
    with pytest.raises(InputError, match=message):
        Activation("own", function, **options)


@pytest.mark.parametrize(
    ("function", "lipschitz"),
    [
        (np.sin, 1),
        (lambda t: np.clip(t, -1, 1), 1),
        (lambda t: np.logaddexp(0, t) - np.log(2), 1),
        (lambda t: 1 / (1 + np.exp(-t)) - 0.5, 0.25),
        (lambda t: np.where(t > 0, t, np.exp(t) - 1), 1),
        (lambda t: 0.3 * t, 0.3),
        (lambda t: 100 / (1 + np.exp(-t)) - 50, 25),
    ],
)
def test_a_sharp_lipschitz_constant_is_accepted(function, lipschitz):
    assert formulas_of(Activation("own", function, lipschitz=lipschitz)).lipschitz == lipschitz


def test_own_activation_that_works_in_place_leaves_its_input_alone():
    own = Activation("own", lambda t: np.clip(t, -1, 1, out=t))
    np.testing.assert_array_equal(own([-3.0, 3.0], np.inf), [0, 0])
    np.testing.assert_array_equal(own([-3.0, 3.0], 2), [-0.5, 0.5])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Activation("swish"), "one of 'relu'"),
        (lambda: Activation("relu", np.tanh), "new name"),
        (lambda: Activation("gelu", alpha=1), "no parameters"),
        (lambda: Activation("elu", alpha=-1), "at least 0"),
        (lambda: Activation("relu_power", m=2.5), "whole number"),
        (lambda: Activation("gelu")(1.0, -1.0), "negate its input"),
        (lambda: Activation("gelu")(1.0, np.nan), "scale must lie"),
        (lambda: Activation("gelu")([1, 2, 3], [1, 2]), "one scale"),
        (lambda: as_activation(np.tanh), "wrap your function"),
    ],
)
def test_bad_settings_are_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@every
def test_activations_survive_pickling(activation):
    copy = pickle.loads(pickle.dumps(activation))
    assert (copy, hash(copy), copy(-0.7, 2.0)) == (
        activation,
        hash(activation),
        activation(-0.7, 2),
    )


@pytest.mark.parametrize(
    "activation",
    [name for name in ACTIVATIONS if name != "relu_power"]
    + [Activation(name, alpha=alpha) for name in ("leaky_relu", "elu") for alpha in (0, 0.3, 2.7)],
    ids=str,
)
def test_variations_of_the_slope_are_the_numerical_ones_rounded_up(activation):
    sigma = formulas_of(as_activation(activation))
    z = np.geomspace(1e-9, 1e9, 200_001)
    slopes = sigma.jet(np.concatenate([-z[::-1], z]))[1]
    variation = abs(slopes[0]) + np.abs(np.diff(slopes)).sum()
    assert -1e-11 <= sigma.slope_variation - variation < 1e-4
    assert -1e-11 <= sigma.variation_growth - (variation + abs(slopes[-1])) / 2 < 1e-4


def test_variations_are_unknown_for_powers_and_own_activations():
    for activation in (Activation("relu_power"), Activation("own", np.tanh, lipschitz=1)):
        sigma = formulas_of(activation)
        assert sigma.slope_variation is sigma.variation_growth is None
