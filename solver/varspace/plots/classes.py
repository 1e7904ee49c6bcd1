"""The regions of a plane in which each class is the likeliest."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.plots import labels, legends, marks, planes, sections, shading, subjects
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.planes import Plane
from varspace.plots.sections import Box, Inputs
from varspace.plots.style import BLACK, GREY, pale
from varspace.plots.subjects import Data, Subject

_SAMPLES = 241  # along a side
_MOST_NAMED = 12  # classes in the legend
_RIM = {"markeredgecolor": BLACK, "markeredgewidth": 0.4}


def regions(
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
    """Where each of several outputs is the largest, with the points marked by their class.

    `color` and `style` are for the borders, and the other arguments are as for `contours`.
    """
    look = legends.look(label, color, legend, **style)
    neurons = checks.as_flag(neurons, option("neurons"))
    subject, sample = subjects.with_sample(solution, data, box, usual_inputs=2)
    if subject.outputs == 1:
        raise InputError(
            "this figure needs an output for each class; for a single one, draw "
            + spelled("plots.boundary", "--kind boundary")
        )
    plane, values = planes.values_on_a_plane(subject, sample, inputs, at, box, _SAMPLES)
    border = {"color": look.color or BLACK, "linestyle": subject.line, "linewidth": 0.9}
    border |= look.style
    with drawing(ax) as ax:
        for place in np.unique(values.argmax(axis=-1)):
            lead = values[..., place] - np.delete(values, place, axis=-1).max(axis=-1)
            for line in _fill(ax, plane, lead, pale(marks.of_an_output(place)["color"])):
                shown = _towards_later_classes(line, place, subject, plane)
                marks.plot(ax, shown[:, 0], shown[:, 1], {"gid": "border"} | border)
        keys = _draw_points(ax, plane, subject.output_names)
        if neurons:
            keys += planes.draw_neurons(ax, subject.network, plane, GREY)
        planes.frame(ax, plane)
        legends.add(ax, look, [(labels.key(**border), subject.claim)], keys, detail=subject.detail)
        return ax


def _fill(ax: Axes, plane: Plane, lead: Array, colour: str) -> list[Array]:
    """Colour the region where a class leads, and return the lines around it."""
    step = min(1.0, float(np.abs(lead).max())) or 1.0
    if (signs := shading.without_specks(lead, [0.0], step)).max() > 0:
        ax.contourf(*plane.mesh, signs, [0, signs.max()], colors=[colour], gid="region")
    return planes.level_lines(ax, plane, lead, [0.0], step)


def _towards_later_classes(line: Array, place: int, subject: Subject, plane: Plane) -> Array:
    """With gaps where the neighbour draws the border. Drawn twice, dashes would look solid."""
    values = sections.values_along(subject.function, plane.point, plane.columns, *line.T)
    values[:, place] = -np.inf
    return np.where(values.argmax(axis=1)[:, None] > place, line, np.nan)


def _draw_points(ax: Axes, plane: Plane, names: tuple[str, ...]) -> list[Entry]:
    """A row's class is its largest target."""
    classes = plane.data[:, 2:].argmax(axis=1)
    keys: list[Entry] = []
    for place, name in enumerate(names):
        marked = marks.of_an_output(place)
        chosen = classes == place
        marks.draw_data(
            ax,
            plane.data[chosen, :2],
            plane.is_on[chosen],
            size=4,
            marker=marked["marker"],
            colour=marked["color"],
            rim=_RIM,
        )
        keys.append((labels.key(linestyle="", **marked, **_RIM), labels.literal(name)))
    if len(keys) > _MOST_NAMED:
        keys[_MOST_NAMED:] = [(None, f"and {len(keys) - _MOST_NAMED:,} more")]
    if not plane.is_on.all():
        hollow = labels.key(linestyle="", marker="o", color=GREY, markerfacecolor="none")
        keys.append((hollow, "data off the slice"))
    return keys
