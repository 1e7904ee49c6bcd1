"""What the marks mean. Solid and filled is proven; dashed and hollow is only the best found."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from varspace.common.checks import Array, Mask
from varspace.common.errors import InputError
from varspace.plots.labels import Entry, key
from varspace.plots.style import BLACK, BLUE, COLOURS, GREY, ORANGE, RED
from varspace.results.solution import Solution

DASHED = (0, (3.5, 1.6))
DOTTED = (0, (1, 1.4))
DATA: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 2.8, "color": BLACK}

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
    words = "minimiser" if is_proven(solution) else "best found"
    return f"{words}, norm {solution.norm:.4g}"


def series(index: int) -> dict[str, Any]:
    """Series differ in marker as well as colour, so that they stay apart in grey."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def nested(index: int, count: int) -> dict[str, float]:
    """Later series get smaller markers, so that equal values do not hide each other."""
    return {"markersize": 3.2 + min(2.4, 4.5 / max(count - 1, 1)) * (count - 1 - index)}


def kinds_of_neuron(scales: Array) -> Iterator[tuple[Mask, dict[str, Any], str]]:
    """For each kind that occurs: which neurons, their marker and their name."""
    kinds = (
        ((scales > 0) & (scales < np.inf), "o", BLUE, "neuron"),
        (scales == 0, "s", ORANGE, "limit s = 0"),
        (scales == np.inf, "D", RED, "limit s = ∞"),
    )
    for chosen, marker, colour, name in kinds:
        if chosen.any():
            yield chosen, {"marker": marker, "color": colour, "linestyle": ""}, name


def draw_values(
    ax: Axes, x: ArrayLike, values: ArrayLike, proven: ArrayLike, style: dict[str, Any]
) -> None:
    """A series whose unproven values are hollow, and reached by dashed lines."""
    x, values, sure = np.asarray(x), np.asarray(values, float), np.asarray(proven, bool)
    if not sure.all():
        ax.plot(x, values, color=style["color"], linestyle=DASHED, linewidth=1)
    ax.plot(x, np.where(sure, values, np.nan), linewidth=1.2, gid="proven", **style)
    ax.plot(x[~sure], values[~sure], linestyle="", markerfacecolor="white", gid="unproven", **style)


def proof_keys(
    proven: ArrayLike, sure: str = "proven", unsure: str = "best found", colour: str = GREY
) -> list[Entry]:
    mask = np.asarray(proven, bool)
    hollow = key(color=colour, marker="o", markerfacecolor="white", linestyle=DASHED, linewidth=1)
    entries = ((key(color=colour, marker="o"), sure, mask), (hollow, unsure, ~mask))
    return [(handle, words) for handle, words, where in entries if where.any()]
