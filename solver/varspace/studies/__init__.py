"""How wide minimisers are in practice, against the representer theorem's bound."""

from varspace.studies.families import FAMILIES, data
from varspace.studies.journal import load
from varspace.studies.search import Widest, widest
from varspace.studies.sweep import widths
from varspace.studies.table import Study

__all__ = ["FAMILIES", "Study", "Widest", "data", "load", "widest", "widths"]
