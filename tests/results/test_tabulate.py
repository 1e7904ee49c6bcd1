"""Tables of fits: their digits, their labels in each format, and `varspace table`."""

import csv
import html
import math
import re
import shutil
import subprocess
from dataclasses import replace
from decimal import Decimal
from functools import cache

import numpy as np
import pytest

import varspace
from varspace import InputError, studies
from varspace.cli import main
from varspace.common.digits import bracket, enclosed, proven_digits

TENT = [-1, -0.2, 0, 0.2, 1], [0, 0, 0.2, 0, 0]  # V_2 = 4 and V_3 = 2.2
LABELS = [
    "leaky_relu", "50% & #1", "=1+1", "a|b", "α", "[x]", "~^\\{}<>", "*a* $b$ `c`", "\\|", "<b>",
    'a--b "c"', "naïve 温",
]  # fmt: skip


@cache
def tent(depth):
    return varspace.solve(*TENT, depth=depth)


def labelled():
    return varspace.tabulate(dict.fromkeys(LABELS, tent(2)))


@pytest.mark.parametrize(
    ("low", "high", "digits", "is_proven", "text"),
    [
        (8.9747697, 8.9747783, 6, True, "8.9748"),
        (1.2499999, 1.2500001, 6, True, "1.25000"),
        (9.9999999, 10.0000001, 4, True, "10.00"),
        (1.04, 1.06, 3, True, "[1.04, 1.07]"),  # the float 1.06 lies above 1.06
        (1.2345671, 1.2345679, 6, False, "[1.23456, 1.23457]"),
        (123456.7, 123456.8, 3, True, "1.23e+5"),
        (2.5e-7, 2.5e-7, 3, True, "2.50e-7"),
        (0, 0, 6, True, "0"),
        (0, math.inf, 6, False, "[0, ∞]"),
    ],
)
def test_digits(low, high, digits, is_proven, text):
    assert enclosed(low, high, digits, is_proven) == text


def test_every_printed_digit_is_true_of_the_whole_interval():
    random, printed = np.random.default_rng(0), 0
    for _ in range(500):
        low = float(10 ** random.uniform(-9, 9))
        high, digits = low * (1 + 10 ** random.uniform(-12, 0)), int(random.integers(1, 12))
        below, above = map(Decimal, bracket(low, high, digits).strip("[]").split(","))
        assert below <= Decimal(low) <= Decimal(high) <= above
        if text := proven_digits(low, high, digits):
            half = Decimal(5).scaleb(Decimal(text).as_tuple().exponent - 1)
            assert Decimal(text) - half <= Decimal(low) <= Decimal(high) <= Decimal(text) + half
            printed += 1
    assert 200 < printed < 500


def test_a_minimum_is_a_number_only_where_it_is_proven():
    open_fit = replace(tent(3), status="converged", lower_bound=1.23456789)
    table = varspace.tabulate({"two": tent(2), "open": open_fit}, digits=4)
    assert table.rows[0]["minimum"] == "4.000"
    assert re.fullmatch(r"\[1\.234, 2\.20[01]\]", table.rows[1]["minimum"])
    assert (table.rows[1]["low"], table.rows[1]["high"]) == (1.23456789, open_fit.objective)
    assert r"$4.000$" in table.to_latex()


def test_the_columns_tell_the_fits_apart():
    def header(fits):
        return repr(varspace.tabulate(fits)).splitlines()[0].split()

    assert header({2: tent(2), 3: tent(3)}) == ["depth", "minimum", "widths", "status"]
    assert header([tent(2), tent(3)])[:2] == ["activation", "depth"]
    assert header([tent(2), tent(2)])[0] == "fit"
    penalised = varspace.solve(*TENT, loss=varspace.Squared(0.001))
    assert {"loss", "norm"} <= set(header([tent(2), penalised]))
    assert varspace.tabulate(penalised).rows[0]["high"] == penalised.objective < penalised.norm


