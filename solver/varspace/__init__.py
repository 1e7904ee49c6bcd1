"""Neural networks of least deep variation norm, with proven lower bounds."""

import importlib
from typing import Any

from varspace.atoms.dictionary import Dictionary, Grid
from varspace.band.minimisers import Minimisers, minimisers
from varspace.common.errors import InfeasibleError, InputError, Interrupted, NumericalError
from varspace.engine.api import penalty_path, prune, solve, solve_depths
from varspace.model.activation import ACTIVATIONS, Activation
from varspace.model.losses import Margin, Squared, Within
from varspace.model.network import Network
from varspace.model.weights import Ball
from varspace.results.solution import Solution, load
from varspace.results.verification import verify

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Ball",
    "Dictionary",
    "Grid",
    "InfeasibleError",
    "InputError",
    "Interrupted",
    "Margin",
    "Minimisers",
    "Network",
    "NumericalError",
    "Solution",
    "Squared",
    "Within",
    "load",
    "minimisers",
    "penalty_path",
    "prune",
    "solve",
    "solve_depths",
    "verify",
]

_SUBMODULES = ("estimators", "export", "plots", "studies", "theory")


def __getattr__(name: str) -> Any:
    """Submodules load on first use, since some bring Matplotlib or scikit-learn."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _SUBMODULES:
        return importlib.import_module(f"varspace.{name}")
    raise AttributeError(f"module 'varspace' has no attribute {name!r}")
