"""Fits and witnesses that earlier releases wrote still pass the rigorous check."""

import json

import numpy as np
import pytest

import varspace
from cases import ROOT
from varspace.check import enclose
from varspace.check.arguments import ARGUMENTS

SAVED = ROOT / "tests/saved"
WITNESSES = SAVED / "witnesses"
FITS = sorted([*SAVED.glob("v*.json"), *SAVED.glob("outputs/v*.json")])
RECORDED = json.loads((WITNESSES / "enclosures.json").read_bytes())


def as_recorded(name):
    return pytest.approx(tuple(RECORDED[name]["enclosure"]), rel=1e-12, abs=0)


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_witness_gives_the_released_enclosure(name):
    witness = WITNESSES / f"{name}.npz"
    assert witness.exists()  # or verify would write one
    report = varspace.verify(WITNESSES / f"{name}.json", exact=True, witness=witness)
    assert report.failed == ()
    assert report.enclosure == as_recorded(name)


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_witness_serves_its_fit_in_the_current_format(name, tmp_path):
    varspace.load(WITNESSES / f"{name}.json").save(tmp_path / "fit.json")
    report = varspace.verify(tmp_path / "fit.json", exact=True, witness=WITNESSES / f"{name}.npz")
    assert report.enclosure == as_recorded(name)


def test_the_checker_takes_parsed_json_and_an_open_archive():
    with open(WITNESSES / "ramps.json") as fit, np.load(WITNESSES / "ramps.npz") as witness:
        low, high = enclose(json.load(fit), witness)
    assert (low, high) == as_recorded("ramps")


def test_every_argument_has_a_saved_witness():
    arguments = set()
    for name in RECORDED:
        with np.load(WITNESSES / f"{name}.npz") as witness:
            arguments.add(str(witness["argument"]))
    assert arguments == set(ARGUMENTS)


@pytest.mark.parametrize("path", FITS, ids=lambda path: path.stem)
def test_every_saved_fit_passes_with_a_new_witness(path):
    fit = varspace.load(path)
    report = varspace.verify(path, exact=True)
    assert report.failed == ()
    assert report.enclosure[0] >= fit.lower_bound * (1 - 1e-11)
    assert report.enclosure[1] == pytest.approx(fit.objective, rel=1e-7, abs=1e-12)
