"""The range of the minimisers: as a band along one input, and by its width over two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from varspace.band.minimisers import Minimisers, across, has_exact_band, minimisers
from varspace.common.checks import Array
from varspace.common.errors import InputError, NumericalError
from varspace.common.messages import option
from varspace.plots import labels, legends, marks, planes, sections, shading
from varspace.plots.labels import Entry
from varspace.plots.legends import Look
from varspace.plots.page import drawing
from varspace.plots.sections import Box, Sample
from varspace.plots.style import BLACK, BLUE, GREY, pale
from varspace.plots.subjects import Subject
from varspace.results.solution import Solution

# Each sample costs two linear programmes.
_LINE_SAMPLES = 61
_PLANE_SAMPLES = 41  # along a side
_QUICK_ROWS = 100  # up to here an exact band costs little, so it is drawn unasked
_WIDTH_LEVELS = 8
_FIT_LEVELS = 6


def _solution_of(subject: Subject) -> Solution:
    if subject.solution is None:
        raise InputError(option("band") + " needs a Solution; pass one, or leave it out")
    return subject.solution


def _ends(subject: Subject, spread: Minimisers) -> Array:
    """The rows low and high, of the output that is drawn."""
    ends = np.array([spread.low, spread.high])
    return ends if subject.output is None else ends[..., subject.output]


def _words(subject: Subject, spread: Minimisers) -> str:
    """Whose range it is."""
    if spread.exact:
        return "minimisers agree" if spread.unique else "all minimisers"
    found = "minimisers found" if subject.is_proven else "best fits found"
    agree = np.ptp(_ends(subject, spread), axis=0).max() <= spread.tolerance
    return f"{found} agree; others may not" if agree else f"{found}; may be too narrow"


def along_a_line(
    subject: Subject, wanted: bool | None, ends: Array, is_boxed: bool
) -> Minimisers | None:
    """For a picture between these `ends`. None if no band is to be drawn."""
    solution = subject.solution
    if wanted:
        solution = _solution_of(subject)
        if not has_exact_band(solution):
            return minimisers(solution, across(solution, ends[0], ends[1]))
        return _exact_between(solution, ends if is_boxed else None)
    if wanted is False or solution is None:
        return None
    if len(solution.y) > _QUICK_ROWS or not has_exact_band(solution):
        return None
    try:
        spread = _exact_between(solution, ends if is_boxed else None)
    except (InputError, NumericalError):  # the box is too wide for ramps, or rows nearly tie
        return None
    return None if spread.unique else spread


def _exact_between(solution: Solution, ends: Array | None) -> Minimisers:
    """At the corners of their outline, and at even steps where the picture goes beyond those."""
    spread = minimisers(solution)
    if ends is None:
        return spread
    corners = spread.points
    steps = np.linspace(ends[0], ends[1], _LINE_SAMPLES)
    is_beyond = (steps <= corners.min()) | (steps >= corners.max())
    is_inside = (ends[0] <= corners) & (corners <= ends[1])
    points = np.unique(np.concatenate([ends, steps[is_beyond], corners[is_inside]]))
    return minimisers(solution, points)


def draw_along_a_line(
    ax: Axes, subject: Subject, spread: Minimisers, values: Array, colour: str | None
) -> Entry:
    """An unbounded end is cut at the edge of the picture."""
    ends = _ends(subject, spread)
    floor, ceiling = sections.span(np.append(values, ends[np.isfinite(ends)]), 0.15)
    area = ax.fill_between(
        spread.points,
        *np.clip(ends, floor, ceiling),
        color=pale(colour),
        linewidth=0,
        zorder=0.5,
        gid="band",
    )
    return area, _words(subject, spread)


def over_a_plane(
    subject: Subject,
    sample: Sample,
    ax: Axes | None,
    look: Look,
    *,
    box: Box | None,
    levels: int | ArrayLike | None = None,
    cmap: str | Colormap | None = None,
    **style: Any,
) -> Axes:
    """For two inputs: the width high − low as filled contours, under the fit's own level lines.

    It is white where the minimisers agree. An infinite width passes the last level.
    """
    solution = _solution_of(subject)
    wanted = shading.as_levels(levels, least=2)
    colours = _shades(look.color, cmap)
    fine, values = planes.values_on_a_plane(
        subject, sample, (0, 1), None, box, planes.CONTOUR_SAMPLES
    )
    coarse = planes.plane_of(sample, [0, 1], fine.point, box, _PLANE_SAMPLES)
    spread = minimisers(solution, np.column_stack([each.ravel() for each in coarse.mesh]))
    low, high = _ends(subject, spread)
    widths = (high - low).reshape(coarse.mesh[0].shape)

    with drawing(ax) as ax:
        patch = None
        if widths.max() > spread.tolerance:
            steps = _levels(widths, spread.tolerance, wanted)
            _shade(ax, coarse, widths, shading.Scale("highest − lowest", colours, steps, style))
            patch = Patch(color=colours(0.5))
        line = _draw_fit(ax, subject, fine, values)
        keys: list[Entry] = [(patch, _words(subject, spread))]
        if subject.classifies:
            keys += planes.draw_classes(ax, fine, in_grey=True)
        else:
            keys += marks.draw_data(ax, fine.data[:, :2], fine.is_on)
        planes.frame(ax, fine)
        legends.add(ax, look, [(line, subject.claim)], keys, detail=subject.detail)
        return ax


def _shades(colour: str | None, cmap: str | Colormap | None) -> Colormap:
    """Wider is darker, and a closed band is white."""
    shades = shading.shades(colour or BLUE, cmap)
    return (shades.reversed() if cmap is None else shades).with_extremes(under="white")


def _levels(widths: Array, closed: float, wanted: shading.Levels) -> tuple[float, ...]:
    """Round ones, which begin where the band opens."""
    if isinstance(wanted, tuple):
        return wanted
    widest = widths[np.isfinite(widths)].max(initial=0.0)
    rounded = shading.levels_of(0.0, widest if widest > closed else 1.0, wanted or _WIDTH_LEVELS)
    return (closed, *rounded[rounded > closed].tolist())


def _shade(ax: Axes, plane: planes.Plane, widths: Array, scale: shading.Scale) -> None:
    assert isinstance(scale.levels, tuple)
    beyond = 2 * scale.levels[-1] - scale.levels[0]
    no_dots = ax.scatter([], [])  # the targets are not on this scale
    shaded = shading.Shaded(ax, plane.mesh, widths.clip(max=beyond), "-", no_dots, np.zeros(0))
    shading.shade(shaded, scale)
    for lines in shaded.artists[1:]:  # they would pass for those of the fit
        lines.set_visible(False)


def _draw_fit(ax: Axes, subject: Subject, plane: planes.Plane, values: Array) -> Any:
    """Its level lines, or a classifier's boundary. Returns their key."""
    line = {"color": GREY, "linestyle": subject.line, "linewidth": 0.5}
    levels = shading.levels_of(*sections.span(values, 0), _FIT_LEVELS)
    step = float(levels[1] - levels[0])
    if subject.classifies:
        line |= {"color": BLACK, "linewidth": 1.0}
        levels = np.zeros(1)
    for points in planes.level_lines(ax, plane, values, levels, step):
        marks.plot(ax, points[:, 0], points[:, 1], {"gid": "fit"} | line)
    return labels.key(**line)
