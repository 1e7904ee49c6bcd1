"""Figures fit for a paper. Each takes and returns Matplotlib axes; none needs pyplot."""

from varspace.plots.curves import slices
from varspace.plots.files import check_path, save
from varspace.plots.fits import fit, save_fit
from varspace.plots.planes import boundary, contours, surface
from varspace.plots.style import axes
from varspace.plots.trends import penalty_path

__all__ = [
    "axes",
    "boundary",
    "check_path",
    "contours",
    "fit",
    "penalty_path",
    "save",
    "save_fit",
    "slices",
    "surface",
]
