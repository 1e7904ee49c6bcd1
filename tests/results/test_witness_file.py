"""A witness is written once and then spares the prover. A bad one is refused at once."""

import json
import shutil
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from cases import ROOT
from varspace import InputError, verify
from varspace.check.core import witness_file
from varspace.check.core.sentence import sentence
from varspace.cli import main
from varspace.results import enclosure

SAVED = ROOT / "tests" / "saved"


@pytest.fixture(autouse=True)
def written(tmp_path, monkeypatch):
    """fit.json and its witness fit.npz, in the current folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAVED / "v1-margin.json", "fit.json")
    return verify("fit.json", exact=True, witness="fit.npz")


def refused(words, fit="fit.json", witness="fit.npz"):
    with pytest.raises(InputError, match=words):
        verify(fit, exact=True, witness=witness)


def rewrite(**changes):
    with np.load("fit.npz") as file:
        arrays = {
            name: array for name, array in (dict(file) | changes).items() if array is not None
        }
    np.savez("fit.npz", **arrays)


def test_a_referee_needs_no_prover(written, monkeypatch):
    before = Path("fit.npz").read_bytes()
    monkeypatch.delattr(enclosure, "height_witness")
    assert written.ok
    assert verify("fit.json", exact=True, witness=Path("fit.npz")) == written
    assert Path("fit.npz").read_bytes() == before


def test_the_command_prints_a_sentence_that_is_rounded_outwards(written, capsys):
    assert main(["verify", "fit.json", "--exact", "--witness", "fit.npz"]) == 0
    printed = capsys.readouterr().out.splitlines()[-1]
    low, high = map(Decimal, printed.removeprefix("The minimum lies in [")[:-2].split(", "))
    assert 0 <= Decimal(written.enclosure[0]) - low < 1e-9
    assert 0 <= high - Decimal(written.enclosure[1]) < 1e-9
    assert main(["verify", "fit.json", "--exact", "--json"]) == 0
    assert tuple(json.loads(capsys.readouterr().out)["enclosure"]) == written.enclosure
    assert main(["verify", "fit.json", "--witness", "fit.npz"]) == 2
    assert "add --exact" in capsys.readouterr().err
    assert verify("fit.json").enclosure is None


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        ((100.0, 100.00000000000001), "[100, 100.0000001]"),
        ((0.3, 0.3), "[0.2999999999, 0.3]"),
        ((0.0, 2e-15), "[0, 2.000000001e-15]"),
    ],
)
def test_the_last_bit_counts_in_the_sentence(ends, words):
    assert words in sentence(*ends)


def test_the_witness_of_another_fit():
    refused("made for other data", fit=SAVED / "v1-squared.json")
    document = json.loads(Path("fit.json").read_bytes())
    document["problem"]["X"][0][0] += 1e-9
    Path("fit.json").write_text(json.dumps(document))
    refused("made for other data")


@pytest.mark.parametrize("kept", [0, 3, 500, -1])
def test_a_truncated_file(kept):
    Path("fit.npz").write_bytes(Path("fit.npz").read_bytes()[:kept])
    refused("truncated or damaged")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stamp": None}, "did not write it"),
        ({"stamp": np.array("varspace-witness 2 0")}, "another format"),
        ({"argument": np.array("trust")}, "no known argument"),
        ({"argument": np.array("patterns")}, "at depth 3"),
        ({"goal": None}, "no array 'goal'"),
        ({"goal": np.array(np.nan)}, "not finite"),
        ({"goal": np.ones(2)}, "type or shape"),
        ({"rows": np.array([-1])}, "out of range"),
        ({"rows": np.array([0, 0])}, "twice"),
        ({"leaves": np.array([2**62])}, "out of range"),
        ({"alphas": np.array([print])}, "does not hold numbers"),
    ],
)
def test_a_malformed_witness(changes, words):
    rewrite(**changes)
    refused(words)


def test_an_archive_that_unpacks_past_the_limit(monkeypatch):
    with zipfile.ZipFile("fit.npz", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros.npy", bytes(2**21))
    monkeypatch.setattr(witness_file, "MAX_BYTES", 2**20)
    refused("past the limit")
    monkeypatch.setattr(witness_file, "MAX_BYTES", 100)
    refused("past the limit", witness="new.npz")
    assert not Path("new.npz").exists()


def test_a_header_that_claims_more_than_the_file_holds():
    with zipfile.ZipFile("fit.npz", "a") as archive, archive.open("huge.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
        np.lib.format.write_array_header_1_0(member, header)
    refused("too short")


def test_paths_that_cannot_serve():
    refused("not a regular file", witness=".")
    refused("cannot write", witness="no/such/folder.npz")
    refused("must be the path", witness=3)
    refused("damaged", witness="fit.json")


def test_no_witness_is_written_for_a_false_height():
    document = json.loads(Path("fit.json").read_bytes())
    document["certificate"]["height"] *= 0.9
    Path("fit.json").write_text(json.dumps(document))
    report = verify("fit.json", exact=True, witness="new.npz")
    assert "lower bound" in report.failed
    assert report.enclosure[0] < document["result"]["lower_bound"] / 2
    assert not Path("new.npz").exists()


def test_without_python_flint(monkeypatch):
    monkeypatch.setitem(sys.modules, "flint", None)
    refused(r"pip install 'varspace\[exact\]'")
    assert verify("fit.json")


def test_what_the_makers_of_a_witness_do_to_their_copy_reaches_no_enclosure(written, monkeypatch):
    def tampering(problem, network, saved, clock):
        saved.problem.inputs[:] *= 1e-3
        saved.network.output[:] *= 2
        return {}

    monkeypatch.setattr("varspace.results.repair_witness.repair_witness", tampering)
    assert verify("fit.json", exact=True).enclosure == written.enclosure
