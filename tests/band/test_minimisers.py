"""The band of minimisers, against closed forms and a direct model on a fine grid of neurons."""

import dataclasses
import itertools

import cvxpy as cp
import numpy as np
import pytest

import varspace
from cases import surface, wave
from varspace import InputError, Margin, Squared, Within, minimisers, solve

X, Y = np.arange(-2.0, 4), np.array([0.0, 0, 1, 1, 0, 0])
SPLINE = {"bias": "cover", "free": "affine"}


def test_the_published_band_and_its_corner():
    fit = solve(X, Y, **SPLINE)
    band = minimisers(fit, [0.5, -1.5, 0.25, 9])
    assert band.low == pytest.approx([1, 0, 1, 0], abs=1e-9)
    assert band.high == pytest.approx([1.5, 0, 1.25, 0], abs=1e-9)
    assert (band.unique, band.interval) == (False, (-2, 9))
    assert minimisers(fit, -1.5).unique is False  # closed at that point, open elsewhere
    with pytest.raises(dataclasses.FrozenInstanceError):
        band.unique = True
    assert not band.low.flags.writeable


@pytest.mark.parametrize(("scale", "shift", "size"), [(1e-10, 0, 1), (1, 2000, 1e-8), (1, 0, 1e21)])
@pytest.mark.parametrize("rescale", [False, True])
def test_units_do_not_matter(scale, shift, size, rescale):
    fit = solve(X * scale + shift, Y * size, rescale=rescale, **SPLINE)
    band = minimisers(fit, 0.5 * scale + shift)
    assert [band.low[0] / size, band.high[0] / size] == pytest.approx([1, 1.5], rel=1e-8)


@pytest.mark.parametrize("options", [SPLINE, {}, {"bias": (-0.3, 0.6), "free": "constant"}])
def test_default_points_draw_the_band(options):
    fit = solve(*wave(12), **options)
    drawn, fine = minimisers(fit), minimisers(fit, np.linspace(fit.X.min(), fit.X.max(), 201))
    widest = (fine.high - fine.low).max()
    assert widest > 1e-3
    for edge in ("low", "high"):
        between = np.interp(fine.points, drawn.points, getattr(drawn, edge))
        assert between == pytest.approx(getattr(fine, edge), abs=5e-3 * widest)
    values = fit.network(fine.points)
    assert (fine.low - 1e-7 <= values).all()
    assert (values <= fine.high + 1e-7).all()


def test_unique_minimisers():
    assert minimisers(solve(X, [0, 1, 0, 1, 0, 1], **SPLINE)).unique is True
    assert minimisers(solve(X, 3 * X + 0.1, **SPLINE), [-50, 50]).unique is True
    assert minimisers(solve(X, 0 * X)).unique is True


def test_a_free_part_that_the_data_do_not_fix():
    band = minimisers(solve([0.5], [2.0], free="affine"), [0.5, 1])
    assert band.low.tolist() == pytest.approx([2, -np.inf])
    assert band.high.tolist() == pytest.approx([2, np.inf])
    band = minimisers(solve([0, 1], [1, -1], free="constant", loss=Within(2)), 0.3)
    assert [band.low[0], band.high[0]] == pytest.approx([-1, 1])  # 2c² + 2 ≤ 4


def direct_band(fit, theta, point):
    """Values within 1e-9 of the least norm, over the neurons θ."""
    left = {"relu": 0, "leaky_relu": 0.01, "abs": -1}[fit.options["activation"].name]
    design = np.column_stack([np.vstack([fit.X, [point]]), np.ones(len(fit.y) + 1)])
    inner, loss = design @ theta.T, fit.options["loss"]
    v, c = cp.Variable(len(theta)), cp.Variable(design.shape[1])
    used = {None: 0, "constant": np.eye(c.size)[-1], "affine": 1}[fit.options["free"]]
    f = np.where(inner > 0, inner, left * inner) @ v + (design * used) @ c
    if isinstance(loss, Margin):
        fits = [cp.multiply(fit.y, f[:-1]) >= 1]
    elif isinstance(loss, Within) and loss.ord == np.inf:
        fits = [f[:-1] - fit.y <= loss.radius, fit.y - f[:-1] <= loss.radius]
    else:
        fits = [f[:-1] == fit.network(fit.X)]
    least = cp.Problem(cp.Minimize(cp.norm1(v)), fits).solve("HIGHS")
    fits.append(cp.norm1(v) <= least * (1 + 1e-9))
    return [cp.Problem(goal(f[-1]), fits).solve("HIGHS") for goal in (cp.Minimize, cp.Maximize)]


