"""The floor that no depth goes below."""

import numpy as np
import pytest

import varspace
from cases import surface, wave
from varspace import Activation, InputError
from varspace.theory import depth_floor


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "tanh", "loss": varspace.Squared(0.02), "free": "affine"},
        {"activation": "sigmoid", "weights": "l1", "sample_weight": [1, 0, 1, 1, 1, 1]},
    ],
    ids=str,
)
def test_the_floor_lies_below_every_depth(options):
    X, y = surface(6, 2)
    fits = varspace.solve_depths(X, y, 4, **options, proof="none", tol=0.01)
    least = min(fit.objective for fit in fits.values())
    assert 0.4 * least < depth_floor(X, y, **options) <= least


def test_for_relu_on_a_line_it_is_the_minimum_at_depth_3():
    assert depth_floor([-1, -0.5, 0, 0.5, 1], [0, 1, 0, 1, 0]) == pytest.approx(28 / 3, rel=1e-9)


def test_on_a_line_it_is_at_least_half_the_variation_of_slopes():
    x, y = wave(600)
    slopes = np.diff(y) / np.diff(x)
    variation = np.abs(np.diff(slopes, prepend=0, append=0)).sum()
    assert depth_floor(x, y, "softplus", free="constant") == pytest.approx(variation / 2, rel=1e-6)


def test_less_effort_gives_a_lower_floor_and_the_free_part_none():
    X, y = surface(20, 2)
    assert 0 < depth_floor(X, y, proof="none") < 0.5 * depth_floor(X, y)
    assert depth_floor(X, X @ [1, 2], free="affine") == 0


def test_your_own_activation_needs_its_growth():
    def clip(t):
        return np.clip(t, -1, 1)

    X, y = surface(6, 2)
    stated = Activation("hardtanh", clip, variation=1)
    assert depth_floor(X, y, stated) == pytest.approx(depth_floor(X, y, "tanh"))
    with pytest.raises(InputError, match="variation="):
        depth_floor(X, y, Activation("hardtanh", clip, lipschitz=1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"activation": "gelu"}, "Λ = 1.2579, which is above 1"),
        ({"activation": "abs"}, "Λ = 2"),
        ({"activation": "relu_power"}, "slope is unbounded"),
        ({"depth": 3}, "does not take 'depth'"),
    ],
)
def test_refusals_give_the_reason(options, words):
    with pytest.raises(InputError, match=words):
        depth_floor(*surface(6, 2), **options)


def test_data_that_no_network_fits_are_refused():
    with pytest.raises(varspace.InfeasibleError):
        depth_floor([[0, 1], [0, 1]], [0, 1])


def test_a_stop_is_reported():
    with pytest.warns(varspace.StoppedWarning, match="ended the search for a floor"):
        assert depth_floor(*surface(50, 2), time_limit=1e-6) > 0
