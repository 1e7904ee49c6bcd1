"""The README's first examples need nothing from the clone, and the citation is the package's."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import varspace
from cases import ROOT


def first_block(language):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    return re.search(rf"(?ms)^```{language}\n(.*?)^```", text)[1]


def check_the_first_examples(scripts, folder, environment):
    def run(*command):
        path = {"PATH": f"{scripts}{os.pathsep}{environment['PATH']}"}
        return subprocess.check_output(command, cwd=folder, env=environment | path, text=True)

    run("sh", "-ec", first_block("sh"))
    fit = varspace.load(folder / "fit.json")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(8)  # the slope changes twice, by 4
    assert (folder / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert run("python", "-c", first_block("python")).splitlines()[-1].startswith("optimal")


def test_the_first_examples_run_in_an_empty_folder(tmp_path):
    check_the_first_examples(Path(sys.executable).parent, tmp_path, dict(os.environ))


@pytest.mark.slow
def test_the_first_examples_run_after_pip_install(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    scripts, folder = tmp_path / "venv/bin", tmp_path / "empty"
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "--no-compile", ROOT], env=environment, check=True)
    folder.mkdir()
    check_the_first_examples(scripts, folder, environment)


def test_the_citation_agrees_with_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    text = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    cited = dict(re.findall(r"(?m)^([\w-]+): (.+)$", text))
    for field, key in (("title", "name"), ("abstract", "description"), ("license", "license")):
        assert cited[field] == project[key]
    assert cited["version"] == varspace.__version__
