"""The rigorous check of fits with several outputs."""

import json
import math

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace import Softmax, Squared, Within, solve, verify
from varspace.check import enclose
from varspace.check.core.errors import BadFit, BadWitness
from varspace.check.core.witness_file import read_witness

SAVED = ROOT / "tests/saved"
WEIGHTS = [1, 2, 0.5, 1, 3, 1, 0.25, 1]


def data(d, outputs=3):
    random = np.random.default_rng(d)
    return random.uniform(-1, 1, (8, d)), random.normal(size=(8, outputs))


def checked(fit, method):
    report = verify(fit, exact=True)
    low, high = report.enclosure
    assert fit.stats["proof"] == method
    assert report.failed == ()
    assert low >= fit.lower_bound * (1 - 1e-11) > 0
    assert high == pytest.approx(fit.objective, rel=1e-6)
    return low, high


def saved(name):
    folder = SAVED / "witnesses"
    document = json.loads((folder / f"{name}.json").read_bytes())
    return document, read_witness(str(folder / f"{name}.npz"))


@pytest.mark.parametrize("outputs", [2, 30])
def test_the_changes_of_slope_are_enclosed(outputs):
    X, Y = data(1, outputs)
    x = np.sort(X[:, 0])
    slopes = np.diff(Y, axis=0) / np.diff(x)[:, None]
    minimum = np.linalg.norm(np.diff(slopes, axis=0), axis=1).sum()
    low, high = checked(solve(x, Y, free="affine", bias="cover"), "line")
    assert low <= minimum * (1 + 1e-14)
    assert high >= minimum * (1 - 1e-14)
    assert high - low <= 1e-6 * minimum


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"loss": Squared(0.05), "sample_weight": WEIGHTS, "free": "affine"}, "line"),
        ({"loss": Within(0.8), "sample_weight": WEIGHTS, "free": "constant"}, "line"),
        ({"activation": "abs", "free": varspace.Polynomial(2)}, "line"),
        ({"depth": 3}, "ramps"),
        ({"depth": 4, "loss": Within(0.5)}, "ramps"),
    ],
)
def test_one_input_is_enclosed_closely(options, method):
    low, high = checked(solve(*data(1), **options), method)
    assert high - low <= 2e-6 * high


@pytest.mark.parametrize("loss", [Squared(0.05), Within(0.8)])
@pytest.mark.parametrize("rank", [1, 3])
def test_ties_and_a_low_rank(loss, rank):
    X, Y = data(1)
    X[:2] = X[2]
    Y[:2] = Y[2] + 0.05 * Y[:2]
    Y = Y[:, :rank] @ np.array([[1, -2, 0.5], [0, 1, 1], [1, 0, 0]])[:rank] + [5, 0, 100]
    low, high = checked(solve(X, Y, loss=loss, free="constant"), "line")
    assert high - low <= 2e-6 * high


@pytest.mark.parametrize("free", [None, "affine"])
def test_classes_are_enclosed_closely(free):
    x = np.linspace(-1, 1, 8)
    fit = solve(x, list("abcabcba"), loss=Softmax(0.02), sample_weight=WEIGHTS, free=free)
    low, high = checked(fit, "line")
    assert high - low <= 2e-6 * high


def test_many_rows_on_a_line_are_repaired_by_hinges():
    x = np.linspace(-1, 1, 60)
    checked(solve(x, np.column_stack([abs(x - x[9]), abs(x - x[40])]), free="affine"), "line")


@pytest.mark.parametrize("proof", ["none", "auto"])
def test_each_output_by_itself(proof):
    checked(solve(*data(6, 2), loss=Squared(0.1), proof=proof), "separate")


def test_outputs_without_a_certificate_of_their_own_get_the_trivial_bound():
    document, witness = saved("separate")
    low = enclose(document, witness)[0]
    assert 0 < enclose(document, witness | {"output_1_argument": np.array("none")})[0] < low


def test_a_fit_that_names_the_patterns(tmp_path):
    document = json.loads((SAVED / "outputs/v3-line.json").read_bytes())
    document["certificate"]["method"] = "patterns"
    (tmp_path / "fit.json").write_text(json.dumps(document))
    assert verify(tmp_path / "fit.json", exact=True).failed == ()