def test_labels_stay_text_in_csv_and_html(tmp_path):
    labelled().to_csv(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8", newline="") as file:
        read = [row["label"] for row in csv.DictReader(file)]
    assert read == [label.replace("=1", "'=1") for label in LABELS]
    cells = re.findall(r"<tr><td[^>]*>([^<]*)</td>", labelled()._repr_html_())
    assert list(map(html.unescape, cells)) == LABELS


def test_labels_stay_text_in_markdown():
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    cells = re.findall(r"<tr>\n<td[^>]*>([^<]*)</td>", parser.render(labelled().to_markdown()))
    assert list(map(html.unescape, cells)) == LABELS


def test_labels_stay_text_in_latex():
    lines = labelled().to_latex().split("\\midrule\n")[1].splitlines()
    assert [line.split(" & ")[0].strip() for line in lines[:7]] == [
        r"leaky\_relu", r"50\% \& \#1", "=1+1", r"a\textbar{}b", r"\ensuremath{\alpha}", "{[}x{]}",
        r"\textasciitilde{}\textasciicircum{}\textbackslash{}\{\}\textless{}\textgreater{}",
    ]  # fmt: skip


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no TeX")
def test_the_latex_compiles(tmp_path):
    study = studies.widths([3, 4], depth=3, trials=2, workers=1)
    norms = studies.norms(lambda x: 1e-7 * x**2, depth=[2, 3], workers=1)
    tables = labelled(), study, study.exponents(), norms, norms.trends(), norms.ratios()
    body = "\n".join(table.to_latex() for table in tables)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, input=b"")
    page = subprocess.check_output(["pdftotext", "a.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    for text in ("50% & #1", "=1+1", "a|b", "α", "[x]", "\\{}<>", "a--b", "[U+6E29]"):
        assert text in page


def test_exact_tables_come_from_the_enclosures():
    inflated = replace(tent(2), lower_bound=5.0)
    table = varspace.tabulate([tent(2), tent(3), inflated], exact=True)
    assert [row["minimum"] for row in table.rows[:2]] == ["4.00000", "2.20000"]
    assert (table.rows[1]["low"], table.rows[1]["high"]) == varspace.verify(
        tent(3), exact=True
    ).enclosure
    assert table.rows[2]["status"] == "check failed"
    assert table.rows[2]["low"] <= 4 <= table.rows[2]["high"] < 5
    assert table.rows[2]["minimum"].startswith("[")
    assert "enclosure" in table.to_latex()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: varspace.tabulate([]), "nothing"),
        (lambda: varspace.tabulate("fit.json"), "not str"),
        (lambda: varspace.tabulate({"a": tent(2).network}), "not Network"),
        (lambda: varspace.tabulate([tent(2)], digits=0), "digits must"),
        (lambda: labelled().to_latex("no/such/folder.tex"), "folder"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tent(2).save("two.json")
    tent(3).save("three.json")
    return studies.widths([3, 4], trials=2, workers=1, out="study.csv")


def test_the_command_writes_the_librarys_tables(saved, tmp_path, capsys):
    table = varspace.tabulate({"two": tent(2), "three": tent(3)})
    for words, text in [
        ("two.json three.json", f"{table}\n"),
        ("two.json three.json --format csv", table.to_csv()),
        ("study.csv --format markdown", saved.to_markdown()),
        ("study.csv --against n --format latex", saved.exponents().to_latex()),
    ]:
        assert main(["table", *words.split()]) == 0
        assert capsys.readouterr().out == text
    assert main(["table", "two.json", "--label", "a_b", "--digits", "3", "--out", "t.tex"]) == 0
    expected = varspace.tabulate({"a_b": tent(2)}, digits=3).to_latex()
    assert (tmp_path / "t.tex").read_text(encoding="utf-8") == expected


def test_the_command_refuses_bad_input(saved, capsys):
    for words, message in [
        ("two.json --out t.doc", "format"),
        ("study.csv --out study.csv", "overwrite an input"),
        ("study.csv two.json", "alone"),
        ("study.csv --exact", "is for saved fits"),
        ("study.csv --against d", "two values of d"),
        ("two.json two.json", "own --label"),
    ]:
        assert main(["table", *words.split()]) == 2
        assert message in capsys.readouterr().err
