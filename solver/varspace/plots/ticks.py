"""Ticks whose labels never touch, however small the axes turn out."""

import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

_MOST_BINS = 6
_MOST_COUNTS = 12  # more than these get round ticks, in place of one each
_PLAIN_RANGE = 3e3  # a logarithmic axis that spans more has enough powers of 10 to tick
# The ticks in each decade of a logarithmic axis whose ends have at least this ratio.
_STEPS = (
    (_PLAIN_RANGE, (1,)),
    (20, (1, 5, 2)),
    (4, (1, 5, 2, 3, 7)),
    (1, (1, 5, 2, 3, 4, 8, 6, 1.5, 2.5, 1.2)),
)
_SPARE_DECADES = 3
_HAIR = 1e-9  # relative; a value this far above a tick is on it, but for rounding
_MARKUP = re.compile(r"[$^{}]")
# In units of the font's size.
_DIGIT_WIDTH = 0.62
_GAP = 0.7
_LINE_HEIGHT = 1.35


def _are_apart(axis: Any, values: Sequence[float], texts: Sequence[str]) -> bool:
    """Whether these labels, in order along the axis, leave room between them."""
    scale = axis.get_transform()
    ends = scale.transform(np.array(axis.get_view_interval()))
    shares = (scale.transform(np.array(values, float)) - ends[0]) / (ends[1] - ends[0])
    is_across = axis.axis_name == "x"
    box = axis.axes.bbox
    points = shares * (box.width if is_across else box.height) * 72 / axis.figure.dpi
    lengths = np.array([len(_MARKUP.sub("", text)) for text in texts])
    sizes = _DIGIT_WIDTH * lengths + _GAP if is_across else np.full(len(texts), _LINE_HEIGHT)
    needed = (sizes[1:] + sizes[:-1]) / 2 * axis.get_major_ticks(1)[0].label1.get_size()
    return bool((np.abs(np.diff(points)) >= needed).all())


class Round(MaxNLocator):
    """As many round values as there is room for."""

    def __init__(self, integer: bool = False) -> None:
        super().__init__(_MOST_BINS, steps=[1, 2, 2.5, 5, 10], integer=integer)

    def __call__(self) -> Any:
        axis: Any = self.axis
        for bins in range(_MOST_BINS, 0, -1):
            self.set_params(nbins=bins)
            values = super().__call__()
            if _are_apart(axis, values, axis.get_major_formatter().format_ticks(values)):
                break
        return values


class Chosen(Locator):
    """Of these values, each whose label has room beside those before it."""

    def __init__(self, names: Mapping[float, str]) -> None:
        self._names = dict(names)

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        kept: list[float] = []
        for value in (value for value in self._names if low <= value <= high):
            tried = sorted([*kept, value])
            if _are_apart(axis, tried, [self._names[v] for v in tried]):
                kept = tried
        return kept


def space_evenly(ax: Axes) -> None:
    if ax.name != "3d":
        ax.xaxis.set_major_locator(Round())
        ax.yaxis.set_major_locator(Round())


def name(axis: Any, names: Mapping[Any, str]) -> None:
    """Ticks at the keys. Where they would crowd, the later ones give way."""
    axis.set_major_locator(Chosen(names))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: names.get(value, f"{value:g}")))


def at_counts(axis: Any, counts: Iterable[int]) -> None:
    """Ticks at these whole numbers, thinned if they would crowd. The largest always has one."""
    values = sorted(set(counts), reverse=True)
    name(axis, {value: f"{value:.0f}" for value in values})
    if len(values) > _MOST_COUNTS and axis.get_scale() == "linear":
        axis.set_major_locator(Round(integer=True))


def logarithmically(axis: Any) -> None:
    """Round ticks on a logarithmic axis, which grows to the first at or above its largest value."""
    low, high = axis.get_data_interval()
    low = max(low, axis.get_minpos())
    if not 0 < low <= high < math.inf:
        return
    is_wide = high >= _PLAIN_RANGE * low
    values = _round_values(low, high)
    top = min(value for value in values if value >= high * (1 - _HAIR))
    _reach(axis, top)
    name(
        axis, {v: f"$10^{{{math.log10(v):.0f}}}$" if is_wide else f"{v:g}" for v in (top, *values)}
    )


def _round_values(low: float, high: float) -> list[float]:
    """The roundest come first, and equally round ones from the top down.

    They go on beyond the range, for a user who widens the axis.
    """
    first = max(math.floor(math.log10(low)) - _SPARE_DECADES, sys.float_info.min_10_exp)
    last = min(math.ceil(math.log10(high)) + _SPARE_DECADES, sys.float_info.max_10_exp - 1)
    steps = next(steps for ratio, steps in _STEPS if high >= ratio * low)
    return [float(f"{step}e{power}") for step in steps for power in range(last, first - 1, -1)]


def _reach(axis: Any, value: float) -> None:
    """Make room for the value as for data, so that limits set by the user stay."""
    axis.set_data_interval(axis.get_data_interval()[0], value)
    axis.axes.autoscale_view()


def count_logarithmically(ax: Axes, from_zero: bool) -> None:
    """A y axis for counts, ticked at powers of 2 up to one at or above the largest."""
    if from_zero:
        ax.set_yscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        ax.set_yscale("log", base=2)
    top = math.ceil(math.log2(max(2.0, ax.dataLim.ymax * (1 - _HAIR))))
    _reach(ax.yaxis, 2**top)
    values = [2**k for k in range(top, -1, -1)]
    if top <= 3:
        values += [3, 6, 5, 7]
    if from_zero:
        values.append(0)
    name(ax.yaxis, {value: f"{value:.0f}" for value in values})
