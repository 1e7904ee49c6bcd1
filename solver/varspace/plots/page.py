"""Figures of a paper's size, which carry the style with them so that no global state changes."""

import io
import math
import string
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox
from mpl_toolkits.mplot3d import Axes3D

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import ticks
from varspace.plots.style import paper_style

INCHES = {"column": 3.25, "page": 6.75}

_SCREEN_DPI = 160  # makes 8 pt text legible in a notebook
_MOST_PANELS = 6  # in a list
_MOST_ROWS = 5  # of a grid, which then fills a page
_ROW_SHAPE = 0.88  # the height of a grid's row over a panel's width
_MOST_PASSES = 6  # of the layout
_SETTLED = 2e-3  # a move too small to see, in figure widths
_LETTER = "panel letter"  # its gid

# In inches.
_HEIGHT = 2.7
_WIDE_PANEL = 4
_WIDE_HEIGHT = 3.6  # of a panel that is at least that wide
_MOST_HEIGHT = 20  # no page is as tall
_NARROWEST_PANEL = 1.6  # leaves an inch beside its labels
_ROOM_FOR_A_LEGEND = 2.0  # a narrower panel cannot have its own
_ROW_HEIGHTS = (1.85, 2.4)  # the least and the most, in a grid
_MOST_LETTER_SHIFT = 0.25  # a title that is wider still must not squeeze its panel


class PaperFigure(Figure):
    """A figure unknown to pyplot, which is saved in the paper style and shows in a notebook."""

    grows = False  # whether a long legend may make it taller
    grid: Any = None  # the panels by row and column, if they share legends; None where one lacks
    grid_height = 0.0  # inches, without the legend
    shared_legend: Legend | None = None

    def savefig(self, *args: Any, **options: Any) -> None:
        # The layout starts from the current positions, so a second save would differ slightly.
        places = [(ax, ax.get_position(original=True), ax.get_in_layout()) for ax in self.axes]
        try:
            with paper_style():
                super().savefig(*args, **options)
        finally:
            for ax, position, in_layout in places:
                ax.set_position(position)
                ax.set_in_layout(in_layout)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=_SCREEN_DPI)
        return picture.getvalue()


class _Layout(ConstrainedLayoutEngine):
    """Hides what a grid does not need, and lays out until the panels rest."""

    def __init__(self) -> None:
        super().__init__(wspace=0.04)
        self._hidden: list[Any] = []

    def execute(self, fig: Any) -> Any:
        for artist in self._hidden:
            artist.set_visible(True)
        self._hidden = [artist for artist in _needless(fig) if artist.get_visible()]
        for artist in self._hidden:
            artist.set_visible(False)
        # Matplotlib measures the labels of a panel of fixed shape from where it lay before.
        passes = _MOST_PASSES if any(map(_has_fixed_shape, fig.axes)) else 1
        for _ in range(passes):
            before = _positions(fig)
            result = super().execute(fig)
            if np.abs(_positions(fig) - before).max() < _SETTLED:
                break
        return result


def _has_fixed_shape(ax: Axes) -> bool:
    return ax.get_aspect() != "auto" or ax.get_box_aspect() is not None


def _positions(figure: Figure) -> checks.Array:
    return np.array([ax.get_position().extents for ax in figure.axes])


def _needless(figure: Any) -> Iterator[Any]:
    """Panels that stayed empty, and axis labels that the next panel outwards repeats.

    A panel's title is needless too once the user has given one to a surface in its place.
    """
    grid = figure.grid
    if grid is None:
        return
    for ax in figure.axes:
        panel = panel_of(ax)
        if panel is not None and panel is not ax and ax.get_title():
            yield panel.title
    used = {place: ax for place, ax in np.ndenumerate(grid) if ax and not _is_empty(ax)}
    if used:
        yield from (ax for ax in grid.flat if ax and _is_empty(ax))
    for (row, column), ax in used.items():
        if ax.name == "3d":
            continue
        below = used.get((row + 1, column))
        if below and (below.get_xlabel(), below.get_xlim()) == (ax.get_xlabel(), ax.get_xlim()):
            yield ax.xaxis.label
        left = used.get((row, column - 1))
        if left and left.get_ylabel() == ax.get_ylabel():
            yield ax.yaxis.label


def _is_empty(ax: Axes) -> bool:
    has_text = any(text.get_gid() != _LETTER for text in ax.texts)
    return ax.axison and not (ax.has_data() or has_text or ax.get_title() or ax.get_xlabel())


def _add_letter(ax: Axes, index: int) -> None:
    """On the title's line. It is an annotation, for which the layout leaves room."""
    ax.annotate(
        f"({letter(index)}) ",
        xy=(0, 1),
        xycoords=(partial(_panel_with_title, ax), "axes fraction"),
        xytext=(0, rcParams["axes.titlepad"]),
        textcoords="offset points",
        ha="right",
        weight="bold",
        annotation_clip=False,
        gid=_LETTER,
    )


def _panel_with_title(ax: Axes, renderer: Any) -> Bbox:
    """The panel's box, extended to the left where its title begins sooner."""
    box = ax.bbox
    overhang = (ax.title.get_window_extent(renderer).width - box.width) / 2
    shift = np.clip(overhang, 0, _MOST_LETTER_SHIFT * ax.figure.dpi)
    return Bbox.from_extents(box.x0 - shift, box.y0, box.x1, box.y1)


