"""Installed outside the checkout, and on its oldest dependencies, varspace works."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from cases import ROOT
from varspace.cli import main
from varspace.common.settings import BACKENDS


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fits_a_csv(source, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "venv")
    pip, target = tmp_path / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT)
        (target,) = tmp_path.glob("varspace-*.whl")
    run(pip, "install", target)
    shutil.copy(ROOT / "problems/wave.csv", tmp_path)
    output = run(
        tmp_path / "venv/bin/varspace", "fit", "wave.csv", "--activation", "gelu", "--json"
    )
    assert json.loads(output)["norm"] == pytest.approx(8.390148, rel=1e-6)


# Between them these tests call every dependency.
ON_THE_OLDEST = (
    "band/test_minimisers.py",
    "cli/test_cli_minimisers.py",
    "tables/test_table_text.py::test_forms_give_the_clean_result",
    "tables/test_table_binary.py",
    "engine/test_faults.py::test_another_back_end_takes_over",
    "studies/test_studies_resume.py::test_two_studies_cannot_share_a_file",
    "studies/test_studies.py::test_two_workers_match_one_and_outlive_a_crash",
    "studies/test_studies.py::test_workers_end_with_their_study_and_its_rows_stay",
    "engine/test_surroundings.py::test_overlapping_solves_each_have_one_blas_thread",
    "studies/test_studies.py::test_progress_counts_the_solves",
    "contract/test_install.py::test_every_back_end_finds_the_known_norm",
)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_back_end_finds_the_known_norm(backend, tmp_path, capsys):
    if backend == "ecos":
        pytest.importorskip("ecos")
    flags = ["--activation", "gelu", "--backend", backend, "--plot", str(tmp_path / "fit.png")]
    assert main(["fit", str(ROOT / "problems/wave.csv"), *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["norm"] == pytest.approx(8.390148, rel=1e-6)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest versions have no wheels for it")
def test_the_lowest_allowed_version_of_every_dependency_works(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    floors = [*project["dependencies"], *extras["ecos"], *extras["exact"], *extras["sklearn"]]
    assert all(">=" in floor for floor in floors)
    pins = [floor.replace(">=", "==") for floor in floors]
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    python = tmp_path / "bin/python"
    install = [python, "-m", "pip", "install", "--no-compile", ROOT, *pins, "pytest", "hypothesis"]
    subprocess.run(install, check=True)
    # Old libraries warn of their own use of newer ones.
    run = [python, "-m", "pytest", "-q", "-m", "", "-W", "ignore::DeprecationWarning"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*run, *ON_THE_OLDEST], cwd=ROOT / "tests", env=environment, check=True)
