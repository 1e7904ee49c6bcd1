"""With one input, the variation of slopes bounds every activation at every depth."""

import numpy as np
import pytest

import varspace
from cases import wave
from varspace import Activation, InputError, Squared, Within, solve, verify
from varspace.model.activations.activation import formulas_of

BOUNDED = [name for name in varspace.ACTIVATIONS if name != "relu_power"]


def variation(x, y):
    return np.abs(np.diff(np.diff(y) / np.diff(x), prepend=0, append=0)).sum()


@pytest.mark.parametrize("name", BOUNDED)
def test_no_layer_raises_the_variation_by_more_than_its_factor(name):
    random = np.random.default_rng(0)
    sigma = Activation(name)
    x = np.linspace(-1, 1, 2001)
    ratios = []
    for _ in range(200):
        inner = np.interp(
            x, np.linspace(-1, 1, count := random.integers(2, 6)), random.normal(size=count)
        )
        outer = sigma(inner, scale=10 ** random.uniform(-1, 3))
        ratios.append(variation(x, outer) / variation(x, inner))
    assert 0.97 < max(ratios) / formulas_of(sigma).variation_growth <= 1 + 1e-9


@pytest.mark.parametrize(("name", "growth"), [("softplus", 1), ("gelu", 1.2579), ("sigmoid", 0.25)])
def test_the_bound_is_that_of_the_theorem(name, growth):
    x, y = wave(6)
    fit = solve(x, y, name, 3, tol=1e-2)
    assert fit.lower_bound >= variation(x, y) / (2 * growth**2) * (1 - 1e-9)
    assert verify(fit)


@pytest.mark.parametrize("loss", [Squared(0.01), Within(0.1)], ids=repr)
def test_other_losses_get_the_best_bound_of_this_kind(loss):
    import cvxpy as cp

    x, y = wave(10)
    f = cp.Variable(10)
    slopes = cp.hstack([np.zeros(1), cp.diff(f) / np.diff(x), np.zeros(1)])
    cost = cp.norm1(cp.diff(slopes)) / 2
    if isinstance(loss, Squared):
        relaxed = cp.Problem(cp.Minimize(cp.sum_squares(f - y) / 2 + loss.penalty * cost))
    else:
        relaxed = cp.Problem(cp.Minimize(cost), [cp.norm2(f - y) <= loss.radius])
    fit = solve(x, y, "tanh", 3, loss=loss, free="constant", tol=1e-2)
    assert fit.lower_bound == pytest.approx(relaxed.solve("CLARABEL"), rel=1e-6)


def test_an_own_activation_may_state_its_factor():
    x, y = wave(8)
    own = Activation("hardtanh", lambda t: np.clip(t, -1, 1), variation=1)
    fit = solve(x, y, own, tol=1e-2)
    assert fit.stats["proof"] == "variation"
    assert fit.lower_bound == pytest.approx(variation(x, y) / 2)
    assert "rests on the constants stated for hardtanh" in fit.summary()
    with pytest.raises(InputError, match=r"Λ ≥ 1\.999\d*, above variation=1\.5"):
        Activation("own_abs", np.abs, variation=1.5)
