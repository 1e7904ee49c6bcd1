"""Proven bounds H ≥ h_L(p) = sup |p·a| over all atoms. docs/mathematics/ gives the arguments.

A new prover is a file here and an entry in `PROVERS`.
"""

from varspace.model.problem import Problem
from varspace.bounds.base import Prover
from varspace.bounds.boxes.prover import Boxes
from varspace.bounds.cones.prover import Cones
from varspace.bounds.patterns import DeepPatterns
from varspace.bounds.line.knots import Knots
from varspace.bounds.lipschitz import Lipschitz
from varspace.bounds.line.ramps import RampSweep
from varspace.bounds.semidefinite.prover import Semidefinite
from varspace.bounds.line.sweep import Sweep
from varspace.bounds.through_relu import ThroughRelu
from varspace.bounds.line.variation import Variation

PROVERS: tuple[type[Prover], ...] = (
    Sweep, RampSweep, Lipschitz, Variation, Knots, Cones, DeepPatterns, Boxes, ThroughRelu,
    Semidefinite,
)  # fmt: skip
"""The cheapest first."""


def provers_for(problem: Problem) -> list[Prover]:
    return [prover(problem) for prover in PROVERS if prover.applies(problem)]
