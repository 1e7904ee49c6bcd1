"""Inputs that nearly tie, and numbers far from 0, give the answers that clean data give."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import varspace
from varspace import Absolute, Hinge, Logistic, Margin, Polynomial, Squared, Within, solve, verify
from varspace.model.ties import groups_of

SPLINE = {"bias": "cover", "free": "affine"}
TYPED_TWICE = [0, 0.1, 0.2, 0.3, 3 * 0.1, 0.4, 0.5], [0, 1, 2, 3, 2, 1, 0]
DIGITS = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3.0])
COUNTS = np.array([0, 2, 3, 1, 0, 2, 5, 4.0])
SWING = [0, 3, 6, 8, 9, 9, 7, 4, 1, -2, -5, -7, -8, -7, -5, -2, 1, 4, 7, 8]


def assert_proven(fit, objective=None):
    report = verify(fit, exact=True)
    assert report.ok, report
    assert fit.status == "optimal"
    low, high = report.enclosure
    assert low * (1 - fit.tol) <= fit.objective <= high * (1 + fit.tol)
    assert fit.objective <= low * (1 + 2 * fit.tol)
    if objective is not None:
        assert fit.objective == pytest.approx(objective, rel=2e-6)
    return report


@pytest.mark.parametrize(
    ("column", "groups"),
    [
        ([0.3, 3 * 0.1, 0.4], [0, 0, 1]),
        ([0, 3 * 0.1 - 0.3, 0.4], [0, 0, 1]),
        ([0.3, 0.3 + 1e-13, 0.4], [0, 1, 2]),
        ([0.1, np.float32(0.1), 0.4], [0, 1, 2]),
        ([0, 1e-18, 1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1], range(8)),
        ([0, 0.5, -9.9e37], [1, 2, 0]),
        ([math.e, math.pi, math.tau, 1e20], [0, 1, 2, 3]),
        ([2.0**52, 2.0**52 + 1, 2.0**52 + 2], [0, 1, 2]),
    ],
)
def test_only_rounding_makes_a_tie(column, groups):
    assert groups_of(np.array(column, float)[:, None]).tolist() == list(groups)


@pytest.mark.parametrize(
    ("options", "objective"),
    [
        ({"depth": 3, "loss": Absolute(0.01)}, 1.216667),
        ({"depth": 3, "loss": Squared(0.01)}, 0.508831),
        ({"loss": Within(1)}, 18.18999),
    ],
)
def test_an_input_that_was_typed_and_computed_is_one_input(options, objective):
    report = assert_proven(solve(*TYPED_TWICE, **options), objective)
    assert "With the inputs of 1 row moved by rounding error" in str(report)


def test_a_spline_within_a_radius_of_near_ties():
    fit = solve([0, 0.3, 3 * 0.1, 0.6, 1], [0, 1, 2, 1, 0], loss=Within(0.8), **SPLINE)
    assert_proven(fit, 5.488552)
    assert fit.X[2, 0] == 3 * 0.1


def test_rounding_is_named_when_ties_cannot_be_interpolated():
    with pytest.raises(varspace.InfeasibleError, match="same x, up to rounding") as caught:
        solve(*TYPED_TWICE)
    assert list(caught.value.rows) == [3, 4]


def close_pairs():
    X = np.random.default_rng(20).uniform(-1, 1, (6, 2))
    X = np.r_[X, X[:2] + 1e-8]
    return X, (np.sin(2 * X[:, 0]) * X[:, 1]).round(8)


def test_a_small_rise_over_a_small_step_is_paid_for():
    fit = solve(*close_pairs())
    report = verify(fit, exact=True)
    assert report.ok
    assert report.enclosure == pytest.approx((2.382552, 2.382552), rel=1e-6)
    assert fit.norm == pytest.approx(2.382552, rel=1e-6)
    assert fit.gap < 1e-5


def test_the_check_fails_a_status_that_its_enclosure_contradicts():
    X, y = close_pairs()
    right = solve(X, y)
    cheap = solve(X[:6], y[:6]).network
    assert cheap.norm < 0.995 * right.norm
    wrong = replace(right, network=cheap, lower_bound=cheap.norm, status="optimal")
    assert "status" in verify(wrong, exact=True).failed


def test_inputs_in_single_precision_beside_their_doubles():
    a = np.arange(11) * 0.1
    y = np.sin(3 * np.r_[a, a].round(1)) + 0.1 * np.random.default_rng(1).normal(size=22)
    fit = solve(np.r_[a, a.astype("f4")], y, "gelu", loss=Within(0.2, np.inf), time_limit=None)
    assert_proven(fit, 2.97162)


@pytest.mark.parametrize("gap", [1e-7, 1e-9, 1e-11, 1e-13])
@pytest.mark.parametrize(
    "loss", [Absolute(0.05), Squared(0.05), Hinge(0.05), Within(1.2, np.inf), Within(3, 1)], ids=str
)
def test_rows_too_close_to_tell_apart_cheaply_act_as_ties(loss, gap):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (6, 2))
    y = np.array([1, -1, 1, -1, 1, -1, 1, 1.0]) * (1 if loss.takes_labels else np.arange(8) / 5)
    tied = solve(np.r_[X, X[:2]], y, loss=loss)
    assert_proven(solve(np.r_[X, X[:2] + gap * random.normal(size=(2, 2))], y, loss=loss))
    near = solve(np.r_[X, X[:2] + gap], y, loss=loss)
    assert near.objective == pytest.approx(tied.objective, rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, math.inf])
@pytest.mark.parametrize("options", [SPLINE, {"depth": 3}, {"activation": "gelu"}], ids=str)
def test_the_least_feasible_radius_is_solved(options, order):
    random = np.random.default_rng(2)
    x = np.repeat(np.linspace(-1, 1, 6), 3)
    y = np.sin(3 * x) + 0.2 * random.normal(size=len(x))
    rows = y.reshape(6, 3)
    middles = {1: np.median(rows, 1), 2: rows.mean(1), math.inf: (rows.max(1) + rows.min(1)) / 2}
    radius = np.linalg.norm(y - middles[order].repeat(3), order)
    fit = solve(x, y, loss=Within(radius, order), **options)
    assert verify(fit).ok
    assert fit.gap < 1e-5
    if order < math.inf:  # only the middles are then within the radius
        through = solve(x[::3], middles[order], **options)
        assert fit.norm == pytest.approx(through.norm, rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, math.inf])
@pytest.mark.parametrize("radius", [3e-8, 1e-10, 1e-13])
def test_repeated_rows_within_a_tiny_radius_cost_their_changes_of_slope(radius, order):
    x = np.linspace(-1, 1, 6)
    for seed in range(4):
        random = np.random.default_rng(seed)
        y = np.sin(3 * x) + 0.2 * random.normal(size=len(x))
        copies = random.integers(1, 4, len(x))
        fit = solve(x.repeat(copies), y.repeat(copies), loss=Within(radius, order), **SPLINE)
        assert fit.status == "optimal"
        assert fit.norm == pytest.approx(np.abs(np.diff(np.diff(y) / np.diff(x))).sum(), rel=1e-6)


@pytest.mark.parametrize("free", ["affine", Polynomial(2)])
def test_columns_that_sum_to_one_are_read_alike_by_solver_and_checker(free, tmp_path):
    X = np.random.default_rng(0).dirichlet([1, 1, 1], 10)
    solve(X, np.sin(3 * X[:, 0]) * X[:, 1], free=free).save(tmp_path / "fit.json")
    stored = json.loads((tmp_path / "fit.json").read_bytes())
    assert len(stored["problem"]["reading"]["dependent_inputs"]) == 1
    report = assert_proven(varspace.load(tmp_path / "fit.json"))
    assert "left out of the free part, the minimum lies in" in str(report)


@pytest.mark.parametrize(
    "edit", [{"ties": [[0, 0, 0.01]]}, {"dependent_inputs": [0]}, {"y_shift": 1.0}]
)
def test_a_reading_that_changes_the_data_is_refused(edit, tmp_path):
    path = tmp_path / "fit.json"
    solve(*TYPED_TWICE, loss=Within(1), **SPLINE).save(path)
    stored = json.loads(path.read_bytes())
    stored["problem"]["reading"] |= edit
    path.write_text(json.dumps(stored))
    with pytest.raises(varspace.InputError, match="its reading"):
        varspace.load(path)


@pytest.mark.parametrize("first", [0, 1990, 2_460_000])
def test_a_cubic_spline_does_not_depend_on_the_calendar(first):
    cubic = varspace.Activation("relu_power", m=3)
    options = {"weights": "sphere", "bias": "cover", "free": Polynomial(3), "loss": Squared(10)}
    assert_proven(solve(first + np.arange(20), SWING, cubic, **options), 2.866603)


def test_a_common_offset_of_the_targets_changes_nothing():
    fit = solve(np.arange(8), 9_192_631_770 + COUNTS, loss=Squared(0.25), **SPLINE)
    assert_proven(fit, 2.5589286)
    assert fit.network(np.arange(8)) == pytest.approx(9_192_631_770 + COUNTS, abs=0.7)


@pytest.mark.parametrize("offset", [45_000, 20_240_101, 1_700_000_000])
@pytest.mark.parametrize("activation", ["tanh", "gelu", "softplus"])
def test_smooth_neurons_bend_among_far_inputs(activation, offset):
    fit = solve(offset + np.arange(10), DIGITS, activation, proof="none")
    assert fit.network(offset + np.arange(10)) == pytest.approx(DIGITS, abs=1e-7)
    assert (
        fit.norm
        <= {"tanh": 1_918_118 / 45_000 if offset < 1e6 else 45}.get(activation, 92) * offset
    )


@pytest.mark.parametrize("outlier", [100, 1e9, -9.9e37])
def test_an_outlier_does_not_swallow_the_tolerance(outlier):
    y = np.where(np.arange(8) == 3, outlier, COUNTS)
    usual = solve(np.arange(8), y.clip(-30, 30), loss=Absolute(0.6), **SPLINE)
    fit = solve(np.arange(8), y, loss=Absolute(0.6), **SPLINE)
    assert_proven(fit)
    assert fit.norm == pytest.approx(3.66667 if outlier > 0 else usual.norm, rel=1e-5)


def test_the_scatter_of_ties_does_not_swallow_the_tolerance():
    x, y = np.arange(8).repeat(2), COUNTS.repeat(2)
    calm = solve(x, y, loss=Squared(0.25), **SPLINE)
    fit = solve(x, y + np.tile([1e6, -1e6], 8), loss=Squared(0.25), **SPLINE)
    assert_proven(fit)
    assert fit.norm == pytest.approx(calm.norm, rel=1e-5)


ROUTES = [
    (1, {"activation": "relu"}),
    (1, {"activation": "abs", **SPLINE}),
    (1, {"activation": "relu", "depth": 3, "free": "constant"}),
    (1, {"activation": "leaky_relu", "depth": 4}),
    (1, {"activation": "gelu", "free": "affine"}),
    (1, {"activation": "tanh", "free": "constant"}),
    (2, {"activation": "relu", **SPLINE}),
    (2, {"activation": "relu", "weights": "l1", "free": "constant"}),
    (2, {"activation": "relu", "depth": 3, "free": "constant"}),
]
LOSSES = [None, Squared(0.05), Absolute(0.1), Margin(), Hinge(0.1), Logistic(0.05)]
LOSSES += [Within(2.5, 1), Within(1.1), Within(0.55, math.inf)]


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("route", range(len(ROUTES)))
def test_rounding_and_shifts_change_neither_objective_nor_status(route, loss):
    d, options = ROUTES[route]
    random = np.random.default_rng([route, LOSSES.index(loss)])
    points = random.choice(np.arange(-15, 16), (5, d), replace=False) / 16
    points = points[np.argsort(points[:, 0])]
    X = np.r_[points, points[:2]]
    y = np.array([1, -1, 1, -1, 1, 1, -1.0])
    takes_labels = loss is not None and loss.takes_labels
    if not takes_labels:
        y += np.resize(random.integers(-2, 3, 5), 7) / 16
        y[5:] += 0 if loss is None else 0.5
    clean = solve(X, y, loss=loss, **options)

    if options.get("bias") == "cover":
        X = X + 4096
    X[5:] += np.spacing(X[5:]) * random.choice([-3, -2, -1, 1, 2, 3], (2, d))
    if "free" in options and not takes_labels:
        y = y + 2.0**30
    moved = solve(X, y, loss=loss, **options)

    assert moved.status == clean.status
    if moved.status == "optimal":
        assert_proven(moved, clean.objective)
    else:
        assert moved.objective == pytest.approx(clean.objective, rel=1e-3)
