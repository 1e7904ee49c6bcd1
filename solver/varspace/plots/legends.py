"""Legends that cover no data: one below each of a few panels, or one below a whole grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes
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

_LEAST_INCHES = 2.2  # of height, above the legend
_SQUARE_INCHES = 2.55  # the same, for a plane alone in a column
_MOST_COLUMNS = 6
_LETTERS_PER_INCH = 16  # at 7 pt
_HANDLE_LETTERS = 5
_MARGIN, _LINE, _GROUP_GAP = 0.06, 0.145, 0.22  # inches, in a grid's legend
_PACKING: dict[str, Any] = {
    "frameon": False, "borderaxespad": 0, "borderpad": 0, "columnspacing": 1.0,
    "handlelength": 1.9, "handletextpad": 0.4, "labelspacing": 0.3,
}  # fmt: skip


@dataclass(frozen=True)
class Look:
    """The options `label`, `color` and `legend`, which every figure takes."""

    label: str
    color: str | None
    legend: bool


def look(label: Any, color: Any, legend: Any) -> Look:
    if color is not None and not is_color_like(color):
        raise InputError(
            option("color")
            + f" must be a Matplotlib colour, such as 'red' or '#0072B2', not {color!r}"
        )
    return Look(
        "" if label is None else labels.shortened(label),
        None if color is None else to_hex(color),
        checks.as_flag(legend, option("legend")),
    )


class _Drawn(NamedTuple):
    """What one call has drawn."""

    look: Look
    own: Sequence[Entry]
    keys: Sequence[Entry]
    detail: str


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
    calls = _calls(panel or ax)
    calls.append(_Drawn(look, own, keys, detail))
    caption, entries = _told(panel or ax, is_shared=panel is not None)
    # The title is ours only until the user sets one.
    title, state = (panel or ax).title, vars(panel or ax)
    if title.get_text() == state.get("_varspace_caption", ""):
        labels.write(title, caption, _letters_across(ax), lines=3)
        state["_varspace_caption"] = title.get_text()
    if panel:
        _below_the_grid(ax.figure)
    elif entries:
        _below_the_axes(ax, entries, drop)


def _calls(ax: Axes) -> list[_Drawn]:
    """Kept on an artist, so that clearing the axes forgets them."""
    return vars(ax.patch).setdefault("_varspace_calls", [])


def _letters_across(ax: Axes) -> int:
    return max(12, int((page.inches_across(ax) - 0.55) * _LETTERS_PER_INCH))


def _told(ax: Axes, is_shared: bool) -> tuple[str, list[Entry]]:
    """The title and the entries. A label is the title wherever it names the whole panel."""
    calls = _calls(ax)
    caption, own, keys = "", list[Entry](), list[Entry]()
    for call in calls:
        label, entries, detail = call.look.label, list(call.own), call.detail
        if len(calls) == 1 and (is_shared or len(entries) != 1 or not call.look.legend):
            caption, label = label, ""
            if is_shared:
                remarks = [words for handle, words in entries if handle is None]
                caption, detail = _joined(", ", caption, *remarks, detail), ""
                entries = [entry for entry in entries if entry[0] is not None]
        if call.look.legend:
            own += [(h, _joined(": ", label, _joined(", ", w, detail))) for h, w in entries]
            keys += call.keys
    users = zip(*ax.get_legend_handles_labels(), strict=True) if own or keys else ()
    every = [(handle or labels.key(linestyle=""), w) for handle, w in (*own, *users, *keys) if w]
    return caption, list({(_appearance(entry[0]), entry[1]): entry for entry in every}.values())


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _appearance(handle: Any) -> Any:
    """Equal for handles that a reader could not tell apart."""
    if isinstance(handle, tuple):
        return tuple(map(_appearance, handle))
    shape: tuple[Any, ...]
    if isinstance(handle, Line2D):
        colours = [handle.get_color(), handle.get_markerfacecolor()]
        shape = handle.get_marker(), handle.get_linestyle(), handle.get_linewidth() < 0.7
    elif isinstance(handle, Collection):
        colours, shape = [*handle.get_facecolor()[:1], *handle.get_edgecolor()[:1]], ()
    else:
        colours, shape = [getattr(handle, "get_facecolor", lambda: "none")()], ()
    return isinstance(handle, Line2D), shape, tuple(map(to_hex, to_rgba_array(colours)))


def _made(parent: Any, entries: Sequence[Entry], letters: int, **options: Any) -> Legend:
    box = parent.legend([h for h, _ in entries], ["?"] * len(entries), **_PACKING | options)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        labels.write(text, words, letters, lines=4)
    return box


def _below_the_axes(ax: Axes, entries: Sequence[Entry], drop: float) -> None:
    """In as many columns as fit. Titles stay free."""
    figure: Any = ax.figure
    lines = drop + 1.2 * ax.get_xlabel().count("\n")
    points = lines * float(ax.xaxis.label.get_fontsize())
    below = offset_copy(ax.transAxes, figure, y=-points, units="points")
    room = 1.08 * ax.get_position(original=True).width * figure.bbox.width
    letters = max(16, int(room / figure.dpi * (_LETTERS_PER_INCH + 2)) - _HANDLE_LETTERS)
    for columns in range(min(len(entries), _MOST_COLUMNS), 0, -1):
        box = _made(
            ax, entries, letters, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
        )  # fmt: skip
        if box.get_window_extent().width <= room:
            break
    if isinstance(figure, page.PaperFigure) and figure.grows:
        is_square = ax.get_box_aspect() if ax.name != "3d" else False
        least = _SQUARE_INCHES if is_square and len(figure.axes) == 1 else _LEAST_INCHES
        needed = least + box.get_window_extent().height / figure.dpi + 0.2 * bool(ax.get_title())
        figure.set_figheight(max(figure.get_figheight(), round(needed, 1)))


def _groups(grid: Any) -> dict[str, list[Entry]]:
    """The entries, by the letters of their panels. Those that can mean only one thing need none."""
    panels = {
        page.letter(index): {(_appearance(h), words): (h, words) for h, words in entries}
        for index, ax in enumerate(grid.flat)
        if ax and (entries := _told(ax, is_shared=True)[1])
    }
    every = {key: entry for entries in panels.values() for key, entry in entries.items()}
    uses = Counter(key for entries in panels.values() for key in entries)
    meanings = Counter(appearance for appearance, _ in every)
    is_short = len(every) <= _MOST_COLUMNS
    general = [
        key
        for key, count in uses.items()
        if count == len(panels) or (meanings[key[0]] == 1 and (count > 1 or is_short))
    ]
    letters: dict[tuple[Any, ...], list[str]] = {}
    for letter, own in panels.items():
        letters.setdefault(tuple(key for key in own if key not in general), []).append(letter)
    named = {"": general} | {f"({', '.join(names)})": list(keys) for keys, names in letters.items()}
    return {name: [every[key] for key in keys] for name, keys in named.items() if keys}


def _below_the_grid(figure: Any) -> None:
    """Each group flows on like words in a paragraph, and the lines are centred."""
    for artist in vars(figure).pop("_varspace_legend", []):
        artist.remove()
    room, inches = figure.get_figwidth() - 2 * _MARGIN, figure.dpi_scale_trans
    letters = int((room - 0.6) * _LETTERS_PER_INCH) - _HANDLE_LETTERS

    def size(artist: Any) -> Any:
        return artist.get_window_extent().size / figure.dpi

    lines: list[list[tuple[Any, float]]] = []  # artists, and the space that each takes
    for prefix, entries in _groups(figure.grid).items():
        run: list[tuple[Any, float]] = []
        for entry in entries:
            box = _made(figure, [entry], letters, loc="center left", bbox_transform=inches)
            run.append((box, size(box)[0] + 2 * _MARGIN))
        if prefix:
            font = run[0][0].get_texts()[0].get_size()
            text = figure.text(
                0, 0, prefix, size=font, weight="bold", va="center", transform=inches
            )
            run.insert(0, (text, size(text)[0] + _MARGIN))
        if not lines or _length(lines[-1]) + _GROUP_GAP + _length(run) > room:
            lines.append([])
        else:
            lines[-1][-1] = (lines[-1][-1][0], lines[-1][-1][1] + _GROUP_GAP)
        for item in run:
            if lines[-1] and _length([*lines[-1], item]) > room + 2 * _MARGIN:
                lines.append([])
            lines[-1].append(item)
    y = _MARGIN * bool(lines)
    for line in reversed(lines):
        height = max(_LINE, *(size(artist)[1] + _MARGIN / 2 for artist, _ in line))
        x = (figure.get_figwidth() - _length(line)) / 2 + _MARGIN
        for artist, width in line:
            artist.set_in_layout(False)
            if isinstance(artist, Legend):
                artist.set_bbox_to_anchor((x, y + height / 2), inches)
            else:
                artist.set_position((x, y + height / 2))
            x += width
        y += height
    y += _MARGIN * bool(lines)
    vars(figure)["_varspace_legend"] = [artist for line in lines for artist, _ in line]
    if figure.grows:
        further = sum(max(_further_lines(ax) for ax in row if ax) for row in figure.grid)
        figure.set_figheight(round(figure.grid_height + further * _LINE + y, 2))
    share = y / figure.get_figheight()
    figure.get_layout_engine().set(rect=(0, share, 1, 1 - share))


def _further_lines(ax: Axes) -> int:
    return (ax.get_title() + ax.get_xlabel()).count("\n")


def _length(line: Sequence[tuple[Any, float]]) -> float:
    return sum(width for _, width in line)
