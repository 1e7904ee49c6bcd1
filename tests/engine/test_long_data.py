"""Noisy data with far more rows than the network has neurons."""

import numpy as np
import pytest

from varspace import Absolute, InputError, Logistic, Margin, Squared, Within, load, solve, verify
from varspace.common import limits


def noisy(rows, noise=0.1):
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (rows, 2))
    return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + noise * random.normal(size=rows)


@pytest.mark.parametrize("loss", [Squared(0.4), Within(2.3), Absolute(3.0), Logistic(1.0)], ids=str)
def test_a_narrow_search_reaches_the_proven_minimum(loss):
    X, y = noisy(400)
    fit = solve(X, np.sign(y) if loss.takes_labels else y, loss=loss, tol=1e-4)
    assert fit.status == "optimal"
    assert fit.widths[0] < 100
    assert verify(fit).ok


def test_rows_that_do_not_bind_leave_the_margin_as_it_is():
    X, y = noisy(300, noise=0)
    labels = np.sign(y)
    fit = solve(X, labels, loss=Margin())
    binds = labels * fit.network(X) < 1 + 1e-6
    assert binds.sum() < 100
    assert fit.norm == pytest.approx(solve(X[binds], labels[binds], loss=Margin()).norm, rel=2e-6)


def test_more_rows_than_can_be_interpolated_are_fitted_saved_and_verified(tmp_path):
    X, y = noisy(limits.MAX_ROWS + 1000)
    fit = solve(X, y, loss=Squared(6.0), proof="none", tol=1e-2)
    residual = y - fit.network(X)
    assert fit.objective == pytest.approx(residual @ residual / 2 + 6 * fit.norm)
    assert residual.std() < 0.15
    assert fit.widths[0] < 200
    fit.save(tmp_path / "fit.json")
    assert verify(load(tmp_path / "fit.json")).ok


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 200)
    monkeypatch.setattr(limits, "MAX_ROWS_TIMES_WIDTH", 400 * 35)


def test_a_penalty_that_needs_too_many_neurons_keeps_its_fit_and_says_so(little_memory):
    with pytest.warns(RuntimeWarning, match="35 neurons for 400 rows; allow for more noise"):
        fit = solve(*noisy(400), loss=Squared(1e-3), proof="none")
    assert fit.status == "converged"
    assert verify(fit).ok


def test_a_radius_that_needs_too_many_neurons_is_refused_with_a_remedy(little_memory):
    with pytest.raises(InputError, match="35 neurons for 400 rows; allow for more noise"):
        solve(*noisy(400), loss=Within(0.01), proof="none")
