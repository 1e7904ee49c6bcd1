"""Ticks whose labels never touch, however small the axes turn out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

_MOST_BINS = 6
_MOST_COUNTS = 12  # more than these get round ticks, in place of one each
_PLAIN_RANGE = 3e3  # a logarithmic axis that spans more has enough powers of 10 to tick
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
    sizes = np.array([_DIGIT_WIDTH * len(t) + _GAP if is_across else _LINE_HEIGHT for t in texts])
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
        kept: list[float] = []
        for value in self._names:
            tried = sorted([*kept, value])
            if _are_apart(self.axis, tried, [self._names[v] for v in tried]):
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
    """Ticks at these whole numbers, thinned if they would crowd."""
    values = sorted(set(counts))
    name(axis, {value: f"{value:.0f}" for value in values})
    if len(values) > _MOST_COUNTS and axis.get_scale() == "linear":
        axis.set_major_locator(Round(integer=True))


def plainly(axis: Any) -> None:
    """Ticks such as 0.2 and 50 on a logarithmic axis of few decades."""
    low, high = axis.get_view_interval()
    if high >= _PLAIN_RANGE * low:
        return
    steps = []  # in each decade; where ticks would crowd, the later ones give way
    if high > 20 * low:
        steps = [1, 2, 5]
    elif high > 4 * low:
        steps = [1, 2, 5, 3, 7]
    values = [v for step in steps for v in LogLocator(subs=[step]).tick_values(low, high)]
    name(axis, {v: f"{v:g}" for v in values if low <= v <= high})
    if not steps:
        axis.set_major_locator(Round())


def count_logarithmically(ax: Axes, from_zero: bool) -> None:
    """A y axis for counts, ticked at powers of 2."""
    if from_zero:
        ax.set_yscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        ax.set_yscale("log", base=2)
    top = math.ceil(math.log2(max(2.0, ax.dataLim.ymax / 1.2)))
    values = [2**k for k in range(top + 1)]
    if top <= 3:
        values += [3, 6, 5, 7]
    if from_zero:
        values.append(0)
    name(ax.yaxis, {value: f"{value:g}" for value in values})
