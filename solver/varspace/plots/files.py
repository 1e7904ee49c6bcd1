"""Figures to files: atomically, without a display, and the same bytes on a rerun."""

import io
import os
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from varspace.common.errors import InputError
from varspace.io.output import PathLike, check_writable, write_atomically
from varspace.plots.style import FILE_SETTINGS, settings_lock

_UNDATED: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}


def check_path(path: PathLike) -> None:
    """Raise InputError unless `save` can write a figure here. Nothing is left or changed."""
    check_writable(path)
    if _format(path) not in _UNDATED:
        raise InputError(
            f"cannot tell a figure's format from {os.fspath(path)}; "
            "end the name with .pdf, .svg or .png"
        )


def save(ax_or_figure: Any, path: PathLike) -> None:
    """Write the whole figure as PDF, SVG or PNG, by the ending of `path`.

    It takes a figure, any of its axes, or all of them as `axes` returns them.
    """
    if isinstance(ax_or_figure, np.ndarray | tuple):
        ax_or_figure = next(np.array(ax_or_figure, object).flat, ax_or_figure)
    if not isinstance(ax_or_figure, Axes | FigureBase):
        raise InputError(
            "save takes Matplotlib axes or a figure, such as plots.fit(solution), "
            f"not {type(ax_or_figure).__name__}"
        )
    check_path(path)
    figure: Any = ax_or_figure
    while not isinstance(figure, Figure):
        figure = figure.figure
    content = io.BytesIO()
    kind = _format(path)
    with settings_lock, matplotlib.rc_context(FILE_SETTINGS):
        figure.savefig(content, format=kind, dpi=300, metadata=_UNDATED[kind])
    write_atomically(path, content.getvalue())


def _format(path: PathLike) -> str:
    return os.path.splitext(path)[1][1:].lower()
