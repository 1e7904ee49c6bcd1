"""What studies conclude: exponents, kinds of neuron, and a function's norm on finer grids."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import varspace
from varspace import InputError, Interrupted, studies
from varspace.studies.exponents import power_law
from varspace.studies.passing import count_passing
from varspace.studies.refinement import norm_study


def rows_of(widths, sizes):
    return [
        {"n": n, "trial": trial, "width_1": width, "status": "optimal"}
        for trial, line in enumerate(widths)
        for n, width in zip(sizes, line, strict=True)
    ]


def test_an_exponent_and_its_interval_by_hand():
    law = power_law(rows_of([[2, 4, 8], [4, 16, 64]], [2, 4, 8]), "n", 1)
    assert (law.exponent, law.high - law.exponent) == pytest.approx((1.5, 12.7062 / 2), rel=1e-5)
    assert str(power_law(rows_of([[3, 12]], [1, 2]), "n", 1)) == "2.00"
    assert power_law(rows_of([[3], [4]], [2]), "n", 1) is None


def test_a_trial_with_a_stopped_solve_is_left_out():
    rows = rows_of([[2, 4], [2, 4], [2, 400]], [2, 4])
    rows[-1]["status"] = "stopped"
    law = power_law(rows, "n", 1)
    assert (law.exponent, law.trials) == (pytest.approx(1), 2)


def test_the_interval_covers_the_exponent_as_often_as_it_says():
    random, sizes = np.random.default_rng(0), np.array([4, 8, 16, 32])
    noise = random.normal(size=(600, 4, 4)) * [0.5, 0.2, 0.1, 0.05] + random.normal(
        size=(600, 4, 1)
    )
    laws = [power_law(rows_of(sizes**0.7 * np.exp(each), sizes), "n", 1) for each in noise]
    assert np.mean([law.low < 0.7 < law.high for law in laws]) == pytest.approx(0.95, abs=0.025)


def test_a_zigzag_grows_like_n_and_a_fourth_layer_only_passes_values():
    study = studies.widths([4, 8], depth=4, family="zigzag", trials=2, workers=1)
    assert study.exponents(layer=2).rows[0]["exponent"] == pytest.approx(1)
    last = study.summary().rows[-3:]
    # Of the 8 first neurons, 1 + x and 1 − x are linear.
    assert [row["passing"] for row in last] == [2 / 8, 0, 1]
    assert "25%, 0%, 100%" in repr(study)


def test_passing_neurons_are_those_that_do_not_bend_on_the_data():
    # A line, a hinge at the last point, a hinge inside, σ_0, and a finite scale.
    first = [[[1], [-1], [1], [1], [1]]], [1, 1, 0, 0, 1], [[np.inf, np.inf, np.inf, 0, 2]]
    fit = varspace.solve([-1, 0, 1], [0, 1, 0])
    gelu = replace(fit._problem, activation=varspace.Activation("gelu"))
    network = varspace.Network("gelu", *first, np.ones(5))
    assert count_passing(replace(fit, _problem=gelu, network=network)) == [3]


def test_the_share_of_limits_is_over_all_neurons():
    study = studies.widths([3], trials=2, workers=1)
    counts = ({"width_1": 1, "sigma_0_1": 1}, {"width_1": 3, "sigma_0_1": 0})
    changed = replace(study, rows=tuple(map(dict.__or__, study.rows, counts)))
    assert changed.summary().rows[0]["sigma_0"] == 0.25
    assert "σ₀" in repr(changed)
    assert "σ₀" not in repr(study)


def test_norms_match_closed_forms():
    study = studies.norms(
        lambda x: np.maximum(0, 0.25 - abs(x)), [9, 17, 33], depth=[2, 3], workers=1
    )
    assert [row["norm"] for row in study.rows] == pytest.approx([4] * 3 + [2.25] * 3)
    assert [row["trend"] for row in study.trends().rows] == ["levels off"] * 2
    for row in study.ratios().rows:
        assert row["low"] <= 2.25 / 4 + 1e-12
        assert row["high"] == pytest.approx(2.25 / 4)
    assert repr(study).splitlines()[1].split() == ["9", "4.000", "2.250"]
    assert study.fits["relu", 3, 17].X[:, 0].tolist() == np.linspace(-1, 1, 17).tolist()


@pytest.mark.parametrize(
    ("function", "exponent", "trend"),
    [
        (np.sign, 1, "keeps growing"),
        (lambda x: np.sqrt(abs(x)), 0.5, "keeps growing"),
        (np.square, 0, "levels off"),
    ],
)
def test_the_trend_tells_functions_of_finite_norm(function, exponent, trend):
    (row,) = studies.norms(function, [65, 129, 257], workers=1).trends().rows
    assert (row["exponent"], row["trend"]) == (pytest.approx(exponent, abs=0.03), trend)


def test_the_grid_has_n_points_a_side():
    study = studies.norms(lambda X: np.maximum(X[:, 0], 0), 3, 2, workers=1)
    assert study.fits["relu", 2, 3].X.tolist() == list(
        map(list, itertools.product([-1, 0, 1], repeat=2))
    )
    assert (study.rows[0]["points"], study.rows[0]["norm"]) == (9, pytest.approx(1))


def test_a_lower_bound_carries_over_to_the_grids_that_hold_its_points():
    fits = {key[2]: fit for key, fit in studies.norms(np.abs, [3, 4, 5], workers=1).fits.items()}
    fits |= {n: replace(fits[n], lower_bound=0.5, status="converged") for n in (4, 5)}
    study = norm_study({("relu", 2, n): fit for n, fit in fits.items()}, 1)
    assert [row["lower_bound"] for row in study.rows] == pytest.approx([2, 0.5, 2])
    assert study.rows[2]["gap"] < 1e-9


def test_a_class_that_cannot_fit_fails_alone():
    study = studies.norms(np.abs, 3, activation=["tanh", "relu"], bias=(0, 0), workers=1)
    assert [row["status"] for row in study.rows] == ["failed", "optimal"]
    assert "InfeasibleError" in repr(study)
    assert len(study.to_csv().splitlines()) == 3


def test_ctrl_c_keeps_the_norms_so_far(monkeypatch):
    def impatient(X, *arguments, **options):
        if len(X) < 17:
            raise KeyboardInterrupt
        return varspace.solve(X, *arguments, **options)

    monkeypatch.setattr("varspace.studies.grids.solve", impatient)
    with pytest.raises(Interrupted) as stop:
        studies.norms(np.abs, workers=1)
    assert [row["n"] for row in stop.value.fit.rows] == [17]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"function": "abs"}, "takes a function"),
        ({"d": 2}, "one value for each row"),
        ({"function": lambda x: np.where(x, x, np.inf)}, r"inf at \[0.0\]"),
        ({"n": 1}, "n must"),
        ({"n": 100, "d": 2}, "past the limit"),
        ({"loss": varspace.Squared(1)}, "does not take 'loss'"),
    ],
)
def test_bad_settings_of_norms_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        studies.norms(**{"function": np.abs} | change)
