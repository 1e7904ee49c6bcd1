"""Sample weights, and the losses with kinks or labels, against direct CVXPY models."""

import json
import re

import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles.brute_force import line_atoms
from oracles.direct_models import free_columns, minimum, value_range
from varspace import (
    Absolute,
    Hinge,
    InputError,
    Logistic,
    Margin,
    Polynomial,
    Squared,
    Within,
    solve,
)
from varspace.bounds import partial as subsets
from varspace.bounds import schedule
from varspace.bounds.boxes import prover as boxes
from varspace.bounds.line.sweep import Sweep
from varspace.bounds.lipschitz import Lipschitz
from varspace.bounds.semidefinite.prover import Semidefinite
from varspace.cli import main
from varspace.common.clock import Clock
from varspace.model.posing import pose, pose_literally
from varspace.results.outcome import problem_of

LOSSES = [Squared(0.02), Within(0.3), Within(0.8, 1), Absolute(0.1), Hinge(0.1), Logistic(0.05)]
SLOW = pytest.mark.slow
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def weights_for(y):
    return np.random.default_rng(0).uniform(0.2, 3, len(y))


def data(loss, X, y):
    first = X.reshape(len(y), -1)[:, 0]
    return X, np.sign(np.sin(6 * first + 0.5)) if loss.takes_labels else y + np.cos(7 * first)


def direct(x, y, loss, free, weights):
    return minimum(line_atoms("relu", x), free_columns(x, free), y, loss, weights)


def assert_proven(fit):
    assert fit.status == "optimal"
    assert varspace.verify(fit)


