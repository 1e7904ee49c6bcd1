"""The norm of a function on finer and finer grids of a box."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import ROUNDING
from varspace.engine.api import solve
from varspace.io.output import PathLike
from varspace.model.activations.activation import Activation, as_activation, is_built_in
from varspace.model.losses import as_loss
from varspace.model.posing import pose
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.studies import families, refinement, running, table
from varspace.studies.networks import Networks
from varspace.studies.refinement import NormStudy, norm_study
from varspace.studies.table import FAILED, Row
from varspace.studies.trial import (
    announce_stops,
    as_depth,
    checked_options,
    describe,
    fingerprint_of,
    installed_version,
    samples_of,
    several,
    shared_cells,
    stops_unannounced,
)

Function = Callable[[Array], ArrayLike]

_RESULTS = ("status", "norm", "objective", "lower_bound", "gap")


def norms(
    function: Function,
    n: int | Iterable[int] = (5, 9, 17),
    d: int = 1,
    depth: int | Iterable[int] = 2,
    activation: str | Activation | Iterable[str | Activation] = "relu",
    *,
    domain: ArrayLike = (-1, 1),
    seed: int = 0,
    out: PathLike | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> NormStudy:
    """The least norm that has a function's values on grids with `n` points a side.

    function  takes points as an array of shape (N, d), and returns their N values
    domain    the box that the grids fill: one range (low, high), or one for each input
    out       a CSV file that gains each row as it ends; the same call again resumes it. The fits
              are kept in a folder beside it
    options   weights, bias, free, loss, rescale, proof, backend, tol and time_limit, as in `solve`.
              A loss takes the mean over a grid's points, so that it means the same on every grid

    Every combination of `n`, `depth` and `activation` is solved. Each grid bounds the norm of the
    function itself from below; an upper bound holds only on its grid. The rest is as for `widths`.
    """
    if not callable(function):
        raise InputError(f"norms takes a function of the points, not {type(function).__name__}")
    options = checked_options(options, but=("slack",))
    seed = checks.as_count(seed, option("seed"), 0)
    d = families.as_shape(1, d)[1]
    sides = several(n, option("n"), partial(_as_side, d=d))
    depths = several(depth, option("depth"), as_depth)
    activations = several(activation, option("activation"), as_activation)
    samples = _Samples(function, _as_domain(domain, d))
    plan = _Plan(samples, sides, depths, activations, seed, options)
    study = running.run(plan, out=out, keeps_networks=True, workers=workers, progress=progress)
    announce_stops(study.rows)
    return study


def _as_side(value: Any, d: int) -> int:
    side = checks.as_count(value, option("n"), 2)
    if side**d > (most := limits.MAX_ROWS_ON_A_LINE if d == 1 else limits.MAX_ROWS):
        raise InputError(
            f"{side:,} points a side in {d} dimensions are past the limit of {most:,} points; "
            "lower " + option("n") + " or " + option("d")
        )
    return side


def _as_domain(domain: ArrayLike, d: int) -> Array:
    """A row (low, high) for each input."""
    ranges = checks.as_ranges(domain, option("domain"))
    if len(ranges) not in (1, d):
        raise InputError(
            option("domain")
            + f" has {len(ranges)} ranges, but "
            + option("d", d)
            + " was asked for; pass one range, or one for each input"
        )
    return np.broadcast_to(ranges + 0.0, (d, 2))


def grid(side: int, ranges: Array) -> Array:
    """Each coordinate follows from one rounded quotient, so a point is the same in all grids that
    have it."""
    ticks = np.arange(1 - side, side, 2) / (side - 1)
    axes = []
    for low, high in ranges:
        inner = (low / 2 + high / 2) + (high / 2 - low / 2) * ticks[1:-1]
        axes.append(np.concatenate([[low], inner, [high]]))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(ranges))


def values_of(function: Function, X: Array) -> Array:
    """A user's function at these points, checked."""
    values = checks.real_array(function(X.copy()), "the function's result")
    if values.shape not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"the function gave shape {values.shape} for points of shape {X.shape}; "
            "return one value for each row, as in lambda X: X[:, 0] ** 2"
        )
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(
            f"the function is {values.flat[bad[0]]} at {X[bad[0]].tolist()}; define it there"
        )
    return values.ravel()


class _Samples:
    """The function on each grid that is asked for. It is called once for each."""

    def __init__(self, function: Function, ranges: Array) -> None:
        self.ranges = ranges
        self._function = function
        self._data: dict[int, tuple[Array, Array]] = {}

    def on(self, side: int) -> tuple[Array, Array]:
        if side not in self._data:
            X = grid(_as_side(side, len(self.ranges)), self.ranges)
            self._data[side] = X, values_of(self._function, X)
        return self._data[side]

    def fingerprint(self, side: int) -> str:
        return fingerprint_of(*self.on(side))

    def are_nested(self, coarse: int, fine: int) -> bool:
        """Whether the finer grid has every point of the coarser one, with the same value."""
        step, rest = divmod(fine - 1, coarse - 1)
        if rest:
            return False
        d = len(self.ranges)
        shared = self.on(fine)[1].reshape((fine,) * d)[(slice(None, None, step),) * d]
        return np.array_equal(shared.ravel(), self.on(coarse)[1])


