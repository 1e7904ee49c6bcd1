"""When Numba loads, and how its cache behaves, each in a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import varspace

CALLER = """
from varspace.kernels.callee import value
from varspace.kernels.compiler import kernel

@kernel
def call():
    return value()
"""
CALLEE = """
from varspace.kernels.compiler import kernel

@kernel
def value():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    """A copy with no cache yet."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(varspace.__file__).parent, tmp_path / "varspace", ignore=ignore)


def run(package, code, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {"PYTHONPATH": str(package.parent)} | variables
    command = [sys.executable, "-B", "-W", "error", "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_import_and_help_do_not_load_numba():
    code = """
import contextlib, sys, varspace, varspace.cli
varspace.solve
with contextlib.suppress(SystemExit):
    varspace.cli.main(["--help"])
print("numba" in sys.modules)
"""
    assert run(Path(varspace.__file__).parent, code)[-1] == "False"


def test_the_cache_is_used_until_a_kernel_in_another_file_changes(package):
    code = "from varspace.kernels.caller import call; print(call(), len(call.stats.cache_hits))"
    (package / "kernels/caller.py").write_text(CALLER)
    (package / "kernels/callee.py").write_text(CALLEE.format(1))
    assert run(package, code) == ["1", "0"]
    assert run(package, code) == ["1", "1"]
    (package / "kernels/callee.py").write_text(CALLEE.format(2))
    assert run(package, code) == ["2", "0"]


@pytest.mark.skipif(os.name == "nt", reason="Windows does not take its cache folder from HOME")
def test_kernels_run_when_no_folder_is_writable(package):
    # Permissions do not stop root, but a file in the place of a folder stops everyone.
    (blocked := package / "kernels/__pycache__").touch()
    code = """
import numpy as np
from varspace.kernels.sets import norm
print(norm(np.array([3.0, 4.0]), 2, 2.0), norm.stats.cache_path)
"""
    assert run(package, code, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["5.0", "None"]
