"""Several fits in one picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import labels, legends, marks, planes, sections, shading, subjects
from varspace.plots.labels import Entry
from varspace.plots.page import drawing
from varspace.plots.planes import Plane
from varspace.plots.sections import Box, Inputs, Sample
from varspace.plots.shading import Levels
from varspace.plots.style import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY
from varspace.plots.subjects import Data, Subject

# Neither black nor a dot, which are the data's. Neighbours differ in lightness.
_COLOURS = (BLUE, ORANGE, RED, SKY, GREEN, PURPLE)
_MARKERS = "s^DvPX*<"
_SAMPLES = 801
_MARK_SPACING = 0.42  # of the panel's diagonal
# In points. Later lines are thinner, so that equal curves all show.
_WIDEST = 1.7
_THINNEST = 0.9
_FEW_LEVELS = 4  # more lines of several fits cannot be followed
# As shares of the panel's sides.
_SAME_LINE = 0.05  # lines of one level that pass this near a number share it
_LEAST_ROOM = 0.06  # around a number


def compare(
    fits: Mapping[Any, Any],
    ax: Axes | None = None,
    *,
    data: Data | None = None,
    inputs: Inputs | None = None,
    at: ArrayLike | None = None,
    box: Box | None = None,
    levels: int | ArrayLike | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """Solutions, networks, PyTorch modules and functions overlaid, from a dict of labels to them.

    data    (X, y) to draw; by default those of the solutions
    inputs  one input for curves along it, or two for level lines; the others are held `at` a point
    box     where to draw: one range (low, high), or one for each input
    levels  those of the level lines, or about how many
    color   one colour, or a list with one for each
    style   goes on to Matplotlib, for every line
    """
    names, shown = _subjects(fits)
    is_each = isinstance(color, list | tuple) and not all(isinstance(c, int | float) for c in color)
    if is_each and len(color) != len(shown):
        raise InputError(f"color lists {len(color)} colours for {len(shown)} fits; give one each")
    look = legends.look(label, None if is_each else color, legend, **style)
    colours = [look.color] * len(shown)
    if is_each:
        colours = [legends.look(None, each, legend).color for each in color]

    for subject in shown:
        subjects.check_one_output(subject)
    sample = subjects.sample_of(shown, data, box)
    shown = [subjects.on(sample, subject) for subject in shown]
    solved = [subject for subject in shown if subject.solution]
    classifies = bool(solved) and all(subject.classifies for subject in solved)
    columns = _columns(sample, inputs, classifies)
    point = sections.anchor(sample, at)
    wanted = shading.as_levels(levels, least=1)
    if wanted is not None and len(columns) == 1:
        raise InputError(option("levels") + " needs two inputs; name them, or leave it out")
    styles = [
        _style(subject, k, len(shown), colours[k], has_markers=len(columns) == 1) | look.style
        for k, subject in enumerate(shown)
    ]

    with drawing(ax) as ax:
        if len(columns) == 1:
            keys = _curves(ax, shown, styles, sample, columns[0], point, box)
        else:
            plane = planes.plane_of(sample, columns, point, box)
            _level_lines(ax, shown, styles, plane, wanted or ((0.0,) if classifies else None))
            keys = (
                planes.draw_classes(ax, plane, True)
                if classifies
                else planes.draw_points(ax, plane)
            )
            planes.frame(ax, plane)
        own = [
            (labels.key(**each), f"{name}, {subject.detail}" if subject.detail else name)
            for name, subject, each in zip(names, shown, styles, strict=True)
        ]
        if "linestyle" not in look.style:
            keys += _proof_keys(solved)
        legends.add(ax, look, own, keys)
        return ax


def _subjects(fits: Any) -> tuple[list[str], list[Subject]]:
    """The labels, and what they name."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError(
            "compare needs a dict of labels to solutions or networks, such as "
            "{'ReLU': first, 'GELU': second}"
        )
    if len(fits) > len(_MARKERS):
        raise InputError(
            f"{len(fits)} curves cannot be told apart; compare at most {len(_MARKERS)} in a panel"
        )
    names = []
    shown = []
    for key, value in fits.items():
        subject = subjects.subject_of(value, repr(key))
        # The dict of solve_depths has bare depths for keys.
        is_depth = isinstance(key, int) and key == getattr(subject.network, "depth", None)
        names.append(f"L = {key}" if is_depth else labels.shortened(key))
        shown.append(subject)
    return names, shown


def _columns(sample: Sample, inputs: Inputs | None, classifies: bool) -> list[int]:
    if inputs is None:
        d = sample.X.shape[1]
        return [0, 1] if d == 2 or (d > 2 and classifies) else [0]
    columns = sections.columns_of(sample, inputs)
    if len(columns) > 2:
        raise InputError(option("inputs") + f" must name one input or two, not {len(columns)}")
    return columns


