"""A fit over a plane: as contours, as a decision boundary, or as a surface."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.plots import labels, marks, sections
from varspace.plots.labels import Entry
from varspace.plots.sections import Inputs
from varspace.plots.style import BLACK, BLUE, GREY, ORANGE, PALE, drawing
from varspace.results.solution import Solution

# Lightness rises throughout, and the darkest part is cut so that black marks show on it.
_SHADES = ListedColormap(colormaps["viridis"](np.linspace(0.3, 1, 180)))
# Samples along a side. A lone boundary shows its corners most, and a surface is a polygon per cell.
_CONTOUR_SAMPLES, _BOUNDARY_SAMPLES, _SURFACE_SAMPLES = 161, 241, 49
_WIRE_STEP = 6  # divides the surface's 48 cells, so that the mesh ends on its edge


class _Plane(NamedTuple):
    columns: list[int]
    point: Array
    first: Array
    second: Array
    values: Array
    names: list[str]
    data: Array  # the points that lie in the plane: all for d = 2, and otherwise none


def _plane(solution: Solution, inputs: Inputs, at: ArrayLike | None, samples: int) -> _Plane:
    names = labels.input_names(marks.as_solution(solution))
    if len(names) < 2:
        raise InputError(
            "this figure needs two inputs but the fit has one; draw "
            + spelled("the kind 'fit'", "--kind fit")
        )
    columns, point = sections.columns_of(solution, inputs), sections.anchor(solution, at)
    if len(columns) != 2:
        raise InputError(
            option("inputs") + f" must name two inputs for this figure, not {len(columns)}"
        )
    first, second = np.meshgrid(
        *(np.linspace(*sections.span(solution.X[:, k]), samples) for k in columns)
    )
    values = sections.values_along(solution, point, columns, first, second)
    data = np.column_stack([solution.X[:, columns], solution.y])[: None if len(names) == 2 else 0]
    return _Plane(columns, point, first, second, values, [names[k] for k in columns], data)


def contours(
    solution: Solution,
    ax: Axes | None = None,
    *,
    neurons: bool = True,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
) -> Axes:
    """Filled contours, with the line on which each first-layer neuron's input is 0.

    For d > 2 they show the plane of two `inputs` through the point `at`, by default the medians.
    """
    plane, neurons = (
        _plane(solution, inputs, at, _CONTOUR_SAMPLES),
        checks.as_flag(neurons, option("neurons")),
    )
    levels = MaxNLocator(12).tick_values(*sections.span(plane.values, 0))
    with drawing(ax) as ax:
        filled = ax.contourf(plane.first, plane.second, plane.values, levels, cmap=_SHADES)
        bar = ax.figure.colorbar(filled, ax=ax, pad=0.03, aspect=25)
        labels.write(bar.ax.yaxis.label, labels.target_name(solution))
        if crossed := [v for v in levels if plane.values.min() < v < plane.values.max()]:
            ax.contour(
                plane.first, plane.second, plane.values, crossed, colors="white", linewidths=0.5,
                linestyles=[marks.line_of(solution)],
            )  # fmt: skip
        entries = [_shaded_key(solution)]
        if len(plane.data):
            (dots,) = ax.plot(
                *plane.data[:, :2].T, markeredgecolor="white", markeredgewidth=0.4, zorder=3,
                gid="data", **marks.DATA | {"markersize": 3.6},
            )  # fmt: skip
            entries.append((dots, "data"))
        _finish(ax, plane, entries + (_draw_neurons(ax, solution, plane, BLACK) if neurons else []))
        return ax


def boundary(
    solution: Solution,
    ax: Axes | None = None,
    *,
    neurons: bool = False,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
) -> Axes:
    """The decision boundary f = 0 and the margins f = ±1, with the points marked by their sign."""
    plane, neurons = (
        _plane(solution, inputs, at, _BOUNDARY_SAMPLES),
        checks.as_flag(neurons, option("neurons")),
    )
    grid, low, high = (plane.first, plane.second, plane.values), *sections.span(plane.values, 0)
    with drawing(ax) as ax:
        if plane.values.max() > 0:
            ax.contourf(*grid, [0, high], colors=[PALE])
        entries: list[Entry] = []
        for levels, colour, line, width, words in (
            ([0.0], BLACK, marks.line_of(solution), 1.2, marks.claim(solution)),
            ([-1.0, 1.0], GREY, marks.DOTTED, 0.7, "f = ±1"),
        ):
            if crossed := [level for level in levels if low < level < high]:
                ax.contour(*grid, crossed, colors=colour, linestyles=[line], linewidths=width)
            entries.append((labels.key(color=colour, linestyle=line, linewidth=width), words))
        for chosen, marker, colour, words in (
            (plane.data[:, 2] > 0, "o", BLUE, "y > 0"),
            (plane.data[:, 2] <= 0, "^", ORANGE, "y ≤ 0"),
        ):
            if chosen.any():
                (dots,) = ax.plot(
                    *plane.data[chosen, :2].T, linestyle="", marker=marker, color=colour,
                    markersize=4, markeredgecolor=BLACK, markeredgewidth=0.4, zorder=3, gid="data",
                )  # fmt: skip
                entries.append((dots, words))
        _finish(ax, plane, entries + (_draw_neurons(ax, solution, plane, GREY) if neurons else []))
        return ax


def _shaded_key(solution: Solution) -> Entry:
    line = labels.key(color="white", linestyle=marks.line_of(solution), linewidth=0.7)
    return (Patch(color=_SHADES(0.2)), line), marks.claim(solution)


def _finish(ax: Axes, plane: _Plane, entries: list[Entry]) -> None:
    ax.set_xlim(plane.first.min(), plane.first.max())
    ax.set_ylim(plane.second.min(), plane.second.max())
    ax.spines[:].set_visible(True)
    labels.name_axes(ax, *plane.names)
    labels.legend(ax, entries)


def _draw_neurons(ax: Axes, solution: Solution, plane: _Plane, colour: str) -> list[Entry]:
    weights, bias = sections.first_layer(solution)
    corner = plane.point.copy()
    corner[plane.columns] = plane.first.min(), plane.second.min()
    sides = np.array([np.ptp(plane.first), np.ptp(plane.second)])
    # In the unit square, where a segment of length 4 about the foot spans the whole picture.
    normals, offsets = weights[:, plane.columns] * sides, weights @ corner + bias
    crosses = (offsets + normals.clip(max=0).sum(1) < 0) & (offsets + normals.clip(0).sum(1) > 0)
    if not crosses.any():
        return []
    lengths = np.hypot(*normals[crosses].T)[:, None]
    normals = normals[crosses] / lengths
    feet, along = -offsets[crosses, None] / lengths * normals, 2 * normals[:, ::-1] * [1, -1]
    ends = np.stack([feet - along, feet + along], axis=1) * sides + corner[plane.columns]
    lines = LineCollection(
        list(ends), colors=colour, linewidths=0.4, alpha=min(0.7, 4 / len(ends) ** 0.6),
        gid="neurons",
    )  # fmt: skip
    ax.add_collection(lines, autolim=False)
    return [(lines, "neurons")]


def surface(
    solution: Solution,
    ax: Axes | None = None,
    *,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
) -> Axes:
    """The fit as a surface, on 3D axes. `inputs` and `at` are as for `contours`."""
    plane = _plane(solution, inputs, at, _SURFACE_SAMPLES)
    with drawing(ax, three_d=True) as space:
        space.computed_zorder = False  # or the surface hides the points that lie on it
        space.plot_surface(
            plane.first, plane.second, plane.values, cmap=_SHADES, linewidth=0, antialiased=False
        )
        space.plot_wireframe(
            plane.first, plane.second, plane.values, rstride=_WIRE_STEP, cstride=_WIRE_STEP,
            color="white", linewidth=0.3, linestyle=marks.line_of(solution),
        )  # fmt: skip
        entries = [_shaded_key(solution)]
        if len(plane.data):
            entries.append((space.plot(*plane.data.T, zorder=3, **marks.DATA)[0], "data"))
        labels.name_axes(space, *plane.names, labels.target_name(solution), width=16)
        for axis in (space.xaxis, space.yaxis, space.zaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axis.labelpad = 2 if "\n" in axis.label.get_text() else -3
        space.set_xlim(plane.first.min(), plane.first.max())
        space.set_ylim(plane.second.min(), plane.second.max())
        space.tick_params(pad=-1)
        space.set_box_aspect((4, 4, 3), zoom=0.9)
        labels.legend(space, entries, drop=1.4)
        return space
