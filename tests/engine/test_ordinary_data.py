"""Data that is awkward only by its rounding or origin, and losses at the ends of their range."""

import math
import re

import numpy as np
import pytest

import varspace
from cases import surface, wave
from varspace import Absolute, Margin, Squared, StoppedWarning, Within, solve, verify

SPLINE = {"bias": "cover", "free": "affine"}
STEPS, HILL = np.arange(6.0), [0, 1, 3, 2, 1, 0]


@pytest.mark.parametrize("level", [0.3, -7e11, 1e-20])
@pytest.mark.parametrize(
    ("options", "minimum"), [({"loss": Squared(0.1)}, 0.3275), ({}, 4), ({"rescale": True}, 10)]
)
def test_a_column_that_is_constant_but_for_rounding_tells_nothing(level, options, minimum):
    column = level + np.spacing(level) * np.array([0, 1, 0, 2, 0, -1])
    fit = solve(np.column_stack([STEPS, column]), HILL, **SPLINE, **options)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(minimum, rel=1e-6)
    assert fit.network([2.5, level * (1 + 1e-13)]) == pytest.approx(2.5, abs=1)


def test_a_column_that_follows_from_a_far_one_but_for_rounding_tells_nothing():
    x = 1e6 + 0.1 * STEPS
    twice, once = (solve(X, HILL, **SPLINE) for X in (np.column_stack([x, x / 3]), x))
    assert twice.norm == pytest.approx(once.norm / math.hypot(1, 1 / 3), rel=1e-6)


def test_timestamps(tmp_path):
    fit = solve(1.7e9 + 0.1 * STEPS, [0, 0.1, 0.7, 0.2, 0.3, 0], **SPLINE)
    assert (fit.status, round(fit.norm, 7)) == ("optimal", 25.9999914)
    assert "measured from 1700000000.0" in fit.summary()
    fit.save(tmp_path / "fit.json")
    loaded = varspace.load(tmp_path / "fit.json")
    assert verify(loaded)
    assert "[1700000000, 1700000000.5]" in repr(varspace.minimisers(loaded))
    again = solve(fit.X, fit.y, dictionary=loaded.network, refine=False, **SPLINE)
    assert again.norm == pytest.approx(fit.norm)


@pytest.mark.parametrize("loss", [None, Squared(0.01), Within(0.2), Margin()], ids=repr)
@pytest.mark.parametrize("free", ["constant", "affine"])
@pytest.mark.parametrize(("activation", "d"), [("relu", 1), ("abs", 1), ("relu", 2)])
def test_a_shift_changes_nothing_where_it_leaves_the_class(activation, d, free, loss):
    X, y = surface(8, d)
    X, y = np.round(64 * X), np.sign(y) if loss == Margin() else y
    near, far = (
        solve(X + shift, y, activation, bias="cover", free=free, loss=loss) for shift in (0, 1.7e12)
    )
    assert near.status == far.status == "optimal"
    assert far.objective == pytest.approx(near.objective, rel=1e-6)
    assert verify(far)


def test_printed_knots_differ():
    fit = solve(1000 + STEPS / 1000, HILL, bias=(-2000, 2000), free="affine")
    printed = re.findall(r"(?m)^h\d+ +\S+ +(\S+)", fit.summary())
    assert len(set(printed)) == len(set(fit.network.bias)) > 1


@pytest.mark.parametrize(
    "options",
    [SPLINE, SPLINE | {"backend": "piqp"}, SPLINE | {"depth": 3}, {"activation": "gelu"}],
    ids=str,
)
@pytest.mark.parametrize("offset", [0, 1000.1])
def test_within_at_its_least_radius_interpolates_the_means(options, offset):
    x, y = np.array([0, 1, 1, 2, 3]) / 3, np.array([0, 1, 3, 0, 1]) + offset
    fit = solve(x, y, loss=Within(math.sqrt(2)), **options)
    assert fit.status == "optimal"
    assert verify(fit)
    means = solve(x[[0, 1, 3, 4]], np.array([0, 2, 0, 1]) + offset, **options)
    assert fit.norm == pytest.approx(means.norm, rel=1e-6)


@pytest.mark.parametrize("order", [2, math.inf])
@pytest.mark.parametrize("data", [([0, 1, 1, 2], [0, 0.1, 3, 0], None), ([1, 2], [1, 3], (0, 0))])
def test_an_offered_radius_works(data, order):
    x, y, bias = data
    with pytest.raises(varspace.InfeasibleError) as caught:
        solve(x, y, bias=bias, loss=Within(0.1, order))
    radius = float(re.search(r"works is ([\d.]+)", str(caught.value))[1])
    assert solve(x, y, bias=bias, loss=Within(radius, order)).status == "optimal"


@pytest.mark.parametrize(("activation", "depth", "d"), [("relu", 2, 1), ("gelu", 3, 2)])
def test_a_penalised_loss_always_has_an_answer(activation, depth, d):
    X, y = surface(200, d) if d > 1 else wave(200)
    with pytest.warns(StoppedWarning):
        fit = solve(X, y, activation, depth, loss=Squared(0.01), free="constant", time_limit=1e-9)
    assert fit.status == "stopped"
    assert fit.objective <= np.sum((y - y.mean()) ** 2) / 2 * (1 + 1e-12)
    assert verify(fit)


def test_biases_that_cover_only_the_origin_fit_nothing():
    with pytest.raises(varspace.InfeasibleError, match="interval with 0 inside"):
        solve([0, 0], [1, 1], bias="cover")


def test_a_stray_multiplier_does_not_bind_a_slack_row():
    X = np.random.default_rng(11).uniform(-1, 1, (9, 3))
    X[-1] = X[0]
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, -1])
    options = {"loss": Within(0.1, np.inf), "free": "constant", "weights": "joint"}
    fit = solve(X, y, **options)
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(solve(X[:-1], y[:-1], **options).norm, rel=1e-6)


def test_a_radius_just_short_of_the_data():
    fit = solve([0.5], [1.0], "gelu", loss=Within(0.999999))
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(1e-6 * solve([0.5], [1.0], "gelu").norm, rel=1e-5)


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("loss", [None, Squared(0.1), Absolute(0.1), Within(0.01)], ids=str)
def test_a_plane_through_a_thin_triangle_needs_no_neuron(loss, depth):
    X = [[-0.21815685, 0.80978125], [-0.21819438, 0.80979244], [-0.97362422, -0.50137925]]
    fit = solve(X, [-4.8, -2.5, 4.7], "abs", depth, free="affine", loss=loss)
    assert (fit.status, fit.norm) == ("optimal", 0)
    assert verify(fit)


def test_a_free_part_that_fits_only_up_to_its_conditioning_is_an_answer():
    X = [
        [0.9981496738271934, -0.6639313656829912],
        [0.9981381916502736, -0.663929504892506],
        [-0.2085545116140617, 0.07421038601366559],
    ]
    y = [-1.6386132629981576, -0.44838461861117357, 0.9546289327567978]
    fit = solve(X, y, depth=3, free="affine", loss=Squared(0.03))
    assert fit.objective < 1e-18
    assert verify(fit)
