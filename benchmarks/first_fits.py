"""The waits of a new user: first fits from an empty cache, in this source tree or in another."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

THIS_TREE = Path(__file__).parents[1]

FITS = {
    "the README's GELU example": "x = np.linspace(-1, 1, 8); data = x, np.sin(3 * x), 'gelu'",
    "then ReLU (100, 2)": (
        "X = np.random.default_rng(0).uniform(-1, 1, (100, 2)); "
        "data = X, np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])"
    ),
}
TINY_FITS = {"ReLU (3, 1)": "data = [-1, 0, 1], [0, 1, 0]"}

_PROGRAM = """
import json, time, timeit
started = time.perf_counter()
import numpy as np, varspace
{data}
assert varspace.solve(*data).status == "optimal"
first = time.perf_counter() - started
later = min(timeit.repeat(lambda: varspace.solve(*data), number=1, repeat=15))
print(json.dumps([first, later]))
"""


class Seconds(NamedTuple):
    first: float  # with the imports
    later: float  # of the same solve, at its quickest


def from_an_empty_cache(tree: Path, fits: dict[str, str]) -> list[Seconds]:
    """Each fit runs in a new process, and finds in the cache what those before it have left."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(tree.resolve() / "solver")}
        environment = os.environ | paths
        environment.pop("OMP_NUM_THREADS", None)  # it would keep compiling to one core
        commands = ([sys.executable, "-c", _PROGRAM.format(data=data)] for data in fits.values())
        outputs = [
            subprocess.check_output(command, cwd=folder, env=environment) for command in commands
        ]
    return [Seconds(*json.loads(output)) for output in outputs]
