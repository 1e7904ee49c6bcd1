"""A fit over a plane: as contours, as a decision boundary, or as a surface."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import Collection, LineCollection, PathCollection
from matplotlib.colors import Colormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array, Mask
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.model.network.network import Network
from varspace.plots import labels, legends, marks, page, sections, shading, subjects
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.sections import Box, Inputs, Sample
from varspace.plots.style import BLACK, BLUE, GREY, ORANGE, PALE, SILVER
from varspace.plots.subjects import Data, Subject

# Samples along a side. A lone boundary shows its corners most, and a surface is a polygon per cell.
CONTOUR_SAMPLES = 161
_BOUNDARY_SAMPLES = 241
_SURFACE_SAMPLES = 49
_WIRE_STEP = 6  # divides the surface's 48 cells, so that the mesh ends on its edge
_TARGET_DOT = 4.4  # points across: enough to show a colour
_UNRELATED = 4  # inputs whose ranges differ by more than this factor have units of their own
_FLATTEST = 0.75  # the picture's shorter side over its longer
_SMALL_SPACE = 2.5  # inches: a narrower surface has fewer ticks
_TINY_SPACE = 2.0  # and a surface narrower than this has two on each axis


class Plane(NamedTuple):
    columns: list[int]
    point: Array
    mesh: tuple[Array, Array]
    shape: float  # the picture's height over its width
    names: list[str]
    target: str
    data: Array  # rows of the two inputs and y
    is_on: Mask  # which of them lie in the plane: all for d = 2

    @property
    def targets_on_it(self) -> Array:
        return self.data[self.is_on, 2]


def plane_of(
    sample: Sample,
    columns: list[int],
    point: Array,
    box: Box | None,
    samples: int = CONTOUR_SAMPLES,
) -> Plane:
    """A unit is as long on both axes, unless the inputs plainly have different units."""
    ends = sections.ranges_of(sample, columns, box)
    sides = np.ptp(ends, axis=1)
    shape = 1.0
    if sides.max() <= _UNRELATED * sides.min():
        if box is None:
            ends += np.outer((_FLATTEST * sides.max() - sides).clip(0) / 2, [-1, 1])
        shape = float(np.ptp(ends[1]) / np.ptp(ends[0]))
    first, second = np.meshgrid(*(np.linspace(low, high, samples) for low, high in ends))
    return Plane(
        columns,
        point,
        (first, second),
        shape,
        [sections.input_labels(sample)[k] for k in columns],
        sections.target_label(sample),
        *sections.data_within(sample, point, columns, ends),
    )


def _section(
    value: Any,
    inputs: Inputs,
    at: ArrayLike | None,
    box: Box | None,
    data: Data | None,
    samples: int,
) -> tuple[Subject, Plane, Array]:
    """What is drawn, where, and its values there."""
    subject, sample = subjects.alone(value, data, box, usual_inputs=2)
    return subject, *values_on_a_plane(subject, sample, inputs, at, box, samples)


def values_on_a_plane(
    subject: Subject,
    sample: Sample,
    inputs: Inputs,
    at: ArrayLike | None,
    box: Box | None,
    samples: int,
) -> tuple[Plane, Array]:
    if sample.X.shape[1] < 2:
        raise InputError(
            "this figure needs two inputs but the fit has one; draw "
            + spelled("the kind 'fit'", "--kind fit")
        )
    columns = sections.columns_of(sample, inputs)
    point = sections.anchor(sample, at)
    if len(columns) != 2:
        raise InputError(
            option("inputs") + f" must name two inputs for this figure, not {len(columns)}"
        )
    plane = plane_of(sample, columns, point, box, samples)
    return plane, sections.values_along(subject.function, point, columns, *plane.mesh)


def contours(
    solution: Any,
    ax: Axes | None = None,
    *,
    neurons: bool = True,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
    box: Box | None = None,
    data: Data | None = None,
    levels: int | ArrayLike | None = None,
    cmap: str | Colormap | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Filled contours, with the line on which each first-layer neuron's input is 0.

    For d > 2 they show the plane of two `inputs` through the point `at`, by default the medians.
    `levels` lists the levels, or says about how many. The data have the colours of their targets.
    `style` goes on to Matplotlib's `contourf`, and the other arguments are as for `fit`.
    """
    look = legends.look(label, color, legend)
    neurons = checks.as_flag(neurons, option("neurons"))
    colours = shading.shades(look.color, cmap)
    wanted = shading.as_levels(levels, least=2)
    subject, plane, values = _section(solution, inputs, at, box, data, CONTOUR_SAMPLES)
    with drawing(ax) as ax:
        dots, keys = _draw_targets(ax, plane)
        shaded = shading.Shaded(ax, plane.mesh, values, subject.line, dots, plane.targets_on_it)
        shading.shade(shaded, shading.Scale(plane.target, colours, wanted, style))
        if neurons:
            keys += draw_neurons(ax, subject.network, plane, BLACK)
        frame(ax, plane)
        legends.add(ax, look, [_shaded_key(subject, colours)], keys, detail=subject.detail)
        return ax