@every_loss
@pytest.mark.parametrize("free", [None, "affine"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_loss_agrees_with_a_direct_model(loss, free, is_weighted):
    x, y = data(loss, *wave(14, seed=3))
    weights = weights_for(y) if is_weighted else None
    expected = direct(x, y, loss, free, weights)
    for backend in ("auto", "piqp"):  # the banded programme, and columns
        fit = solve(x, y, loss=loss, free=free, sample_weight=weights, backend=backend)
        assert_proven(fit)
        assert fit.objective == pytest.approx(expected, rel=1e-6)


@every_loss
@pytest.mark.parametrize("backend", ["highs", "clarabel", "ecos"])
def test_every_back_end(loss, backend):
    if backend == "ecos":
        pytest.importorskip("ecos")
    x, y = data(loss, *wave(8))
    grid = varspace.Grid(biases=3)  # a dictionary keeps "highs" off the banded programme
    fit = solve(x, y, loss=loss, sample_weight=weights_for(y), backend=backend, dictionary=grid)
    assert fit.objective == pytest.approx(direct(x, y, loss, None, weights_for(y)), rel=1e-6)


@every_loss
@pytest.mark.parametrize(
    ("sample", "options"),
    [
        pytest.param(wave(10), {"activation": "gelu", "free": "affine"}, marks=SLOW),
        pytest.param(surface(10, 2), {"weights": "joint", "free": "constant"}, marks=SLOW),
        (wave(9), {"depth": 4, "free": "constant"}),
    ],
    ids=["gelu", "plane", "deep"],
)
def test_whole_weights_are_repeated_rows(sample, options, loss):
    X, y = data(loss, *sample)
    counts = np.resize([2, 1, 0, 3, 1], len(y))
    weighted = solve(X, y, loss=loss, sample_weight=counts, **options)
    repeated = solve(X.repeat(counts, axis=0), y.repeat(counts), loss=loss, **options)
    assert_proven(weighted)
    assert repeated.status == "optimal"
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-6)


@pytest.mark.parametrize("loss", [*LOSSES, None, Margin(), Within(0.1, np.inf)], ids=repr)
def test_a_row_of_weight_zero_is_dropped(loss):
    """Even where it would set the scale, the cover, or a conflict."""
    x, y = data(loss or Squared(1), *wave(9))
    options = {"loss": loss, "rescale": True, "bias": "cover"}
    weights = [0, *[1] * 9, 0]
    fit = solve([50, *x, x[0]], [7, *y, -y[0]], sample_weight=weights, **options)
    assert fit.objective == solve(x, y, **options).objective
    assert np.array_equal(fit.y, y)
    assert "sample_weight" not in fit.options


@every_loss
@pytest.mark.parametrize("factor", [1e-30, 1e12])
def test_a_common_factor_changes_only_the_units(loss, factor):
    x, y = data(loss, *wave(10))
    usual = solve(x, y, loss=loss, sample_weight=weights_for(y), free="constant")
    if loss.is_penalised:
        scaled = type(loss)(loss.penalty * factor)
    else:
        scaled = Within(loss.radius * factor ** (1 / loss.ord), loss.ord)
    fit = solve(x, y, loss=scaled, sample_weight=factor * weights_for(y), free="constant")
    assert_proven(fit)
    assert fit.objective / factor**loss.is_penalised == pytest.approx(usual.objective, rel=1e-6)


@pytest.mark.parametrize("kind", [Absolute, Hinge])
@pytest.mark.parametrize("options", [{"depth": 3}, {"backend": "clarabel"}], ids=str)
def test_a_tiny_penalty_meets_the_constraint_exactly(kind, options):
    x, y = data(loss := kind(1e-5), *wave(12))
    fit = solve(x, y, loss=loss, free="constant", **options)
    assert_proven(fit)
    hard = solve(x, y, loss=Margin() if kind is Hinge else None, free="constant", **options)
    assert fit.norm == pytest.approx(hard.norm, rel=1e-6)


@SLOW
@pytest.mark.parametrize("loss", [Within(640, 1), Absolute(5), Hinge(5), Logistic(3)], ids=repr)
def test_long_data_take_the_banded_programme(loss):
    x, y = wave(5001)
    y = np.sign(y + 0.3 * np.random.default_rng(1).normal(size=5001)) if loss.takes_labels else y
    assert_proven(fit := solve(x, y, loss=loss, sample_weight=weights_for(y), free="affine"))
    assert fit.widths[0] < 50


@pytest.mark.parametrize("loss", LOSSES[3:], ids=repr)
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_penalised_solve_that_is_stopped_at_once_has_an_answer(loss, activation):
    with pytest.warns(varspace.StoppedWarning):
        fit = solve(*data(loss, *wave(30)), activation, loss=loss, free="constant", time_limit=1e-9)
    assert fit.status == "stopped"
    assert varspace.verify(fit)


def test_large_penalties_leave_the_mean_the_median_and_the_log_odds():
    x, y, weights = [0, 1, 2, 3], np.array([0.0, 1, 5, 9]), [1, 1, 1, 4]
    cases = [(Squared, y, 6), (Absolute, y, 9), (Hinge, [1, -1, 1, -1], -1)]
    for kind, targets, constant in [*cases, (Logistic, [1, -1, 1, -1], np.log(2 / 5))]:
        for activation in ("relu", "tanh"):
            options = {"loss": kind(1e3), "free": "constant", "sample_weight": weights}
            assert_proven(fit := solve(x, targets, activation, **options))
            assert (fit.widths, fit.network.intercept) == ((0,), pytest.approx(constant))


def test_classes_that_the_free_part_separates():
    x, y = [-1, -0.5, 0, 0, 0.3, 1], [-1, -1, -1, 1, 1, 1]
    with pytest.raises(InputError, match="separates the classes"):
        solve(x, y, loss=Logistic(0.1), free="affine")
    assert_proven(tied := solve(x, y, loss=Hinge(0.1), free="affine"))
    assert tied.objective == pytest.approx(2)
    assert_proven(apart := solve([0, 1e-3, 1], [-1, 1, 1], loss=Hinge(0.1), free="affine"))
    assert (apart.objective, apart.gap) == (0, 0)


GRID = np.array([(a, b) for a in (-1.0, 0.0, 1.0) for b in (-1.0, 0.0, 1.0)])
SIDES = np.array([-1.0, -1, -1, 1, -1, 1, 1, 1, 1])  # the first input, but for the middle line


@pytest.mark.parametrize(("loss", "least"), [(Hinge(0.1), 0.4), (Margin(), 4)], ids=repr)
def test_classes_that_the_free_part_separates_but_for_a_line(loss, least):
    """Along the line, the slope must change by 4."""
    assert_proven(fit := solve(GRID, SIDES, loss=loss, free="affine"))
    assert fit.objective == pytest.approx(least)


def test_rows_on_a_line_only_up_to_rounding_prove_nothing():
    """A steep enough plane separates these classes, so the minimum is 0."""
    X, dual = GRID + np.array([1.0, 0.0]), np.array([0.0, 0, 0, 1, -2, 1, 0, 0, 0])
    X[4, 0] = np.nextafter(1.0, 0.0)
    prover = Lipschitz(pose_literally(X, SIDES, loss=Margin(), free="affine"))
    assert prover.lower_bound(dual, prover.prove(dual, 0, Clock()).bound) == 0


def test_a_row_that_no_neuron_feels_cannot_lend_its_share_of_the_radius():
    x = np.array([-0.19, -0.19, 0.01, 0.13, 0.14, 0.75, -0.83])
    y, weights = np.array([0.89, 0.89, -0.69, 1.77, 0.37, -0.95, 0.04]), [1, 0.2, 1, 0.2, 1, 3, 3]
    cube, loss, free = varspace.Activation("relu_power", m=3), Within(0.3, 1), Polynomial(2)
    fit = solve(x, y, cube, bias=(-0.6, -0.1), free=free, loss=loss, sample_weight=weights)
    assert_proven(fit)
    biases = np.linspace(-0.6, -0.1, 101)
    atoms = np.hstack([np.maximum(w * x[:, None] + biases, 0) ** 3 for w in (1, -1)])
    expected = minimum(atoms, free_columns(x, free), y, loss, weights)
    assert fit.norm == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("depth", [2, 3])
def test_a_sum_of_errors_over_too_many_rows_is_refused(depth):
    x = np.linspace(-1, 1, 20_001)
    with pytest.raises(InputError, match=r"limit of 20,000 for a fit within 9 .* Absolute"):
        solve(x, x**2, depth=depth, loss=Within(9, 1))
    for loss in (Within(0, 1), Within(9), Absolute(1)):
        assert len(pose(x, x**2, depth=depth, loss=loss).y) == len(x)


@every_loss
def test_no_dual_gives_a_bound_above_the_minimum(loss):
    x, y = data(loss, *wave(10))
    fit = solve(x, y, loss=loss, free="affine", sample_weight=weights_for(y))
    prover, random, bounds = Sweep(problem_of(fit)), np.random.default_rng(0), []
    for noise in np.geomspace(1e-9, 10, 40):
        dual = fit.dual * random.uniform(0.5, 2) + noise * random.normal(size=10)
        for each in (dual, prover.repaired(dual)):
            bounds.append(prover.lower_bound(each, prover.prove(each, 0, Clock()).bound))
    assert 0.999 * fit.objective < max(bounds) <= fit.objective * (1 + 1e-9)


@SLOW
@every_loss
def test_the_bound_through_relu(loss, monkeypatch):
    X, y = surface(12, 2)
    y = np.sign(y) if loss.takes_labels else y
    options = {"loss": loss, "sample_weight": weights_for(y), "tol": 1e-3}
    cheap = solve(X, y, "gelu", proof="none", **options)
    monkeypatch.setattr(boxes.Boxes, "applies", staticmethod(lambda problem: False))
    fit = solve(X, y, "gelu", **options)
    assert fit.stats["proof"] == "through_relu"
    assert cheap.lower_bound < fit.lower_bound < cheap.objective
    assert varspace.verify(fit)


@SLOW
@every_loss
def test_the_semidefinite_bound(loss):
    X, y = data(loss, *surface(8, 3))
    fit = solve(X, y, loss=loss, free="constant", sample_weight=weights_for(y))
    prover = Semidefinite(problem_of(fit))
    found = prover.best_duals(np.arange(8), fit.norm, 400, 1, Clock())
    bound = max(prover.lower_bound(dual, height) for dual, height, _ in found)
    assert 0.7 * fit.objective < bound <= fit.objective


@SLOW
@every_loss
def test_the_bound_from_subsets(loss, monkeypatch):
    monkeypatch.setitem(schedule.BUDGETS, "auto", (0.02,))
    monkeypatch.setattr(subsets, "_LEAST_BUDGET", 0.0)
    X, y = data(loss, *surface(50, 13))
    fit = solve(X, y, loss=loss, free="constant", sample_weight=weights_for(y), tol=1e-2)
    assert (fit.status, fit.stats["proof"]) == ("converged", "cones")
    assert 0.5 * fit.objective < fit.lower_bound < fit.objective
    assert varspace.verify(fit)


@pytest.mark.parametrize("loss", [*LOSSES[2:5], Absolute(50), Within(50, 1)], ids=repr)
def test_the_band_under_a_loss_with_kinks(loss):
    x, y = data(loss, *wave(10))
    fit = solve(x, y, loss=loss, free="constant", sample_weight=np.resize([1, 2], 10))
    band = varspace.minimisers(fit, points := [-0.9, x[3], 0.05, 0.6])
    expected = np.array([value_range(fit, point) for point in points]).T
    assert np.array([band.low, band.high]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", [LOSSES[0], LOSSES[1], LOSSES[-1]], ids=repr)
def test_the_band_under_a_smooth_loss_is_that_of_the_fitted_values(loss):
    x, y = data(loss, *wave(10))
    fit = solve(x, y, loss=loss, free="affine", sample_weight=weights_for(y))
    points = np.linspace(-0.95, 0.95, 12)
    band = varspace.minimisers(fit, points)
    expected = np.array([value_range(solve(x, fit.network(x), free="affine"), t) for t in points]).T
    assert np.array([band.low, band.high]) == pytest.approx(expected, abs=1e-4)


def test_the_band_of_a_constant_in_a_weighted_ball():
    fit = solve([0, 1], [1, -1], free="constant", loss=Within(2), sample_weight=[3, 1])
    band = varspace.minimisers(fit, 0.3)
    assert [band.low[0], band.high[0]] == pytest.approx([0, 1], abs=1e-9)  # 4c² − 4c + 4 ≤ 4


@pytest.mark.parametrize("kind", [Squared, Absolute, Hinge, Logistic])
def test_a_weighted_path(kind):
    x, y = data(kind(1), *wave(12))
    options = {"free": "constant", "sample_weight": weights_for(y)}
    path = varspace.penalty_path(x, y, 4, loss=kind, ratio=1e-2, **options)
    assert [fit.status for fit in path] == ["optimal"] * 4
    assert path[0].widths == (0,)
    if kind in (Squared, Logistic):
        assert solve(x, y, loss=kind(0.999 * path[0].options["loss"].penalty), **options).norm > 0
    expected = direct(x, y, path[2].options["loss"], "constant", weights_for(y))
    assert path[2].objective == pytest.approx(expected, rel=1e-6)
    assert solve(x, y, **path[2].options).objective == pytest.approx(expected, rel=1e-6)


def test_depths_share_the_weights():
    x, y = wave(8)
    options = {"loss": Absolute(0.1), "sample_weight": weights_for(y)}
    deep = varspace.solve_depths(x, y, 3, **options)[3]
    assert deep.objective == pytest.approx(solve(x, y, depth=3, **options).objective, rel=1e-6)


@pytest.mark.parametrize(("order", "least"), [(1, 1.5), (2, 0.795**0.5)])
def test_weighted_ties_give_the_smallest_radius_and_the_users_rows(order, least):
    x, y, weights = [9, 0, 0, 0, 1], [9, 0, 0.3, 0.9, 2], [0, 1, 1, 4, 1]
    with pytest.raises(varspace.InfeasibleError, match="rows 1, 2 and 3") as caught:
        solve(x, y, loss=Within(0.1, order), sample_weight=weights)
    assert caught.value.rows == (1, 2, 3)
    radius = float(re.search(r"works is (\S+)", str(caught.value))[1])
    assert radius == pytest.approx(least, rel=1e-8)
    assert_proven(solve(x, y, loss=Within(1.01 * radius, order), sample_weight=weights))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_weight": [1, 2]}, r"shape \(2,\)"),
        ({"sample_weight": 2}, r"shape \(\)"),
        ({"sample_weight": ["a", "b", "c"]}, "text"),
        ({"sample_weight": [1, -1, np.nan]}, "rows 1 and 2"),
        ({"sample_weight": [0, 0, 0]}, "zero in every row"),
        ({"sample_weight": [1, 1e-13, 1]}, "row 1 is past the limit"),
        ({"sample_weight": [1e200] * 3}, "common factor"),
        ({"sample_weight": [1, 2, 1], "loss": None}, "can only drop rows"),
        ({"sample_weight": [1, 2, 1], "loss": Margin()}, "can only drop rows"),
        ({"sample_weight": [1, 2, 1], "loss": Within(1, np.inf)}, "can only drop rows"),
        ({"sample_weight": [0, 1, 1], "loss": Hinge(1)}, "labels −1 and 1.*row 2"),
        ({"loss": Logistic(1)}, "labels −1 and 1"),
    ],
    ids=str,
)
def test_what_has_no_meaning_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        solve([0, 1, 2], [1, -1, 0], **{"loss": Squared(1)} | options)


