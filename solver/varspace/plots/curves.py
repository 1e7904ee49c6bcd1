"""A fit along a line: the whole of it for d = 1, and slices for more inputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from varspace.band.minimisers import Minimisers, minimisers
from varspace.common.checks import Array
from varspace.common.errors import InputError, NumericalError
from varspace.model.network.network import neurons_of, with_ones
from varspace.plots import labels, legends, marks, sections
from varspace.plots.labels import Entry
from varspace.plots.legends import Look
from varspace.plots.page import drawing
from varspace.plots.sections import Inputs
from varspace.plots.style import BLUE, GREY, pale
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_SAMPLES = 801  # about one for each dot across a column at 300 dpi
_SLICE_SAMPLES = 241
_MARK_EVERY = 48  # samples, for five markers on a slice; each slice starts elsewhere
_MOST_SLICES = 5  # more lines cannot be told apart
_QUICK_BAND_ROWS = 100  # up to here the band costs little, so it is drawn unasked


def curve(
    solution: Solution, ax: Axes | None, neurons: bool, terms: bool, band: bool | None, look: Look
) -> Axes:
    x = solution.X[:, 0]
    low, high = sections.span(solution.X)
    centres = _centres(solution)
    inside = (low <= centres) & (centres <= high)
    grid = np.unique(np.concatenate([np.linspace(low, high, _SAMPLES), x, centres[inside]]))
    values = solution.network(grid)
    spread = _band(solution, band)
    with drawing(ax) as ax:
        colour = look.color or BLUE
        dashes = marks.line_of(solution)
        (line,) = ax.plot(grid, values, color=colour, linestyle=dashes, gid="fit")
        entries = marks.draw_data(ax, np.column_stack([x, solution.y]), np.ones(len(x), bool))
        if spread is not None:
            # An unbounded end is cut at the edge of the picture.
            ends = np.concatenate([values, spread.low, spread.high])
            floor, ceiling = sections.span(ends[np.isfinite(ends)], 0.15)
            area = ax.fill_between(
                spread.points,
                *np.clip([spread.low, spread.high], floor, ceiling),
                color=pale(look.color),
                linewidth=0,
                zorder=0.5,
                gid="band",
            )
            entries.append((area, "minimisers agree" if spread.unique else "all minimisers"))
        if terms and solution.widths[-1]:
            entries.append((_draw_terms(ax, solution, grid), "terms of the sum"))
        if neurons and inside.any():
            ax.margins(y=0.12)
            for chosen, style, name in marks.kinds_of_neuron(
                solution.network.scales[0][inside], look.color
            ):
                at = centres[inside][chosen]
                if name == "neuron":
                    style["marker"] = "^"  # a dot would pass for a data point
                (rug,) = ax.plot(
                    at,
                    np.full(len(at), 0.035),
                    transform=ax.get_xaxis_transform(),
                    markersize=3.2,
                    gid="neurons",
                    rasterized=len(at) > marks.MOST_MARKERS,
                    **style,
                )
                entries.append((rug, name))
        ax.set_xlim(low, high)
        labels.name_axes(ax, sections.input_names(solution)[0], sections.target_name(solution))
        legends.add(
            ax, look, [(line, marks.claim(solution))], entries, detail=marks.norm_of(solution)
        )
        return ax


def _band(solution: Solution, wanted: bool | None) -> Minimisers | None:
    if wanted is not None:
        return minimisers(solution) if wanted else None
    if len(solution.y) > _QUICK_BAND_ROWS:
        return None
    try:
        spread = minimisers(solution)
    except (InputError, NumericalError):  # the dictionary is not exact, or too ill-conditioned
        return None
    return None if spread.unique else spread


def _centres(solution: Solution) -> Array:
    """Where each first-layer neuron's input is 0; not finite for a constant neuron."""
    weights, bias = sections.first_layer(solution)
    with np.errstate(all="ignore"):
        return -bias / weights[:, 0]


def _draw_terms(ax: Axes, solution: Solution, grid: Array) -> LineCollection:
    network = solution.network
    grid = grid[:: 1 + len(grid) // (2 * _SAMPLES)]
    design = with_ones((grid[:, None] - network.input_shift) / network.input_scale)
    atoms = neurons_of(network).values(problem_of(solution).sigma, design)
    paths = [np.column_stack([grid, term]) for term in (atoms * network.output).T]
    lines = LineCollection(paths, colors=GREY, linewidths=0.4, zorder=1, gid="terms")
    ax.add_collection(lines, autolim=False)  # terms that cancel can dwarf the fit
    return lines


def slices(
    solution: Solution,
    ax: Axes | None = None,
    *,
    inputs: Inputs | None = None,
    at: ArrayLike | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
) -> Axes:
    """The fit along each of `inputs`, with the others held `at` a point, by default their medians.

    Without `inputs`, the five along which the fit varies most. One input is drawn in its own units,
    with the data.
    """
    look = legends.look(label, color, legend)
    names = sections.input_names(marks.as_solution(solution))
    point = sections.anchor(solution, at)
    columns = list(range(len(names))) if inputs is None else sections.columns_of(solution, inputs)
    grids = {k: np.linspace(*sections.span(solution.X[:, k], 0), _SLICE_SAMPLES) for k in columns}
    curves = {k: sections.values_along(solution.network, point, [k], grids[k]) for k in columns}
    if inputs is None:
        columns = sorted(sorted(columns, key=lambda k: -np.ptp(curves[k]))[:_MOST_SLICES])
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for index, k in enumerate(columns):
            style = marks.series(index, look.color) | {"linestyle": marks.line_of(solution)}
            if not marks.is_proven(solution):
                style |= {"markerfacecolor": "white", "markeredgewidth": 0.8}
            if len(columns) == 1:  # markers would pass for data
                x = grids[k]
                style["marker"] = ""
            else:
                x = np.linspace(0, 1, _SLICE_SAMPLES)
            marked = (6 + 9 * index % _MARK_EVERY, _MARK_EVERY)
            (line,) = ax.plot(x, curves[k], markevery=marked, markersize=3.5, gid="slice", **style)
            entries.append((line, names[k]))
        across = names[columns[0]] if len(columns) == 1 else "position in its range"
        labels.name_axes(ax, across, sections.target_name(solution))
        if len(columns) == 1:
            points = np.column_stack([solution.X[:, columns], solution.y])
            entries = marks.draw_data(ax, points, sections.lie_on(solution, point, columns))
        else:
            line = labels.key(color=GREY, linestyle=marks.line_of(solution))
        own = [(line, marks.claim(solution))]
        legends.add(ax, look, own, entries, detail=marks.norm_of(solution))
        return ax
