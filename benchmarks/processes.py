"""Measurements of whole processes: a parallel width study, and the command's start."""

import math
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


def study_seconds(sizes: list[int], at_least: float) -> tuple[int, float, float]:
    """The number of solves, and their time on one worker and on two."""
    trials = 2
    while (alone := _apart(sizes, trials, 1)) < at_least:
        trials = math.ceil(1.2 * trials * at_least / alone)
    return trials * len(sizes), alone, _apart(sizes, trials, 2)


def _apart(sizes: list[int], trials: int, workers: int) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_study, sizes, trials, workers).result()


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
