"""The paper style, and figures that carry it with them so that no global state changes."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option

INCHES = {"column": 3.25, "page": 6.75}

# Okabe and Ito's colours, ordered so that neighbours also differ in lightness.
BLUE, ORANGE, BLACK, SKY, RED, GREEN = (
    "#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73",
)  # fmt: skip
COLOURS = (BLUE, ORANGE, BLACK, SKY, RED, GREEN)
GREY, PALE = "#6E6E6E", "#C4DDEE"

FILE_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType; publishers refuse the default Type 3
    "pdf.use14corefonts": False,
    "svg.fonttype": "path",
    "svg.hashsalt": "varspace",  # element ids are random without it
}
_PAPER = FILE_SETTINGS | {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.minor.width": 0.4,
    "ytick.minor.width": 0.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 300,
}
_SCREEN_DPI = 160  # makes 8 pt text legible in a notebook
_MOST_PANELS = 6  # about an inch each on a page
# In inches. Panels get taller once they are wide, and no page is as tall as the limit.
_HEIGHT, _WIDE_PANEL, _WIDE_HEIGHT, _MOST_HEIGHT = 2.7, 4, 3.6, 20

# Matplotlib's settings are shared by all threads, so two contexts must not interleave.
settings_lock = threading.RLock()


@contextmanager
def paper_style() -> Iterator[None]:
    with settings_lock, matplotlib.style.context(["default", _PAPER]):
        yield


class PaperFigure(Figure):
    """A figure unknown to pyplot, which is saved in the paper style and shows in a notebook."""

    grows = False  # whether a long legend may make it taller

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


class _ShowsItsFigure:
    figure: Any

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()


class _PaperAxes(_ShowsItsFigure, Axes):
    pass


class _PaperAxes3D(_ShowsItsFigure, Axes3D):
    pass


def axes(
    size: str = "column", *, panels: int = 1, height: float | None = None, three_d: bool = False
) -> Any:
    """Empty axes in the paper style: one, or a tuple of `panels` side by side.

    `size` is "column" (3.25 inches wide) or "page" (6.75), and `height` is in inches. Without it
    the figure grows to hold a long legend.
    """
    width = INCHES[checks.as_choice(size, option("size"), INCHES)]
    count = checks.as_count(panels, "panels", 1, _MOST_PANELS)
    kind = _PaperAxes3D if checks.as_flag(three_d, "three_d") else _PaperAxes
    grows = height is None
    if height is None:
        height = _HEIGHT if width / count < _WIDE_PANEL else _WIDE_HEIGHT
    elif checks.as_number(height, "height", low=1) > _MOST_HEIGHT:
        raise InputError(f"height is in inches, so at most {_MOST_HEIGHT}, not {height}")
    with paper_style():
        figure = PaperFigure(figsize=(width, height), layout="constrained")
        figure.grows = grows
        FigureCanvasAgg(figure)
        made = tuple(figure.add_subplot(1, count, k + 1, axes_class=kind) for k in range(count))
    for ax in made:
        ax.locator_params(nbins=6)
    return made if count > 1 else made[0]


@contextmanager
def drawing(ax: Axes | None, three_d: bool = False) -> Iterator[Any]:
    """The axes to draw on. Those of the user's own figure keep the user's fonts."""
    if ax is None:
        ax = axes(three_d=three_d)
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes or None, not {type(ax).__name__}")
    if isinstance(ax, Axes3D) != three_d:
        raise InputError(
            f"this figure needs {'3D' if three_d else 'flat'} axes; "
            f"pass plots.axes(three_d={three_d}), or leave out ax"
        )
    with paper_style() if isinstance(ax.figure, PaperFigure) else nullcontext():
        yield ax
