"""Saved fits with several outputs: they stay readable, and `verify` catches what is altered."""

import json

import numpy as np
import pandas as pd
import pytest

import varspace
from cases import ROOT
from varspace import load, solve, verify
from varspace.results import storage

SAVED = ROOT / "tests" / "saved" / "outputs"
EXPECTED = json.loads((SAVED / "expected.json").read_bytes())


def altered(name, folder, change):
    document = json.loads((SAVED / f"v3-{name}.json").read_bytes())
    change(document)
    (folder / "fit.json").write_text(json.dumps(document))
    return folder / "fit.json"


@pytest.mark.parametrize("name", EXPECTED)
def test_saved_fits_load_predict_and_verify(name, tmp_path):
    fit = load(SAVED / name)
    expected = EXPECTED[name]
    assert fit.network(expected["X"]) == pytest.approx(np.array(expected["values"]), rel=1e-12)
    assert fit.norm == pytest.approx(expected["norm"], rel=1e-14)
    assert verify(SAVED / name).failed == ()
    fit.save(tmp_path / name)
    assert storage.encode(load(tmp_path / name)) == (tmp_path / name).read_bytes()


def test_the_names_of_the_outputs_are_kept_and_the_summary_counts_them(tmp_path):
    Y = pd.DataFrame({"north": [1.0, 0.0, 2.0], "east": [0.0, 3.0, 1.0]})
    solve([-1, 0, 1], Y, free="constant").save(tmp_path / "fit.json")
    fit = load(tmp_path / "fit.json")
    assert fit.y_names == ("north", "east")
    assert "d = 1, 2 outputs" in fit.summary()
    assert "(bound 6)" in fit.summary()


@pytest.mark.parametrize("name", ["line", "ramps", "rank-one", "separate", "softmax"])
def test_a_higher_bound_or_a_lower_height_is_caught(name, tmp_path):
    def lower_the_height(document):
        document["certificate"]["height"] *= 0.99

    def turn_one_entry(document):
        dual = np.array(document["certificate"]["dual"])
        dual.flat[np.abs(dual).argmax()] *= -1
        document["certificate"]["dual"] = dual.tolist()

    for change in (lower_the_height, turn_one_entry):
        assert "lower bound" in verify(altered(name, tmp_path, change)).failed


def test_longer_directions_prove_no_more(tmp_path):
    def lengthen(document):
        certificate = document["certificate"]
        certificate["directions"] = (1.1 * np.array(certificate["directions"])).tolist()
        document["result"]["lower_bound"] *= 1.05

    report = verify(altered("rank-one", tmp_path, lengthen))
    assert "but only" in report.checks[3].detail


@pytest.mark.parametrize("entry", ["height", "multiple", "dual"])
def test_altered_evidence_of_an_output_proves_no_more(entry, tmp_path):
    """The height that is stored for an output is only a goal, so lowering it changes nothing."""

    def shrink(document):
        for name, array in document["certificate"]["evidence"].items():
            if name.endswith("/" + entry):
                array["values"] = [0.5 * value for value in array["values"]]
        document["certificate"]["height"] *= 0.9

    assert "lower bound" in verify(altered("separate", tmp_path, shrink)).failed


def test_rows_of_a_softmax_dual_must_sum_to_zero(tmp_path):
    def keep_only_the_own_class(document):
        dual = np.array(document["certificate"]["dual"])
        document["certificate"]["dual"] = np.where(dual > 0, 0.5 * dual, dual).tolist()

    report = verify(altered("softmax", tmp_path, keep_only_the_own_class))
    assert "only 0.0 is proven" in report.checks[3].detail


@pytest.mark.parametrize(
    ("section", "entry", "value"),
    [
        ("network", "intercept", [0.0]),
        ("certificate", "directions", [[1.0]]),
        ("certificate", "directions", [[5.0], [0.0], [0.0]]),
        ("problem", "y_names", ["only one"]),
    ],
)
def test_shapes_that_do_not_agree_are_damage(section, entry, value, tmp_path):
    path = altered("rank-one", tmp_path, lambda document: document[section].update({entry: value}))
    with pytest.raises(varspace.InputError, match="damaged"):
        load(path)
