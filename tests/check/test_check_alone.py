"""`python -m varspace.check`: it needs nothing else, and it reads both files strictly."""

import json
import math
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from flint import arb

from cases import ROOT
from checked import by_hand, with_penalty
from varspace import solve, verify
from varspace.check import enclose
from varspace.check.__main__ import main
from varspace.check.arguments import ARGUMENTS, Argument
from varspace.check.core import fit_file, witness_file
from varspace.check.core.exact import rationals
from varspace.check.core.losses import LOSSES, Penalised
from varspace.check.enclosure import verdict_on

WITNESSES = ROOT / "tests/saved/witnesses"
LITERAL = {"ties": [], "dependent_inputs": [], "y_shift": 0.0}
CUBIC = {"shift": [0.5], "scale": [0.5], "exponents": [[2], [3]], "coefficients": [0.25, 9.0]}


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WITNESSES / "ramps.json", "fit.json")
    shutil.copy(WITNESSES / "ramps.npz", "fit.npz")


def run_with_only(packages, *words):
    """The command, in a Python that sees these packages, check/ and an empty package around it."""
    site = Path("site").absolute()
    shutil.copytree(ROOT / "solver/varspace/check", site / "varspace/check")
    shutil.copy(ROOT / "solver/varspace/__init__.py", site / "varspace")
    for package in packages:
        home = Path(__import__(package).__file__).parent
        for folder in [home, *home.parent.glob(f"*{package}.libs")]:
            (site / folder.name).symlink_to(folder)
    command = [sys.executable, "-S", "-s", "-m", "varspace.check", *map(str, words)]
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def last_line(report):
    return repr(report).splitlines()[-1]


def test_it_runs_with_nothing_but_numpy_and_flint():
    fit, witness = WITNESSES / "boxes-gelu.json", WITNESSES / "boxes-gelu.npz"
    done = run_with_only(["numpy", "flint"], fit, witness)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == last_line(verify(fit, exact=True, witness=witness)) + "\n"


