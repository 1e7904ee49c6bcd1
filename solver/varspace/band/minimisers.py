"""The band between the lowest and the highest minimiser."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from varspace.band import outline
from varspace.band.dictionaries import MOST_RAMP_ROWS, exact_dictionary
from varspace.band.face import Face
from varspace.band.searched import Minimiser, SearchedFace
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

# Of what the neurons must fit: a band no wider is closed.
_CLOSED = 100 * FIT
# The objective is level at its minimum, so fits that agree to the default `tol` differ by its root.
_CLOSED_BY_SEARCH = 1e-3
_EVEN_POINTS = 65  # among the default ones of a search
_MOST_DATA_POINTS = 200  # up to here, those include the data and the midpoints between them


@dataclass(frozen=True, eq=False, repr=False)
class Minimisers:
    """The range of f over minimisers, to a linear programme's tolerance; it is not certified.

    points     (n,) for d = 1, else (n, d), in the user's units
    low, high  the least and greatest value of a minimiser at each point; infinite if unbounded.
               With several outputs, they have a column for each
    exact      whether that is over all minimisers. If not, it is over those that search found, and
               may be too narrow; `lowest` and `highest` then give the networks that reach it
    unique     whether all minimisers are one function on `interval`. For d > 1 or by search, it is
               False if they differ at a point, and otherwise None, as that does not settle it
    interval   for d = 1, the smallest that holds the data and the points; otherwise None
    tolerance  a band no wider than this counts as closed
    gap        by search, the largest gap of those networks to the fit's proven lower bound
    """

    points: Array
    low: Array
    high: Array
    unique: bool | None
    interval: tuple[float, float] | None
    tolerance: float
    exact: bool = True
    gap: float | None = None
    _ends: tuple[Minimiser | None, ...] = field(default=())  # by point, output and side

    def lowest(self, point: int, output: int = 0) -> Minimiser:
        """The minimiser that has the value `low` at the point with this position, from 0."""
        return self._end(point, output, 0)

    def highest(self, point: int, output: int = 0) -> Minimiser:
        """The minimiser that has the value `high` at the point with this position, from 0."""
        return self._end(point, output, 1)

    def _end(self, point: int, output: int, side: int) -> Minimiser:
        outputs = self.low.size // len(self.low)
        point = checks.as_count(point, "a point's position", 0, len(self.points) - 1)
        output = checks.as_count(output, "an output's position", 0, outputs - 1)
        if self.exact:
            raise InputError("an exact band keeps no networks; only one found by search does")
        end = self._ends[2 * (point * outputs + output) + side]
        if end is None:
            raise InputError("the band has no end there, so no network reaches it")
        return end

    def __repr__(self) -> str:
        verdict = {True: "unique", False: "not unique", None: "equal at these points"}[self.unique]
        where = f" on {interval_text(*self.interval)}" if self.interval else ""
        widest = (self.high - self.low).max()
        basis = "exact" if self.exact else "found by search and possibly too narrow"
        size = f"{len(self.points)} points, widest {widest:.3g}"
        return f"<Minimisers: {verdict}{where}, {size}, {basis}>"


def minimisers(
    solution: Solution, points: ArrayLike | None = None, *, time_limit: float = 600.0
) -> Minimisers:
    """The pointwise band of the minimisers of the solution's problem, and whether there is one.

    It takes every fit of depth 2, and deeper ones where ramps are the atoms. The band is `exact`
    where a finite dictionary is, and otherwise that of the minimisers which search finds. For d = 1
    the default `points` span the data. The solution need not be optimal.
    """
    if not isinstance(solution, Solution):
        raise InputError(
            f"minimisers takes the result of solve or load, not {type(solution).__name__}"
        )
    problem = problem_of(solution)
    clock = Clock(Settings(time_limit=time_limit).time_limit)
    dictionary = exact_dictionary(problem)
    if dictionary is None and problem.depth > 2:
        raise InputError(
            f"at depth {problem.depth}, the set of minimisers is known only for relu with one "
            f"input, one output, at most {MOST_RAMP_ROWS} rows and "
            + option("bias", "cover")
            + " or other biases that cover the data; fit with "
            + option("depth", 2)
        )
    points = by_name(points, names_of(solution.network), "points")
    asked = None if points is None else _as_points(points, problem.d)
    if asked is None and problem.d > 1:
        raise InputError(f"with d = {problem.d} there are no default points; pass points")
    shift = solution.network.input_shift
    scale = solution.network.input_scale
    with clock.child(), suppress(SolverFailure, OutOfReach), one_blas_thread():
        if dictionary is None:
            with np.errstate(all="ignore"):  # search may try wild neurons
                return _searched_band(solution, asked, clock)
        return _exact_band(problem, Face(problem, dictionary, clock), asked, shift, scale)
    if clock.remaining <= 0:
        limit = option("time_limit", time_limit)
        raise TimeoutError("the band was not finished within " + limit + " seconds; raise it")
    raise NumericalError(
        "the solver could not find the band in double precision; merge any inputs that nearly "
        "coincide, or fit with " + option("rescale", True)
    )


def has_exact_band(solution: Solution) -> bool:
    return exact_dictionary(problem_of(solution)) is not None


def _searched_band(solution: Solution, asked: Array | None, clock: Clock) -> Minimisers:
    problem = problem_of(solution)
    if asked is None:
        asked = across(solution, float(solution.X.min()), float(solution.X.max()))[:, None]
    seen = (asked - solution.network.input_shift) / solution.network.input_scale
    face = SearchedFace(solution, seen, clock)
    outputs = solution.y.size // len(solution.y)
    ends = []
    values = np.empty((len(asked), outputs, 2))
    for point, output, side in np.ndindex(values.shape):
        sign = 1.0 if side == 0 else -1.0
        end = face.lowest(seen[point], sign * np.eye(outputs)[output])
        ends.append(end)
        reached = -sign * np.inf if end is None else end.network(asked[[point]]).flat[output]
        values[point, output, side] = reached
    # Where the band is closed, rounding may have put its ends in the wrong order.
    order = values.argsort(axis=2)
    places = 2 * np.arange(order.size // 2)[:, None] + order.reshape(-1, 2)
    low, high = np.moveaxis(np.sort(values, axis=2), 2, 0).reshape(2, -1, *solution.y.shape[1:])
    # A classifier's values can be far larger than its labels.
    fitted = problem.fitted(solution.network)
    closed = max(_closed(problem, each, _CLOSED_BY_SEARCH) for each in (problem.y, fitted))
    return Minimisers(
        points=checks.frozen(asked[:, 0] if problem.d == 1 else asked),
        low=checks.frozen(low),
        high=checks.frozen(high),
        unique=False if (high - low > closed).any() else None,
        interval=_interval(problem, asked),
        tolerance=closed,
        exact=False,
        gap=max((end.gap for end in ends if end is not None), default=solution.gap),
        _ends=tuple(ends[place] for place in places.flat),
    )


def across(solution: Solution, start: float, end: float) -> Array:
    """For one input, points that show a band whose corners are not known."""
    points = np.linspace(start, end, _EVEN_POINTS)
    if len(solution.y) <= _MOST_DATA_POINTS:
        points = np.append(points, outline.probes(np.unique(solution.X)))
    return np.unique(points[(start <= points) & (points <= end)])


def _closed(problem: Problem, values: Array, share: float) -> float:
    size = float(np.abs(without(problem.free_basis, values)).max())
    return max(share * size, problem.rounding)


def _interval(problem: Problem, asked: Array | None) -> tuple[float, float] | None:
    if problem.d > 1:
        return None
    hull = np.append(problem.reading.X, [] if asked is None else asked)
    return float(hull.min()), float(hull.max())


def _exact_band(
    problem: Problem, face: Face, asked: Array | None, shift: Array, scale: Array
) -> Minimisers:
    @cache
    def range_at(*point: float) -> tuple[float, float]:
        low, high = face.range_at(np.array(point))
        return min(low, high), max(low, high)

    closed = _closed(problem, problem.y, _CLOSED)
    seen = None if asked is None else (asked - shift) / scale
    probed = seen
    interval = _interval(problem, asked)
    if interval is not None:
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
