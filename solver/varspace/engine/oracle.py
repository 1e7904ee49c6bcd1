"""h_L(p) itself, for callers outside the loop: found by search and, where possible, proven."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from varspace.checks import Array
from varspace.engine.columns import Columns
from varspace.engine.generation import search_for
from varspace.model.neurons import Neurons, union
from varspace.problem import Problem
from varspace.proofs import certificate as proofs
from varspace.proofs.height import rounding_margin
from varspace.search.deep import lifted
from varspace.settings import Clock, OutOfTime, Settings


@dataclass(frozen=True)
class Highest:
    """found ≤ h_L(p) ≤ bound; `atom` attains `found`. The bound may be inf."""

    atom: Neurons
    found: float
    bound: float


def highest_atom(problem: Problem, dual: Array, settings: Settings) -> Highest:
    """The problem's y, loss and free part play no role. A passed time limit ends the effort."""
    clock, accuracy = Clock(settings.time_limit), min(settings.tol / 100, 1e-10)
    search = search_for(problem, settings.seed, clock)
    atoms = search.start()
    if problem.depth > 2:
        below = highest_atom(
            replace(problem, depth=problem.depth - 1), dual, replace(settings, proof="none")
        )
        atoms = union(atoms, lifted(problem, below.atom))
    columns = Columns(problem, Neurons.none(problem.d, problem.depth))
    atoms, found = columns.best_of(atoms, dual, -1.0)
    bound = min(
        proofs.measure(problem, name, dual, 0.0, clock).bound for name in ("lipschitz", "variation")
    )
    method, idle = proofs.full_method(problem, dual, settings.proof), 0
    with contextlib.suppress(OutOfTime):
        for _ in range(60):
            leaders = atoms.take(np.arange(min(len(atoms), 8)))
            new = search.price(dual / (found or 1.0), leaders, accuracy)
            if idle and method is not None and found > 0:
                goal = 1 + settings.tol / 2
                height = proofs.measure(problem, method, dual / found, goal, clock, settings.proof)
                bound = min(bound, height.bound * found)
                if height.violators is None or not len(height.violators):
                    break
                new = union(new, height.violators)
            elif idle >= problem.depth:
                break
            atoms, height_now = columns.best_of(union(leaders, new), dual, -1.0)
            idle, found = (idle + 1 if height_now <= found * (1 + 1e-9) else 0), height_now
    return Highest(
        atoms.take(np.arange(1)), found, max(bound + rounding_margin(problem, dual), found)
    )
