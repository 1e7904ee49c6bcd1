"""h_L(p) itself, for callers outside the loop: found by search and, where possible, proven."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from varspace.atoms.base import Search
from varspace.atoms.deep import lifted
from varspace.common.checks import Array, Mask
from varspace.common.clock import Clock, OutOfTime
from varspace.common.settings import Settings
from varspace.engine.generation import search_for
from varspace.model import arrangement
from varspace.model.neurons import Neurons, concatenate
from varspace.model.problem import Problem
from varspace.provers import certificate as proofs
from varspace.provers import deep_patterns, patterns
from varspace.provers.height import rounding_margin

_DUALS_AT_ONCE = 16  # they climb together, and each sees the atoms that the others reach
_LISTED_ENTRIES = 5e7  # an exact dictionary of up to this many values replaces the search
_MOST_ROUNDS = 60
# What proof="auto" spends on all the duals together: some tens of seconds.
_PATTERN_WORK = 3e7
_BOX_WORK = 3e4


@dataclass(frozen=True)
class Highest:
    """found ≤ h_L(p) ≤ bound, and an atom attains `found`. The bound may be inf."""

    found: float
    bound: float
    is_proven: bool  # whether they agree to `tol`, or to rounding
    is_stopped: bool  # whether the time limit cut the search or the proof short


def highest_atom(problem: Problem, dual: Array, settings: Settings) -> Highest:
    """The problem's y, loss and free part play no role. A passed time limit ends the effort."""
    return highest_atoms(problem, dual[None], settings)[0]


def highest_atoms(problem: Problem, duals: Array, settings: Settings) -> list[Highest]:
    """`highest_atom` for each row of `duals`, with one time limit and shared work."""
    clock = Clock(settings.time_limit)
    if (listed := _exact_dictionary(problem)) is not None:
        values = listed.values(problem.sigma, problem.design)
        heights = np.concatenate([np.abs(part @ values).max(axis=1) for part in _batches(duals)])
        return [
            Highest(height, height + rounding_margin(problem, dual), True, False)
            for dual, height in zip(duals, heights.tolist(), strict=True)
        ]
    found, is_stopped = _search(problem, duals, settings, clock)
    proof = settings.proof if _is_affordable(problem, duals, settings.proof) else "none"
    results = []
    for dual, height, stopped in zip(duals, found.tolist(), is_stopped.tolist(), strict=True):
        result = _prove(problem, dual, height, replace(settings, proof=proof), clock)
        results.append(replace(result, is_stopped=True) if stopped else result)
    return results


def _batches(duals: Array) -> list[Array]:
    return np.split(duals, range(_DUALS_AT_ONCE, len(duals), _DUALS_AT_ONCE))


def _exact_dictionary(problem: Problem) -> Neurons | None:
    parameters, n = problem.parameters, len(problem.design)
    if problem.depth > 2 or problem.sigma.degree != 1 or not parameters.is_polytope:
        return None
    if problem.d > 4 or arrangement.vertex_work(parameters, n) * (n + 200) > _LISTED_ENTRIES:
        return None
    theta = arrangement.exact_dictionary(parameters, problem.design)
    return Neurons.shallow(parameters.to_boundary(theta)[0])


def _search(problem: Problem, duals: Array, settings: Settings, clock: Clock) -> tuple[Array, Mask]:
    """The heights that search reaches, each depth seeded by the last; and where time ran out."""
    accuracy, depths = min(settings.tol / 100, 1e-10), range(2, problem.depth + 1)
    searches = [search_for(replace(problem, depth=depth), settings.seed, clock) for depth in depths]
    starts = [search.start() for search in searches]
    found, is_stopped = [], []
    for batch in _batches(duals):
        leaders = None
        for search, atoms in zip(searches, starts, strict=True):
            if leaders is not None:
                atoms = concatenate(atoms, lifted(problem, leaders))
            leaders, heights = _climb(search, batch, atoms, accuracy)
        found.append(heights)
        is_stopped.append(np.full(len(batch), clock.remaining <= 0))
    return np.concatenate(found), np.concatenate(is_stopped)


