"""The theory around the representer theorem, as functions that can be run."""

from varspace.theory.box_entropy import DomainEntropy, domain_entropy
from varspace.theory.comparison import (
    MinimumComparison,
    NormComparison,
    compare_norms,
    compare_with_minimum,
)
from varspace.theory.complexity import Rademacher, rademacher
from varspace.theory.costs import Cost
from varspace.theory.entropy import MetricEntropy, metric_entropy
from varspace.theory.figures import Figure
from varspace.theory.generalisation import (
    GeneralisationBound,
    WorstCase,
    generalisation_bound,
    worst_case_rademacher,
)
from varspace.theory.residual import ResidualBound, residual_bound
from varspace.theory.residual_network import ResidualNetwork
from varspace.theory.trained import TrainedNetwork, import_network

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
    "domain_entropy",
    "generalisation_bound",
    "import_network",
    "metric_entropy",
    "rademacher",
    "residual_bound",
    "worst_case_rademacher",
]
