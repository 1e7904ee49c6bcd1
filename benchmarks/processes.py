"""Measurements of whole processes: a parallel width study, and the command's start."""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from instances import Case


def study_speedups(sizes: list[int], trials: int, repeats: int) -> tuple[list[float], list[float]]:
    """Rates over that of one worker: of two workers, and of two unrelated one-worker studies at
    once, which is what the machine's second core gives. They alternate, as its speed may drift."""
    paired, unrelated = [], []
    for _ in range(repeats):
        (alone,) = _apart(sizes, trials, workers=1)
        paired.append(alone / _apart(sizes, trials, workers=2)[0])
        unrelated.append(sum(alone / each for each in _apart(sizes, trials, workers=1, copies=2)))
    return paired, unrelated


def _apart(sizes: list[int], trials: int, workers: int, copies: int = 1) -> list[float]:
    with ProcessPoolExecutor(copies, multiprocessing.get_context("spawn")) as pool:
        studies = [pool.submit(_study, sizes, trials, workers) for _ in range(copies)]
        return [study.result() for study in studies]


def _study(sizes: list[int], trials: int, workers: int) -> float:
    from joblib.externals.loky import get_reusable_executor

    from varspace import studies

    studies.widths(4, d=2, trials=4, workers=workers, progress=False)
    started = time.perf_counter()
    study = studies.widths(sizes, d=2, trials=trials, workers=workers, progress=False)
    seconds = time.perf_counter() - started
    if workers > 1:  # idle workers would keep this process from ending
        get_reusable_executor(reuse=True).shutdown()
    if study.failures:
        raise RuntimeError(f"a trial failed: {study.failures[0]['error']}")
    return seconds


def start_seconds(repeats: int) -> tuple[float, float]:
    """Median times of a `varspace fit` of 10 points, and of importing scipy.optimize."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "points.csv")
        points = np.column_stack(Case("relu", 10, 1).data())
        np.savetxt(table, points, delimiter=",", header="x,y", comments="")
        commands = (["-m", "varspace", "fit", str(table)], ["-c", "import scipy.optimize"])
        pairs = [[_python_seconds(command) for command in commands] for _ in range(repeats + 1)]
    fit, baseline = map(statistics.median, zip(*pairs[1:], strict=True))  # the first fills caches
    return fit, baseline


def _python_seconds(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started
