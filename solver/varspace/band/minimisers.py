"""The band between the lowest and the highest minimiser."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from varspace.band import outline
from varspace.band.dictionaries import exact_dictionary
from varspace.band.face import Face
from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.digits import interval_text
from varspace.common.errors import InputError, NumericalError
from varspace.common.frames import by_name
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import FIT
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.model.free.base import without
from varspace.model.network.network import names_of
from varspace.model.problem import Problem
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_CLOSED = 100 * FIT  # of what the neurons must fit: a band no wider is closed


@dataclass(frozen=True, eq=False, repr=False)
class Minimisers:
    """The range of f over all minimisers, to a linear programme's tolerance; it is not certified.

    points     (n,) for d = 1, else (n, d), in the user's units
    low, high  the least and greatest value of a minimiser at each point; infinite if unbounded
    unique     whether all minimisers are one function on `interval`. For d > 1 it is False if they
               differ at a point, and otherwise None, as finitely many points do not settle it
    interval   for d = 1, the smallest that holds the data and the points; otherwise None
    tolerance  a band no wider than this counts as closed
    """

    points: Array
    low: Array
    high: Array
    unique: bool | None
    interval: tuple[float, float] | None
    tolerance: float

    def __repr__(self) -> str:
        verdict = {True: "unique", False: "not unique", None: "equal at these points"}[self.unique]
        where = f" on {interval_text(*self.interval)}" if self.interval else ""
        widest = (self.high - self.low).max()
        return f"<Minimisers: {verdict}{where}, {len(self.points)} points, widest {widest:.3g}>"


def minimisers(
    solution: Solution, points: ArrayLike | None = None, *, time_limit: float = 600.0
) -> Minimisers:
    """The pointwise band of all minimisers of the solution's problem, and whether there is one.

    It needs an exact dictionary: depth 2; ReLU, leaky ReLU or abs; and d = 1, or d ≤ 3 with
    weights "l1" or "linf". Or any depth, where ramps are the atoms. For d = 1 the default `points`
    span the data and hold the band's corners. Only the problem is used, so the solution need not be
    optimal.
    """
    if not isinstance(solution, Solution):
        raise InputError(
            f"minimisers takes the result of solve or load, not {type(solution).__name__}"
        )
    problem = problem_of(solution)
    clock = Clock(Settings(time_limit=time_limit).time_limit)
    dictionary = exact_dictionary(problem)
    points = by_name(points, names_of(solution.network), "points")
    asked = None if points is None else _as_points(points, problem.d)
    if asked is None and problem.d > 1:
        raise InputError(f"with d = {problem.d} there are no default points; pass points")
    shift = solution.network.input_shift
    scale = solution.network.input_scale
    with clock.child(), suppress(SolverFailure, OutOfReach), one_blas_thread():
        return _band(problem, Face(problem, dictionary, clock), asked, shift, scale)
    if clock.remaining <= 0:
        limit = option("time_limit", time_limit)
        raise TimeoutError("the band was not finished within " + limit + " seconds; raise it")
    raise NumericalError(
        "the solver could not find the band in double precision; merge any inputs that nearly "
        "coincide, or fit with " + option("rescale", True)
    )


def _band(
    problem: Problem, face: Face, asked: Array | None, shift: Array, scale: Array
) -> Minimisers:
    @cache
    def range_at(*point: float) -> tuple[float, float]:
        low, high = face.range_at(np.array(point))
        return min(low, high), max(low, high)

    size = float(np.abs(without(problem.free_basis, problem.y)).max())
    closed = max(_CLOSED * size, problem.rounding)
    seen = None if asked is None else (asked - shift) / scale
    probed = seen
    interval = None
    if problem.d == 1:
        hull = np.append(problem.reading.X, [] if asked is None else asked)
        interval = (float(hull.min()), float(hull.max()))
        knots = outline.breaks(problem, *(np.array(interval) - shift) / scale)
        curve = outline.for_polynomials(knots, problem.free.degree)
        probed = np.union1d(outline.probes(knots), curve)[:, None]
        if asked is None:
            seen = np.union1d(outline.outline(knots, range_at, closed), curve)[:, None]
            asked = seen * scale + shift
    assert asked is not None and seen is not None and probed is not None  # noqa: PT018
    low, high = np.array([range_at(*point) for point in seen]).T + 0.0
    differ = any(np.ptp(range_at(*point)) > closed for point in (*seen, *probed))
    return Minimisers(
        points=checks.frozen(asked[:, 0] if problem.d == 1 else asked),
        low=checks.frozen(low),
        high=checks.frozen(high),
        unique=not differ if differ or problem.d == 1 else None,
        interval=interval,
        tolerance=closed,
    )


def _as_points(points: ArrayLike, d: int) -> Array:
    array = checks.finite_array(points, "points")
    if array.ndim < 2 and (d == 1 or array.size == d):
        array = array.reshape(-1, d)
    if array.ndim != 2 or array.shape[1] != d or not array.size:
        raise InputError(f"points has shape {array.shape}; pass shape (n, {d}) with n ≥ 1")
    return array
