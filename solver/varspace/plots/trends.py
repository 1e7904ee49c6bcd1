"""Minima against what changes them: the round, the depth and the penalty."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from varspace.bounds.laplacians.prover import Laplacians
from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import EPSILON
from varspace.model.losses import Penalised
from varspace.plots import labels, legends, marks, ticks
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.style import BLACK, BLUE, GREY, ORANGE
from varspace.results.outcome import bound_holds_from_depth, problem_of, rms_residual
from varspace.results.solution import Solution
from varspace.theory.depth import depth_floor, why_no_floor

_MOST_MARKED_ROUNDS = 40  # more markers would touch
_LINEAR_RANGE = 10  # bounds that start further above the minimum would flatten the last rounds
_ESTIMATE: dict[str, Any] = {
    "color": ORANGE,
    "marker": "o",
    "markerfacecolor": "white",
    "linestyle": marks.DASHED,
    "zorder": 1.9,
}
_FLOOR: dict[str, Any] = {"linestyle": marks.DOTTED, "linewidth": 0.8, "zorder": 1.5}
_ALONG_A_PATH = {
    "norm": ("norm", lambda fit: fit.norm),
    "width": ("last layer's width", lambda fit: fit.widths[-1]),
    "error": ("RMS residual", rms_residual),
}


def rounds(
    solution: Solution,
    ax: Axes | None = None,
    *,
    show: str = "bounds",
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The "bounds" on the minimum by round, or their relative "gap". The estimate is unproven."""
    look = legends.look(label, color, legend, **style)
    checks.as_choice(show, option("show"), ("bounds", "gap"))
    upper, estimate, lower = np.array(marks.as_solution(solution).history).reshape(-1, 3).T
    upper = np.where(np.isfinite(upper), upper, np.nan)
    count = np.arange(1, len(upper) + 1)
    curves = [
        ("upper bound", upper, {"color": BLUE, "marker": "v"}),
        ("proven lower bound", lower, {"color": BLACK, "marker": "^"}),
        ("estimate, unproven", estimate, _ESTIMATE),
    ]
    if show == "gap":
        gaps = 1 - np.array([lower, estimate]) / np.where(upper > 0, upper, np.nan)
        gaps = np.maximum(np.where(upper == 0, 0, gaps), EPSILON)
        curves = [("proven gap", gaps[0], curves[1][2]), (curves[2][0], gaps[1], _ESTIMATE)]
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for words, values, marked in curves:
            size = 3.2 if len(count) <= _MOST_MARKED_ROUNDS else 0
            marked = marked | {"color": look.color or marked["color"]}
            (line,) = ax.plot(count, values, markersize=size, linewidth=1, gid=words, **marked)
            line.set(**look.style)
            entries.append((line, words))
        if show == "gap":
            tol = ax.axhline(solution.tol, color=GREY, linewidth=0.6, linestyle=marks.DOTTED)
            entries.append((tol, "tolerance"))
        if show == "gap" or (upper > _LINEAR_RANGE * solution.objective).any():
            ax.set_yscale("log", nonpositive="mask")
            ticks.logarithmically(ax.yaxis)
        ticks.at_counts(ax.xaxis, count)
        labels.name_axes(ax, "round", "relative gap" if show == "gap" else _quantity(solution))
        legends.add(ax, look, entries[: len(curves)], entries[len(curves) :])
        return ax


