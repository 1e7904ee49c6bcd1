"""A fit along a line: the whole of it for d = 1, and slices for more inputs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from varspace.band.minimisers import Minimisers, minimisers
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.model.network import neurons_of, with_ones
from varspace.plots import labels, marks, sections
from varspace.plots.labels import Entry
from varspace.plots.sections import Inputs
from varspace.plots.style import BLUE, GREY, PALE, drawing
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_SAMPLES = 801  # about one for each dot across a column at 300 dpi
_SLICE_SAMPLES = 241
_MARK_EVERY = 48  # samples, for five markers on a slice; each slice starts elsewhere
_MOST_SLICES = 5  # more lines cannot be told apart
_QUICK_BAND_ROWS = 100  # up to here the band costs little, so it is drawn unasked
_MOST_LARGE_DOTS = 100  # more would hide the curve
_MOST_MARKERS = 5_000  # more are drawn as an image, to keep vector files small


def curve(
    solution: Solution, ax: Axes | None, neurons: bool, terms: bool, band: bool | None
) -> Axes:
    x, (low, high) = solution.X[:, 0], sections.span(solution.X)
    centres = _centres(solution)
    inside = (low <= centres) & (centres <= high)
    grid = np.unique(np.concatenate([np.linspace(low, high, _SAMPLES), x, centres[inside]]))
    values, spread = solution.network(grid), _band(solution, band)
    with drawing(ax) as ax:
        (line,) = ax.plot(grid, values, color=BLUE, linestyle=marks.line_of(solution), gid="fit")
        (dots,) = ax.plot(
            x, solution.y, zorder=3, gid="data", rasterized=len(x) > _MOST_MARKERS,
            **marks.DATA | {"markersize": 2.8 if len(x) <= _MOST_LARGE_DOTS else 1.2},
        )  # fmt: skip
        entries: list[Entry] = [(line, marks.claim(solution)), (dots, "data")]
        if spread is not None:
            # An unbounded end is cut at the edge of the picture.
            ends = np.concatenate([values, spread.low, spread.high])
            floor, ceiling = sections.span(ends[np.isfinite(ends)], 0.15)
            area = ax.fill_between(
                spread.points, *np.clip([spread.low, spread.high], floor, ceiling), color=PALE,
                linewidth=0, zorder=0.5, gid="band",
            )  # fmt: skip
            entries.append((area, "minimisers agree" if spread.unique else "all minimisers"))
        if terms and solution.widths[-1]:
            entries.append((_draw_terms(ax, solution, grid), "terms of the sum"))
        if neurons and inside.any():
            ax.margins(y=0.12)
            for chosen, style, name in marks.kinds_of_neuron(solution.network.scales[0][inside]):
                at = centres[inside][chosen]
                if name == "neuron":
                    style["marker"] = "^"  # a dot would pass for a data point
                (rug,) = ax.plot(
                    at, np.full(len(at), 0.035), transform=ax.get_xaxis_transform(), markersize=3.2,
                    gid="neurons", rasterized=len(at) > _MOST_MARKERS, **style,
                )  # fmt: skip
                entries.append((rug, name))
        ax.set_xlim(low, high)
        labels.name_axes(ax, labels.input_names(solution)[0], labels.target_name(solution))
        labels.legend(ax, entries)
        return ax


def _band(solution: Solution, wanted: bool | None) -> Minimisers | None:
    if wanted is not None:
        return minimisers(solution) if wanted else None
    if len(solution.y) > _QUICK_BAND_ROWS:
        return None
    try:
        spread = minimisers(solution)
    except InputError:  # the dictionary is not exact
        return None
    return None if spread.unique else spread


def _centres(solution: Solution) -> Array:
    """Where each first-layer neuron's input is 0; not finite for a constant neuron."""
    weights, bias = sections.first_layer(solution)
    with np.errstate(all="ignore"):
        return -bias / weights[:, 0]


def _draw_terms(ax: Axes, solution: Solution, grid: Array) -> LineCollection:
    network, grid = solution.network, grid[:: 1 + len(grid) // (2 * _SAMPLES)]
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
) -> Axes:
    """The fit along each of `inputs`, with the others held `at` a point, by default their medians.

    Without `inputs`, the five along which the fit varies most. One input is drawn in its own units.
    """
    names = labels.input_names(marks.as_solution(solution))
    point = sections.anchor(solution, at)
    columns = list(range(len(names))) if inputs is None else sections.columns_of(solution, inputs)
    grids = {k: np.linspace(*sections.span(solution.X[:, k], 0), _SLICE_SAMPLES) for k in columns}
    curves = {k: sections.values_along(solution, point, [k], grids[k]) for k in columns}
    if inputs is None:
        columns = sorted(sorted(columns, key=lambda k: -np.ptp(curves[k]))[:_MOST_SLICES])
    with drawing(ax) as ax:
        entries: list[Entry] = []
        for index, k in enumerate(columns):
            (line,) = ax.plot(
                grids[k] if len(columns) == 1 else np.linspace(0, 1, len(grids[k])), curves[k],
                markevery=(6 + 9 * index % _MARK_EVERY, _MARK_EVERY), markersize=3.5,
                linestyle=marks.line_of(solution), gid="slice", **marks.series(index),
            )  # fmt: skip
            entries.append((line, names[k]))
        across = names[columns[0]] if len(columns) == 1 else "position in the input's range"
        labels.name_axes(ax, across, labels.target_name(solution))
        proof = labels.key(color=GREY, linestyle=marks.line_of(solution))
        labels.legend(ax, [*entries, (proof, marks.claim(solution))])
        return ax
