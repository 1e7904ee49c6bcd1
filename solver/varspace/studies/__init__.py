"""Many solves at once: how wide minimisers are, and how a function's norm grows on finer grids."""

from varspace.studies.families import FAMILIES, data
from varspace.studies.grids import norms
from varspace.studies.loading import load
from varspace.studies.refinement import NormStudy
from varspace.studies.search import Widest, widest
from varspace.studies.study import Study
from varspace.studies.sweep import widths

__all__ = [
    "FAMILIES",
    "NormStudy",
    "Study",
    "Widest",
    "data",
    "load",
    "norms",
    "widest",
    "widths",
]