def _climb(search: Search, duals: Array, atoms: Neurons, accuracy: float) -> tuple[Neurons, Array]:
    """The best atom for each dual, and its height."""

    def best_of(candidates: Neurons) -> tuple[Neurons, Array]:
        heights = np.nan_to_num(np.abs(duals @ search.values(candidates)))
        return candidates.take(heights.argmax(axis=1)), heights.max(axis=1)

    leaders, found = best_of(atoms)
    idle = np.zeros(len(duals), int)
    with contextlib.suppress(OutOfTime):
        for _ in range(_MOST_ROUNDS):
            if not (busy := np.flatnonzero(idle < atoms.depth)).size:
                break
            search.clock.check()
            aims = duals[busy] / np.where(found > 0, found, 1.0)[busy, None]
            reached = search.climb(*_starts(search, aims, leaders.take(busy)), accuracy)
            leaders, heights = best_of(concatenate(leaders, reached))
            idle, found = np.where(heights > found * (1 + 1e-8), 0, idle + 1), heights
    return leaders, found


def _starts(search: Search, duals: Array, leaders: Neurons) -> tuple[Array, Neurons]:
    """For each dual, its leader and the best of several groups of neighbours and fresh samples;
    and ±p for each start, whichever it agrees with."""
    count, n = duals.shape
    groups, every = max(3, 24 // count), np.arange(count)
    near = search.perturb(leaders.take(np.tile(every, 4 * groups)))
    fresh = search.sample(search.random.integers(n, size=40 * groups))
    parts = [leaders]
    for atoms in (near, fresh):
        heights = np.abs(duals @ search.values(atoms)).reshape(count, groups, -1)
        chosen = heights.argmax(axis=2) + heights.shape[2] * np.arange(groups)
        parts.append(atoms.take(chosen.T.ravel()))
    starts, aims = concatenate(*parts), np.tile(duals, (1 + 2 * groups, 1))
    agreement = np.einsum("ki,ik->k", aims, search.values(starts))
    return np.where(agreement[:, None] < 0, -aims, aims), starts


def _is_affordable(problem: Problem, duals: Array, proof: str) -> bool:
    if proof != "auto" or len(duals) == 1:
        return True
    if problem.sigma.degree != 1:
        return len(duals) * len(problem.design) * 8.0 ** min(problem.d - 1, 9) <= _BOX_WORK
    work = (patterns if problem.depth == 2 else deep_patterns).work
    return sum(work(problem, dual) for dual in duals) <= _PATTERN_WORK


def _prove(
    problem: Problem, dual: Array, found: float, settings: Settings, clock: Clock
) -> Highest:
    """Bound the height. A proof that fails shows a higher atom, from which search goes on."""
    cheap = (proofs.measure(problem, name, dual, 0.0, clock) for name in ("lipschitz", "variation"))
    bound, margin = min(height.bound for height in cheap), rounding_margin(problem, dual)
    method = proofs.full_method(problem, dual, settings.proof)

    def is_proven() -> bool:
        return bound <= found * (1 + settings.tol) + margin < np.inf

    with contextlib.suppress(OutOfTime):
        for _ in range(_MOST_ROUNDS):
            if method is None or found == 0 or is_proven():
                break
            clock.check()
            goal = 1 + settings.tol / 2
            height = proofs.measure(problem, method, dual / found, goal, clock, settings.proof)
            bound = min(bound, height.bound * found)
            if height.violators is None or not len(height.violators):
                break
            search = search_for(problem, settings.seed, clock)
            higher = _climb(search, dual[None], height.violators, min(settings.tol / 100, 1e-10))
            if higher[1][0] <= found:
                break
            found = float(higher[1][0])
    is_stopped = method is not None and not is_proven() and clock.remaining <= 0
    return Highest(found, max(bound + margin, found), is_proven(), is_stopped)
