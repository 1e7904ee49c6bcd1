"""Text on figures: names that stay text, legends that cover no data, and whole-number ticks."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from varspace.plots.style import PaperFigure
from varspace.results.solution import Solution

Entry = tuple[Any, str]  # a legend's handle and its words

_LEAST_INCHES = 2.2  # of height, above the legend
_LINE = 32  # characters that fit along the shorter side of a column's axes
_MOST_TICKS = 8  # whose labels fit across a column
_PLAIN_RANGE = 3e3  # a logarithmic axis that spans more has enough powers of 10 to tick


def input_names(solution: Solution) -> tuple[str, ...]:
    return solution.x_names or default_names(solution.X.shape[1])


def default_names(d: int) -> tuple[str, ...]:
    return ("x",) if d == 1 else tuple(f"x{k + 1}" for k in range(d))


def target_name(solution: Solution) -> str:
    return solution.y_name or "y"


def write(text: Text, words: str, width: int = _LINE) -> None:
    """Show a user's words as they are: never as TeX, and with no blank for a missing glyph."""
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    families, shown = list(text.get_fontfamily()), []
    for character in " ".join(words.split()):
        if not character.isprintable():
            character = ascii(character)[1:-1]
        elif not font.get_char_index(ord(character)):
            if family := _family_with(character):
                families += [family] * (family not in families)
            else:
                character = ascii(character)[1:-1]
        shown.append(character)
    lines = textwrap.wrap("".join(shown), width, max_lines=2, placeholder="…")
    text.set(text="\n".join(lines), parse_math=False, usetex=False, fontfamily=families)


@cache
def _family_with(character: str) -> str | None:
    """An installed text font that has the character."""
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        # Last Resort claims every character, and draws a box for each.
        if (entry.style, entry.weight) != ("normal", 400) or entry.name.startswith("Last Resort"):
            continue
        try:
            if font_manager.get_font(entry.fname).get_char_index(ord(character)):
                return entry.name
        except (OSError, RuntimeError):
            continue
    return None


def name_axes(ax: Any, *names: str, width: int = _LINE) -> None:
    for axis, name in zip("xyz", names, strict=False):
        write(getattr(ax, f"{axis}axis").label, name, width)


def name_ticks(axis: Any, names: Sequence[str], width: int = 10) -> None:
    """Words at the ticks that have been set."""
    texts = [tick.label1 for tick in axis.get_major_ticks(len(axis.get_majorticklocs()))]
    for text, name in zip(texts, names, strict=False):
        write(text, name, width)
    axis.set_ticklabels([text.get_text() for text in texts])


def key(**style: Any) -> Line2D:
    """A legend handle for a style."""
    return Line2D([], [], **style)


def legend(ax: Axes, entries: Sequence[Entry], drop: float = 3.8) -> None:
    """A legend `drop` lines below the axes, in as many columns as fit. Titles stay free."""
    if not entries:
        return
    figure: Any = ax.figure
    lines = drop + 1.2 * ax.get_xlabel().count("\n")
    points = lines * float(ax.xaxis.label.get_fontsize())
    below = offset_copy(ax.transAxes, figure, y=-points, units="points")
    room = 1.08 * ax.get_position(original=True).width * figure.bbox.width
    for columns in range(min(len(entries), 6), 0, -1):
        box = ax.legend(
            [handle for handle, _ in entries], ["?"] * len(entries), ncols=columns,
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, frameon=False,
            borderaxespad=0, borderpad=0, columnspacing=1.0, handlelength=1.9, handletextpad=0.4,
            labelspacing=0.3,
        )  # fmt: skip
        for text, (_, words) in zip(box.get_texts(), entries, strict=True):
            write(text, words)
        if box.get_window_extent().width <= room:
            break
    if isinstance(figure, PaperFigure) and figure.grows:
        needed = _LEAST_INCHES + box.get_window_extent().height / figure.dpi
        figure.set_figheight(max(figure.get_figheight(), round(needed, 1)))


def tick_counts(axis: Any, counts: Iterable[int]) -> None:
    """Ticks at these whole numbers, thinned if they would crowd."""
    values = sorted(set(counts))
    if len(values) <= _MOST_TICKS:
        axis.set_major_locator(FixedLocator(values))
    elif axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        axis.set_major_locator(FixedLocator(_spread(values)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0f}"))


def tick_plainly(axis: Any) -> None:
    """Ticks such as 0.2 and 50 on a logarithmic axis of few decades."""
    low, high = axis.get_view_interval()
    if high < _PLAIN_RANGE * low:
        steps = (1, 2, 5) if high > 20 * low else (1, 2, 3, 5, 7) if high > 4 * low else None
        axis.set_major_locator(LogLocator(subs=steps) if steps else MaxNLocator(5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def count_logarithmically(ax: Axes, from_zero: bool) -> None:
    """A y axis for counts, ticked at powers of 2."""
    if from_zero:
        ax.set_yscale("symlog", base=2, linthresh=1, linscale=0.5)
    else:
        ax.set_yscale("log", base=2)
    top = math.ceil(math.log2(max(2.0, ax.dataLim.ymax / 1.2)))
    ticks = list(range(1, 9)) if top <= 3 else [2**k for k in range(0, top + 1, 1 + top // 10)]
    ax.yaxis.set_major_locator(FixedLocator([0] * from_zero + ticks))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _spread(values: list[int]) -> list[int]:
    least_ratio, kept = (values[-1] / values[0]) ** (1 / _MOST_TICKS), values[:1]
    for value in values:
        if value >= kept[-1] * least_ratio:
            kept.append(value)
    return kept
