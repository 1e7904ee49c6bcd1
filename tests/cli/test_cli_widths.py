"""`varspace widths`."""

import csv
import json

import pytest

import varspace
from varspace import studies
from varspace.cli import main


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def widths(words):
    return main(["widths", "--workers", "1", *words.split()])


def test_a_study_is_written_drawn_and_resumed_from_python(tmp_path, capsys):
    assert widths("--n 2,3 --depth 2,3 --trials 1 --out w.csv --plot w.svg --table w.tex") == 0
    assert "upper bounds on the least width" in capsys.readouterr().out
    assert "<!-- N² -->" in (tmp_path / "w.svg").read_text(encoding="utf-8")
    written = studies.load("w.csv")
    assert studies.widths([2, 3], depth=[2, 3], trials=1, out="w.csv") == written
    assert (tmp_path / "w.tex").read_text(encoding="utf-8") == written.to_latex()


def test_networks_are_kept_and_a_range_reaches_the_exponents(tmp_path, capsys):
    assert widths("--n 4,8,16 --trials 2 --out w.csv --networks --plot w.svg --over 4,8") == 0
    assert "4–8" in (tmp_path / "w.svg").read_text(encoding="utf-8")
    assert main(["verify", "w.csv.networks/noisy-relu-d1-depth2-outputs1-n8-trial1.json"]) == 0
    assert main(["table", "w.csv", "--over", "4,16"]) == 0
    assert "4 to 16" in capsys.readouterr().out
    assert main(["plot", "w.csv", "--over", "4,16", "--out", "p.svg"]) == 0
    assert "4–16" in (tmp_path / "p.svg").read_text(encoding="utf-8")


def test_a_slack_records_the_narrowest_widths(capsys):
    words = "--n 8 --d 2 --family smooth --trials 1 --proof none --out w.csv"
    assert widths(f"{words} --slack 0.3") == 0
    assert "within a relative 0.3" in capsys.readouterr().out
    (row,) = studies.load("w.csv").rows
    data = studies.data("smooth", 8, 2, row["seed"])
    fit = varspace.solve(*data, proof="none", seed=row["seed"])
    assert row["width_1"] == varspace.narrowest(fit, 0.3).widths[0] < fit.widths[0]
    assert row["norm"] == fit.norm
    assert widths(words) == 2
    assert "slack 0.3, not None" in capsys.readouterr().err


def test_rows_are_printed_without_a_file(capsys):
    assert widths("--n 3 --activation relu,leaky_relu --alpha 0.2 --trials 1") == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [row["activation"] for row in rows] == ["leaky_relu(alpha=0.2)", "relu"]
    assert widths("--n 3 --trials 2 --json --time-limit inf") == 0
    assert [row["trial"] for row in json.loads(capsys.readouterr().out)] == [0, 1]


def test_the_help_names_every_family(capsys):
    assert widths("--help") == 0
    assert ", ".join(studies.FAMILIES) in " ".join(capsys.readouterr().out.split())


def test_failures_are_reported(capsys):
    assert widths("--n 3 --trials 1 --loss margin --family noisy,zigzag") == 0
    assert "1 of 2 trials failed" in capsys.readouterr().err
    assert widths("--n 3 --trials 1 --loss margin --plot w.png") == 1


def test_the_search_saves_its_fit(capsys):
    assert widths("--n 4 --search 2 --out widest.json --json") == 0
    assert [json.loads(capsys.readouterr().out)["width"]] == [*varspace.load("widest.json").widths]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--n"),
        ("--n 4,x", "whole numbers"),
        ("--n 4 --alpha 1", "--alpha"),
        ("--n 4 --layer 2", "--layer"),
        ("--n 4 --out w.csv --plot w.gif", "format"),
        ("--n 4 --out w.csv --table w.doc", "format"),
        ("--n 4 --networks", "--out"),
        ("--n 4 --over 4,8", "--plot"),
        ("--n 4 --over 4 --plot w.png", "least and the greatest"),
        ("--n 4,5 --search 3", "one value each"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(tmp_path, capsys, words, message):
    assert widths(words) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
