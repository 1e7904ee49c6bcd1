"""The one list of bounds. A new one is a subclass of `Bound` and an entry here."""

from varspace.bounds.base import NO_METHOD, Bound, Certificate, Prover, prover_of
from varspace.bounds.boxes.prover import Boxes
from varspace.bounds.cones.prover import Cones
from varspace.bounds.laplacians.prover import Laplacians
from varspace.bounds.line.knots import Knots
from varspace.bounds.line.ramps import RampSweep
from varspace.bounds.line.sweep import Sweep
from varspace.bounds.line.variation import Variation
from varspace.bounds.lipschitz import Lipschitz
from varspace.bounds.partial import PartialProof
from varspace.bounds.rules.prover import Rules
from varspace.bounds.rules.search import RuleSearch
from varspace.bounds.semidefinite.prover import Semidefinite
from varspace.bounds.separate import Separate, SeparateFormulas, SeparateProofs
from varspace.bounds.simplices.prover import Simplices
from varspace.bounds.through_relu import ThroughRelu
from varspace.model.problem import Problem

BOUNDS: tuple[type[Bound], ...] = (
    Sweep,
    RampSweep,
    Lipschitz,
    Variation,
    SeparateFormulas,
    Knots,
    Cones,
    Simplices,
    Rules,
    ThroughRelu,
    Boxes,
    PartialProof,
    Laplacians,
    RuleSearch,
    Semidefinite,
    SeparateProofs,
)
"""The cheapest first."""


def bounds_for(problem: Problem) -> list[Bound]:
    return [
        bound(problem, provers_for) if issubclass(bound, Separate) else bound(problem)
        for bound in BOUNDS
        if (bound.takes_several_outputs or not problem.has_several_outputs)
        and bound.applies(problem)
    ]


def provers_for(problem: Problem) -> list[Prover]:
    return [bound for bound in bounds_for(problem) if isinstance(bound, Prover)]


def prover_for(certificate: Certificate, problem: Problem) -> Prover | None:
    return prover_of(certificate, provers_for(problem))


def methods() -> dict[str, str]:
    """Each name that a certificate may have, with the words that complete "proven by …"."""
    described = {each.method: each.description for each in BOUNDS if issubclass(each, Prover)}
    return {NO_METHOD: "no argument beyond 0"} | described