def test_it_says_that_flint_is_missing():
    done = run_with_only(["numpy"], "fit.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip install python-flint" in done.stderr


def test_its_sentence_holds_the_reading(capsys):
    solve([0, 0.3, 3 * 0.1, 1], [0, 1, 1, 0]).save("tied.json")
    expected = last_line(verify("tied.json", exact=True, witness="tied.npz"))
    assert expected.startswith("With the inputs of 1 row moved by rounding error")
    assert main(["tied.json", "tied.npz"]) == 0
    assert capsys.readouterr().out == expected + "\n"


@pytest.mark.parametrize(
    ("name", "words", "share"),
    [
        ("line-repaired-by-hinges", "by 'line', which needs none", 1),
        ("line-logistic", "by 'line', which needs none", 1),
        ("ramps", "by 'ramps', which needs none", 1),
        ("variation-tanh", "by 'variation', which needs none", 1),
        ("cones-margin", "the trivial bound", 0.01),
    ],
)
def test_without_a_witness_it_proves_what_needs_none(name, words, share, capsys):
    path = WITNESSES / f"{name}.json"
    assert main([str(path)]) == 0
    remark, claim = capsys.readouterr().out.splitlines()
    assert remark.startswith("No witness was given")
    assert words in remark
    assert claim.startswith("The minimum ")
    with_witness = verify(path, exact=True, witness=path.with_suffix(".npz")).enclosure
    low, high = enclose(path.read_bytes())
    assert share * with_witness[0] * (1 - 1e-12) <= low <= with_witness[1]
    assert high >= with_witness[0]


def assert_refused(capsys, words):
    assert main(["fit.json", "fit.npz"]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert words in printed.err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"y": [', '"y": [0, 0, 0, 0, 0, 0], "y": [', 'the entry "y" appears twice'),
        ('"intercept": 0.0', '"intercept": NaN', "it holds NaN"),
        ('"intercept": 0.0', '"intercept": -Infinity', "it holds -Infinity"),
        ('"intercept": 0.0', '"intercept": 1e999', "network.intercept must be a finite number"),
        ('"intercept": 0.0', '"intercept": 1' + "0" * 400, "must be a finite number"),
        ('"certificate"', '"certificate', "truncated or is not JSON"),
        ('"intercept": 0.0', '"intercept": ' + "[" * 100_000, "truncated or is not JSON"),
    ],
    ids=lambda text: text[:30],
)
def test_text_that_is_not_strict_json(old, new, words, capsys):
    text = Path("fit.json").read_text()
    assert old in text
    Path("fit.json").write_text(text.replace(old, new))
    assert_refused(capsys, words)


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ("format", "other", 'format must be one of "varspace-fit"'),
        ("version", 9, "format version 9, newer than"),
        ("version", True, "version must be an integer"),
        ("version", 3, "the entry problem.reading is missing"),
        ("extra", 1, 'it has the unknown entry "extra"'),
        ("problem", [], "problem must be a section"),
        ("problem.domain", [0, 1], 'problem has the unknown entry "domain"'),
        ("problem.reading", LITERAL, 'problem has the unknown entry "reading"'),
        ("problem.rescale", "false", 'problem.rescale must be true or false, not "false"'),
        ("problem.rescale", 0, "problem.rescale must be true or false"),
        ("problem.depth", 3.0, "problem.depth must be an integer"),
        ("problem.depth", 4, "network.weights must be a list of length 3"),
        ("problem.X", [1, 2], "problem.X must be a list of rows"),
        ("problem.X", [], "problem.X must be a list of rows"),
        ("problem.X.2", [1, 2], "problem.X[2] must be a list of length 1"),
        ("problem.X.2.0", "0.5", "problem.X[2][0] must be a finite number"),
        ("problem.y.1", True, "problem.y[1] must be a finite number, not true"),
        ("problem.y.1", [2], "problem.y[1] must be a finite number"),
        ("problem.y", [1], "problem.y must be a list of length 6"),
        ("problem.sample_weight", [], "problem.sample_weight must be a list of length 6"),
        ("problem.sample_weight", [1, 1, 1, 1, 1, -1], "no number below 0"),
        ("problem.sample_weight", [0] * 6, "one above 0"),
        ("problem.free", "quadratic", "problem.free must be null"),
        ("problem.free", {"kind": "fourier", "degree": 2}, "problem.free.kind must be one of"),
        ("problem.free", {"kind": "polynomial", "degree": 10_000}, "more than 10,000 terms"),
        ("problem.bias", [1.5, 0.2], "empty interval"),
        ("problem.bias", "covers", 'problem.bias must be "cover" or a list'),
        ("problem.bias", [-1, 1, 2], "problem.bias must be a list of length 2"),
        ("problem.weights.kind", "simplex", "problem.weights.kind must be one of"),
        ("problem.weights.kind", "joint", "problem.bias must be null"),
        ("problem.weights.radius", "1", "problem.weights.radius must be a finite number"),
        ("problem.weights.radius", 0, "problem.weights.radius must be above 0"),
        ("problem.activation.name", "celu", "no formula"),
        ("problem.activation.built_in", "false", "built_in must be true or false"),
        ("problem.activation.built_in", False, "your own activation"),
        ("problem.activation.parameters.alpha", 0.5, 'unknown entry "alpha"'),
        ("problem.loss", {}, "the entry problem.loss.kind is missing"),
        ("problem.loss", with_penalty("huber", 1), "problem.loss.kind must be one of"),
        ("problem.loss", with_penalty("squared", -1), "penalty must be at least 0"),
        ("problem.loss", with_penalty("squared", "inf"), "penalty must be a finite number"),
        ("problem.loss", with_penalty("squared", 1) | {"smoothing": 1}, 'entry "smoothing"'),
        ("problem.loss", {"kind": "margin"}, "needs the labels"),
        ("problem.loss", {"kind": "within", "radius": 0.5}, "problem.loss.ord is missing"),
        ("problem.loss", {"kind": "within", "radius": 1, "ord": 3}, 'must be 1, 2 or "inf"'),
        ("network.skip", [], 'network has the unknown entry "skip"'),
        ("network.input_shift", [[0]], "network.input_shift[0] must be a finite number"),
        ("network.intercept", [0, 1], "network.intercept must be a finite number"),
        ("network.linear", [0, 1], "network.linear must be a list of length 1"),
        ("network.output", [1], "network.output must be a list of length"),
        ("network.scales.0", [1], "network.scales[0] must be a list of length"),
        ("network.scales.0.0", -1, "network.scales[0][0] must be at least 0"),
        ("network.weights.1.0", [[-1, 1]], "network.weights[1][0][0][0] must be an integer"),
        ("network.weights.1.0", [[0, 1], [0, 1]], "two weights on one input"),
        ("network.polynomial", CUBIC | {"scale": [0]}, "scale holds a 0"),
        ("network.polynomial", CUBIC | {"shift": [0, 0]}, "shift must be a list of length 1"),
        ("network.polynomial", CUBIC | {"exponents": [[2], [-1]]}, "must be an integer"),
        ("certificate.dual", [1], "certificate.dual must be a list of length 6"),
    ],
)
def test_a_fit_that_does_not_follow_the_format(place, value, words, capsys):
    document = json.loads(Path("fit.json").read_bytes())
    *sections, last = [int(name) if name.isdigit() else name for name in place.split(".")]
    parent = document
    for name in sections:
        parent = parent[name]
    parent[last] = value
    Path("fit.json").write_text(json.dumps(document))
    assert_refused(capsys, words)


