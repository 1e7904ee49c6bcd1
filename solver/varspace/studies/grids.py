"""The norm of a function on finer and finer grids of [−1, 1]^d."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array
from varspace.common.errors import InputError, Interrupted
from varspace.common.messages import option
from varspace.engine.api import solve
from varspace.model.activations.activation import Activation, as_activation
from varspace.results.solution import Solution
from varspace.studies import families
from varspace.studies.refinement import NormStudy, norm_study
from varspace.studies.trial import (
    DIED,
    announce_stops,
    as_depth,
    checked_options,
    describe,
    several,
    stops_unannounced,
)
from varspace.studies.workers import as_they_finish, count_workers, progress_bar, wants_progress

Function = Callable[[Array], ArrayLike]


def norms(
    function: Function,
    n: int | Iterable[int] = (5, 9, 17),
    d: int = 1,
    depth: int | Iterable[int] = 2,
    activation: str | Activation | Iterable[str | Activation] = "relu",
    *,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> NormStudy:
    """The least norm that has a function's values on grids of [−1, 1]^d with `n` points a side.

    function  takes points as an array of shape (N, d), and returns their N values
    options   weights, bias, free, proof, backend, tol and time_limit, as in `solve`

    Every combination of `n`, `depth` and `activation` is solved. Each lower bound holds for the
    function itself; an upper bound holds only on its grid. The rest is as for `widths`.
    """
    if not callable(function):
        raise InputError(f"norms takes a function of the points, not {type(function).__name__}")
    options = checked_options(options, but=("loss", "rescale", "slack"))
    seed = checks.as_count(seed, option("seed"), 0)
    d = families.as_shape(1, d)[1]
    sides = sorted(several(n, option("n"), partial(_as_side, d=d)))
    depths = sorted(several(depth, option("depth"), as_depth))
    activations = several(activation, option("activation"), as_activation)
    workers = count_workers(workers)
    shown = wants_progress(progress)
    data = {side: (X := grid(side, d), values_of(function, X)) for side in sides}
    settings = list(itertools.product(activations, depths, sides))
    # The slow ones go first, so that no worker is left alone with one at the end.
    plan = sorted(settings, key=lambda setting: setting[:0:-1], reverse=True)
    tasks = [(*data[side], sigma, level) for sigma, level, side in plan]
    finished: dict[tuple[Activation, int, int], Solution | str] = {}

    def result() -> NormStudy:
        return norm_study({key: finished[key] for key in settings if key in finished}, d)

    results = as_they_finish(partial(_attempt, seed=seed, **options), tasks, workers)
    try:
        with stops_unannounced(), progress_bar(shown, len(plan)) as advance, closing(results):
            for index, outcome in results:
                finished[plan[index]] = outcome or DIED
                advance("")
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    study = result()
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


def grid(side: int, d: int) -> Array:
    """Each coordinate is one rounded quotient, so a point is the same in all grids that have it."""
    ticks = np.arange(1 - side, side, 2) / (side - 1)
    return np.stack(np.meshgrid(*[ticks] * d, indexing="ij"), axis=-1).reshape(-1, d)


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


def _attempt(task: tuple[Array, Array, Activation, int], **options: Any) -> Solution | str:
    try:
        with stops_unannounced():
            return solve(*task, progress=False, **options)
    except Exception as error:
        return describe(error)
