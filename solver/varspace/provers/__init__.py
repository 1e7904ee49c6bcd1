"""Proven bounds H ≥ h_L(p) = sup |p·a| over all atoms. docs/mathematics/ gives the arguments.

A new prover is a file here and an entry in `PROVERS`.
"""

from varspace.model.problem import Problem
from varspace.provers.base import Prover
from varspace.provers.boxes import Boxes
from varspace.provers.cones import Cones
from varspace.provers.deep_patterns import DeepPatterns
from varspace.provers.knots import Knots
from varspace.provers.lipschitz import Lipschitz
from varspace.provers.ramps import RampSweep
from varspace.provers.semidefinite.prover import Semidefinite
from varspace.provers.sweep import Sweep
from varspace.provers.through_relu import ThroughRelu
from varspace.provers.variation import Variation

PROVERS: tuple[type[Prover], ...] = (
    Sweep, RampSweep, Lipschitz, Variation, Knots, Cones, DeepPatterns, Boxes, ThroughRelu,
    Semidefinite,
)  # fmt: skip
"""The cheapest first."""


def provers_for(problem: Problem) -> list[Prover]:
    return [prover(problem) for prover in PROVERS if prover.applies(problem)]
