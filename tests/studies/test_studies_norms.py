"""A function's norm on finer grids: its values, its domain and loss, and its file."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace import InputError, Interrupted, studies

norms = partial(studies.norms, workers=1)


def untimed(study):
    return [{**row, "seconds": None} for row in study.rows]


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


@pytest.mark.parametrize(
    ("function", "loss", "carried"),
    [
        (np.abs, None, 2),
        (np.abs, varspace.Within(0.25, np.inf), 1.25),
        (np.abs, varspace.Within(0.1), 0.5),  # a mean over more points may be smaller
        (lambda x: np.abs(x) * (1 + 1 / len(x)), None, 0.5),  # other values at the same points
    ],
)
def test_a_bound_carries_over_to_the_grids_that_hold_its_data(monkeypatch, function, loss, carried):
    def weak(X, *arguments, **options):
        fit = varspace.solve(X, *arguments, **options)
        return fit if len(X) == 3 else replace(fit, lower_bound=0.5, status="converged")

    monkeypatch.setattr("varspace.studies.grids.solve", weak)
    study = norms(function, [3, 4, 5], loss=loss)
    assert [row["lower_bound"] for row in study.rows[1:]] == pytest.approx([0.5, carried])
    assert study.rows[2]["gap"] == pytest.approx(1 - carried / study.rows[2]["norm"], abs=1e-9)


def test_a_domain_has_a_range_for_each_input():
    study = norms(lambda X: abs(X[:, 0] - 2), 3, 2, domain=[(1, 3), (0.1, 0.7)], bias="cover")
    X = study.fits["relu", 2, 3].X
    assert X[[0, -1]].tolist() == [[1, 0.1], [3, 0.7]]
    assert X[4] == pytest.approx([2, 0.4])
    assert study.rows[0]["norm"] == pytest.approx(2)


def test_a_loss_takes_the_mean_over_the_grid():
    """With the mean square m, a·ReLU(x) costs ½·(1 − a)²·m + λ·a, which is at best λ − λ²/2m."""
    study = norms(lambda x: np.maximum(x, 0), [5, 65], bias=(0, 0), loss=varspace.Squared(0.05))
    for row in study.rows:
        mean_square = np.mean(np.linspace(-1, 1, row["n"]).clip(0) ** 2)
        assert row["objective"] == pytest.approx(0.05 - 0.05**2 / (2 * mean_square))
        assert row["function_bound"] == pytest.approx(row["objective"] / 0.05, rel=1e-5)
    assert study.trends().rows[0]["lower_bound"] <= 1
    assert repr(study).splitlines()[1].split() == ["5", "0.04500"]
    assert study.quantity == "objective"


def test_a_function_s_own_loss_is_not_counted_as_norm():
    study = norms(lambda x: np.ones(len(x)), 3, loss=varspace.Logistic(0.25))
    (row,) = study.rows
    assert row["lower_bound"] / 0.25 > 1 >= row["function_bound"] > 0.99


def test_a_study_of_norms_resumes_with_its_fits(tmp_path, monkeypatch):
    path = tmp_path / "norms.csv"
    run = partial(norms, np.square, activation=["relu", "abs"], domain=(0, 1))
    whole = run([3, 5])
    run(5, out=path)
    resumed = run([3, 5], out=path)
    assert untimed(resumed) == untimed(whole)
    monkeypatch.setattr("varspace.studies.grids.solve", None)
    for study in (resumed, run([3, 5], out=path), studies.load(path)):
        assert study.rows == resumed.rows
        assert study.to_csv() == path.read_text(encoding="utf-8")
        assert [fit.norm for fit in study.fits.values()] == [row["norm"] for row in whole.rows]
        assert repr(study.ratios()) == repr(whole.ratios())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"function": np.abs, "n": 9}, "another function"),
        ({"domain": (0, 1)}, "domain"),
        ({"loss": varspace.Squared(1)}, "loss None"),
        ({"seed": 1}, "seed 0"),
    ],
)
def test_another_study_of_norms_is_not_mixed_in(tmp_path, change, message):
    arguments = {"function": np.square, "n": 5, "out": tmp_path / "norms.csv"}
    norms(**arguments)
    content = arguments["out"].read_bytes()
    with pytest.raises(InputError, match=message):
        norms(**arguments | change)
    with pytest.raises(InputError, match="not a width study"):
        studies.widths(3, out=arguments["out"])
    assert arguments["out"].read_bytes() == content


def test_the_rows_that_the_first_format_wrote_open():
    study = studies.load(ROOT / "tests/saved/v1-norms.csv")
    assert repr(study) == repr(norms(np.square, [3, 5, 9], depth=[2, 3]))
    assert not study.fits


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
        ({"slack": 0.1}, "does not take 'slack'"),
        ({"loss": varspace.Margin()}, "labels"),
        ({"domain": (1, 0)}, "low < high"),
        ({"domain": [(0, 1), (0, 2)]}, "2 ranges"),
    ],
)
def test_bad_settings_of_norms_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        studies.norms(**{"function": np.abs} | change)
