"""One measurement, in a process of its own, after a warm-up call."""

import math
import multiprocessing
import statistics
import sys
import time
import tracemalloc
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import peers
import training
import varspace
from instances import BEST_KNOWN, MINIMA, Case
from varspace.model.outputs import lengths

METHODS = {
    "recipe": peers.recipe,
    "highs": peers.highs,
    "celer": peers.celer,
    "pyscnn": peers.pyscnn,
    "adam": training.adam,
}
_WARM_UP = {"atoms": 400, "width": 20, "steps": 5, "refit": False, "time_limit": 2.0}
_REPEATS, _REPEAT_SECONDS = 5, 10.0
_NEGLIGIBLE = 1e-8  # of the norm: an interior-point solver leaves no weight at exactly 0


@dataclass(frozen=True)
class Job:
    case: Case
    method: str = "varspace"
    options: dict[str, Any] = field(default_factory=dict)
    cap: float | None = None  # seconds for one call, after which its process is ended
    traces_memory: bool = False
    checks: bool = False  # whether the rigorous check follows the solve


@dataclass(frozen=True)
class Result:
    """What was not measured is NaN, with which every comparison is false."""

    job: Job
    status: str
    seconds: float = math.nan
    runs: int = 0
    peak_mb: float = math.nan  # resident, of the whole process
    allocated_mb: float = math.nan  # by the call alone, as tracemalloc sees it
    norm: float = math.nan
    residual: float = math.nan
    objective: float = math.nan  # under a penalty
    widths: tuple[int, ...] = ()
    gap: float = math.nan
    proof_seconds: float = math.nan
    rounds: tuple[tuple[float, float], ...] = ()  # seconds and objective
    check_seconds: float = math.nan  # with the making of the witness
    enclosure: tuple[float, float] | None = None

    @property
    def is_capped(self) -> bool:
        return self.status == "capped"

    @property
    def fits(self) -> bool:
        if self.job.case.penalty is not None:
            return math.isfinite(self.residual)
        return bool(self.residual <= 1e-8 * np.abs(self.job.case.data()[1]).max())

    @property
    def reference(self) -> float:
        return (MINIMA | BEST_KNOWN).get(self.job.case, math.nan)

    @property
    def error(self) -> float:
        return self.norm / self.reference - 1


def measure(job: Job, repeat: bool = True) -> Result:
    """A call of a few seconds is repeated, and the run with the median time is returned."""
    print(f"{job.case}: {job.method}", file=sys.stderr, flush=True)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(job, theirs), daemon=True)
    process.start()
    theirs.close()
    results: list[Result] = []
    try:
        if (failure := ours.recv()) is not None:
            return failure
        while len(results) < (_REPEATS if repeat else 1):
            ours.send("run")
            if not ours.poll(job.cap):
                break
            results.append(ours.recv())
            if not sum(each.seconds for each in results) + results[0].seconds < _REPEAT_SECONDS:
                break
    except (EOFError, ConnectionError):
        return Result(job, "failed: the process died")
    finally:
        process.kill()
        process.join()
        ours.close()
    if not results:
        return Result(job, "capped", seconds=job.cap or 0.0)
    median = statistics.median_low(range(len(results)))
    return replace(sorted(results, key=lambda each: each.seconds)[median], runs=len(results))


def _serve(job: Job, parent: Connection) -> None:
    try:
        options = {name: _WARM_UP.get(name, value) for name, value in job.options.items()}
        if job.method == "varspace":
            options["time_limit"] = _WARM_UP["time_limit"]
        small = replace(job.case, n=5, depth=min(job.case.depth, 3))
        _run(Job(small, job.method, options, checks=job.checks))
        parent.send(None)
        while parent.recv():
            parent.send(_run(job))
    except Exception as failure:  # a method that fails is a row of the table
        parent.send(Result(job, f"failed: {type(failure).__name__}: {failure}"))


def _run(job: Job) -> Result:
    X, y = job.case.data()
    if job.method == "varspace":
        network, result = _solve(job)
    else:
        method: Any = METHODS[job.method]
        started = time.perf_counter()
        network = method(job.case, **job.options)
        result = Result(job, "unproven", time.perf_counter() - started)
        sizes = lengths(network.output)
        used = int((sizes > _NEGLIGIBLE * network.norm).sum())
        result = replace(result, widths=(*network.widths[:-1], used))
    result = replace(result, peak_mb=_peak_mb())
    if job.traces_memory:  # in a second call, since tracing is slow
        tracemalloc.start()
        _solve(job)
        result = replace(result, allocated_mb=tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    residuals = network(X) - y
    if job.case.has_labels:  # only a margin below 1 is missed
        residuals = np.minimum(y * residuals, 0.0)
    elif job.case.penalty is not None:
        squares = float(np.vdot(residuals, residuals))
        result = replace(result, objective=squares / 2 + job.case.penalty * network.norm)
    return replace(result, norm=network.norm, residual=float(np.abs(residuals).max()))


def _solve(job: Job) -> tuple[varspace.Network, Result]:
    case, (X, y) = job.case, job.case.data()
    rounds: list[tuple[float, float]] = []
    started = time.perf_counter()
    fit = varspace.solve(
        X, y, case.activation, case.depth, weights=case.weights, **job.options,
        loss=case.loss,
        progress=lambda now: rounds.append((time.perf_counter() - started, now.objective)),
    )  # fmt: skip
    seconds = time.perf_counter() - started
    result = Result(
        job, fit.status, seconds, widths=fit.widths, gap=fit.gap, rounds=tuple(rounds),
        proof_seconds=fit.stats["seconds"]["proof"],
    )  # fmt: skip
    if job.checks:
        from varspace.check.arguments.boxes.table import table_of

        table_of.cache_clear()  # a referee's one call pays for the bounds on σ
        started = time.perf_counter()
        enclosure = varspace.verify(fit, exact=True).enclosure
        result = replace(result, check_seconds=time.perf_counter() - started, enclosure=enclosure)
    return fit.network, result


def _peak_mb() -> float:
    # On Linux, getrusage would count the memory of the parent as well.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return math.nan
