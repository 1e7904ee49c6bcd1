"""Several outputs with one input: the banded programme, and the classes that price every knot."""

import itertools

import numpy as np
import pytest

import varspace
from oracles import group_lasso
from oracles.brute_force import kink
from oracles.direct_models import free_columns
from varspace import Polynomial, Softmax, Squared, Within, solve, verify
from varspace.line.hinges import shared


def noise(n, outputs):
    random = np.random.default_rng(n)
    return random.uniform(-1, 1, n), random.normal(size=(n, outputs))


def hinges(name, x, bias):
    """The points of [−1, 1]×B where two of its sides and of the lines b = −w·x_j meet."""
    rows = list(itertools.product((1, -1), bias))
    rows += [(w, -w * point) for w in (1, -1) for point in x]
    rows += [(-b / point, b) for b in bias for point in x]
    inside = [(w, b) for w, b in rows if abs(w) <= 1 and bias[0] <= b <= bias[1]]
    return np.column_stack([kink(name, w * x + b) for w, b in inside])


def assert_enclosed(fit):
    assert fit.status == "optimal"
    assert all(np.less_equal(fit.widths, fit.width_bounds))
    assert verify(fit).failed == ()
    report = verify(fit, exact=True)
    assert report.failed == ()
    assert report.enclosure == pytest.approx((fit.objective, fit.objective), rel=2e-6)


@pytest.mark.parametrize("loss", [None, Squared(0.02), Within(1.5)], ids=str)
@pytest.mark.parametrize(
    ("name", "bias", "free"),
    [
        ("relu", (-1, 1), None),
        ("relu", (0, 1), "constant"),
        ("abs", (-0.3, 2), None),
        ("leaky_relu", (-1, 1), "affine"),
        ("relu", (-1, 0.5), Polynomial(2)),
    ],
    ids=str,
)
def test_the_band_matches_cvxpy_in_one_round(name, bias, free, loss):
    x, Y = noise(14, 3)
    x = 2 * x + 0.3  # some lie beyond the reach of the biases
    weights = None if loss is None else np.linspace(0.2, 3, 14)
    fit = solve(x, Y, name, bias=bias, free=free, loss=loss, sample_weight=weights)
    expected = group_lasso.minimum(hinges(name, x, bias), free_columns(x, free), Y, loss, weights)
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert len(fit.history) == 1
    assert_enclosed(fit)


@pytest.mark.parametrize(
    ("outputs", "bias", "loss"),
    [
        (12, (-1, 1), Squared(0.02)),
        (3, (0.3, 1), Squared(0.02)),
        (3, (-1, -0.2), Squared(0.02)),
        (3, (0.3, 1), Softmax(0.02)),
    ],
    ids=str,
)
def test_pricing_every_knot_matches_cvxpy(outputs, bias, loss):
    x, Y = noise(14, outputs)
    if isinstance(loss, Softmax):
        Y = np.eye(outputs)[Y.argmax(axis=1)]
    fit = solve(x, Y, bias=bias, loss=loss)
    expected = group_lasso.minimum(hinges("relu", x, bias), np.zeros((14, 0)), Y, loss)
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    assert_enclosed(fit)


@pytest.mark.parametrize("outputs", [1, 3])
def test_biases_without_zero_reach_the_ramps_at_depth_four(outputs):
    x, Y = noise(9, outputs)
    fit = solve(x, Y, depth=4, bias=(0.3, 1))
    expected = group_lasso.minimum(group_lasso.ramp_atoms(x), np.zeros((9, 0)), Y)
    assert fit.norm == pytest.approx(expected, rel=1e-6)
    assert_enclosed(fit)


def test_long_data_connect_the_dots():
    x, Y = noise(20_000, 3)
    x = np.sort(x)
    slopes = np.diff(Y, axis=0) / np.diff(x)[:, None]
    fit = solve(x, Y, free="affine")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(np.linalg.norm(np.diff(slopes, axis=0), axis=1).sum(), 1e-8)
    assert fit.network(x) == pytest.approx(Y, abs=1e-7)


def test_long_data_from_three_neurons_give_those_back():
    x = np.linspace(-1, 1, 6001)
    output = np.array([[1.0, 2.0], [-2.0, 0.5], [1.0, -1.0]])
    fit = solve(x, np.maximum(x[:, None] - x[[1000, 3000, 4500]], 0) @ output)
    assert (fit.status, fit.widths) == ("optimal", (3,))
    assert fit.norm == pytest.approx(np.linalg.norm(output, axis=1).sum(), rel=1e-7)


def test_mirror_images_are_needed_at_few_knots():
    """Only the two equations for each output's line keep both neurons at a knot."""
    fit = solve(*noise(300, 2))
    assert fit.widths[0] <= 300 + 2 * 2
    assert_enclosed(fit)


@pytest.mark.parametrize("outputs", [2, 12])
def test_close_inputs_are_fitted_and_proven(outputs):
    x, Y = noise(30, outputs)
    x[1] = x[0] + 1e-9
    fit = solve(x, Y)
    assert fit.network(x) == pytest.approx(Y, abs=1e-7)
    assert_enclosed(fit)


def test_a_refit_that_runs_out_of_time_leaves_the_minimiser(monkeypatch):
    x, Y = noise(30, 2)
    expected = solve(x, Y, loss=Squared(0.1)).objective
    solve_on_nodes = shared.solve_on_nodes

    def slow_on_few(problem, nodes, layer, clock):
        if len(layer.knots) < len(x):
            clock._start -= clock.remaining
            clock.check()
        return solve_on_nodes(problem, nodes, layer, clock)

    monkeypatch.setattr(shared, "solve_on_nodes", slow_on_few)
    assert solve(x, Y, loss=Squared(0.1)).objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("rows", "outputs", "options", "words"),
    [
        (12_000, 10, {}, "10,000"),
        (200_001, 2, {"loss": Squared(1)}, "200,000"),
        (10_001, 2, {"loss": Squared(1), "depth": 3}, "10,000"),
    ],
)
def test_too_many_rows_are_refused(rows, outputs, options, words):
    with pytest.raises(varspace.InputError, match=words):
        solve(*noise(rows, outputs), **options)
