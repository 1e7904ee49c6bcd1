"""Neural networks of least deep variation norm, with proven lower bounds."""

import importlib
import os
import sys

TYPE_CHECKING = False  # `typing` must not load before `_drop_current_folder` has run

if TYPE_CHECKING:
    from typing import Any

    from varspace.band.minimisers import Minimisers, minimisers
    from varspace.common.errors import (
        InfeasibleError,
        InputError,
        Interrupted,
        NumericalError,
        StoppedWarning,
    )
    from varspace.engine.api import penalty_path, prune, solve, solve_depths
    from varspace.engine.narrow import narrowest
    from varspace.engine.warming import warm_up
    from varspace.model.activations.activation import ACTIVATIONS, Activation
    from varspace.model.free.polynomial import Polynomial
    from varspace.model.losses import Absolute, Hinge, Logistic, Margin, Softmax, Squared, Within
    from varspace.model.network.network import Network
    from varspace.model.weights import Ball
    from varspace.pricing.dictionary import Dictionary, Grid
    from varspace.results.minima import tabulate
    from varspace.results.solution import Solution, load
    from varspace.results.verification import verify

__all__ = [
    "ACTIVATIONS",
    "Absolute",
    "Activation",
    "Ball",
    "Dictionary",
    "Grid",
    "Hinge",
    "InfeasibleError",
    "InputError",
    "Interrupted",
    "Logistic",
    "Margin",
    "Minimisers",
    "Network",
    "NumericalError",
    "Polynomial",
    "Softmax",
    "Solution",
    "Squared",
    "StoppedWarning",
    "Within",
    "load",
    "minimisers",
    "narrowest",
    "penalty_path",
    "prune",
    "solve",
    "solve_depths",
    "tabulate",
    "verify",
    "warm_up",
]

_HOMES = {
    "pricing.dictionary": ("Dictionary", "Grid"),
    "band.minimisers": ("Minimisers", "minimisers"),
    "common.errors": (
        "InfeasibleError",
        "InputError",
        "Interrupted",
        "NumericalError",
        "StoppedWarning",
    ),
    "engine.api": ("penalty_path", "prune", "solve", "solve_depths"),
    "engine.narrow": ("narrowest",),
    "engine.warming": ("warm_up",),
    "model.activations.activation": ("ACTIVATIONS", "Activation"),
    "model.losses": ("Absolute", "Hinge", "Logistic", "Margin", "Softmax", "Squared", "Within"),
    "model.network.network": ("Network",),
    "model.free.polynomial": ("Polynomial",),
    "model.weights": ("Ball",),
    "results.minima": ("tabulate",),
    "results.solution": ("Solution", "load"),
    "results.verification": ("verify",),
}
_SUBMODULES = ("estimators", "export", "plots", "studies", "theory")


def __getattr__(name: str) -> "Any":
    """Everything loads on first use, so that the command handles Ctrl-C before NumPy loads."""
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"varspace.{home}"), name)
            return globals()[name]
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in _SUBMODULES:
        return importlib.import_module(f"varspace.{name}")
    raise AttributeError(f"module 'varspace' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _drop_current_folder() -> None:
    """`python -m varspace` looks there first, and would run a random.py beside the user's data."""
    # While Python looks for the module that it is to run, "-m" stands in place of its name.
    if sys.argv[:1] != ["-m"] or sys.flags.safe_path:
        return
    module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    if module.partition(".")[0] != __name__:
        return
    try:
        folder = os.getcwd()
    except OSError:
        return  # it was deleted, and so is not on the path
    if sys.path[0] == folder and os.path.dirname(__path__[0]) != folder:
        del sys.path[0]


_drop_current_folder()
