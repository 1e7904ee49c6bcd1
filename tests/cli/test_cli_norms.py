"""`varspace norms`, and the formulas that it reads."""

import json

import numpy as np
import pytest

from varspace import studies
from varspace.cli import main
from varspace.cli.formula import Formula


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def norms(formula, words=""):
    return main(["norms", formula, "--workers", "1", *words.split()])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 - x^2 * 2", 0.5),
        ("-x**2", -0.25),
        ("max(0, x1, x2) + min(x2, 1)", 4),
        ("(x > 0) + (x2 >= 3) - (x < 0)", 2),
        (" sin(pi * x) * log(e) ", 1),
        ("2", 2),
    ],
)
def test_a_formula_has_its_usual_value(text, value):
    assert Formula(text)(np.array([[0.5, 3.0]] * 2)) == pytest.approx([value] * 2)


def test_a_study_is_written_drawn_and_resumed_from_python(tmp_path, capsys):
    words = "--n 9,17 --depth 2,3 --out n.csv --plot n.svg --table n.md"
    assert norms("max(0, 0.25 - abs(x))", words) == 0
    printed = capsys.readouterr().out
    assert printed.splitlines()[1].split() == ["9", "4.000", "2.250"]
    study = studies.norms(lambda x: (0.25 - abs(x)).clip(0), [9, 17], depth=[2, 3], out="n.csv")
    assert (tmp_path / "n.md").read_text(encoding="utf-8") == study.to_markdown()
    assert main(["table", "n.csv"]) == 0
    assert capsys.readouterr().out == printed
    assert main(["plot", "n.csv", "--show", "ratio"]) == 0
    assert (tmp_path / "n-norms.pdf").exists()
    assert main(["table", "n.csv", "--layer", "1"]) == 2


def test_the_formula_gives_the_inputs_and_flags_the_domain_and_loss(capsys):
    words = "--n 3 --domain -1,1 --domain 0,4 --bias 0,0 --within 1 --ord inf --json"
    assert norms("x2", words) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["d"], row["norm"]) == (2, pytest.approx(0.75))


@pytest.mark.parametrize(
    ("formula", "words", "message"),
    [
        ("2x", "", "cannot read the formula"),
        ("", "", "cannot read the formula"),
        ("y + 1", "", "cannot hold 'y'"),
        ("x.real", "", "cannot hold"),
        ("print(x)", "", "cannot hold"),
        ("max(x)", "", "cannot hold"),
        ("1 / x", "", "inf at [0.0]"),
        ("9^9^9^9", "", "inf at"),
        ("x3", "--d 2", "at least 3"),
        ("x", "--domain 0,1,2", "two numbers"),
        ("x", "--domain 1,0", "--domain must"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(tmp_path, capsys, formula, words, message):
    assert norms(formula, words + " --out n.csv") == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
