"""Widths that belong to the problem: `narrowest`, and what pruning leaves in deep networks."""

import json
from dataclasses import replace

import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles.brute_force import assert_sound
from varspace.cli import main
from varspace.model.problem import Problem


@pytest.fixture(scope="module")
def deep():
    return varspace.solve(*surface(14, 2), depth=3, proof="none", tol=1e-4)


def test_a_small_slack_removes_many_neurons(deep, tmp_path):
    narrow = varspace.narrowest(deep, 0.02)
    assert_sound(narrow)
    assert narrow.norm <= 1.02 * deep.norm
    assert sum(narrow.widths) <= 0.7 * sum(deep.widths)
    assert (narrow.lower_bound, narrow.status) == (deep.lower_bound, "converged")
    narrow.save(tmp_path / "narrow.json")
    assert varspace.verify(tmp_path / "narrow.json")


def test_without_slack_nothing_is_lost(deep):
    narrow = varspace.narrowest(deep, 0)
    assert narrow.norm <= deep.norm
    assert sum(narrow.widths) <= sum(deep.widths)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "gelu"},
        {"weights": "sphere", "bias": (-1.5, 1.5)},
        {"loss": varspace.Squared(0.01), "sample_weight": np.arange(1.0, 21.0)},
        {"loss": varspace.Within(0.1), "free": "affine"},
        {"loss": varspace.Absolute(0.1), "free": varspace.Polynomial(2)},
        {"loss": varspace.Logistic(0.01)},
        {"loss": varspace.Margin()},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_a_narrower_network_is_no_longer_called_optimal(options):
    X, y = surface(20, 2)
    takes_labels = isinstance(options.get("loss"), varspace.Logistic | varspace.Margin)
    fit = varspace.solve(X, np.sign(y) if takes_labels else y, **options, tol=1e-4)
    narrow = varspace.narrowest(fit, 0.1)
    assert fit.status == "optimal"
    assert narrow.widths < fit.widths
    assert narrow.objective <= 1.1 * fit.objective
    assert narrow.gap == pytest.approx(1 - fit.lower_bound / narrow.objective)
    assert narrow.status == ("optimal" if narrow.gap <= fit.tol else "converged")
    assert varspace.verify(narrow)


def test_a_fit_that_needs_every_neuron_stays_as_it_is():
    fit = varspace.solve([-1, -0.5, 0, 0.5, 1], [0, 0, 1, 0, 0])
    narrow = varspace.narrowest(fit, 0.5)
    assert (narrow.widths, narrow.status, narrow.norm) == ((3,), "optimal", fit.norm)


def test_the_time_limit_leaves_a_valid_fit_and_a_warning(deep):
    with pytest.warns(varspace.StoppedWarning, match="time_limit"):
        narrow = varspace.narrowest(deep, 0.02, time_limit=1e-9)
    assert (narrow.status, narrow.widths) == ("stopped", deep.widths)


@pytest.mark.parametrize("slack", [-0.1, float("nan"), "2%", None])
def test_a_bad_slack_is_refused(deep, slack):
    with pytest.raises(varspace.InputError, match="slack"):
        varspace.narrowest(deep, slack)


def test_a_network_or_a_fit_of_too_many_rows_is_refused(deep):
    with pytest.raises(varspace.InputError, match="takes a Solution"):
        varspace.narrowest(deep.network)
    with pytest.raises(varspace.InputError, match="at most 5,000 rows"):
        varspace.narrowest(varspace.solve(*wave(5001)))


def test_the_flag_narrows_what_is_printed_and_saved(tmp_path, capsys):
    data, out = tmp_path / "data.csv", tmp_path / "fit.json"
    np.savetxt(data, np.column_stack(surface(20, 2)), delimiter=",")
    assert main(["fit", str(data), "--narrowest", "0.05", "--json", "--out", str(out)]) == 0
    figures, least = json.loads(capsys.readouterr().out), varspace.solve(*surface(20, 2))
    assert tuple(figures["widths"]) == varspace.load(out).widths < least.widths
    assert figures["norm"] <= 1.05 * least.norm * (1 + 1e-6)
    assert main(["fit", str(data), "--narrowest", "-1"]) == 2
    assert "--narrowest" in capsys.readouterr().err


def shares_of_the_norm(network):
    """For each hidden layer, what passes through each neuron."""
    shares = [np.abs(network.output) / network.norm]
    for weights in network.weights[:0:-1]:
        shares.insert(0, shares[0] @ np.abs(weights))
    return shares


def test_no_faint_neuron_survives():
    X = [
        [-0.49920862, 0.83308916, 0.58831509, 0.15259407],
        [0.92888305, 0.36687595, 0.5849047, 0.75397659],
        [-0.77296658, 0.76370307, 0.63553519, 0.60210888],
        [0.52163926, -0.34719126, 0.08007694, 0.08236677],
        [-0.64365596, -0.58971395, -0.28514981, 0.70252411],
        [-0.06562654, 0.99505, -0.89597469, -0.51146285],
        [0.74429809, 0.59318756, 0.73539335, -0.74496863],
    ]
    y = [-0.09718134, 0.71579696, -0.3575677, 0.6960323, -0.36882606, -0.26701531, -0.63812964]
    fit = varspace.solve(X, y, depth=3, proof="none")
    assert fit.widths <= (5, 4)
    assert np.concatenate(shares_of_the_norm(fit.network)).min() > 1e-4


def test_a_smooth_deep_network_keeps_no_near_copies():
    network = varspace.solve(*wave(16), "gelu", 3, proof="none").network
    finite = np.isfinite(network.scales[0]) & (network.scales[0] > 0)
    points = np.column_stack([network.weights[0], network.bias])[finite]
    points = np.column_stack([points, np.log(network.scales[0][finite])])
    distances = np.abs(points[:, None] - points).max(axis=2) + np.eye(len(points))
    assert distances.min() > 0.02
    assert np.concatenate(shares_of_the_norm(network)).min() > 1e-5


def test_a_fit_without_neurons_stays_optimal():
    fit = varspace.solve([0, 0.1, 0.7], [0.3, 0.4, 1.0], free="affine", loss=varspace.Squared(0.1))
    assert (fit.widths, fit.status) == ((0,), "optimal")
    assert varspace.narrowest(fit).status == "optimal"


def test_a_far_outlier_does_not_swallow_the_slack():
    X, y = surface(20, 2)
    y[0] = 1e7
    fit = varspace.solve(X, y, loss=varspace.Absolute(0.1), tol=1e-4)
    narrow = varspace.narrowest(fit, 0.01)
    # Nearly all of the objective is the outlier's term, which no network changes.
    assert narrow.objective - fit.objective <= 0.01 * 10
    assert narrow.norm >= fit.norm / 2
    assert varspace.verify(narrow)


def test_a_gap_that_only_a_residual_closes_is_not_called_optimal(monkeypatch):
    fit = replace(varspace.solve(*surface(20, 2), tol=1e-4), tol=0.2)
    assert varspace.narrowest(fit, 0.1).status == "optimal"
    monkeypatch.setattr(Problem, "repair_cost", lambda *_: fit.norm)
    narrow = varspace.narrowest(fit, 0.1)
    assert narrow.widths < fit.widths
    assert narrow.status == "converged"
