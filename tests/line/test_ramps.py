"""Deep ReLU networks of one input, against closed forms and brute force over sign patterns."""

import pickle
import tracemalloc

import numpy as np
import pytest

import varspace
from cases import wave
from oracles.brute_force import assert_sound, deep_minimum, evaluate, range_of_deep_minimisers
from varspace import Activation, Ball, Margin, Squared, Within, minimisers, solve, studies, verify
from varspace.bounds.base import Incumbent, Task
from varspace.bounds.catalogue import prover_for, provers_for
from varspace.bounds.partial import _Subsets
from varspace.common.clock import Clock
from varspace.export import to_plain
from varspace.model.posing import pose

FIVE, FOUR = np.linspace(-1, 1, 5), [-1, -0.2, 0.4, 1]
LOSSES = [None, Squared(0.02), Within(0.3), Within(0.1, np.inf), Margin()]


def sine(n):
    x = np.linspace(-1, 1, n)
    return x, np.sin(5 * x)


def assert_exact(fit):
    n = len(fit.y)
    assert (fit.status, fit.stats["proof"], fit.stats["rounds"]) == ("optimal", "ramps", 1)
    assert all(np.array(fit.widths) <= [n + 2, n, *[2] * 9][: len(fit.widths)])
    assert verify(fit)


@pytest.mark.parametrize("depth", [3, 4, 7])
@pytest.mark.parametrize(
    ("x", "y", "free", "minimum"),
    [
        (FIVE, [0, 0, 0.5, 0, 0], None, 5 / 2),
        (FIVE, [0, 1, 0, 1, 0], None, 28 / 3),
        (FIVE, [0, 1, 0, 1, 0], "affine", 8),
        (FOUR, [0, 1, -1, 0], None, 655 / 84),
        (FOUR, [0, 1, -1, 0], "constant", 215 / 28),
        (*sine(101), None, 19.914845213),
        (*sine(1001), None, 20.363534745),
    ],
)
def test_known_values(x, y, free, minimum, depth):
    fit = solve(x, y, depth=depth, free=free)
    assert_exact(fit)
    assert_sound(fit)
    assert [fit.lower_bound, fit.norm] == pytest.approx([minimum] * 2, abs=1e-8)


