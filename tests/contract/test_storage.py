import copy
import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import varspace
from cases import ROOT
from varspace import Activation, Ball, InputError, Margin, Squared, Within, load, solve, verify
from varspace.common import limits
from varspace.results import storage
from varspace.results.outcome import certificate_of

SAVED = ROOT / "tests" / "saved"
EXPECTED = json.loads((SAVED / "expected.json").read_bytes())
X = np.linspace(-1, 1, 5)
Y = np.array([1.0, -1.0, 1.0, 1.0, -1.0])
BETWEEN = np.linspace(-2, 2, 23)
HARDTANH = Activation("hardtanh", lambda t: np.clip(t, -1, 1), lipschitz=1)

CASES = {
    "depth 2": (Y, {"weights": Ball("linf", 2), "bias": (-1, 3), "rescale": True}),
    "depth 3": (Y, {"depth": 3}),
    "depth 4": (Y, {"depth": 4}),
    "squared": (Y, {"loss": Squared(0.1), "free": "affine", "bias": "cover"}),
    "within 2": (Y, {"loss": Within(0.3), "activation": Activation("leaky_relu", alpha=0.2)}),
    "within inf": (Y, {"loss": Within(0.3, math.inf), "free": "constant"}),
    "margin": (Y, {"loss": Margin(), "weights": "joint"}),
    "logistic": (Y, {"loss": varspace.Logistic(0.1), "sample_weight": [1, 2, 0, 0.5, 1]}),
    "polynomial": (Y, {"free": varspace.Polynomial(2), "depth": 3}),
    "infinite scale": (np.maximum(X - 0.25, 0), {"activation": "gelu", "proof": "none"}),
    "zero scale": (X + 1, {"activation": "tanh", "proof": "none"}),
    "no neurons": (0 * X, {}),
    "no neurons at depth 4": (3 * X + 1, {"depth": 4, "free": "affine"}),
    "silenced": (Y, {"depth": 3, "loss": Squared(100)}),
    "restricted": (Y, {"dictionary": varspace.Grid(biases=9), "refine": False}),
}


def no_constants(word):
    raise AssertionError(f"{word} is not JSON")


def document(name="v1-depth-3.json"):
    return json.loads((SAVED / name).read_bytes())


def written(folder, content):
    path = folder / "fit.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


@pytest.mark.parametrize("name", CASES)
def test_round_trip_is_exact_strict_and_verifies(name, tmp_path):
    y, options = CASES[name]
    fit, path = solve(X, y, **options), tmp_path / "fit.json"
    fit.save(path)
    json.loads(path.read_bytes(), parse_constant=no_constants)
    again = load(path)
    assert np.array_equal(again.network(BETWEEN), fit.network(BETWEEN))
    assert all(map(np.array_equal, again.network.scales, fit.network.scales))
    assert np.array_equal(again.dual, fit.dual)
    for field in ("options", "status", "lower_bound", "objective", "widths", "history", "tol"):
        assert getattr(again, field) == getattr(fit, field)
    assert storage.encode(again) == path.read_bytes()
    assert varspace.verify(path)


def test_limiting_scales_stay_exact():
    assert document("v1-gelu-infinite-scale.json")["network"]["scales"] == [["inf"]]
    assert load(SAVED / "v1-gelu-infinite-scale.json").network.scales[0].tolist() == [math.inf]
    assert 0.0 in load(SAVED / "v1-tanh-zero-scale.json").network.scales[0]


def test_an_own_activation_is_passed_again(tmp_path):
    fit, path = solve(X[:3], Y[:3], HARDTANH, tol=1e-3), tmp_path / "fit.json"
    fit.save(path)
    assert np.array_equal(load(path, HARDTANH).network(BETWEEN), fit.network(BETWEEN))
    assert varspace.verify(path, HARDTANH)
    assert "residual" in varspace.verify(path, Activation("hardtanh", np.tanh, lipschitz=1)).failed
    for wrong in (None, Activation("tanh"), Activation("other", np.tanh)):
        with pytest.raises(InputError, match="your own activation 'hardtanh'"):
            load(path, wrong)
    with pytest.raises(InputError, match="made with relu"):
        load(SAVED / "v1-depth-3.json", HARDTANH)


@pytest.mark.parametrize("name", EXPECTED)
def test_old_files_load_predict_and_verify(name):
    fit, expected = load(SAVED / name), EXPECTED[name]
    assert fit.network(expected["X"]) == pytest.approx(expected["values"], rel=1e-12, abs=1e-12)
    assert fit.norm == pytest.approx(expected["norm"], rel=1e-14)
    assert varspace.verify(SAVED / name)


def test_every_format_version_has_saved_files():
    assert {path.name for path in SAVED.glob("v*.json")} == set(EXPECTED)
    assert {document(name)["version"] for name in EXPECTED} == set(range(1, storage.VERSION + 1))


def test_an_old_file_is_saved_whole_in_the_current_version(tmp_path):
    for name in EXPECTED:
        load(SAVED / name).save(tmp_path / name)
        again, stored = json.loads((tmp_path / name).read_bytes()), document(name)
        assert again["version"] == storage.VERSION
        assert {key: again["problem"][key] for key in stored["problem"]} == stored["problem"]
        assert again["varspace_version"] == varspace.__version__


