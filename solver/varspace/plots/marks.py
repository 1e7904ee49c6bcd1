"""What the marks mean. Solid and filled is proven; dashed and hollow is only the best found."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from varspace.common import limits
from varspace.common.checks import Array, Mask
from varspace.common.digits import bracket, rounded_up
from varspace.common.errors import InputError
from varspace.model.network.network import Network
from varspace.plots.labels import Entry, key
from varspace.plots.style import AREAS, BLACK, BLUE, COLOURS, GREY, ORANGE, RED
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

DASHED = (0, (3.5, 1.6))
DOTTED = (0, (1, 1.4))
HOLLOW: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 0.8}
MOST_MARKERS = 5_000  # more are drawn as an image, to keep vector files small

_DIGITS = 4
_MOST_LARGE_DOTS = 100  # more would hide the fit
_SMALL_DOT = 0.45  # so they shrink to this share
_MARKERS = "os^DvPX"  # one more than the colours, so that 42 series differ


def as_solution(value: Any) -> Solution:
    if not isinstance(value, Solution):
        raise InputError(
            "this figure needs a Solution, from varspace.solve or varspace.load, "
            f"not {type(value).__name__}"
        )
    return value


def as_list(values: Any, source: str) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise InputError(f"this figure needs at least one result in a list; pass {source}")
    return listed


def is_proven(solution: Solution) -> bool:
    return solution.status == "optimal"


def line_of(solution: Solution) -> Any:
    return "-" if is_proven(solution) else DASHED


def claim(solution: Solution) -> str:
    """Never "the minimiser": what is proven is the minimum, which many networks may reach."""
    return "a minimiser" if is_proven(solution) else "best found"


def norm_of(fit: Solution | Network) -> str:
    """A lone number only if it is proven. A network's own norm bounds that of its function."""
    if isinstance(fit, Network):
        return f"norm ≤ {rounded_up(fit.norm, _DIGITS)}"
    norm = f"norm {fit.norm:.{_DIGITS}g}"
    if is_proven(fit) and fit.gap <= 10**-_DIGITS:
        return norm
    bounds = bracket(fit.lower_bound, fit.objective, _DIGITS)
    if problem_of(fit).loss.is_penalised:
        return f"{norm}, objective in {bounds}"
    return f"norm in {bounds}"


def plot(ax: Axes, x: ArrayLike, y: ArrayLike, style: Mapping[str, Any]) -> Line2D:
    """One line. Its style is a dict, since ours and the user's keywords are merged into it."""
    (line,) = ax.plot(x, y, **style)
    return line


def series(index: int, colour: str | None = None) -> dict[str, Any]:
    """Series differ in marker as well as colour, so that they stay apart in grey."""
    colour = colour or COLOURS[index % len(COLOURS)]
    return {"color": colour, "marker": _MARKERS[index % len(_MARKERS)]}


def of_an_output(index: int, colour: str | None = None) -> dict[str, Any]:
    """A series in a colour that also serves, paler, for an area."""
    return series(index, colour or AREAS[index % len(AREAS)])


def series_key(style: dict[str, Any], proven: ArrayLike) -> Line2D:
    """Solid only if every value is proven. The marker is half filled if some are."""
    if np.all(proven):
        return key(**style)
    marker = {"fillstyle": "left"} if np.any(proven) else {"markerfacecolor": "white"}
    return key(**(style | marker | {"linestyle": DASHED}))


def nested(index: int, count: int) -> dict[str, float]:
    """Later series get smaller markers, so that equal values do not hide each other."""
    return {"markersize": 3.2 + min(2.4, 4.5 / max(count - 1, 1)) * (count - 1 - index)}


def kinds_of_neuron(
    scales: Array, is_proven: bool, plain: str | None = None
) -> Iterator[tuple[Mask, dict[str, Any], str]]:
    """For each kind that occurs: which neurons, their marker and their name.

    `plain` is the colour of those that are no limit. None is a dot, which would pass for data.
    """
    kinds = (
        ((scales > 0) & (scales < np.inf), "^", plain or BLUE, "neuron"),
        (scales == 0, "s", ORANGE, "limit s = 0"),
        (scales == np.inf, "D", RED, "limit s = ∞"),
    )
    for chosen, marker, colour, name in kinds:
        if chosen.any():
            style = {"marker": marker, "color": colour, "linestyle": ""}
            yield chosen, style if is_proven else style | HOLLOW, name


def dot_scale(count: int) -> float:
    """The size of each of this many data points, as a share of the usual one."""
    return 1 if count <= _MOST_LARGE_DOTS else _SMALL_DOT


def draw_data(
    ax: Axes,
    points: Array,
    is_on: Mask,
    words: str = "data",
    *,
    size: float = 2.8,
    marker: str = "o",
    colour: str = BLACK,
    rim: dict[str, Any] | None = None,
) -> list[Entry]:
    """Points off the drawn slice are hollow, since the fit need not pass through them here."""
    shrink = dot_scale(len(points))
    entries: list[Entry] = []
    hollow = {"markerfacecolor": "none", "markeredgewidth": 0.5 * shrink**0.5}
    for chosen, style, suffix in ((is_on, rim or {}, ""), (~is_on, hollow, " off the slice")):
        if chosen.any():
            (dots,) = ax.plot(
                *points[chosen].T,
                linestyle="",
                marker=marker,
                markersize=size * shrink,
                color=colour,
                zorder=3,
                gid="data" + suffix,
                rasterized=len(points) > MOST_MARKERS,
                **style,
            )
            entries.append((dots, words + suffix))
    return entries


def draw_ranges(ax: Axes, x: Array, low: Array, high: Array, colour: str) -> None:
    """Bars between proven bounds. One that ends at 0 or ∞ runs off a logarithmic axis."""
    x = np.asarray(x, float)
    ends = np.array([low, high], float)
    is_inside = (ends > 0) & np.isfinite(ends)
    far = ends.clip(1 / limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE)
    bars = [[(place, a), (place, b)] for place, a, b in zip(x, *far, strict=True)]
    ax.add_collection(LineCollection(bars, colors=colour, linewidths=0.6), autolim=False)
    ax.plot(np.array([x, x])[is_inside], ends[is_inside], "_", color=colour, gid="proven range")


def range_key() -> Entry:
    bar = key(color=GREY, marker="|", markersize=7, markeredgewidth=0.6, linestyle="")
    return bar, "proven range"


def draw_values(
    ax: Axes, x: ArrayLike, values: ArrayLike, proven: ArrayLike, style: dict[str, Any]
) -> None:
    """A series whose unproven values are hollow, and reached by dashed lines."""
    x = np.asarray(x)
    values = np.asarray(values, float)
    sure = np.asarray(proven, bool)
    if not sure.all():
        plot(ax, x, values, {"linewidth": 1} | style | {"linestyle": DASHED, "marker": ""})
    plot(ax, x, np.where(sure, values, np.nan), {"linewidth": 1.2, "gid": "proven"} | style)
    hollow = {"linestyle": "", "markerfacecolor": "white"}
    plot(ax, x[~sure], values[~sure], {"gid": "unproven"} | style | hollow)


def proof_keys(
    proven: ArrayLike, sure: str = "proven", unsure: str = "best found", colour: str = GREY
) -> list[Entry]:
    mask = np.asarray(proven, bool)
    hollow = key(color=colour, marker="o", markerfacecolor="white", linestyle=DASHED, linewidth=1)
    entries = ((key(color=colour, marker="o"), sure, mask), (hollow, unsure, ~mask))
    return [(handle, words) for handle, words, where in entries if where.any()]
