"""Filled contours without specks, on a scale that the panels of a grid share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, to_rgb
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from varspace.common.checks import Array
from varspace.plots import labels, page, sections

# Lightness rises throughout, and the darkest part is cut so that black marks show on it.
_SHADES = ListedColormap(colormaps["viridis"](np.linspace(0.3, 1, 180)))
_TINTS = (0.25, 0.8)  # of white in a colour's shades, on which black and white must both show
_LEVELS = 14
_MOST_TICKS = 7
_SHORT_NAME = 4  # characters that fit above a bar
_LEAST_SHARE = 1 / 3  # of a shared scale; a panel with less would show next to nothing
# Both are shares of the step between levels.
_LEVEL_WIDTH = 1e-4  # values this close to a level lie on it
_SPECK_HEIGHT = 0.25  # an island that rises further is a feature, however small it is
_SPECK_CELLS = 3  # an island that holds no square of this many samples a side is a speck


def shades(colour: str | None) -> Colormap:
    if colour is None:
        return _SHADES
    dark = np.array(to_rgb(colour))
    return LinearSegmentedColormap.from_list("shades", dark + np.outer(_TINTS, 1 - dark))


def without_specks(values: Array, levels: Iterable[float], step: float) -> Array:
    """The values, moved slightly so that they cross each level cleanly.

    A kinked network is flat on whole regions, and has ridges. Where one lies at a level, rounding
    and sampling would break the contour into specks.
    """
    values = values.copy()
    hair = _LEVEL_WIDTH * step
    top = values.max()
    square = np.ones((_SPECK_CELLS, _SPECK_CELLS), bool)
    for level in levels:
        # A plateau goes with the values below it, unless there are none.
        side = 1 if values.min() > level - hair and top > level + hair else -1
        values[np.abs(values - level) < hair] = level + side * hair
        for sign in (1, -1):
            height = sign * (values - level)
            islands, _ = ndimage.label(height > 0)
            solid = ndimage.binary_erosion(height > 0, square) | (height > _SPECK_HEIGHT * step)
            values[(height > 0) & ~np.isin(islands, islands[solid])] = level - sign * hair
    return values


def levels_of(low: float, high: float, count: int = _LEVELS) -> Array:
    """Round values that span [low, high], with none added for a mere rounding error."""
    hair = _LEVEL_WIDTH * (high - low) / count / 2
    return np.array(
        MaxNLocator(count, steps=[1, 2, 2.5, 5, 10]).tick_values(low + hair, high - hair)
    )


@dataclass(eq=False)
class _Shaded:
    ax: Axes
    mesh: tuple[Array, Array]
    values: Array
    line: Any
    levels: Array | None = None
    artists: list[Any] = field(default_factory=list)
    bar: Axes | None = None


@dataclass(eq=False)
class _Scale:
    name: str
    colour: str | None
    members: list[_Shaded]

    def takes(self, new: _Shaded) -> bool:
        spans = np.array([_span(member) for member in (*self.members, new)])
        return bool(np.ptp(spans, axis=1).min() >= _LEAST_SHARE * np.ptp(spans))


def _span(shaded: _Shaded) -> tuple[float, float]:
    low, high = sections.span(shaded.values, 0)
    is_flat = high - low < _LEVEL_WIDTH**2 * max(-low, high)
    return sections.span(np.array([low]), 0) if is_flat else (low, high)


def shade(
    ax: Axes, mesh: tuple[Array, Array], values: Array, name: str, line: Any, colour: str | None
) -> None:
    """Fill the axes. Panels of one quantity with similar ranges get the same levels."""
    new = _Shaded(ax, mesh, values, line)
    scales = vars(ax.figure).setdefault("varspace_scales", []) if page.panel_of(ax) else []
    for scale in scales:
        scale.members = [m for m in scale.members if m.artists[0].axes]  # unless it was cleared
    fitting = (s for s in scales if (s.name, s.colour) == (name, colour) and s.takes(new))
    scale = next(fitting, None)
    if scale is None:
        scale = _Scale(name, colour, [])
        scales.append(scale)
    scale.members.append(new)
    spans = np.array(list(map(_span, scale.members)))
    levels = levels_of(spans.min(), spans.max())
    places = {_place(member.ax) for member in scale.members}
    for member in scale.members:
        if member.bar is not None:
            member.bar.remove()
        if not np.array_equal(member.levels, levels):
            _fill(member, levels, shades(colour))
        row, column = _place(member.ax)
        member.bar = None if (row, column + 1) in places else _bar(member, name)


def _place(ax: Axes) -> tuple[int, int]:
    spec = ax.get_subplotspec()
    return (0, 0) if spec is None else (spec.rowspan.start, spec.colspan.start)


def _fill(shaded: _Shaded, levels: Array, colours: Colormap) -> None:
    for artist in shaded.artists:
        artist.remove()
    values = without_specks(shaded.values, levels[1:-1], levels[1] - levels[0])
    values = values.clip(levels[0], levels[-1])
    ax = shaded.ax
    shaded.levels = levels
    shaded.artists = [ax.contourf(*shaded.mesh, values, levels, cmap=colours, gid="shades")]
    if crossed := [level for level in levels if values.min() < level < values.max()]:
        lines = ax.contour(
            *shaded.mesh,
            values,
            crossed,
            colors="white",
            linewidths=0.5,
            linestyles=[shaded.line],
            zorder=1.5,
            gid="levels",
        )
        shaded.artists.append(lines)


def _bar(shaded: _Shaded, name: str) -> Axes:
    """Inside the panel's own place, so that it is as tall as the picture."""
    bar = shaded.ax.inset_axes((1.04, 0, 0.05, 1), gid="colour bar")
    levels = shaded.artists[0].levels
    stride = math.ceil(len(levels) / _MOST_TICKS)
    ticked = levels[np.round(levels / (levels[1] - levels[0])) % stride == 0]
    shaded.ax.figure.colorbar(shaded.artists[0], cax=bar, ticks=ticked)
    has_factor = not 1e-2 < np.abs(ticked).max() < 1e4 or np.ptp(levels) < 1e-2 * abs(levels[0])
    is_above = len(name) <= _SHORT_NAME and not has_factor  # which would stand there too
    labels.write(bar.title if is_above else bar.yaxis.label, name, labels.letters_along(shaded.ax))
    return bar