def test_bad_settings_are_refused():
    for call, words in [
        (lambda: Logistic(0), r"Margin\(\)"),
        (lambda: Absolute(0), "interpolate"),
        (lambda: Within(1, 3), "1, 2 or math.inf"),
        (lambda: varspace.penalty_path([0, 1], [0, 1], loss=Squared(1)), "classes Squared"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "x,label,count\n-1,1,2\n-0.5,-1,1\n0,-1,0\n0.2,1,3\n0.2,-1,1\n1,-1,1\n"
    (tmp_path / "data.csv").write_text(rows)
    (tmp_path / "bad.csv").write_text(rows.replace(",3", ",-3"))
    return lambda line: (main(line.split()), *capsys.readouterr())


TABLE = [-1, -0.5, 0.2, 0.2, 1], [1, -1, 1, -1, -1]


@pytest.mark.parametrize(
    ("flags", "loss"),
    [
        ("--loss logistic --penalty 0.1", Logistic(0.1)),
        ("--loss hinge --penalty 0.1", Hinge(0.1)),
        ("--loss absolute --penalty 0.1", Absolute(0.1)),
        ("--within 2.5 --ord 1", Within(2.5, 1)),
        ("--penalty 0.1", Squared(0.1)),
    ],
)
def test_the_command_takes_each_loss_and_a_column_of_weights(run, flags, loss):
    status, out, _ = run(f"fit data.csv --sample-weight count --out fit.json {flags}")
    assert status == 0
    assert "target label, weighted by count" in out
    assert "Dropped 1 row of weight 0: line 4" in out
    fit = varspace.load("fit.json")
    assert fit.objective == solve(*TABLE, loss=loss, sample_weight=[2, 1, 3, 1, 1]).objective
    assert fit.options["loss"] == loss
    assert run("verify fit.json")[0] == 0


def test_the_command_weights_ties_and_paths(run):
    run("fit data.csv --sample-weight 3 --ties mean --penalty 0.1 --out fit.json")
    fit = varspace.load("fit.json")
    assert (fit.y[2], fit.options["sample_weight"]) == (0.5, (2, 1, 4, 1))
    out = run("path data.csv --sample-weight count --loss hinge --penalties 0.1 --json")[1]
    expected = solve(*TABLE, loss=Hinge(0.1), sample_weight=[2, 1, 3, 1, 1]).objective
    assert json.loads(out)[0]["objective"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bad.csv --sample-weight count", "line 5, column 3 ('count'): a weight"),
        ("data.csv --sample-weight mass", "--sample-weight 'mass' is not a column"),
        ("data.csv --sample-weight count --y count", "is the target"),
        ("data.csv --sample-weight count --x count", "is an input"),
        ("data.csv --sample-weight count", "--sample-weight can only drop rows"),
        ("data.csv --loss hinge", "--loss hinge needs --penalty"),
    ],
)
def test_the_command_refuses_bad_weights(run, line, words):
    status, _, err = run(f"fit {line}")
    assert status == 2
    assert words in err
