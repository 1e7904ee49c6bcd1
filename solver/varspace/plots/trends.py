"""Minima against what changes them: the round, the depth and the penalty."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from varspace import checks
from varspace.errors import InputError
from varspace.model.losses import Squared
from varspace.plots import labels, marks
from varspace.plots.style import BLUE, drawing
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_ALONG_A_PATH = {
    "norm": ("norm", lambda fit: fit.norm),
    "width": ("neurons in the last layer", lambda fit: fit.widths[-1]),
    "error": (
        "root-mean-square residual",
        lambda fit: np.sqrt(np.mean((fit.network(fit.X) - fit.y) ** 2)),
    ),
}


def penalty_path(
    solutions: Iterable[Solution], ax: Axes | None = None, *, show: str = "norm"
) -> Axes:
    """The "norm", "width" or "error" of each solution of `varspace.penalty_path`."""
    name, measure = _ALONG_A_PATH[checks.as_choice(show, "show", _ALONG_A_PATH)]
    path = sorted(marks.as_list(solutions, "what varspace.penalty_path returns"), key=_penalty)
    proven = [marks.is_proven(fit) for fit in path]
    with drawing(ax) as ax:
        style = marks.series(0) | {"markersize": 3.2}
        marks.draw_values(ax, list(map(_penalty, path)), list(map(measure, path)), proven, style)
        ax.set_xscale("log")
        if show == "width":
            labels.tick_counts(ax.yaxis, map(measure, path))
        labels.name_axes(ax, "penalty", name)
        labels.legend(ax, marks.proof_keys(proven, "proven minimiser", colour=BLUE))
        return ax


def _penalty(solution: Solution) -> float:
    loss = problem_of(marks.as_solution(solution)).loss
    if not isinstance(loss, Squared):
        raise InputError(
            "a penalty path needs fits with the squared loss; use varspace.penalty_path"
        )
    return loss.penalty
