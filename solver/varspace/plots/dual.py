"""The dual certificate: p·a stays within ±1 over the atoms a, and touches it at the neurons."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from varspace.common import limits
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import spelled
from varspace.model.activations.activation import normalized
from varspace.model.network.network import neurons_of
from varspace.model.outputs import lengths
from varspace.plots import labels, legends, marks, sections, ticks
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.style import BLACK, GREY
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

# Beyond these finite scales, σ_s looks like its limits.
_SCALES = np.concatenate([[0.0], np.geomspace(0.03, 3000, 70), [np.inf]])
_ENTRIES_AT_ONCE = 2**20  # 8 MiB of atoms' values
_ANGLES = 721  # every half degree
_MOST_KINKS = 500  # corners drawn exactly; more are closer than the eye resolves
_PATH_SAMPLES = 600  # along the whole path
_LEAST_STEPS = 4  # between two neurons


def certificate(
    solution: Solution,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """p·a along a path through the chosen atoms. It shows the certificate, and proves nothing.

    For d = 1 at depth 2 the path is the whole boundary of W×B, with the greatest and least value
    over the scales. Otherwise it runs from each neuron of the last hidden layer to the next.
    For several outputs, ‖Pᵀa‖ takes the place of p·a.
    """
    look = legends.look(label, color, legend, **style)
    problem = problem_of(marks.as_solution(solution))
    neurons = neurons_of(solution.network)
    if not len(neurons):
        raise InputError(
            "the fit has no neurons for the dual to touch; draw "
            + spelled("the kind 'fit'", "--kind fit")
        )
    if len(neurons) * len(problem.y) > limits.MAX_MATRIX_ENTRIES:
        raise InputError("the fit is too large to draw its certificate; fit a subsample")
    touches = _products(solution.dual, neurons.values(problem.sigma, problem.design))
    is_flat = solution.dual.ndim == 1
    quantity = "$p$ · atom" if is_flat else r"$\|P^\top a\|$"
    is_whole = problem.d == 1 and problem.depth == 2
    places, path, curves = (_around if is_whole else _between)(solution, touches)
    with drawing(ax) as ax:
        for level in (-1, 1) if is_flat else (1,):
            ax.axhline(level, color=GREY, linewidth=0.6, linestyle=marks.DOTTED)
        for values in curves:
            (line,) = ax.plot(
                path,
                values,
                color=look.color or BLACK,
                linewidth=0.9,
                linestyle=marks.line_of(solution),
                gid="dual",
            )
            line.set(**look.style)
        words = "proven dual" if marks.is_proven(solution) else "unproven dual"
        own = [(line, words)]
        entries: list[Entry] = []
        kinds = marks.kinds_of_neuron(neurons.scales[-1], marks.is_proven(solution))
        for chosen, marked, name in kinds:
            (dots,) = ax.plot(places[chosen], touches[chosen], gid="neurons", **marked)
            entries.append((dots, name))
        if is_whole:
            extremes = ", extremes over $s$" if len(curves) > 1 else ""
            ticks.name(ax.xaxis, {a: f"{a}°".replace("-", "−") for a in (0, -180, 180, -90, 90)})
            labels.name_axes(ax, "direction of $(w, b)$", quantity + extremes)
        else:
            ticks.at_counts(ax.xaxis, range(len(neurons)))
            labels.name_axes(ax, "path through neurons", quantity)
        legends.add(ax, look, own, entries)
        return ax


def _products(dual: Array, values: Array) -> Array:
    """p·a for each column a, or for several outputs ‖Pᵀa‖."""
    return dual @ values if dual.ndim == 1 else lengths(values.T @ dual)


def _heights(solution: Solution, below: Array, rows: Array, scales: Array) -> Array:
    """p·σ_s(below·row) for each row and its scale."""
    sigma = problem_of(solution).sigma
    batch = max(1, _ENTRIES_AT_ONCE // len(below))
    parts = (slice(start, start + batch) for start in range(0, len(rows), batch))
    return np.concatenate(
        [
            _products(solution.dual, normalized(sigma, below @ rows[part].T, scales[part]))
            for part in parts
        ]
    )


def _around(solution: Solution, touches: Array) -> tuple[Array, Array, list[Array]]:
    problem = problem_of(solution)
    network = solution.network
    extent = problem.parameters.extent
    places = np.arctan2(network.bias / extent[1], network.weights[0][:, 0] / extent[0])
    kinks = np.arctan(-problem.inputs[:_MOST_KINKS, 0] * extent[0] / extent[1])
    kinks = np.append(kinks, kinks - np.copysign(np.pi, kinks))
    angles = np.unique(np.concatenate([np.linspace(-np.pi, np.pi, _ANGLES), places, kinks]))
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) * extent
    theta = problem.parameters.to_boundary(rays)[0]
    scales = np.unique(problem.sigma.effective(np.array(_SCALES)))
    heights = [_heights(solution, problem.design, theta, np.full(len(theta), s)) for s in scales]
    if len(heights) > 1:
        low = np.min(heights, axis=0)
        high = np.max(heights, axis=0)
        # The neurons' own scales lie between those of the grid.
        np.minimum.at(low, np.searchsorted(angles, places), touches)
        np.maximum.at(high, np.searchsorted(angles, places), touches)
        heights = [low, high]
    if not problem.parameters.is_convex_with_zero:  # some rays miss the set
        heights = [np.where(problem.parameters.gauge(rays) < np.inf, h, np.nan) for h in heights]
    return np.degrees(places), np.degrees(angles), heights


def _between(solution: Solution, touches: Array) -> tuple[Array, Array, list[Array]]:
    """Blends of two neurons' inputs and scales, moved onto the sphere if W is one."""
    problem = problem_of(solution)
    neurons = neurons_of(solution.network)
    count = len(neurons)
    steps = max(_LEAST_STEPS, _PATH_SAMPLES // len(neurons))
    path = np.arange((count - 1) * steps + 1) / steps
    before = path.astype(int)
    after = np.minimum(before + 1, count - 1)
    share = (path - before)[:, None]
    rows = (1 - share) * neurons.rows[-1][before] + share * neurons.rows[-1][after]
    if problem.depth == 2 and problem.parameters.is_hollow:
        rows = problem.parameters.project(rows)
    places = np.arange(count, dtype=float)
    scales = sections.expanded(np.interp(path, places, sections.compact(neurons.scales[-1])))
    below = neurons.inputs(problem.sigma, problem.design)
    return places, path, [_heights(solution, below, rows, scales)]
