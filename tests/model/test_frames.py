"""Columns are matched by name wherever both sides have names."""

import pickle

import numpy as np
import pandas as pd
import pytest

import varspace
from varspace import InputError
from varspace.cli import main
from varspace.estimators import VariationRegressor
from varspace.export import to_plain
from varspace.plots.sections import anchor

FRAME = pd.DataFrame({"a": [0.0, 0.5, -1, 0.25], "b": [1.0, -0.5, 0.25, 0]})
SHUFFLED = FRAME.assign(who=list("pqrs"))[["b", "who", "a"]]
Y = [1.0, 0, 2, -1]


@pytest.fixture(scope="module")
def fit():
    return varspace.solve(FRAME, Y, weights="l1")


def test_every_form_of_the_network_matches_by_name(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    for network in (
        fit.network,
        varspace.load(tmp_path / "fit.json").network,
        pickle.loads(pickle.dumps(fit.network)),
        varspace.prune(fit.network, SHUFFLED, weights="l1"),
        to_plain(fit.network),
    ):
        assert network(SHUFFLED) == pytest.approx(Y, abs=1e-7)
        assert network(SHUFFLED.iloc[2]) == pytest.approx([2])
        with pytest.raises(InputError, match=r"no column 'a'.*it has 'b', 'c'"):
            network(SHUFFLED[["b", "a"]].rename(columns={"a": "c"}))
    assert main(["export", str(tmp_path / "fit.json"), "--out", str(tmp_path / "net.npz")]) == 0
    with np.load(tmp_path / "net.npz") as arrays:
        assert arrays["x_names"].tolist() == ["a", "b"]


def test_other_takers_of_points_match_by_name(fit):
    assert varspace.minimisers(fit, SHUFFLED).low == pytest.approx(Y, abs=1e-6)
    assert anchor(fit, SHUFFLED.iloc[1]).tolist() == [0.5, -0.5]
    box = pd.Series({"b": 5, "a": 0}), pd.Series({"a": 1, "b": 6})  # empty, if taken by position
    assert to_plain(fit.network, error=1e-6, box=box).x_names == ("a", "b")
    again = varspace.solve(FRAME[["b", "a"]], Y, weights="l1", dictionary=fit.network, refine=False)
    assert again.norm == pytest.approx(fit.norm)
    estimator = VariationRegressor().fit(FRAME, Y)
    assert estimator.network_(SHUFFLED) == pytest.approx(estimator.predict(FRAME))


def test_without_names_on_one_side_the_order_counts(fit):
    unnamed = varspace.solve(FRAME.to_numpy(), Y, weights="l1").network
    assert unnamed(FRAME.set_axis(["b", "a"], axis=1)) == pytest.approx(Y, abs=1e-7)
    assert fit.network(pd.DataFrame(FRAME.to_numpy())) == pytest.approx(Y, abs=1e-7)


def test_numbers_are_names_too_and_repeated_names_are_refused(fit):
    years = FRAME.set_axis([2020, 2021], axis=1)
    network = varspace.solve(years, Y, weights="l1").network
    assert network(years[[2021, 2020]]) == pytest.approx(Y, abs=1e-7)
    with pytest.raises(InputError, match="several columns are named 'a'"):
        fit.network(FRAME[["a", "b", "a"]])


def test_one_input():
    network = varspace.solve(FRAME["a"], Y).network
    for points in (SHUFFLED, FRAME["a"], FRAME["a"].set_axis(list("pqrs"))):
        assert network(points) == pytest.approx(Y, abs=1e-7)
    with pytest.raises(InputError, match="no column 'a'"):
        network(FRAME["b"])


def test_an_interrupted_fit_has_its_names():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(varspace.Interrupted) as stop:
        varspace.solve(FRAME, Y, "gelu", progress=interrupt)
    assert stop.value.fit.network(SHUFFLED) == pytest.approx(Y, abs=1e-6)
