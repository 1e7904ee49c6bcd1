"""A Python file beside the user's data is never run, by us or by a process that we start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import varspace
from varspace import studies
from varspace.common.search_path import safe_children

APART = """
import os, sys
import numpy as np
from varspace.common.clock import Clock
from varspace.master.backends.apart import solved_apart
from varspace.master.backends.choice import solver_named
from varspace.master.form import Form
from varspace.model.losses.conic import ConicForm

solver = solver_named("piqp")
form = Form.of(np.eye(2), ConicForm.of(np.array([1.0, 2.0])))
os.chdir(sys.argv[1])  # as in a notebook, where "" stays on the path
print(solved_apart(solver, form, 1e-8, Clock()).weights.sum().round(5))
"""
WIDTHS = ["widths", "--n", "3", "--trials", "2", "--workers", "2", "--out", "study.csv"]


@pytest.fixture
def folder(tmp_path):
    """It holds namesakes of modules that Python loads early, and of ones that we load later."""
    (tmp_path / "data").mkdir()
    for name in ("random", "typing", "enum", "signal", "numpy", "joblib", "multiprocessing"):
        (tmp_path / "data" / f"{name}.py").write_text(f"open('{name}.ran', 'w').close()")
    yield tmp_path / "data"
    assert not list(tmp_path.rglob("*.ran"))


def python(*arguments, cwd):
    home = Path(varspace.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(home), "PYTHONSAFEPATH": ""}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_a_back_end_in_its_own_process_ignores_the_current_folder(folder):
    assert float(python("-c", APART, folder, cwd=folder.parent)) == 3


@pytest.mark.parametrize("start", [["-m", "varspace"], ["-B", "-mvarspace"], ["../command.py"]])
def test_the_command_and_its_workers_ignore_the_current_folder(folder, start):
    (folder.parent / "command.py").write_text("from varspace.__main__ import main; main()")
    python(*start, *WIDTHS, cwd=folder)
    assert [row["status"] for row in studies.load(folder / "study.csv").rows] == ["optimal"] * 2


def test_a_package_that_imports_varspace_keeps_its_folder(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/__init__.py").write_text("import varspace")
    (tmp_path / "own/__main__.py").write_text("import helper")
    (tmp_path / "helper.py").write_text("print('found')")
    assert python("-m", "own", "varspace", cwd=tmp_path) == "found\n"


def test_a_study_leaves_the_environment_of_the_users_code_as_it_was(monkeypatch):
    def family(n, d, random):
        assert "PYTHONSAFEPATH" not in os.environ
        return range(n), range(n)

    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    for workers in (1, 2):
        assert not studies.widths(2, family=family, trials=2, workers=workers).failures
        assert "PYTHONSAFEPATH" not in os.environ


def test_the_switch_stays_on_for_an_overlapping_study_and_for_a_user_who_set_it(monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    with safe_children():
        with safe_children():
            pass
        assert os.environ["PYTHONSAFEPATH"]
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    with safe_children():
        pass
    assert os.environ["PYTHONSAFEPATH"] == "1"
