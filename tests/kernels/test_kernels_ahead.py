"""`warm_up`, which has run before the tests, leaves nothing for a solve to compile."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

import varspace
from varspace.bounds.catalogue import BOUNDS
from varspace.cli import main
from varspace.kernels.ahead import all_kernels, missing
from varspace.kernels.arrays import Axes, Matrix, SingleVector, Vector, example_arguments

SOLVES = """
import pkgutil
import numpy as np
import varspace
from varspace.kernels.ahead import all_kernels
from varspace.results.outcome import certificate_of, problem_of
from varspace.bounds.catalogue import prover_for
from varspace.common.clock import Clock

def data(n, d):
    X = np.random.default_rng(0).uniform(-1, 1, (n, d))
    return X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, -1])

smooth = varspace.solve(*data(6, 1), "gelu")
certificate = certificate_of(smooth)
prover_for(certificate, problem_of(smooth)).witness(certificate.dual, certificate.height, Clock())
varspace.solve(*data(6, 2), "tanh", weights="l1", bias=(0, 1), tol=1e-2)
varspace.solve(*data(12, 2), weights="linf")
varspace.solve(*data(12, 3), weights=varspace.Ball("l2", 2), bias=(-1, 2))
varspace.solve(*data(40, 6), proof="none", tol=0.1)
varspace.solve(*data(6, 2), depth=3, tol=1e-2)
varspace.solve(*data(300, 2), loss=varspace.Squared(1), proof="none", tol=0.1)
varspace.solve(*data(200, 1), loss=varspace.Squared(0.01))
for name in all_kernels():
    kernel = pkgutil.resolve_name(name)
    print(name, len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))
"""


def test_every_kernel_of_the_package_is_compiled_ahead():
    package = Path(varspace.__file__).parent
    written = set()
    for file in package.rglob("*.py"):
        module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        names = re.findall(r"(?m)^@(?:outer_)?kernel\b.*\ndef (\w+)", file.read_text("utf-8"))
        written |= {f"{module}:{name}" for name in names}
    assert "varspace.master.kernels:minimise" in written
    assert set(all_kernels()) == written
    assert not missing(all_kernels())
    foreseen = {name for bound in BOUNDS for name in getattr(bound, "large_kernels", ())}
    assert set() < foreseen < written


def test_solves_of_every_kind_find_their_kernels_in_the_cache():
    """A kernel fails here if its annotations are vague or wrong, or if no solve above uses it."""
    done = subprocess.run([sys.executable, "-c", SOLVES], capture_output=True, text=True)
    assert done.stderr == ""
    rows = [line.split() for line in done.stdout.splitlines()]
    assert len(rows) == len(all_kernels())
    assert [name for name, hits, misses in rows if hits == "0" or misses != "0"] == []


def test_the_command_has_nothing_to_do_on_a_warm_cache(capsys):
    assert main(["warm-up"]) == 0
    assert capsys.readouterr() == ("Every kernel is compiled.\n", "")


class Pair(NamedTuple):
    values: Vector
    count: int


def test_annotations_give_one_example_for_each_choice_of_types():
    single, double = example_arguments([SingleVector | Matrix, Annotated[Pair, Axes(2)]])
    assert (single[0].ndim, single[0].dtype) == (1, np.float32)
    assert (double[0].ndim, double[0].dtype) == (2, np.float64)
    assert double[1].values.ndim == 3
    assert example_arguments([float, np.ndarray]) == []
