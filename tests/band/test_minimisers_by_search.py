"""The band that search finds, against closed forms, the exact band and brute force."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import varspace
from cases import surface, wave
from varspace import (
    Absolute,
    Hinge,
    InputError,
    Logistic,
    Margin,
    Polynomial,
    Softmax,
    Squared,
    Within,
    minimisers,
    solve,
)

POINTS = np.random.default_rng(0).uniform(-1.3, 1.3, (6, 2))
LINE = np.arange(-2.0, 4)
BUMP = np.array([0.0, 0, 1, 1, 0, 0])


def ends(band):
    return np.array([band.low, band.high])


def assert_is_reached(band, fit):
    """By networks that lie in the class, and are as good as the fit."""
    assert not band.exact
    for place, point in enumerate(band.points):
        for output in range(fit.y.size // len(fit.y)):
            for reach, values in ((band.lowest, band.low), (band.highest, band.high)):
                found = reach(place, output)
                value = np.ravel(found.network([point]))[output]
                assert value == pytest.approx(np.ravel(values[place])[output], abs=1e-12)
                assert found.norm == found.network.norm
                assert found.objective <= fit.objective * (1 + 1e-6) + 1e-8
                if fit.options["loss"] is None:
                    assert np.abs(found.network(fit.X) - fit.y).max() <= 1e-8 * abs(fit.y).max()


def excess(band, fit):
    values = fit.network(band.points)
    return np.maximum(band.low - values, values - band.high).max()


@pytest.mark.parametrize(
    ("activation", "X", "expected"),
    [
        ("relu", [[-1, 0], [1, 0]], [[0.5, 0], [1.5, 3]]),
        ("elu", [[-1, 0], [1, 0]], [[0.5, -1], [1.5, 3]]),
        ("tanh", [[-1, 0], [1, 0]], [[0.5, -1], [1.5, 3]]),
        ("relu_power", [[0, 0]], [[0.25, 0], [2.25, 9]]),
    ],
)
def test_a_family_that_the_data_cannot_tell_apart(activation, X, expected):
    """The minimisers are the mixes of σ(1 + w·x₂) with |w| ≤ 1, for σ or one of its limits."""
    fit = solve(X, np.ones(len(X)), activation)
    band = minimisers(fit, [[0, 0.5], [0, 2]])
    assert ends(band) == pytest.approx(np.array(expected), abs=1e-5)
    assert band.unique is False
    assert_is_reached(band, fit)


def test_kinks_that_slide_between_rows():
    """The published band, on a slanted line in the plane."""
    along = np.array([0.6, 0.8])
    fit = solve(np.outer(LINE, along), BUMP, bias="cover", free="affine")
    band = minimisers(fit, np.outer([0.5, 0.25, -1.5], along))
    assert ends(band) == pytest.approx(np.array([[1, 1, 0], [1.5, 1.25, 0]]), abs=1e-6)


def test_a_long_line_has_the_band_of_its_corners():
    x = np.union1d(np.linspace(-2, 3, 20_001).round(9), LINE)
    x = x[(x <= 0) | (x >= 1)]
    fit = solve(x, np.interp(x, LINE, BUMP), bias="cover", free="affine")
    band = minimisers(fit, [0.5, -0.5])
    assert ends(band) == pytest.approx(np.array([[1, 0.5], [1.5, 0.5]]), abs=1e-6)


def test_a_free_part_that_the_data_do_not_fix():
    fit = solve(np.outer(LINE, [1, 0]), BUMP, bias="cover", free="affine")
    band = minimisers(fit, [[0.5, 0], [0.5, 1]])
    assert ends(band) == pytest.approx(np.array([[1, -np.inf], [1.5, np.inf]]), abs=1e-6)
    with pytest.raises(InputError, match="no end"):
        band.lowest(1)


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize(
    ("activation", "weights", "free", "loss"),
    [
        ("relu", "l1", None, None),
        ("abs", "linf", "constant", None),
        ("relu", "linf", Polynomial(2), Squared(0.02)),
        ("leaky_relu", "l1", "affine", Absolute(0.3)),
        ("relu", "l1", "constant", Absolute(50)),
        ("relu", "linf", None, Within(0.1, np.inf)),
        ("abs", "l1", None, Within(0.4, 1)),
        ("relu", "l1", "affine", Within(9, 1)),
        ("relu", "l1", "affine", Within(3)),
        ("relu", "linf", "constant", Margin()),
        ("relu", "l1", None, Hinge(0.2)),
        ("relu", "linf", None, Logistic(0.1)),
    ],
    ids=str,
)
def test_search_finds_the_exact_band(monkeypatch, is_listed, activation, weights, free, loss):
    X, y = surface(10, 2)
    y = np.sign(y) if loss and loss.takes_labels else y
    fit = solve(X, y, activation, weights=weights, free=free, loss=loss)
    exact = minimisers(fit, POINTS)
    assert exact.exact
    monkeypatch.setattr("varspace.band.dictionaries._MOST_ROWS", {})
    if not is_listed:
        monkeypatch.setattr("varspace.pricing.tight._LISTED_ENTRIES", 0)
    band = minimisers(fit, POINTS)
    assert ends(band) == pytest.approx(ends(exact), abs=1e-5)
    assert_is_reached(band, fit)


def test_the_round_set_against_a_fine_grid_of_neurons():
    """On a lattice with this many symmetries, the grid holds every corner of every family."""
    X = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)], float)
    y = 1.0 * ~X.any(axis=1)
    points = np.array([[0.5, 0], [0.5, 0.5], [1.5, 0.5]])
    steps = np.arange(-4, 5)
    theta = np.array([(a, b, c / 2) for a in steps for b in steps for c in range(-16, 17)], float)
    gauges = np.maximum(np.hypot(theta[:, 0], theta[:, 1]), np.abs(theta[:, 2]))
    theta = theta[gauges > 0] / gauges[gauges > 0, None]
    values = np.maximum(np.vstack([X, points]) @ theta[:, :2].T + theta[:, 2], 0)
    values = np.hstack([values, -values])
    ones = np.ones(values.shape[1])
    fits = {"A_eq": values[:9], "b_eq": y}
    least = linprog(ones, **fits).fun
    fits |= {"A_ub": [ones], "b_ub": [least * (1 + 1e-9)]}
    expected = [[s * linprog(s * row, **fits).fun for row in values[9:]] for s in (1, -1)]

    fit = solve(X, y)
    assert fit.norm == pytest.approx(least)
    band = minimisers(fit, points)
    assert np.ptp(expected, axis=0).max() > 0.1
    assert ends(band) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("side", "d", "outputs", "options"),
    [
        (3, 2, 1, {"activation": "gelu"}),
        (3, 2, 1, {"activation": "relu_power", "loss": Squared(0.01)}),
        (3, 2, 2, {"activation": "relu_power"}),
        (3, 3, 1, {}),
        (7, 2, 1, {"weights": "joint"}),
    ],
)
def test_symmetric_data_have_a_symmetric_band(side, d, outputs, options):
    """The mirror image of a minimiser is one too, though its neurons are found only roughly."""
    X = np.array(list(itertools.product(np.linspace(-1, 1, side), repeat=d)))
    y = np.cos(3 * X).prod(axis=1) if side > 3 else 1.0 * ~X.any(axis=1)
    fit = solve(X, y if outputs == 1 else np.outer(y, [0.6, 0.8]), proof="none", **options)
    points = np.random.default_rng(0).uniform(-1.1, 1.1, (3, d))
    images = [points, -points, points[:, ::-1], points * np.resize([1, -1], d)]
    band = minimisers(fit, np.vstack(images))
    assert (band.high - band.low).max() > 0.03
    assert np.ptp(ends(band).reshape(2, len(images), -1), axis=1).max() <= band.tolerance
    assert_is_reached(band, fit)


def test_outputs_along_one_direction_scale_the_band():
    fit = solve(LINE, np.outer(BUMP, [1, -2]), bias="cover", free="affine")
    band = minimisers(fit, [0.5])
    assert ends(band)[:, 0] == pytest.approx(np.array([[1, -3], [1.5, -2]]), abs=1e-6)
    assert_is_reached(band, fit)


def test_outputs_that_bend_far_apart_have_their_own_bands():
    targets = np.zeros((12, 2))
    targets[:6, 0] = BUMP
    targets[6:, 1] = BUMP
    band = minimisers(solve(np.arange(12), targets, bias="cover", free="affine"), [2.5, 8.5])
    assert ends(band) == pytest.approx(np.array([np.eye(2), 1.5 * np.eye(2)]), abs=1e-4)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (wave(8), {"activation": "gelu"}),
        (surface(12, 2), {"weights": "sphere", "free": "affine"}),
        (surface(12, 2), {"weights": "joint", "loss": Squared(0.01)}),
        (surface(10, 5), {"rescale": True}),
        ((surface(12, 2)[0], np.arange(12) % 3), {"loss": Softmax(0.1), "free": "constant"}),
    ],
)
def test_the_band_holds_the_fits_of_other_seeds(data, options):
    fit, other = (solve(*data, proof="none", seed=seed, **options) for seed in (0, 1))
    band = minimisers(fit, np.random.default_rng(1).uniform(-1.2, 1.2, (5, fit.X.shape[1])))
    assert max(excess(band, fit), excess(band, other)) <= band.tolerance
    assert_is_reached(band, fit)


@pytest.mark.slow
def test_the_band_of_many_points_holds_the_fits_of_other_seeds():
    X = np.random.default_rng(0).uniform(-1, 1, (201, 2))
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    fits = [solve(X, y, seed=seed) for seed in range(3)]
    points = np.stack(np.meshgrid(*[np.linspace(-1.1, 1.1, 15)] * 2), axis=-1).reshape(-1, 2)
    band = minimisers(fits[0], points)
    assert (band.high - band.low).max() > 0.05
    assert max(excess(band, fit) for fit in fits) <= 1e-4
    assert_is_reached(band, fits[0])


def test_a_family_with_countless_corners():
    """The minimisers are the mixes of ReLU(1 + w·x) with w in a cube of 2¹⁹ corners."""
    X = np.outer([-1, 1], np.eye(20)[0])
    fit = solve(X, [1, 1], weights="linf")
    band = minimisers(fit, [np.append(0, np.full(19, 0.05))])
    assert ends(band)[:, 0] == pytest.approx([0.05, 1.95], abs=1e-5)


def test_a_fit_that_is_no_minimiser_gives_the_same_band():
    fit = solve(*surface(12, 2))
    narrow = varspace.narrowest(fit, 0.2)
    assert narrow.norm > 1.01 * fit.norm
    band = minimisers(narrow, POINTS)
    assert ends(band) == pytest.approx(ends(minimisers(fit, POINTS)), abs=band.tolerance)
    assert band.gap <= 2e-6


def test_search_never_calls_a_minimiser_unique():
    band = minimisers(solve([-1, 0, 1], [1, 0, 1], weights="joint"))
    assert (band.unique, band.interval) == (None, (-1, 1))
    assert "possibly too narrow" in repr(band)


def test_only_search_keeps_networks():
    with pytest.raises(InputError, match="keeps no networks"):
        minimisers(solve(LINE, BUMP)).lowest(0)
    with pytest.raises(InputError, match="position"):
        minimisers(solve([0, 1], [1, 2], weights="joint"), [0.5]).highest(1)


def test_the_time_limit_ends_a_search():
    with pytest.raises(TimeoutError):
        minimisers(solve(*surface(8, 2)), POINTS, time_limit=1e-9)
