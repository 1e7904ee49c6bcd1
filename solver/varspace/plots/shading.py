"""Filled contours without specks, on a scale that the panels of a grid share."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, to_rgb
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import labels, legends, page, sections
from varspace.plots.style import GREY

Levels = int | tuple[float, ...] | None  # about how many, the levels themselves, or as usual

# Lightness rises throughout, and the darkest part is cut so that black marks show on it.
_SHADES = ListedColormap(colormaps["viridis"](np.linspace(0.3, 1, 180)))
_TINTS = (0.25, 0.8)  # of white in a colour's shades, on which black and white must both show
_LEVELS = 14
_MOST_LEVELS = 256  # a colour map has no more colours
_MOST_TICKS = 7
_LUMA = np.array([0.299, 0.587, 0.114])  # how light red, green and blue look
_LIGHT = 0.85  # white does not show on anything lighter
_SHORT_NAME = 4  # characters that fit above a bar
_LEAST_SHARE = 1 / 3  # of a shared scale; a panel with less would show next to nothing
# Both are shares of the step between levels.
_LEVEL_WIDTH = 1e-4  # values this close to a level lie on it
_SPECK_HEIGHT = 0.25  # an island that rises further is a feature, however small it is
_SPECK_CELLS = 3  # an island that holds no square of this many samples a side is a speck


def shades(colour: str | None, cmap: str | Colormap | None = None) -> Colormap:
    """The colour map that the options `color` and `cmap` ask for."""
    if cmap is not None:
        if not isinstance(cmap, Colormap) and not (isinstance(cmap, str) and cmap in colormaps):
            raise InputError(
                option("cmap") + f" must be a Matplotlib colour map, such as 'RdBu', not {cmap!r}"
            )
        return colormaps.get_cmap(cmap)
    if colour is None:
        return _SHADES
    dark = np.array(to_rgb(colour))
    return LinearSegmentedColormap.from_list("shades", dark + np.outer(_TINTS, 1 - dark))


def line_on(shade: Any) -> str:
    """The colour of a line that shows on this one."""
    return GREY if _LUMA @ to_rgb(shade) > _LIGHT else "white"


def as_levels(levels: Any, least: int) -> Levels:
    """The option `levels`, of which a figure needs at least so many."""
    if levels is None:
        return None
    if np.ndim(levels) == 0:
        return checks.as_count(levels, option("levels") + ", unless a list,", 2, _MOST_LEVELS)
    values = checks.finite_array(levels, option("levels"))
    if values.ndim > 1 or not least <= len(values) <= _MOST_LEVELS or (np.diff(values) <= 0).any():
        raise InputError(
            option("levels") + f" must be a count, or {least} to {_MOST_LEVELS} rising numbers, "
            f"not {levels!r}"
        )
    return tuple(values.tolist())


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
class Shaded:
    """A function on one axes, and the dots that take the colours of their targets."""

    ax: Axes
    mesh: tuple[Array, Array]
    values: Array
    line: Any
    dots: PathCollection
    targets: Array
    artists: list[Any] = field(default_factory=list)
    bar: Axes | None = None


@dataclass(eq=False)
class Scale:
    """How a quantity is shaded, and the panels that share this."""

    name: str
    colours: Colormap
    levels: Levels
    style: dict[str, Any]  # for `contourf`
    members: list[Shaded] = field(default_factory=list)

    def is_like(self, other: "Scale") -> bool:
        same_style = self.style.keys() == other.style.keys() and all(
            np.array_equal(value, other.style[name]) for name, value in self.style.items()
        )
        own = (self.name, self.colours, self.levels)
        return same_style and own == (other.name, other.colours, other.levels)

    def takes(self, new: Shaded) -> bool:
        if isinstance(self.levels, tuple):
            return True
        spans = np.array([_span(member) for member in (*self.members, new)])
        return bool(np.ptp(spans, axis=1).min() >= _LEAST_SHARE * np.ptp(spans))

    def shared_levels(self) -> Array:
        if isinstance(self.levels, tuple):
            return np.array(self.levels)
        spans = np.array(list(map(_span, self.members)))
        return levels_of(spans.min(), spans.max(), self.levels or _LEVELS)

    def open_ends(self, levels: Array) -> str:
        """Matplotlib's word for the ends of the levels that a value or a target passes."""
        shown = np.concatenate([np.append(each.values, each.targets) for each in self.members])
        hair = _LEVEL_WIDTH * np.diff(levels).min()
        is_above = shown.max() > levels[-1] + hair
        if shown.min() < levels[0] - hair:
            return "both" if is_above else "min"
        return "max" if is_above else "neither"


