"""Text on figures, made to fit where it stands.

All words are in Matplotlib's markup, with mathematics between dollar signs. They enter through
`typed` if a user has typed them, and through `literal` if they come from a file.
"""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from varspace.common.errors import InputError
from varspace.plots import page

Entry = tuple[Any, str]  # a legend's handle and its words

_LINE = 32  # characters that fit along the shorter side of a column's axes
_LETTERS_PER_INCH = 13.5  # at 8 pt
_BESIDE = 0.5  # inches that a panel loses to its labels
_TIED = re.compile(r"(?<=norm) (?=[\d≤])|(?<=\d,) (?=−?[\d.e+-]+\])| (?==)|(?<=[=≤]) | (?=\x01$)")
_LONGEST_LABEL = 48  # characters; whatever follows a label in the legend must not be cut
_DOLLAR = re.compile(r"(?<!\\)\$")
_MARKUP = re.compile(r"\\\$|\$(?:\\\$|[^$\n])+\$")  # an escaped dollar sign, or a formula
_COMMAND = re.compile(r"\\[A-Za-z]+")
_UNSEEN = re.compile(r"[$\\{}_^ ]")

# Stand-ins while lines are broken. No text holds them, since they are not printable.
_TIE = "\0"
_HEAD = "\1"  # of a piece of markup
_FILL = "\2"  # the rest of its width


def literal(name: str) -> str:
    """Markup that shows a name from a file as it is."""
    return " ".join(name.split()).replace("$", r"\$")


def typed(words: str) -> str:
    """Markup that looks as Matplotlib would show the words, whatever is joined to it."""
    lines = []
    for line in words.split("\n"):
        has_formulas = len(_DOLLAR.findall(line)) % 2 == 0
        lines.append(line if has_formulas else _DOLLAR.sub(r"\\$", line))
    return "\n".join(lines)


def shortened(label: Any) -> str:
    """A user's label as markup. A long one is cut, though never within a formula."""
    words = typed(", ".join(map(str, label)) if isinstance(label, tuple) else str(label))
    _check_formulas(words)
    masked, pieces = _masked(re.sub(f"[{_TIE}-{_FILL}]", "", words))
    if len(masked) > _LONGEST_LABEL:
        masked = masked[: _LONGEST_LABEL - 1] + "…"
    return _unmasked(masked, pieces)


def _check_formulas(words: str) -> None:
    if rcParams["text.usetex"]:
        return  # LaTeX knows more than Matplotlib's parser does
    for line in filter(_DOLLAR.search, words.split("\n")):
        try:
            MathTextParser("path").parse(line)
        except ValueError as error:
            raise InputError(
                f"Matplotlib cannot typeset the label {line!r}; mend the formula, or write \\$ for "
                f"a dollar sign. It says:{error}"
            ) from None


def width_of(words: str) -> int:
    """About how many characters wide they are when typeset."""
    return len(_masked(words)[0])


def _masked(words: str) -> tuple[str, list[str]]:
    """The words with a stand-in of about the same width for each piece of markup; the pieces."""

    def stand_in(piece: re.Match[str]) -> str:
        seen = _UNSEEN.sub("", _COMMAND.sub("x", piece.group()))
        return _HEAD.ljust(len(seen), _FILL)

    return _MARKUP.sub(stand_in, words), _MARKUP.findall(words)


def _unmasked(masked: str, pieces: list[str]) -> str:
    remaining = iter(pieces)
    return re.sub(_HEAD, lambda _: next(remaining), masked.replace(_FILL, ""))


def letters_along(ax: Axes) -> int:
    """How long a line of an axis's label may be."""
    room = int((page.inches_across(ax) - _BESIDE) * _LETTERS_PER_INCH)
    return max(_LINE // 3, min(_LINE, room)) if page.panel_of(ax) else _LINE


def write(text: Text, words: str, width: int = _LINE, lines: int = 2) -> None:
    """Show markup in lines of this width, with no blank for a missing glyph."""
    wrapped = [_wrapped(_with_glyphs(text, line), width, lines) for line in words.split("\n")]
    text.set(text="\n".join(wrapped), parse_math=True)
    # LaTeX would stumble over the symbols in our words, and over those in a column's name.
    is_for_latex = not words or (words.isascii() and _DOLLAR.search(words) is not None)
    text.set_usetex(rcParams["text.usetex"] and is_for_latex)


def _with_glyphs(text: Text, line: str) -> str:
    """Give the text the fonts that the line needs. A character that none has becomes an escape."""
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    families = list(text.get_fontfamily())
    shown = []
    for character in line:
        if character.isprintable() and font.get_char_index(ord(character)):
            shown.append(character)
        elif character.isprintable() and (family := _family_with(character)):
            shown.append(character)
            families.append(family)
        else:
            shown.append(ascii(character)[1:-1])
    text.set_fontfamily(list(dict.fromkeys(families)))
    return "".join(shown)


def _wrapped(line: str, width: int, lines: int) -> str:
    """A formula and an interval stay in one piece, and no number or last symbol stands alone."""
    masked, pieces = _masked(line)
    tied = _TIED.sub(_TIE, masked)
    broken = textwrap.wrap(tied, width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    return _unmasked("\n".join(broken).replace(_TIE, " "), pieces)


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