def random_class(seed):
    """Data inside the bias range, beyond it on one side, and across it."""
    random = np.random.default_rng(seed)
    n, depth = 3 + seed % 2, 3 + seed // 2 % 2
    x = np.sort(random.choice(np.linspace(-1, 1, 17), n, replace=False))
    x, radius, bias, is_exact = [
        (x, 1.0, (-1, 1), True),
        (3 * x, 0.7, (-2.5, 4), True),
        (x, 1.0, (0, 1), depth > 3),
        (2 + x, 1.0, (-1, 1), True),
        (-3 - x, 0.5, (-0.8, 0.8), True),
        (2.5 * np.append(x[:-1], 1.1), 1.0, (-1, 1), False),
    ][seed // 4 % 6]
    return x, random.normal(size=n), depth, radius, bias, is_exact


@pytest.mark.parametrize("seed", range(72))
def test_against_brute_force(seed):
    x, y, depth, radius, bias, is_exact = random_class(seed)
    fit = solve(x, y, depth=depth, weights=Ball("l2", radius), bias=bias, proof="none")
    minimum = deep_minimum(x, y, depth, radius, bias)
    assert fit.lower_bound <= minimum * (1 + 1e-8) <= fit.norm * (1 + 2e-8)
    assert (fit.stats["rounds"] == 1 and "by ramps" in fit.summary()) == is_exact
    assert fit.norm == pytest.approx(minimum, rel=1e-8) or not is_exact
    assert verify(fit)


def test_depth_four_wins_across_the_bias_range():
    x, y = [-2.5, -1.5, -0.5, 0, 0.5, 2], [0, -1, 2, -1, 1, 2]
    fits = varspace.solve_depths(x, y, 4)
    assert fits[3].lower_bound == pytest.approx(deep_minimum(x, y, 3), rel=1e-6)
    assert fits[4].lower_bound <= fits[4].norm < 0.995 * fits[3].lower_bound


@pytest.mark.parametrize("free", [None, "constant", "affine"])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("shift", [0, 2.5])
def test_every_loss_agrees_with_the_general_solver(shift, loss, free):
    x, y = wave(9, seed=3)
    y = y + 0.7 * np.cos(7 * x)
    x, y = np.append(x, x[:2]) + shift, np.append(y, y[:2])
    options = {"loss": loss, "free": free}
    y = np.sign(y) if loss == Margin() else y
    fit, general = solve(x, y, depth=5, **options), solve(x, y, depth=3, backend="piqp", **options)
    assert_exact(fit)
    assert general.stats["rounds"] > 1 or general.stats["atoms"] != fit.stats["atoms"]
    assert fit.objective == pytest.approx(general.objective, rel=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_rescaled_inputs_are_exact_whatever_their_rounding(seed):
    x, y = wave(30, seed)
    fit = solve(7 * x + 1000.1, y, depth=4, rescale=True)
    assert_exact(fit)
    plain = solve(2 * (x - x.min()) / np.ptp(x) - 1, y, depth=4)
    assert fit.norm == pytest.approx(plain.norm, rel=1e-9)


@pytest.mark.parametrize("y", [lambda x: x * x, lambda x: np.sin(5 * x), lambda x: np.exp(3 * x)])
def test_smooth_data_with_many_minimisers_get_a_vertex(y):
    x = np.sort(np.random.default_rng(0).uniform(-1, 1, 400))
    fit = solve(x, y(x), depth=3)
    assert_exact(fit)
    assert fit.unmerged_widths[1] <= 400


def test_a_path_at_depth():
    x, y = wave(300)
    path = varspace.penalty_path(x, y, 5, depth=4, free="constant")
    assert [(fit.status, fit.stats["rounds"]) for fit in path] == [("optimal", 1)] * 5
    assert path[0].widths == (0, 0, 0)
    below = Squared(0.999 * path[0].options["loss"].penalty)
    assert solve(x, y, depth=4, free="constant", loss=below).norm > 0


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize(
    "loss", [Squared(0.05), Within(8.0), Within(0.3, np.inf), Margin()], ids=repr
)
def test_long_noisy_data_under_every_loss(loss, depth):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 6000).round(4)
    y = np.sin(3 * x) + 0.1 * random.normal(size=len(x))
    y = np.sign(np.sin(9 * x) + 0.01) if loss == Margin() else y
    fit = solve(x, y, depth=depth, loss=loss, free="affine")
    assert fit.status == "optimal"
    assert max(fit.widths) < 200
    assert verify(fit)


def test_a_long_network_is_an_ordinary_one(tmp_path):
    x, y = wave(3000)
    solve(x[:50], y[:50], depth=4)
    tracemalloc.start()
    fit = solve(x, y, depth=4)
    fit.save(tmp_path / "fit.json")
    loaded = varspace.load(tmp_path / "fit.json")
    assert verify(loaded)
    assert "by ramps 3,002" in loaded.summary()
    assert tracemalloc.get_traced_memory()[1] < 3000**2 * 4  # half of one dense layer
    tracemalloc.stop()
    points = np.linspace(-3, 3, 41)
    expected = evaluate(fit.network, points)
    for network in (loaded.network, pickle.loads(pickle.dumps(fit.network)), to_plain(fit.network)):
        assert network(points[:, None]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("activation", ["relu", "abs", Activation("leaky_relu", alpha=0.3)])
def test_pieces_give_the_values_of_the_matrices(activation):
    random = np.random.default_rng(0)
    first = random.choice([-1, 0, 0.5, 1], (100, 1))
    later = [
        random.normal(size=(k, j)) * (random.random((k, j)) < 2 / j)
        for j, k in [(100, 80), (80, 3)]
    ]
    scales, x = [np.ones(k) for k in (100, 80, 3)], np.linspace(-4, 4, 500)
    network = varspace.Network(
        activation, [first, *later], random.normal(size=100), scales, [1, -2, 3]
    )
    assert network(x) == pytest.approx(evaluate(network, x), abs=1e-12)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"activation": "leaky_relu", "depth": 4}, 0.99),
        ({"weights": "joint", "depth": 3}, 0.8),
        ({"bias": (-0.5, 0.5), "depth": 3}, 0.5),
    ],
)
def test_where_ramps_are_not_exact_they_bound_the_minimum(options, least):
    fit = solve(*wave(12), proof="none", **options)
    assert fit.lower_bound >= solve(*wave(12), depth=3).norm * (1 - 1e-9)
    assert least * fit.norm < fit.lower_bound < fit.norm * (1 - 1e-4)
    assert fit.status == "converged"
    assert "by ramps" not in fit.summary()
    assert verify(fit)


