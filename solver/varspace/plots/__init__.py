"""Figures fit for a paper. Each takes and returns Matplotlib axes; none needs pyplot."""

from varspace.plots.classes import regions
from varspace.plots.curves import slices
from varspace.plots.dual import certificate
from varspace.plots.files import check_path, save
from varspace.plots.fits import fit, save_fit
from varspace.plots.graph import network
from varspace.plots.growth import complexity, norms, widths
from varspace.plots.outputs import sharing
from varspace.plots.overlay import compare
from varspace.plots.packing import entropy
from varspace.plots.page import axes
from varspace.plots.planes import boundary, contours, surface
from varspace.plots.scales import activation, neurons
from varspace.plots.subjects import output
from varspace.plots.trends import depths, penalty_path, rounds

__all__ = [
    "activation",
    "axes",
    "boundary",
    "certificate",
    "check_path",
    "compare",
    "complexity",
    "contours",
    "depths",
    "entropy",
    "fit",
    "network",
    "neurons",
    "norms",
    "output",
    "penalty_path",
    "regions",
    "rounds",
    "save",
    "save_fit",
    "sharing",
    "slices",
    "surface",
    "widths",
]
