"""Text on figures: names that stay text, and fit where they stand."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from varspace.plots import page

Entry = tuple[Any, str]  # a legend's handle and its words

_LINE = 32  # characters that fit along the shorter side of a column's axes
_LETTERS_PER_INCH = 13.5  # at 8 pt
_BESIDE = 0.5  # inches that a panel loses to its labels
_TIED = re.compile(r"(?<=norm) (?=\d)|(?<=\d,) (?=−?[\d.]+\])| (?==)|(?<==) ")
_LONGEST_LABEL = 48  # characters; whatever follows a label in the legend must not be cut


def shortened(label: Any) -> str:
    words = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return words if len(words) <= _LONGEST_LABEL else words[: _LONGEST_LABEL - 1] + "…"


def letters_along(ax: Axes) -> int:
    """How long a line of an axis's label may be."""
    room = int((page.inches_across(ax) - _BESIDE) * _LETTERS_PER_INCH)
    return max(_LINE // 3, min(_LINE, room)) if page.panel_of(ax) else _LINE


def write(text: Text, words: str, width: int = _LINE, lines: int = 2) -> None:
    """Show a user's words as they are: never as TeX, and with no blank for a missing glyph."""
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    families = list(text.get_fontfamily())
    shown = []
    for character in " ".join(words.split()):
        if character.isprintable() and font.get_char_index(ord(character)):
            shown.append(character)
        elif character.isprintable() and (family := _family_with(character)):
            shown.append(character)
            families.append(family)
        else:
            shown.append(ascii(character)[1:-1])
    # A number stays on the line of its name, and an interval in one piece.
    tied = _TIED.sub("\0", "".join(shown))
    wrapped = textwrap.wrap(tied, width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    text.set(
        text="\n".join(wrapped).replace("\0", " "),
        parse_math=False,
        usetex=False,
        fontfamily=list(dict.fromkeys(families)),
    )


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


def name_axes(ax: Any, *names: str, width: int | None = None) -> None:
    for axis, name in zip("xyz", names, strict=False):
        write(getattr(ax, f"{axis}axis").label, name, width or letters_along(ax))


def name_ticks(axis: Any, names: Sequence[str], width: int = 10) -> None:
    """Words at the ticks that have been set."""
    texts = [tick.label1 for tick in axis.get_major_ticks(len(axis.get_majorticklocs()))]
    for text, name in zip(texts, names, strict=False):
        write(text, name, width)
    axis.set_ticklabels([text.get_text() for text in texts])


def key(**style: Any) -> Line2D:
    """A legend handle for a style."""
    return Line2D([], [], **style)