@pytest.mark.parametrize("shift", [0, 2.5])
@pytest.mark.parametrize("seed", range(6))
def test_the_band_of_deep_minimisers_agrees_with_brute_force(seed, shift):
    random = np.random.default_rng(seed)
    x, y = np.array([-0.8, -0.3, 0.2, 0.7]) + shift, random.integers(-1, 3, 4) + 0.5
    points = np.array([-0.95, -0.5, 0.1, 0.5, 0.9]) + shift
    band = minimisers(solve(x, y, depth=4), points)
    expected = np.array([range_of_deep_minimisers(x, y, point) for point in points])
    assert np.column_stack([band.low, band.high]) == pytest.approx(expected, abs=1e-5)
    assert not band.unique or np.ptp(expected, axis=1).max() < 1e-5


def test_the_deep_band_ends_where_the_theorem_does():
    with pytest.raises(varspace.InputError, match="nearer the data"):
        minimisers(solve(FIVE, [0, 1, 0, 1, 0], depth=3), [1.5])


def test_studies_show_the_sharper_bound_where_it_holds():
    study = studies.widths(n=[6], depth=[2, 4], activation=["relu", "abs"], trials=1, workers=1)
    bounds = {
        (row["activation"], row["depth"]): [row[f"ramp_bound_{k}"] for k in (1, 2, 3)]
        for row in study.rows
    }
    assert bounds.pop(("relu", 4)) == [8, 6, 2]
    assert list(bounds.values()) == [[None] * 3] * 3
    assert "216, 36, 6 8, 6, 2" in " ".join(repr(study).split())


@pytest.mark.parametrize("gap", [1e-16, 1e-14, 1e-12, 1e-10, 1e-8])
def test_nearly_equal_rows(gap):
    for seed in range(5):
        x = np.random.default_rng(seed).uniform(-1, 1, 20)
        x[1] = x[0] + gap
        fit, fewer = (solve(part, np.sin(3 * part), depth=3) for part in (x, x[1:]))
        assert fit.gap < 1e-4
        assert fewer.lower_bound <= fit.norm * (1 + 1e-9) < 1.1 * fewer.norm
        assert verify(fit)


def test_a_tiny_gap_still_sets_a_slope():
    assert solve([-1, -1 + 1e-9, 0, 1], [1, 1, 0, 1], depth=3).norm == pytest.approx(2.5)


@pytest.mark.parametrize("size", [1e-5, 1e-9])
def test_inputs_that_are_tiny_beside_the_biases(size):
    fit = solve(size * np.linspace(-1, 1, 7), [0, 1, -1, 2, 0, 0.5, 1], depth=3)
    assert fit.status == "optimal"
    assert fit.norm * size == pytest.approx(25.5, rel=1e-5)


def test_a_bound_from_fewer_rows_verifies_on_all_of_them():
    x = np.append(np.linspace(-0.95, 0.95, 140), 30.0)  # the last row spoils the chart
    y = np.where(np.abs(x) < 0.5, -1.0, 1.0)
    whole = pose(x, y, depth=3, loss=Margin())
    part = solve(x[:-1], y[:-1], depth=3, loss=Margin())
    fit = Incumbent(part.network, y, part.norm, y, part.norm, 1.0, 1)
    task = Task(fit, 0.0, 0.0, False, Clock(), provers_for(whole), None)
    stored = _Subsets(whole, task)._for_all_rows(np.arange(140), part._certificate)
    assert 0 < prover_for(stored, whole).lower_bound(stored.dual, stored.height) <= part.norm
    assert (
        prover_for(stored, whole).prove(stored.dual, stored.height, Clock()).bound <= stored.height
    )