def _span(shaded: Shaded) -> tuple[float, float]:
    low, high = sections.span(shaded.values, 0)
    is_flat = high - low < _LEVEL_WIDTH**2 * max(-low, high)
    return sections.span(np.array([low]), 0) if is_flat else (low, high)


def shade(new: Shaded, wanted: Scale) -> None:
    """Fill the axes. Panels of one quantity with similar ranges get the same levels."""
    scale = _joined(new, wanted)
    levels = scale.shared_levels()
    ends = scale.style.get("extend") or scale.open_ends(levels)
    places = {_place(member.ax) for member in scale.members}
    for member in scale.members:
        if member.bar is not None:
            member.bar.remove()
        filled = member.artists[0] if member.artists else None
        if filled is None or filled.extend != ends or not np.array_equal(filled.levels, levels):
            _fill(member, scale, levels, ends)
        row, column = _place(member.ax)
        member.bar = None if (row, column + 1) in places else _bar(member, scale)


def _joined(new: Shaded, wanted: Scale) -> Scale:
    """The scale that the panel has joined: one of its grid if any fits, or else a new one."""
    is_in_grid = page.panel_of(new.ax) is not None
    scales = vars(new.ax.figure).setdefault("varspace_scales", []) if is_in_grid else []
    for scale in scales:
        # Less those whose axes were cleared, or whose keywords were refused.
        scale.members = [each for each in scale.members if each.artists and each.artists[0].axes]
    scale = next((each for each in scales if each.is_like(wanted) and each.takes(new)), wanted)
    if scale is wanted:
        scales.append(scale)
    scale.members.append(new)
    return scale


def _place(ax: Axes) -> tuple[int, int]:
    spec = ax.get_subplotspec()
    return (0, 0) if spec is None else (spec.rowspan.start, spec.colspan.start)


def _fill(shaded: Shaded, scale: Scale, levels: Array, ends: str) -> None:
    for artist in shaded.artists:
        artist.remove()
    is_open_below = ends in ("min", "both")
    is_open_above = ends in ("max", "both")
    borders = levels[(0 if is_open_below else 1) : (None if is_open_above else -1)]
    values = without_specks(shaded.values, borders, np.diff(levels).min())
    values = values.clip(
        -np.inf if is_open_below else levels[0], np.inf if is_open_above else levels[-1]
    )

    usual: dict[str, Any] = {"extend": ends, "gid": "shades"}
    if "colors" not in scale.style:
        usual["cmap"] = scale.colours
    # `contourf` only warns of a keyword that it does not know.
    with legends.passed_on(scale.style), warnings.catch_warnings():
        warnings.filterwarnings("error", "The following kwargs were not used")
        filled: Any = shaded.ax.contourf(*shaded.mesh, values, levels, **(usual | scale.style))
    shaded.artists = [filled]

    bands = filled.to_rgba(filled.cvalues)  # their colours, from the lowest up
    shaded.dots.set_facecolor(bands[np.searchsorted(borders, shaded.targets)])
    is_crossed = (values.min() < borders) & (borders < values.max())
    if is_crossed.any():
        lines = shaded.ax.contour(
            *shaded.mesh,
            values,
            borders[is_crossed],
            colors=list(map(line_on, ((bands[:-1] + bands[1:]) / 2)[is_crossed])),
            linewidths=0.5,
            linestyles=[shaded.line],
            zorder=1.5,
            gid="levels",
        )
        shaded.artists.append(lines)


def _bar(shaded: Shaded, scale: Scale) -> Axes:
    """Inside the panel's own place, so that it is as tall as the picture."""
    bar = shaded.ax.inset_axes((1.04, 0, 0.05, 1), gid="colour bar")
    levels = shaded.artists[0].levels
    stride = math.ceil(len(levels) / _MOST_TICKS)
    nearest_zero = np.abs(levels).argmin()
    ticked = levels[nearest_zero % stride :: stride]
    shaded.ax.figure.colorbar(shaded.artists[0], cax=bar, ticks=ticked)
    has_factor = not 1e-2 < np.abs(ticked).max() < 1e4 or np.ptp(levels) < 1e-2 * abs(levels[0])
    # A factor would stand above the bar too.
    is_above = labels.width_of(scale.name) <= _SHORT_NAME and not has_factor
    place = bar.title if is_above else bar.yaxis.label
    labels.write(place, scale.name, labels.letters_along(shaded.ax))
    return bar