def test_a_fit_that_cannot_be_read(capsys, monkeypatch):
    monkeypatch.setattr(fit_file, "MAX_BYTES", 100)
    assert_refused(capsys, "past the limit of 100 bytes")
    Path("fit.json").unlink()
    assert_refused(capsys, "fit.json is not a valid saved fit: it cannot be read")


def with_reading(document, **reading):
    document["version"] = 3
    document["problem"]["reading"] = LITERAL | reading
    return document


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        ({"ties": [[0, 0, 0.5]]}, "more than rounding"),
        ({"ties": [[1, 0, math.nextafter(0.5, 1)]]}, "ties with no other"),
        ({"ties": [[1, 0, 0.5], [1, 0, 0.5]]}, "moves an input twice"),
        ({"ties": [[3, 0, 0.5]]}, "must be an integer from 0 to 2"),
        ({"ties": [[True, 0, 0.5]]}, "must be an integer"),
        ({"dependent_inputs": [1]}, "must be an integer from 0 to 0"),
        ({"y_scale": 2}, 'unknown entry "y_scale"'),
    ],
)
def test_a_reading_whose_words_would_be_false(reading, words, capsys):
    """The row of weight 0 is no part of the problem, so it cannot make a move look small."""
    document = by_hand([0, 0.5, 1e300], [0, 1, 0], None, [-1, 1, 0], weights=[1, 1, 0])
    Path("fit.json").write_text(json.dumps(with_reading(document, **reading)))
    assert_refused(capsys, words)


@pytest.mark.parametrize("tie", [[1, 0, 0.5], [2, 0, 0.5]], ids=["in place", "of weight 0"])
def test_a_tie_that_moves_no_input_is_not_named(tie):
    document = by_hand([0, 0.5, 1e300], [0, 1, 0], None, [-1, 1, 0], weights=[1, 1, 0])
    literal = verdict_on(with_reading(document))
    assert literal.reading == ""
    assert verdict_on(with_reading(document, ties=[tie])) == literal


def test_a_relu_problem_beyond_the_doubles_is_refused(capsys):
    document = by_hand([0, 1e300], [0, 1], None, [-1, 1])
    document["problem"]["activation"]["name"] = "tanh"
    document["problem"]["weights"]["radius"] = 1e300
    Path("fit.json").write_text(json.dumps(document))
    np.savez("fit.npz", argument="through_relu", method="line", shift=[0.0])
    assert main(["fit.json", "fit.npz"]) == 2
    assert "covering biases are beyond the doubles" in capsys.readouterr().err


