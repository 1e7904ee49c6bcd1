"""The theory around the representer theorem, as functions that can be run."""

from varspace.theory.complexity import Rademacher, rademacher
from varspace.theory.costs import Cost
from varspace.theory.figures import Figure
from varspace.theory.residual import ResidualBound, residual_bound
from varspace.theory.residual_network import ResidualNetwork
from varspace.theory.trained import TrainedNetwork, import_network

__all__ = [
    "Cost",
    "Figure",
    "Rademacher",
    "ResidualBound",
    "ResidualNetwork",
    "TrainedNetwork",
    "import_network",
    "rademacher",
    "residual_bound",
]