def _draw_targets(ax: Axes, plane: Plane) -> tuple[PathCollection, list[Entry]]:
    """The dots of the data in the plane, which the shading colours; and the keys of all data."""
    scale = marks.dot_scale(len(plane.data))
    dots = ax.scatter(
        plane.data[plane.is_on, 0],
        plane.data[plane.is_on, 1],
        s=(_TARGET_DOT * scale) ** 2,
        edgecolors=BLACK,
        linewidths=0.5 * scale,
        zorder=3,
        gid="data",
        rasterized=len(plane.data) > marks.MOST_MARKERS,
    )
    keys: list[Entry] = []
    if plane.is_on.any():
        rimmed = {"color": BLACK, "markerfacecolor": SILVER, "markeredgewidth": 0.5}
        keys.append((labels.key(marker="o", linestyle="", **rimmed), "data, coloured by target"))
    others = plane.data[~plane.is_on, :2]
    return dots, keys + marks.draw_data(ax, others, np.zeros(len(others), bool), size=3.6)


def boundary(
    solution: Any,
    ax: Axes | None = None,
    *,
    neurons: bool = False,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
    box: Box | None = None,
    data: Data | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The decision boundary f = 0 and the margins f = ±1, with the points marked by their sign.

    `style` is for the boundary's line, and the other arguments are as for `contours`.
    """
    look = legends.look(label, color, legend, **style)
    neurons = checks.as_flag(neurons, option("neurons"))
    subject, plane, values = _section(solution, inputs, at, box, data, _BOUNDARY_SAMPLES)
    step = min(1.0, float(np.abs(values).max())) or 1.0
    decision = {"color": look.color or BLACK, "linestyle": subject.line, "linewidth": 1.2}
    margins = {"color": GREY, "linestyle": marks.DOTTED, "linewidth": 0.7}
    with drawing(ax) as ax:
        if (signs := shading.without_specks(values, [0.0], step)).max() > 0:
            ax.contourf(*plane.mesh, signs, [0, signs.max()], colors=[PALE])
        entries: list[Entry] = []
        for levels, line_style, words in (
            ([0.0], decision | look.style, subject.claim),
            ([-1.0, 1.0], margins, "f = ±1"),
        ):
            for line in level_lines(ax, plane, values, levels, step):
                marks.plot(ax, line[:, 0], line[:, 1], {"gid": words} | line_style)
            entries.append((labels.key(**line_style), words))
        entries += draw_classes(ax, plane)
        if neurons:
            entries += draw_neurons(ax, subject.network, plane, GREY)
        frame(ax, plane)
        legends.add(ax, look, entries[:1], entries[1:], detail=subject.detail)
        return ax


def level_lines(
    ax: Axes, plane: Plane, values: Array, levels: Iterable[float], step: float
) -> list[Array]:
    """The polylines on which the values cross these levels. Nothing stays drawn."""
    values = shading.without_specks(values, levels, step)
    if not (crossed := [level for level in levels if values.min() < level < values.max()]):
        return []
    found = ax.contour(*plane.mesh, values, crossed)
    found.remove()
    return [line for lines in found.allsegs for line in lines if len(line)]


def draw_points(ax: Axes, plane: Plane) -> list[Entry]:
    rim = {"markeredgecolor": "white", "markeredgewidth": 0.4}
    return marks.draw_data(ax, plane.data[:, :2], plane.is_on, size=3.6, rim=rim)


def draw_classes(ax: Axes, plane: Plane, in_grey: bool = False) -> list[Entry]:
    """`in_grey` leaves the colours and the other markers to the fits."""
    is_positive = plane.data[:, 2] > 0
    entries: list[Entry] = []
    for chosen, marker, colour, words in (
        (is_positive, "o", BLACK if in_grey else BLUE, "y > 0"),
        (~is_positive, "o" if in_grey else "^", SILVER if in_grey else ORANGE, "y ≤ 0"),
    ):
        entries += marks.draw_data(
            ax,
            plane.data[chosen, :2],
            plane.is_on[chosen],
            words,
            size=4,
            marker=marker,
            colour=colour,
            rim={"markeredgecolor": BLACK, "markeredgewidth": 0.4},
        )
    return entries


def _shaded_key(subject: Subject, colours: Colormap) -> Entry:
    shade = colours(0.2)
    line = labels.key(color=shading.line_on(shade), linestyle=subject.line, linewidth=0.7)
    return (Patch(color=shade), line), subject.claim


def frame(ax: Axes, plane: Plane) -> None:
    ax.set_xlim(plane.mesh[0].min(), plane.mesh[0].max())
    ax.set_ylim(plane.mesh[1].min(), plane.mesh[1].max())
    ax.set_box_aspect(plane.shape)
    ax.spines[:].set_visible(True)
    labels.name_axes(ax, *plane.names)


def draw_neurons(ax: Axes, network: Network | None, plane: Plane, colour: str) -> list[Entry]:
    if network is None:
        return []
    weights, bias = sections.first_layer(network)
    corner = plane.point.copy()
    corner[plane.columns] = [coordinate.min() for coordinate in plane.mesh]
    sides = np.array([np.ptp(coordinate) for coordinate in plane.mesh])
    # In the unit square, where a segment of length 4 about the foot spans the whole picture.
    normals = weights[:, plane.columns] * sides
    offsets = weights @ corner + bias
    crosses = (offsets + normals.clip(max=0).sum(1) < 0) & (offsets + normals.clip(0).sum(1) > 0)
    if not crosses.any():
        return []
    lengths = np.hypot(*normals[crosses].T)[:, None]
    normals = normals[crosses] / lengths
    feet = -offsets[crosses, None] / lengths * normals
    along = 2 * normals[:, ::-1] * [1, -1]
    ends = np.stack([feet - along, feet + along], axis=1) * sides + corner[plane.columns]
    lines = LineCollection(
        list(ends),
        colors=colour,
        linewidths=0.4,
        alpha=min(0.7, 4 / len(ends) ** 0.6),
        gid="neurons",
    )
    ax.add_collection(lines, autolim=False)
    return [(labels.key(color=BLACK, linewidth=0.4, alpha=0.7), "neurons")]


def surface(
    solution: Any,
    ax: Axes | None = None,
    *,
    inputs: Inputs = (0, 1),
    at: ArrayLike | None = None,
    box: Box | None = None,
    data: Data | None = None,
    cmap: str | Colormap | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """The fit as a surface. Empty flat axes give their place to 3D axes, which are returned.

    `style` goes on to Matplotlib's `plot_surface`, and the other arguments are as for `contours`.
    """
    look = legends.look(label, color, legend)
    colours = shading.shades(look.color, cmap)
    subject, plane, values = _section(solution, inputs, at, box, data, _SURFACE_SAMPLES)
    with drawing(ax, three_d=True) as space:
        space.computed_zorder = False  # or the surface hides the points that lie on it
        with legends.passed_on(style):
            usual = {"cmap": colours, "linewidth": 0, "antialiased": False}
            space.plot_surface(*plane.mesh, values, **(usual | normalize_kwargs(style, Collection)))
        space.plot_wireframe(
            *plane.mesh,
            values,
            rstride=_WIRE_STEP,
            cstride=_WIRE_STEP,
            color="white",
            linewidth=0.3,
            linestyle=subject.line,
        )
        keys = marks.draw_data(space, plane.data, plane.is_on)
        labels.name_axes(space, *plane.names, width=16)
        # The layout does not see the label of a z axis, which would run into the next panel.
        z_label = space.zaxis.label
        if len(space.figure.axes) > 1:
            z_label = space.text2D(
                1, 0.8, "", transform=space.transAxes, ha="right", va="bottom", zorder=4
            )
        labels.write(z_label, plane.target, 16)
        space.set_xlim(plane.mesh[0].min(), plane.mesh[0].max())
        space.set_ylim(plane.mesh[1].min(), plane.mesh[1].max())
        _tick_the_space(space)
        space.set_box_aspect((4, 4 * plane.shape, 3), zoom=0.9)
        own = [_shaded_key(subject, colours)]
        legends.add(space, look, own, keys, detail=subject.detail, drop=1.4)
        return space


def _tick_the_space(space: Any) -> None:
    """Ticks and their labels, fewer and closer in a small panel."""
    inches = page.inches_across(space)
    is_small = inches < _SMALL_SPACE
    space.tick_params(pad=-3 if is_small else -1)
    for axis in (space.xaxis, space.yaxis, space.zaxis):
        axis.set_major_locator(MaxNLocator(3 if is_small else 4, steps=[1, 2, 5, 10]))
        axis.labelpad = 2 if "\n" in axis.label.get_text() else -3
        if is_small:
            axis.labelpad -= 4
        if inches < _TINY_SPACE:
            low, high = axis.get_view_interval()
            shown = [tick for tick in axis.get_majorticklocs() if low <= tick <= high]
            axis.set_ticks(shown[:1] + shown[-1:])