def test_rows_of_weight_zero_in_a_file_are_dropped(tmp_path):
    stored = document(name := "v2-squared-weighted.json")
    for entry, value in {"X": [9.0], "y": 5.0, "sample_weight": 0}.items():
        stored["problem"][entry].insert(2, value)
    for section in ("result", "certificate"):
        stored[section]["dual"].insert(2, 0.0)
    assert load(path := written(tmp_path, stored)).objective == load(SAVED / name).objective
    assert verify(path)


EVIDENCE = {
    "rows": np.array([[0, 2], [1, 2]]),
    "whole doubles": np.array([1.0, 1 / 3]),
    "flag": np.array(True),
    "empty": np.zeros((0, 2), int),
}


def saved_with_evidence():
    fit = load(SAVED / "v1-line.json")
    certificate = replace(certificate_of(fit), evidence=EVIDENCE)
    return json.loads(storage.encode(replace(fit, _certificate=certificate)))


def test_evidence_survives_with_its_types_and_shapes(tmp_path):
    path = written(tmp_path, saved_with_evidence())
    evidence = certificate_of(load(path)).evidence
    assert evidence.keys() == EVIDENCE.keys()
    for name, array in EVIDENCE.items():
        np.testing.assert_array_equal(evidence[name], array, strict=True)
    assert verify(path, exact=True)


@pytest.mark.parametrize(
    "damage",
    [{"type": "text"}, {"shape": [3]}, {"shape": [-1]}, {"values": [0, 0.5, 1, 2]}, {"values": 3}],
    ids=str,
)
def test_damaged_evidence_is_refused(damage, tmp_path):
    content = saved_with_evidence()
    content["certificate"]["evidence"]["rows"] |= damage
    with pytest.raises(InputError, match="damaged"):
        load(written(tmp_path, content))


def test_names_survive():
    fit = load(SAVED / "v1-relu-named.json")
    assert (fit.x_names, fit.y_name) == (("dose", "größe"), "effect")


def test_load_finds_the_home_folder_as_save_does(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    load(SAVED / "v1-depth-3.json").save("~/fit.json")
    assert load("~/fit.json").norm == pytest.approx(2.5)


def test_every_truncation_is_refused(tmp_path):
    data = (SAVED / "v1-depth-3.json").read_bytes().rstrip()
    for length in (*range(0, len(data), 37), len(data) - 1):
        with pytest.raises(InputError, match="truncated"):
            load(written(tmp_path, data[:length]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"x,y\n1,2\n", "not JSON"),
        (b"\x80\x04\x95\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b'{"format": "varspace-fit", "version": NaN}', "NaN is not JSON"),
        (b'{"format": "varspace-fit", "version": 1, "version": 1}', "appears twice"),
        ([1, 2], "not a saved varspace fit"),
        ({"cells": []}, "not a saved varspace fit"),
        ({"format": "varspace-fit", "version": True}, "no valid format version"),
        ({"format": "varspace-fit", "version": storage.VERSION + 1}, "upgrade varspace"),
        ({"format": "varspace-fit", "version": 1}, "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_foreign_and_newer_files_are_refused(content, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load(written(tmp_path, content))


def test_bad_paths_and_huge_files_are_refused(tmp_path, monkeypatch):
    for path in (tmp_path / "absent.json", tmp_path, "a\0b", 3, None):
        with pytest.raises(InputError, match="path"):
            load(path)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        load(SAVED / "v1-depth-3.json")


def test_a_small_file_cannot_ask_for_gigabytes(tmp_path):
    content = document()
    content["problem"]["depth"] = 12
    content["network"]["weights"] = [[[1.0]], *[[[]] * 9000] * 10]
    content["network"] |= {"bias": [0], "scales": [[1], *[[1] * 9000] * 10], "output": [0] * 9000}
    path = written(tmp_path, content)
    tracemalloc.start()
    fit = load(path)
    assert "layer 11" in fit.summary()
    assert not verify(fit)
    assert tracemalloc.get_traced_memory()[1] < 5e7
    tracemalloc.stop()


def places(node, path=()):
    keys = node if isinstance(node, dict) else range(len(node[:2]) if type(node) is list else 0)
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


ODDITIES = [None, True, 0, -1, 3, 1e308, 1e-320, 10**400, "inf", "boxes", [], [[]], [[0, 1]], {}]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["v1-depth-3.json", "v1-squared.json", "v1-margin.json"]), st.data())
def test_damage_gives_an_input_error_or_a_true_verdict(tmp_path_factory, name, data):
    content = node = document(name)
    *path, last = data.draw(st.sampled_from(list(places(content))))
    for key in path:
        node = node[key]
    node[last] = copy.deepcopy(data.draw(st.sampled_from(ODDITIES)))
    try:
        verdict = varspace.verify(written(tmp_path_factory.getbasetemp(), content), time_limit=5)
    except InputError:
        return
    if verdict:
        assert content["result"]["lower_bound"] <= content["result"]["objective"] * (1 + 1e-9)
        assert content["result"]["norm"] == pytest.approx(
            np.abs(content["network"]["output"]).sum()
        )


def test_a_network_that_overflows_on_its_data_is_damage(tmp_path):
    document = json.loads((ROOT / "tests/saved/v1-squared.json").read_text(encoding="utf-8"))
    document["network"]["input_scale"] = [1e-320] * len(document["network"]["input_scale"])
    (tmp_path / "fit.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"damaged.*overflows"):
        varspace.load(tmp_path / "fit.json")
