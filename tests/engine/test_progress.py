"""The bar: where it appears, and what it says."""

import io
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import varspace
from cases import wave
from varspace import studies
from varspace.common import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Cell(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def drawn(monkeypatch):
    """What a call writes to a standard error of this kind, if it counts as slow."""

    def drawn(kind, call, slow=0.0):
        with monkeypatch.context() as patch:
            patch.setattr(progress, "_SLOW", slow)
            patch.setattr(sys, "stderr", stream := kind())
            call()
        return stream.getvalue()

    return drawn


def fit(**options):
    return varspace.solve(*wave(8), "gelu", **options)


@pytest.mark.parametrize("kind", [Terminal, Cell])
def test_a_slow_solve_shows_its_norm_its_bound_and_its_stage(kind, drawn):
    text = drawn(kind, fit)
    last = re.findall(r"\| \d\d:\d\d norm (\S+), bound (\S+), (\w+)", text)[-1]
    assert float(last[0]) == pytest.approx(8.390148, rel=1e-6)
    assert 8.39013 < float(last[1]) <= float(last[0])
    assert last[2] == "proof"
    assert re.search(r"\r +\r$", text)  # the line is wiped


def test_the_default_stays_out_of_logs_and_of_quick_solves(drawn):
    assert drawn(io.StringIO, fit) == ""
    assert drawn(Terminal, fit, slow=1e3) == ""


def test_true_and_false_and_a_function_overrule_the_default(drawn):
    rounds = []
    assert "norm 8.39" in drawn(io.StringIO, lambda: fit(progress=True), slow=1e3)
    assert drawn(Terminal, lambda: fit(progress=False)) == ""
    assert drawn(Terminal, lambda: fit(progress=rounds.append)) == ""
    assert rounds[-1].objective == pytest.approx(8.390148, rel=1e-6)
    with pytest.raises(varspace.InputError, match="progress must be True, False, None or a"):
        fit(progress="yes")


def test_several_solves_share_one_bar(drawn):
    assert "depth 3, " in drawn(Terminal, lambda: varspace.solve_depths(*wave(8), 3))
    assert "4/4, objective " in drawn(Terminal, lambda: varspace.penalty_path(*wave(8), 4))


def test_threads_and_studies_and_estimators_show_no_bar_of_a_solve(drawn):
    estimators = pytest.importorskip("varspace.estimators")
    x, y = wave(8)
    with ThreadPoolExecutor(1) as pool:
        assert drawn(Terminal, lambda: pool.submit(fit).result()) == ""
    assert drawn(Terminal, lambda: studies.widths(3, trials=1, workers=1, progress=False)) == ""
    assert drawn(Terminal, lambda: estimators.VariationRegressor().fit(x.reshape(-1, 1), y)) == ""


def test_the_bar_ticks_while_nothing_reports_and_ends_with_an_error(drawn, monkeypatch):
    monkeypatch.setattr(progress, "_TICK", 0.001)
    threads = threading.active_count()
    readings = []

    def read():
        readings.append(progress.Reading(0.5, f"reading {len(readings)}"))
        return readings[-1]

    def fail_after_some_ticks():
        while len(readings) < 4:
            time.sleep(0.001)
        raise KeyError

    def stall():
        with pytest.raises(KeyError), progress.bar(read, shown=True):
            fail_after_some_ticks()

    assert "reading 3" in drawn(Terminal, stall)
    assert threading.active_count() == threads


def test_a_notebook_shows_a_solution_as_a_small_table():
    shown, _, folded = fit()._repr_html_().partition("<details>")
    rows = dict(re.findall(r"<tr><td[^>]*>([^<]*)</td><td[^>]*>([^<]*)</td></tr>", shown))
    assert list(rows) == ["status", "norm", "lower bound", "gap", "residual", "layer 1"]
    assert rows["status"] == "optimal"
    assert float(rows["norm"]) == pytest.approx(8.390148, rel=1e-6)
    assert ">h0<" in folded
