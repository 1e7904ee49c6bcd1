"""The paper style: its colours, its fonts and its lines."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.colors import to_hex, to_rgb

# Okabe and Ito's colours, ordered so that neighbours also differ in lightness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
BLACK = "#000000"
SKY = "#56B4E9"
RED = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
COLOURS = (BLUE, ORANGE, BLACK, SKY, RED, GREEN)
AREAS = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)
GREY = "#6E6E6E"
SILVER = "#B4B4B4"
PALE = "#C4DDEE"
_TINT = 0.23  # of blue in PALE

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

# Matplotlib's settings are shared by all threads, so two contexts must not interleave.
settings_lock = threading.RLock()


def pale(colour: str | None) -> str:
    """For an area behind a line of this colour, by default blue."""
    if colour is None:
        return PALE
    red, green, blue = (1 - _TINT * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))


@contextmanager
def paper_style() -> Iterator[None]:
    with settings_lock, matplotlib.style.context(["default", _PAPER]):
        yield