@pytest.mark.parametrize("name", ["line", "ramps", "softmax"])
def test_no_dual_and_no_directions_prove_more_than_the_minimum(name):
    document = json.loads((SAVED / f"outputs/v3-{name}.json").read_bytes())
    minimum = document["result"]["objective"]
    assert enclose(document)[0] == pytest.approx(minimum, rel=1e-6)
    random = np.random.default_rng(0)
    for entry in {"dual", "directions"} & set(document["certificate"]):
        for size in (1e-3, 0.1, 3):
            values = np.array(document["certificate"][entry])
            values *= 1 + size * (1 + random.normal(size=values.shape))
            certificate = document["certificate"] | {entry: values.tolist()}
            assert enclose(document | {"certificate": certificate})[0] < minimum


def test_a_softmax_dual_with_a_wrong_sign_proves_nothing():
    document = json.loads((SAVED / "outputs/v3-softmax.json").read_bytes())
    dual = np.array(document["certificate"]["dual"])
    dual[np.abs(dual).max(axis=1).argmax()] *= -1
    document["certificate"]["dual"] = dual.tolist()
    assert enclose(document)[0] == 0


@pytest.mark.parametrize("factors", [(0.5, 0.5), (2, 2), (-1, 1), (1e-300, 1e300)])
@pytest.mark.parametrize("name", ["multiples", "duals"])
def test_edited_parts_prove_no_more(name, factors):
    document, witness = saved("separate")
    edited = witness | {name: (witness[name].T * factors).T}
    assert enclose(document, edited)[0] < enclose(document, witness)[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"multiples": np.array([1.0, 0.0])}, "is 0"),
        ({"multiples": np.ones(1)}, "wrong type or shape"),
        ({"output_0_argument": np.array("separate")}, "another number of outputs"),
        ({"argument": np.array("lipschitz")}, "another number of outputs"),
        ({"output_0_argument": np.array("line")}, "needs one input"),
    ],
)
def test_a_malformed_witness_is_refused(change, words):
    document, witness = saved("separate")
    with pytest.raises(BadWitness, match=words):
        enclose(document, witness | change)


def test_a_dual_that_overflows_at_tied_rows_is_refused():
    document, witness = saved("separate")
    document["problem"]["X"][0] = document["problem"]["X"][1]
    with pytest.raises(BadWitness, match="overflows"):
        enclose(document, witness | {"duals": np.full_like(witness["duals"], 1e308)})


def test_an_edited_network_is_charged_for_its_repair():
    """The residual of one output is too long for the loss, unless a correction shortens it."""
    document, witness = saved("ramps-outputs")
    high = enclose(document, witness)[1]
    network = varspace.load(SAVED / "witnesses/ramps-outputs.json").network
    document["network"]["output"] = (network.output * [1, 0.5]).tolist()
    assert enclose(document, witness)[1] == math.inf
    lost = network(np.unique(document["problem"]["X"]))[:, 1] - network.intercept[1]
    correction = witness["correction"] + np.outer(lost, [0, 0.5])
    assert high <= enclose(document, witness | {"correction": correction})[1] < math.inf


@pytest.mark.parametrize(
    ("name", "section", "entry", "value", "words"),
    [
        ("line", "problem", "loss", {"kind": "absolute", "penalty": 1}, "only one output"),
        ("line", "problem", "loss", {"kind": "within", "radius": 1, "ord": 1}, "only one output"),
        ("line", "problem", "loss", {"kind": "softmax", "penalty": 1}, "rows of one 1"),
        ("line", "network", "intercept", 0, "intercept must be a list"),
        ("line", "certificate", "directions", [[1.0]], "must be a list of length 3"),
        ("line", "certificate", "directions", [[], [], []], "must be a list of rows"),
        ("softmax", "certificate", "directions", np.eye(3).tolist(), "not classes"),
    ],
)
def test_a_malformed_fit_is_refused(name, section, entry, value, words):
    document = json.loads((SAVED / f"outputs/v3-{name}.json").read_bytes())
    document[section][entry] = value
    with pytest.raises(BadFit, match=words):
        enclose(document)