def test_a_shift_that_may_change_the_minimum_is_named():
    """Without x in the free part, ReLU² costs more the farther the data lie from the origin."""
    document = by_hand([8, 9], [0, 1], None, [-1, 1], free="affine")
    document["problem"]["activation"] |= {"name": "relu_power", "parameters": {"m": 2}}
    document["problem"]["bias"] = "cover"
    assert "input_shift" not in verdict_on(with_reading(document, dependent_inputs=[0])).reading
    document["network"]["input_shift"] = [8]
    assert "input_shift" in verdict_on(with_reading(document, dependent_inputs=[0])).reading
    assert verdict_on(with_reading(document)).reading == ""


class _Planted:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_a_pickle_in_a_witness_is_not_run(capsys):
    np.savez("fit.npz", argument=np.array("ramps"), spare_1=np.array([_Planted()]))
    assert_refused(capsys, "fit.npz is no witness of this fit: its array 'spare_1' does not hold")
    assert not Path("unpickled").exists()


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("member", "method", "words"),
    [
        ("argument.npy", zipfile.ZIP_STORED, "'argument' appears twice"),
        ("notes.txt", zipfile.ZIP_STORED, "'notes.txt' is not an array"),
        ("more.npy", zipfile.ZIP_BZIP2, "compressed in an unusual way"),
        ("more.npy", zipfile.ZIP_STORED, "truncated or damaged"),
    ],
)
def test_an_archive_with_a_strange_member(member, method, words, capsys):
    with zipfile.ZipFile("fit.npz", "a", method) as archive:
        archive.writestr(member, b"anything")
    assert_refused(capsys, words)


def test_an_oversized_witness(capsys, monkeypatch):
    with zipfile.ZipFile("fit.npz", "a") as archive, archive.open("huge.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
        np.lib.format.write_array_header_1_0(member, header)
    assert_refused(capsys, "too short for the shape")
    np.savez_compressed("fit.npz", argument=np.array("ramps"), zeros=np.zeros(2**18))
    monkeypatch.setattr(witness_file, "MAX_BYTES", 2**20)
    assert_refused(capsys, "past the limit")


def test_a_witness_that_is_missing_is_not_written(capsys):
    Path("fit.npz").unlink()
    assert_refused(capsys, "not a regular file")
    assert not Path("fit.npz").exists()


def test_a_fault_of_the_checker_has_its_own_status(capsys, monkeypatch):
    monkeypatch.setattr("varspace.check.core.losses.Within.upper_end", lambda *_: 0.0)
    assert main(["fit.json", "fit.npz"]) == 1
    assert "the checker is at fault" in capsys.readouterr().err


@dataclass(frozen=True)
class Doubled(Penalised):
    """Twice the absolute loss."""

    def row_loss(self, f, y):
        return 2 * abs(f - y)

    def lower_end(self, problem, dual, height, witness):
        c = self.multiple(height, 2 / (abs(dual) / rationals(problem.row_weights)).max())
        return c * arb(dual @ rationals(problem.y))


def test_a_new_loss_is_one_class(monkeypatch):
    """At x = 1 the value 4 costs 2 in norm, and missing it costs 8."""
    monkeypatch.setitem(LOSSES, "doubled", Doubled)
    assert enclose(by_hand([1], [4], with_penalty("doubled", 1), [1], [(1, 1, 2)])) == (2, 2)
    assert enclose(by_hand([1], [4], with_penalty("doubled", 9), [1])) == (8, 8)


def test_a_new_argument_is_one_record(monkeypatch):
    def twice_the_sweep(problem, dual, witness):
        return 2 * ARGUMENTS["line"].height(problem, dual, witness)

    argument = Argument("one input", ARGUMENTS["line"].applies, twice_the_sweep)
    monkeypatch.setitem(ARGUMENTS, "twice", argument)
    document = by_hand([1], [4], None, [1], [(1, 1, 2)])
    assert enclose(document, {"argument": np.array("twice")}) == (1, 2)
