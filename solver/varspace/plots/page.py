"""Figures of a paper's size, which carry the style with them so that no global state changes."""

import io
import math
import string
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from mpl_toolkits.mplot3d import Axes3D

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.plots import ticks
from varspace.plots.style import paper_style

INCHES = {"column": 3.25, "page": 6.75}

_SCREEN_DPI = 160  # makes 8 pt text legible in a notebook
_MOST_PANELS, _MOST_ROWS = 6, 5  # in a list; and of a grid, which then fills a page
# In inches. Panels get taller once they are wide, and no page is as tall as the limit.
_HEIGHT, _WIDE_PANEL, _WIDE_HEIGHT, _MOST_HEIGHT = 2.7, 4, 3.6, 20
_NARROWEST_PANEL = 1.6  # leaves an inch beside its labels
_ROOM_FOR_A_LEGEND = 2.0  # a narrower panel cannot have its own
_ROW_HEIGHTS, _ROW_SHAPE = (1.85, 2.4), 0.88  # of a grid's row, and its height over a panel's width
_MOST_PASSES, _SETTLED = 6, 2e-3  # of the layout, and a move too small to see, in figure widths


class PaperFigure(Figure):
    """A figure unknown to pyplot, which is saved in the paper style and shows in a notebook."""

    grows = False  # whether a long legend may make it taller
    grid: Any = None  # the panels by row and column, if they share legends; None where one lacks
    grid_height = 0.0  # inches, without the legend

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
        self._hidden = [a for a in _needless(fig.grid) if a.get_visible()]
        for artist in self._hidden:
            artist.set_visible(False)
        # Matplotlib measures the labels of a panel of fixed shape from where it lay before.
        has_fixed_shape = any(ax.get_aspect() != "auto" or ax.get_box_aspect() for ax in fig.axes)
        for _ in range(_MOST_PASSES if has_fixed_shape else 1):
            before = _positions(fig)
            result = super().execute(fig)
            if np.abs(_positions(fig) - before).max() < _SETTLED:
                break
        for ax in () if fig.grid is None else filter(None, fig.grid.flat):
            _clear_of_the_title(ax)
        return result


def _clear_of_the_title(ax: Any) -> None:
    """A panel's letter ends where the panel begins, or further left where its title does."""
    width = ax.get_position().width * ax.figure.bbox.width
    overhang = (ax.title.get_window_extent().width / width - 1) / 2
    ax._left_title.set_x(-max(overhang, 0))


def _positions(figure: Figure) -> checks.Array:
    return np.array([ax.get_position().extents for ax in figure.axes])


def _needless(grid: Any) -> Iterator[Any]:
    """Panels that stayed empty, and axis labels that the next panel outwards repeats."""
    if grid is None:
        return
    used = {place: ax for place, ax in np.ndenumerate(grid) if ax and not _is_empty(ax)}
    yield from (ax for ax in grid.flat if ax and used and _is_empty(ax))
    for (row, column), ax in used.items():
        for name, neighbour in (("xaxis", (row + 1, column)), ("yaxis", (row, column - 1))):
            if neighbour in used and ax.name != "3d":
                own, other = getattr(ax, name), getattr(used[neighbour], name)
                is_alike = name == "yaxis" or ax.get_xlim() == used[neighbour].get_xlim()
                yield from [own.label] * (
                    is_alike and own.get_label_text() == other.get_label_text()
                )


def _is_empty(ax: Axes) -> bool:
    return ax.axison and not (ax.has_data() or ax.texts or ax.get_title() or ax.get_xlabel())


class _ShowsItsFigure:
    figure: Any

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()


class _PaperAxes(_ShowsItsFigure, Axes):
    pass


class _PaperAxes3D(_ShowsItsFigure, Axes3D):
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
    is_array, panel = isinstance(panels, tuple | list), width / columns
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
            made.flat[k] = ax = figure.add_subplot(rows, columns, k + 1, axes_class=kind)
            ticks.space_evenly(ax)
            if shares:
                ax.set_title(f"({letter(k)}) ", loc="left", ha="right", weight="bold")
    if shares:
        figure.grid, figure.grid_height = made.copy(), tall
    return made if is_array else tuple(made.flat[:count]) if count > 1 else made[0, 0]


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
    grid = getattr(ax.figure, "grid", None)
    panels = () if grid is None else filter(None, grid.flat)
    return next((p for p in panels if p.get_subplotspec() == ax.get_subplotspec()), None)


def inches_across(ax: Axes) -> float:
    """The width of the axes with their labels, before any layout."""
    spec, figure = ax.get_subplotspec(), ax.figure
    share = ax.get_position().width if spec is None else len(spec.colspan) / spec.get_geometry()[1]
    return share * figure.bbox.width / figure.dpi


@contextmanager
def drawing(ax: Axes | None, three_d: bool = False) -> Iterator[Any]:
    """The axes to draw on. Those of the user's own figure keep the user's fonts."""
    if ax is None:
        ax = axes(three_d=three_d)
    if not isinstance(ax, Axes):
        hint = "; pick a panel, as in grid[0, 1]" if isinstance(ax, np.ndarray) else ""
        raise InputError(f"ax must be one Matplotlib Axes or None, not {type(ax).__name__}{hint}")
    with paper_style() if isinstance(ax.figure, PaperFigure) else nullcontext():
        if three_d and not isinstance(ax, Axes3D) and panel_of(ax) and not ax.has_data():
            place: Any = ax.get_subplotspec()
            ax.set_axis_off()  # it stays for its letter and its title
            ax = ax.figure.add_subplot(place, axes_class=_PaperAxes3D, facecolor="none")
        if isinstance(ax, Axes3D) != three_d:
            raise InputError(
                f"this figure needs {'3D' if three_d else 'flat'} axes; "
                f"pass plots.axes(three_d={three_d}), or leave out ax"
            )
        yield ax