def _style(
    subject: Subject, index: int, count: int, colour: str | None, has_markers: bool
) -> dict[str, Any]:
    """Level lines have no markers, which in a plane would pass for data."""
    colour = colour or _COLOURS[index % len(_COLOURS)]
    line = {
        "color": colour,
        "linestyle": subject.line,
        "linewidth": _WIDEST + (_THINNEST - _WIDEST) * (index / (count - 1) if count > 1 else 0.6),
        "gid": "fit",
    }
    markers = {
        "marker": _MARKERS[index],
        "markersize": 3.4,
        "markeredgewidth": 0.8,
        "markerfacecolor": colour if subject.is_proven else "white",
    }
    return line | markers if has_markers else line


def _proof_keys(solved: list[Subject]) -> list[Entry]:
    kinds = {subject.claim: subject.line for subject in solved}
    return [
        (labels.key(color=GREY, linestyle=line), words) for words, line in sorted(kinds.items())
    ]


def _curves(
    ax: Axes,
    shown: list[Subject],
    styles: list[dict[str, Any]],
    sample: Sample,
    column: int,
    point: Array,
    box: Box | None,
) -> list[Entry]:
    ranges = sections.ranges_of(sample, [column], box)
    points, is_on = sections.data_within(sample, point, [column], ranges)
    low, high = ranges[0]
    grid = np.union1d(np.linspace(low, high, _SAMPLES), points[:, 0])
    for index, (subject, style) in enumerate(zip(shown, styles, strict=True)):
        values = sections.values_along(subject.function, point, [column], grid)
        staggered = (_MARK_SPACING * (index + 0.5) / len(shown), _MARK_SPACING)
        marks.plot(ax, grid, values, {"markevery": staggered} | style)
    ax.set_xlim(low, high)
    labels.name_axes(ax, sections.input_labels(sample)[column], sections.target_label(sample))
    return marks.draw_data(ax, points, is_on)


def _level_lines(
    ax: Axes, shown: list[Subject], styles: list[dict[str, Any]], plane: Plane, wanted: Levels
) -> None:
    heights = np.array(
        [
            sections.values_along(subject.function, plane.point, plane.columns, *plane.mesh)
            for subject in shown
        ]
    )
    levels, step = _levels(wanted, plane.data[:, 2], heights)
    lines = []
    for values, style in zip(heights, styles, strict=True):
        for level in levels:
            for line in planes.level_lines(ax, plane, values, [level], step):
                ax.plot(*line.T, **style)
                lines.append((level, line))
    _number_the_lines(ax, plane, lines)


def _levels(wanted: Levels, targets: Array, heights: Array) -> tuple[Array, float]:
    """The levels and the step between them. Unless given, they lie among the targets."""
    if isinstance(wanted, tuple):
        usual_step = float(np.ptp(heights)) / _FEW_LEVELS or 1.0
        return np.array(wanted), float(np.diff(wanted).min(initial=usual_step))
    low, high = sections.span(targets if len(targets) and np.ptp(targets) else heights, 0)
    spanning = shading.levels_of(low, high, wanted or _FEW_LEVELS)
    return spanning[(low < spanning) & (spanning < high)], spanning[1] - spanning[0]


def _number_the_lines(ax: Axes, plane: Plane, lines: list[tuple[float, Array]]) -> None:
    """Write each line's level on it, where it is farthest from all else. The longest go first."""
    corner = np.array([coordinate.min() for coordinate in plane.mesh])
    sides = np.array([np.ptp(coordinate) for coordinate in plane.mesh])
    in_square = [(level, (line - corner) / sides) for level, line in lines]
    dots = (plane.data[:, :2] - corner) / sides
    numbers: list[tuple[float, Array]] = []
    for level, line in sorted(in_square, key=lambda entry: -len(entry[1])):
        alike = [place for other, place in numbers if other == level]
        if _distances(line, alike).min() < _SAME_LINE:
            continue
        to_the_frame = np.minimum(line, 1 - line).min(axis=1)
        room = np.minimum(to_the_frame, _distances(line, [place for _, place in numbers]) / 2)
        if room.max() < _LEAST_ROOM:
            continue
        others = [points for other, points in in_square if other != level]
        clearance = np.minimum(room, _distances(line, [dots, *others]))
        place = line[np.where(room < _LEAST_ROOM, -1, clearance).argmax()]
        numbers.append((level, place))
        x, y = corner + place * sides
        ax.text(
            x,
            y,
            ax.xaxis.get_major_formatter().fix_minus(f"{level:zg}"),
            color=BLACK,
            size="small",
            ha="center",
            va="center",
            path_effects=[withStroke(linewidth=3, foreground="white")],
            zorder=4,
            gid="level",
        )


def _distances(line: Array, groups: list[Array]) -> Array:
    """From each point of the line to the nearest point of any group."""
    points = np.vstack([np.empty((0, 2)), *groups])
    return KDTree(points).query(line)[0] if len(points) else np.full(len(line), np.inf)