@pytest.mark.parametrize("loss", [None, Squared(0.02), Within(0.2), Within(0.1, np.inf), Margin()])
@pytest.mark.parametrize(
    ("activation", "bias", "free"),
    [("relu", (-1, 1), None), ("leaky_relu", (-0.5, 1), "constant"), ("abs", (-1, 1), "affine")],
)
def test_against_a_direct_model(loss, activation, bias, free):
    x = np.array([-1.25, -0.75, -0.25, 0, 0.25, 0.75, 1])
    y = np.array([1, 0.1, -0.4, -0.5, -0.3, 0.9, -0.2])
    y = np.sign(y) if isinstance(loss, Margin) else y
    fit = solve(x, y, activation, bias=bias, free=free, loss=loss, tol=1e-9)
    rays = np.array([(s, -s * t) for s in (1, -1) for t in np.arange(-16, 17) / 8])
    theta = rays / np.maximum(1, np.maximum(rays[:, 1] / bias[0], rays[:, 1] / bias[1]))[:, None]
    band = minimisers(fit, [-0.5, 0.125, 1.5])
    for point, low, high in zip(band.points, band.low, band.high, strict=True):
        assert [low, high] == pytest.approx(direct_band(fit, theta, [point]), abs=1e-5)


def test_two_inputs_against_every_vertex():
    fit, point = solve(*surface(6, 2), weights="linf"), [0.1, -0.2]
    planes = np.vstack([np.eye(3), np.eye(3), np.column_stack([[*fit.X, point], np.ones(7)])])
    offsets = np.repeat([1, -1, 0], [3, 3, 7])
    triples = [list(k) for k in itertools.combinations(range(13), 3)]
    triples = [k for k in triples if abs(np.linalg.det(planes[k])) > 1e-9]
    theta = np.array([np.linalg.solve(planes[k], offsets[k]) for k in triples])
    expected = direct_band(fit, theta[np.abs(theta).max(axis=1) < 1 + 1e-12], point)
    band = minimisers(fit, point)
    assert [band.low[0], band.high[0]] == pytest.approx(expected, abs=1e-6)
    assert minimisers(fit, fit.X).unique is None
    with pytest.raises(InputError, match="pass points"):
        minimisers(fit)


@pytest.mark.parametrize("options", [{"activation": "abs"}, {"bias": (-0.1, 0.1)}])
def test_a_deep_fit_needs_ramps(options):
    with pytest.raises(InputError, match="at depth 3"):
        minimisers(solve([-0.5, 0.5], [1, 2], depth=3, proof="none", **options))


@pytest.mark.parametrize("points", [[], [[1, 2]], [np.nan], "a"])
def test_bad_points(points):
    with pytest.raises(InputError, match="points"):
        minimisers(solve(X, Y), points)


def test_bad_solution_and_time_limit():
    with pytest.raises(InputError, match="result of solve"):
        varspace.minimisers("fit.json")
    with pytest.raises(TimeoutError):
        minimisers(solve(X, Y), time_limit=1e-9)


@pytest.mark.parametrize(
    ("n", "spread", "shift", "options"),
    [(150, 1, 0, SPLINE), (150, 1, 0, {}), (8, 0.1, -4, {"bias": (-0.3, 0.7), "free": "affine"})],
)
def test_close_inputs_and_long_straight_stretches(n, spread, shift, options):
    x = np.random.default_rng(0).uniform(-1, 1, n)
    x[1] = x[0] + 1e-5
    fit = solve(x * spread + shift, np.abs(x - 0.25) + 2 * x, **options)
    band = minimisers(fit)
    values, on_data = fit.network(band.points), np.isin(band.points, fit.X)
    assert (np.maximum(band.low - values, values - band.high) <= 1e-7).all()
    assert on_data.sum() == n
    assert (band.high - band.low)[on_data].max() <= 1e-7
