"""Legends that cover no data: one below each of a few panels, or one below a whole grid.

Matplotlib's constrained layout makes room for both. This module decides what they list.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import Collection
from matplotlib.colors import is_color_like, to_hex, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import labels, page
from varspace.plots.labels import Entry

_MOST_COLUMNS = 6
_LETTERS_PER_INCH = 16  # of a title
_SHORTEST_TITLE = 12  # letters
_LEGEND_LETTERS_PER_INCH = 18
_HANDLE_LETTERS = 5  # as wide as a handle
_THIN_LINE = 0.7  # points; a reader tells a thinner line from a thicker one
_OVERHANG = 1.08  # the most that a legend's width may be, over that of its axes
_PACKING: dict[str, Any] = {
    "frameon": False,
    "borderaxespad": 0,
    "borderpad": 0,
    "columnspacing": 1.0,
    "handlelength": 1.9,
    "handletextpad": 0.4,
    "labelspacing": 0.3,
}

# In inches.
_BESIDE_A_TITLE = 0.55  # what a panel loses to its letter and its labels
_MARGIN = 0.06  # around a grid's legend
_TEXT_LINE = 0.145
_TITLE = 0.2
_LEAST_HEIGHT = 2.2  # above a legend
_LEAST_SQUARE_HEIGHT = 2.55  # the same, for a plane alone in a column


@dataclass(frozen=True)
class Look:
    """The options `label`, `color` and `legend` of every figure, and keywords for Matplotlib."""

    label: str
    color: str | None
    legend: bool
    style: dict[str, Any] = field(default_factory=dict)


def look(label: Any, color: Any, legend: Any, /, **style: Any) -> Look:
    """`style` holds properties of a line."""
    with passed_on(style):
        style = normalize_kwargs(style, Line2D)
        labels.key(**style)
    color = style.pop("color", color)  # given as c
    if color is not None and not is_color_like(color):
        raise InputError(
            option("color")
            + f" must be a Matplotlib colour, such as 'red' or '#0072B2', not {color!r}"
        )
    return Look(
        "" if label is None else labels.shortened(label),
        None if color is None else to_hex(color),
        checks.as_flag(legend, option("legend")),
        style,
    )


@contextmanager
def passed_on(style: dict[str, Any]) -> Iterator[None]:
    """Explain Matplotlib's refusal of a user's keywords."""
    try:
        yield
    except (AttributeError, TypeError, ValueError, UserWarning) as error:
        if not style:
            raise
        raise InputError(
            f"{', '.join(style)} went on to Matplotlib, as no option of this figure, and it says: "
            f"{error}. Mend the keyword, or leave it out"
        ) from error


class _Drawing(NamedTuple):
    """What one call has drawn. `add` explains the fields."""

    look: Look
    own: Sequence[Entry]
    keys: Sequence[Entry]
    detail: str


@dataclass
class _Contents:
    """What has been drawn on one axes, and the title that we last gave it."""

    drawings: list[_Drawing] = field(default_factory=list)
    title: str = ""


def _contents(ax: Axes) -> _Contents:
    """Kept on the background, which Matplotlib replaces when the axes are cleared."""
    return vars(ax.patch).setdefault("varspace_contents", _Contents())


def add(
    ax: Axes,
    look: Look,
    own: Sequence[Entry],
    keys: Sequence[Entry] = (),
    *,
    detail: str = "",
    drop: float = 3.8,
) -> None:
    """Explain what was drawn, beside whatever these axes already hold.

    own     the entries that the label names; one without a handle is only words
    keys    those that other figures may have too, such as the data
    detail  what sets `own` apart from that of other panels, such as the norm
    drop    the lines between the axes and a legend of their own
    """
    panel = page.panel_of(ax)
    holder = panel or ax
    _contents(holder).drawings.append(_Drawing(look, own, keys, detail))

    title, drawings = _title_and_rest(holder, is_in_grid=panel is not None)
    _set_title(holder, title)
    if panel is not None:
        _below_the_grid(ax.figure)
    elif entries := _entries(ax, drawings):
        _below_the_axes(ax, entries, drop)


def _title_and_rest(ax: Axes, is_in_grid: bool) -> tuple[str, list[_Drawing]]:
    """The title, and the drawings without the words that it has taken.

    A label is the title wherever it names the whole panel. In a grid the title also takes all
    other words that belong to this panel alone, so that the panels can share their entries.
    """
    drawings = _contents(ax).drawings
    if len(drawings) > 1:
        return "", drawings

    only = drawings[0]
    unlabelled = only._replace(look=replace(only.look, label=""))
    if is_in_grid:
        remarks = [words for handle, words in only.own if handle is None]
        marks = [(handle, words) for handle, words in only.own if handle is not None]
        title = _title(ax, only.look.label, _joined(", ", *remarks, only.detail))
        return title, [unlabelled._replace(own=marks, detail="")]
    if len(only.own) == 1 and only.look.legend:
        return "", drawings  # the label names that one entry
    return only.look.label, [unlabelled]


def _title(ax: Axes, label: str, detail: str) -> str:
    """On one line if that has room, and otherwise with the label on a line of its own."""
    title = _joined(", ", label, detail)
    return title if labels.width_of(title) <= _title_letters(ax) else _joined("\n", label, detail)


def _title_letters(ax: Axes) -> int:
    return max(_SHORTEST_TITLE, int((page.inches_across(ax) - _BESIDE_A_TITLE) * _LETTERS_PER_INCH))


def _set_title(ax: Axes, words: str) -> None:
    """The title is ours only until the user sets one."""
    contents = _contents(ax)
    if ax.get_title() != contents.title or not (words or contents.title):
        return
    labels.write(ax.title, words, _title_letters(ax), lines=3)
    contents.title = ax.get_title()


def _entries(ax: Axes, drawings: Sequence[_Drawing]) -> list[Entry]:
    """The drawings' own entries, then the user's labelled artists, then the keys; each once."""
    own: list[Entry] = []
    keys: list[Entry] = []
    for drawing in drawings:
        if not drawing.look.legend:
            continue
        for handle, words in drawing.own:
            detailed = _joined(", ", words, drawing.detail)
            own.append((handle, _joined(": ", drawing.look.label, detailed)))
        keys += drawing.keys
    if not own and not keys:
        return []

    handles, names = ax.get_legend_handles_labels()
    users = zip(handles, map(labels.typed, names), strict=True)
    distinct = {}
    for handle, words in (*own, *users, *keys):
        if words:
            shown = handle or labels.key(linestyle="")
            distinct[_appearance(shown), words] = (shown, words)
    return list(distinct.values())


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _appearance(handle: Any) -> Hashable:
    """Equal for handles that a reader could not tell apart."""
    if isinstance(handle, tuple):
        return tuple(map(_appearance, handle))
    shape: tuple[Any, ...] = ()
    if isinstance(handle, Line2D):
        colours = [handle.get_color(), handle.get_markerfacecolor()]
        is_thin = handle.get_linewidth() < _THIN_LINE
        # `get_linestyle` calls every pattern of our own dashed, the dotted one too.
        dashes = handle.get_linestyle(), repr(vars(handle).get("_unscaled_dash_pattern"))
        shape = (handle.get_marker(), handle.get_fillstyle(), dashes, is_thin)
    elif isinstance(handle, Collection):
        colours = [*handle.get_facecolor()[:1], *handle.get_edgecolor()[:1]]
    elif hasattr(handle, "get_facecolor"):
        colours = [handle.get_facecolor(), handle.get_edgecolor()]
    else:
        colours = ["none"]
    return shape, tuple(map(to_hex, to_rgba_array(colours)))


def _legend(parent: Any, entries: Sequence[Entry], inches: float, **place: Any) -> Legend:
    """A legend of the axes or the figure, in as many columns as fit into this width."""
    handles = [handle for handle, _ in entries]
    # The words are written afterwards, since Matplotlib would drop those that start with "_".
    placeholders = ["?"] * len(entries)
    letters = max(16, int(inches * _LEGEND_LETTERS_PER_INCH) - _HANDLE_LETTERS)
    columns = min(len(entries), _MOST_COLUMNS)
    while True:
        legend = parent.legend(handles, placeholders, ncols=columns, **(_PACKING | place))
        for text, (_, words) in zip(legend.get_texts(), entries, strict=True):
            labels.write(text, words, letters, lines=4)
        if columns == 1 or legend.get_window_extent().width <= inches * parent.figure.dpi:
            return legend
        legend.remove()
        columns -= 1


def _height(legend: Any) -> float:
    """In inches."""
    return legend.get_window_extent().height / legend.figure.dpi


def _below_the_axes(ax: Axes, entries: Sequence[Entry], drop: float) -> None:
    figure: Any = ax.figure
    lines = drop + 1.2 * ax.get_xlabel().count("\n")
    points = lines * float(ax.xaxis.label.get_fontsize())
    below = offset_copy(ax.transAxes, figure, y=-points, units="points")
    width = ax.get_position(original=True).width * figure.bbox.width / figure.dpi
    legend = _legend(
        ax,
        entries,
        _OVERHANG * width,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
    )

    if isinstance(figure, page.PaperFigure) and figure.grows:
        is_lone_plane = ax.name != "3d" and ax.get_box_aspect() and len(figure.axes) == 1
        needed = _height(legend) + (_LEAST_SQUARE_HEIGHT if is_lone_plane else _LEAST_HEIGHT)
        if ax.get_title():
            needed += _TITLE
        figure.set_figheight(max(figure.get_figheight(), round(needed, 1)))


def _below_the_grid(figure: Any) -> None:
    if figure.shared_legend in figure.legends:
        figure.shared_legend.remove()
    height = figure.grid_height
    if entries := _shared_entries(figure.grid):
        width = figure.get_figwidth() - 2 * _MARGIN
        figure.shared_legend = _legend(
            figure, entries, width, loc="outside lower center", borderaxespad=0.3
        )
        height += _height(figure.shared_legend) + 2 * _MARGIN

    if figure.grows:
        for row in figure.grid:
            height += _TEXT_LINE * max(_further_lines(ax) for ax in row if ax)
        figure.set_figheight(round(height, 2))


def _further_lines(ax: Axes) -> int:
    return (ax.get_title() + ax.get_xlabel()).count("\n")


def _shared_entries(grid: Any) -> list[Entry]:
    """Each entry of a grid once. One that holds for some panels only follows their letters."""
    handles = {}
    letters_of: dict[tuple[Hashable, str], list[str]] = {}
    for index, ax in enumerate(grid.flat):
        if ax is None or not _contents(ax).drawings:
            continue
        _, drawings = _title_and_rest(ax, is_in_grid=True)
        for handle, words in _entries(ax, drawings):
            appearance = _appearance(handle)
            handles[appearance] = handle
            letters_of.setdefault((appearance, words), []).append(page.letter(index))

    every_letter = set().union(*letters_of.values())
    meanings = Counter(appearance for appearance, _ in letters_of)
    is_short = len(letters_of) <= _MOST_COLUMNS
    general = []
    particular = []
    for (appearance, words), letters in letters_of.items():
        # In a long legend, the letter helps to find a mark that only one panel has.
        is_plain = meanings[appearance] == 1 and (len(letters) > 1 or is_short)
        if is_plain or set(letters) == every_letter:
            general.append((handles[appearance], words))
        else:
            particular.append((handles[appearance], f"({', '.join(letters)}) {words}"))
    return general + particular
