"""The theory around the representer theorem, as functions that can be run."""

from varspace.theory.complexity.generalisation import (
    GeneralisationBound,
    WorstCase,
    generalisation_bound,
    worst_case_rademacher,
)
from varspace.theory.complexity.rademacher import Rademacher, rademacher
from varspace.theory.depth import depth_floor
from varspace.theory.entropy.on_a_box import DomainEntropy, domain_entropy
from varspace.theory.entropy.on_a_sample import MetricEntropy, metric_entropy
from varspace.theory.figures import Figure
from varspace.theory.residual.bound import ResidualBound, residual_bound
from varspace.theory.residual.network import ResidualNetwork
from varspace.theory.trained.comparison import (
    MinimumComparison,
    NormComparison,
    compare_norms,
    compare_with_minimum,
)
from varspace.theory.trained.costs import Cost
from varspace.theory.trained.network import TrainedNetwork, import_network

__all__ = [
    "Cost",
    "DomainEntropy",
    "Figure",
    "GeneralisationBound",
    "MetricEntropy",
    "MinimumComparison",
    "NormComparison",
    "Rademacher",
    "ResidualBound",
    "ResidualNetwork",
    "TrainedNetwork",
    "WorstCase",
    "compare_norms",
    "compare_with_minimum",
    "depth_floor",
    "domain_entropy",
    "generalisation_bound",
    "import_network",
    "metric_entropy",
    "rademacher",
    "residual_bound",
    "worst_case_rademacher",
]
