"""Installed outside the checkout, varspace fits a CSV."""

import json
import shutil
import subprocess
import sys

import pytest

from cases import ROOT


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