@dataclass(frozen=True, eq=False)
class _Job:
    X: Array
    y: Array
    activation: Activation
    cells: Row
    options: dict[str, Any]

    def settings(self) -> Row:
        return self.cells

    def run(self) -> tuple[Row, Solution | None]:
        start = time.perf_counter()
        fit = None
        results: Row
        try:
            fit = self._solved()
        except Exception as error:
            results = {"status": FAILED, "error": describe(error)}
        else:
            results = {name: getattr(fit, name) for name in _RESULTS}
            results["function_bound"] = _function_bound(fit)
        return self.cells | results | {"seconds": round(time.perf_counter() - start, 4)}, fit

    def _solved(self) -> Solution:
        count = len(self.y)
        takes_weights = as_loss(self.options["loss"]).takes_weights
        with stops_unannounced():
            return solve(
                self.X,
                self.y,
                self.activation,
                self.cells["depth"],
                sample_weight=np.full(count, 1 / count) if takes_weights else None,
                progress=False,
                **self.options,
            )


def _function_bound(fit: Solution) -> float:
    """A lower bound on the norm of the function f itself.

    f is one of the candidates, so lower_bound ≤ loss(f) + penalty·‖f‖. It meets every constraint,
    and then lower_bound ≤ ‖f‖.
    """
    problem = problem_of(fit)
    if not problem.loss.is_penalised:
        return fit.lower_bound
    own_loss = problem.misfit.objective(problem.y, 0.0)
    excess = fit.lower_bound * (1 - ROUNDING) - own_loss * (1 + ROUNDING)
    return max(excess, 0.0) / problem.misfit.norm_price


class _Plan(running.Plan[NormStudy]):
    layout = refinement.NORMS

    def __init__(
        self,
        samples: _Samples,
        sides: Sequence[int],
        depths: Sequence[int],
        activations: Sequence[Activation],
        seed: int,
        options: dict[str, Any],
    ) -> None:
        self._samples = samples
        self._options = options | {"seed": seed}
        self._loss = as_loss(options["loss"])
        self._sigmas = {table.as_label(str(sigma)): sigma for sigma in activations}
        domain = " × ".join(f"[{low!r}, {high!r}]" for low, high in samples.ranges.tolist())
        self.shared = {"d": len(samples.ranges), "domain": domain} | shared_cells(self._options)
        if self._loss.takes_labels:
            for side in sides:
                pose(*samples.on(side), loss=self._loss)  # refuses values that are no labels
        # The slow ones go first, so that no worker is left alone with one at the end.
        settings = itertools.product(self._sigmas, depths, sides)
        ordered = sorted(settings, key=lambda setting: (setting[2], setting[1]), reverse=True)
        self.jobs = {setting: self._job(*setting) for setting in ordered}

    def _job(self, label: str, depth: int, side: int) -> _Job:
        sigma = self._sigmas[label]
        X, y = self._samples.on(side)
        cells = {
            "activation": label,
            "depth": depth,
            "n": side,
            "points": len(y),
            "fingerprint": self._samples.fingerprint(side),
            "own_activation": _own_fingerprint(sigma),
            "version": installed_version(),
        }
        return _Job(X, y, sigma, cells | self.shared, self._options)

    def difference(self, row: Row) -> str | None:
        if row["fingerprint"] != self._samples.fingerprint(row["n"]):
            return "another function"
        sigma = self._sigmas.get(row["activation"])
        if sigma is not None and row["own_activation"] != _own_fingerprint(sigma):
            return f"another {row['activation']} activation"
        return None

    def on_file(self, rows: Iterable[Row]) -> tuple[Sequence[Row], Sequence[str]]:
        """The classes keep the order in which they were listed, since ratios are to the first."""
        rows = list(rows)
        labels = list(dict.fromkeys([*self._sigmas, *(row["activation"] for row in rows)]))
        rows.sort(key=lambda row: (labels.index(row["activation"]), row["depth"], row["n"]))
        return [self._with_coarser_bounds(row, rows) for row in rows], refinement.COLUMNS

    def result(self, rows: Iterable[Row], networks: Networks) -> NormStudy:
        return norm_study(self.on_file(rows)[0], networks)

    def _with_coarser_bounds(self, row: Row, rows: Iterable[Row]) -> Row:
        """A lower bound holds on every grid that has the same data and more, if the loss is a
        constraint on each point alone. A mean over more points may be smaller."""
        if row["status"] == FAILED or (self._loss.takes_weights and not self._loss.interpolates):
            return row
        bound = max(
            other["lower_bound"]
            for other in rows
            if all(other[name] == row[name] for name in refinement.SERIES)
            and other["status"] != FAILED
            and self._samples.are_nested(other["n"], row["n"])
        )
        gap = min(row["gap"], max(0.0, 1 - bound / row["norm"])) if row["norm"] else 0.0
        return row | {"lower_bound": bound, "function_bound": bound, "gap": gap}


def _own_fingerprint(sigma: Activation) -> str | None:
    return None if is_built_in(sigma) else fingerprint_of(samples_of(sigma))