class _OfAPaper:
    """Axes that show their figure in a notebook, and whose title has the paper's size."""

    figure: Any

    def set_title(self, *args: Any, **options: Any) -> Any:
        with paper_style():
            return super().set_title(*args, **options)  # type: ignore[misc]

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()


class _PaperAxes(_OfAPaper, Axes):
    pass


class _PaperAxes3D(_OfAPaper, Axes3D):
    pass


def axes(
    size: str = "column",
    *,
    panels: int | tuple[int, int] = 1,
    height: float | None = None,
    three_d: bool = False,
) -> Any:
    """Empty axes in the paper style: one, a tuple of `panels`, or for (rows, columns) an array.

    `size` is "column" (3.25 inches wide) or "page" (6.75), and `height` is in inches. Without it
    the figure grows to hold its panels and its legend. The panels of a grid, and narrow ones, get
    letters and share a legend.
    """
    width = INCHES[checks.as_choice(size, option("size"), INCHES)]
    kind = _PaperAxes3D if checks.as_flag(three_d, "three_d") else _PaperAxes
    if height is not None and checks.as_number(height, "height", low=1) > _MOST_HEIGHT:
        raise InputError(f"height is in inches, so at most {_MOST_HEIGHT}, not {height}")
    rows, columns, count = _shape(panels, size, may_wrap=height is None)
    is_array = isinstance(panels, tuple | list)
    panel = width / columns
    shares = count > 1 and (is_array or rows > 1 or panel < _ROOM_FOR_A_LEGEND)
    tall = _HEIGHT if panel < _WIDE_PANEL else _WIDE_HEIGHT
    if shares:
        tall = rows * float(np.clip(_ROW_SHAPE * panel, *_ROW_HEIGHTS))
    made = np.full((rows, columns), None)
    with paper_style():
        figure = PaperFigure(figsize=(width, height or tall), layout=_Layout())
        figure.grows = height is None
        FigureCanvasAgg(figure)
        for k in range(count):
            ax = figure.add_subplot(rows, columns, k + 1, axes_class=kind)
            made.flat[k] = ax
            ticks.space_evenly(ax)
            if shares:
                _add_letter(ax, k)
    if shares:
        figure.grid = made.copy()
        figure.grid_height = tall
    if is_array:
        return made
    return tuple(made.flat[:count]) if count > 1 else made[0, 0]


def _shape(panels: Any, size: str, may_wrap: bool) -> tuple[int, int, int]:
    """The rows, the columns and the number of panels."""
    most = int(INCHES[size] / _NARROWEST_PANEL)
    if not isinstance(panels, tuple | list):
        count = checks.as_count(panels, "panels, unless it is (rows, columns),", 1, _MOST_PANELS)
        rows = math.ceil(count / most) if may_wrap else 1
        return rows, math.ceil(count / rows), count
    if len(panels) != 2:
        raise InputError(option("panels") + f" must be (rows, columns), not {panels!r}")
    rows = checks.as_count(panels[0], "the rows of " + option("panels"), 1, _MOST_ROWS)
    columns = checks.as_count(panels[1], "the columns of " + option("panels"), 1)
    if columns > most:
        remedy = "use more rows" + (", or " + option("size", "page") if size != "page" else "")
        raise InputError(f"a {size} has room for {most} panels in a row, not {columns}; " + remedy)
    return rows, columns, rows * columns


def letter(index: int) -> str:
    return string.ascii_lowercase[index]


def panel_of(ax: Axes) -> Axes | None:
    """The panel of a grid at which these axes lie, if they lie in a grid."""
    figure = ax.figure
    if not isinstance(figure, PaperFigure) or figure.grid is None:
        return None
    for panel in figure.grid.flat:
        if panel and panel.get_subplotspec() == ax.get_subplotspec():
            return panel
    return None


def inches_across(ax: Axes) -> float:
    """The width of the axes with their labels, before any layout."""
    spec = ax.get_subplotspec()
    figure = ax.figure
    share = ax.get_position().width if spec is None else len(spec.colspan) / spec.get_geometry()[1]
    return share * figure.bbox.width / figure.dpi


def _space_at(ax: Axes) -> Any:
    """3D axes in the place of flat ones, which stay for their letter and their title."""
    place: Any = ax.get_subplotspec()
    kind = _PaperAxes3D if isinstance(ax.figure, PaperFigure) else Axes3D
    ax.set_axis_off()
    return ax.figure.add_subplot(place, axes_class=kind, facecolor="none")


@contextmanager
def drawing(ax: Axes | None, three_d: bool = False) -> Iterator[Any]:
    """The axes to draw on. Those of the user's own figure keep the user's fonts."""
    if ax is None:
        ax = axes(three_d=three_d)
    if not isinstance(ax, Axes):
        hint = "; pick a panel, as in grid[0, 1]" if isinstance(ax, np.ndarray) else ""
        raise InputError(f"ax must be one Matplotlib Axes or None, not {type(ax).__name__}{hint}")
    with paper_style() if isinstance(ax.figure, PaperFigure) else nullcontext():
        if three_d and not isinstance(ax, Axes3D) and ax.get_subplotspec() and not ax.has_data():
            ax = _space_at(ax)
        if isinstance(ax, Axes3D) != three_d:
            raise InputError(
                f"this figure needs {'3D' if three_d else 'flat'} axes; "
                f"pass plots.axes(three_d={three_d}), or leave out ax"
            )
        yield ax