def depths(
    solutions: Mapping[int, Solution] | Mapping[str, Mapping[int, Solution]],
    ax: Axes | None = None,
    *,
    floor: bool = True,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The norm against depth, for a result of `solve_depths` or a mapping of labels to several.

    Below an unproven norm a bar reaches down to the proven lower bound. A dotted line shows
    the `floor` that no depth goes below, if the activation has one. Unless a fit's own bound is
    that floor, `theory.depth_floor` finds it, which can take some seconds.
    """
    look = legends.look(label, color, legend, **style)
    series = _by_label(solutions)
    has_floor = checks.as_flag(floor, "floor")
    floors = [_floor(fits) if has_floor else None for fits in series.values()]
    every = [fit for fits in series.values() for fit in fits]
    with drawing(ax) as ax:
        own: list[Entry] = []
        for index, (name, fits) in enumerate(series.items()):
            marked = marks.series(index, look.color) | look.style
            proven = np.array(list(map(marks.is_proven, fits)))
            x = np.array([fit.network.depth for fit in fits], float)
            upper = np.array([fit.objective for fit in fits])
            lower = np.array([fit.lower_bound for fit in fits])
            x += (index - (len(series) - 1) / 2) * min(0.04, 0.3 / len(series))  # bars side by side
            ax.vlines(x[~proven], lower[~proven], upper[~proven], marked["color"], linewidth=0.6)
            ax.plot(x[~proven], lower[~proven], "_", color=marked["color"], gid="lower bound")
            marks.draw_values(ax, x, upper, proven, marked)
            if (level := floors[index]) is not None:
                ax.axhline(level, color=marked["color"], gid="floor", **_FLOOR)
            own.append((marks.series_key(marked, proven), name))
        proofs = list(map(marks.is_proven, every))
        colour = GREY if any(series) or look.label else look.color or BLUE
        entries = marks.proof_keys(proofs, "proven minimum", colour=colour)
        if not all(proofs):
            entries.append((labels.key(color=colour, marker="_", linestyle=""), "lower bound"))
        if any(level is not None for level in floors):
            entries.append((labels.key(color=colour, **_FLOOR), "floor at every depth"))
        ticks.at_counts(ax.xaxis, (fit.network.depth for fit in every))
        ax.set_ylim(0, 1.08 * max(fit.objective for fit in every) or 1)
        labels.name_axes(ax, "depth $L$", _quantity(every[0]))
        legends.add(ax, look, own, entries)
        return ax


def _floor(fits: list[Solution]) -> float | None:
    """None if the problem has none, or if the fits differ in more than their depth."""
    first = fits[0]
    if why_no_floor(first.network.activation) or problem_of(first).has_several_outputs:
        return None
    options = _without_depth(first)
    for fit in fits:
        has_same_data = np.array_equal(fit.X, first.X) and np.array_equal(fit.y, first.y)
        if not has_same_data or _without_depth(fit) != options:
            return None
    holding = [fit for fit in fits if bound_holds_from_depth(fit) == 2]
    bounds = [fit.lower_bound for fit in holding]
    if not any(marks.is_proven(fit) or fit.stats["proof"] == Laplacians.method for fit in holding):
        bounds.append(depth_floor(first.X, first.y, **options))
    return max(bounds)


def _without_depth(fit: Solution) -> dict[str, Any]:
    return {name: value for name, value in fit.options.items() if name != "depth"}


def _by_label(solutions: Any) -> dict[str, list[Solution]]:
    if not isinstance(solutions, Mapping) or not solutions:
        raise InputError(
            "this figure needs what varspace.solve_depths returns, or a dict of labels to those"
        )
    nested = all(isinstance(value, Mapping) and value for value in solutions.values())
    return {
        labels.shortened(label): sorted(
            map(marks.as_solution, fits.values()), key=lambda fit: fit.network.depth
        )
        for label, fits in (solutions if nested else {"": solutions}).items()
    }


def _quantity(solution: Solution) -> str:
    return "objective" if problem_of(solution).loss.is_penalised else "norm"


def penalty_path(
    solutions: Iterable[Solution],
    ax: Axes | None = None,
    *,
    show: str = "norm",
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The "norm", "width" or "error" of each solution of `varspace.penalty_path`."""
    look = legends.look(label, color, legend, **style)
    name, measure = _ALONG_A_PATH[checks.as_choice(show, option("show"), _ALONG_A_PATH)]
    path = sorted(marks.as_list(solutions, "what varspace.penalty_path returns"), key=_penalty)
    proven = [marks.is_proven(fit) for fit in path]
    with drawing(ax) as ax:
        marked = marks.series(0, look.color) | {"markersize": 3.2} | look.style
        marks.draw_values(ax, list(map(_penalty, path)), list(map(measure, path)), proven, marked)
        ax.set_xscale("log")
        ticks.logarithmically(ax.xaxis)
        if show == "width":
            ticks.at_counts(ax.yaxis, map(measure, path))
        labels.name_axes(ax, "penalty", name)
        keys = marks.proof_keys(
            proven, "a minimiser", colour=GREY if look.label else look.color or BLUE
        )
        legends.add(ax, look, [(marks.series_key(marked, proven), "")], keys)
        return ax


def _penalty(solution: Solution) -> float:
    loss = problem_of(marks.as_solution(solution)).loss
    if not isinstance(loss, Penalised):
        raise InputError(
            "a penalty path needs fits with the squared loss or another penalty; "
            "use varspace.penalty_path"
        )
    return loss.penalty
