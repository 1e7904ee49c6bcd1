"""Levenberg and Marquardt's method on a soft network, and the way back to a sharp one that fits."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from varspace.common.clock import Clock
from varspace.common.tolerances import NOISE
from varspace.descent.cost import Cost, Target
from varspace.descent.expansion import Expansion
from varspace.descent.soft import SoftNetwork

NEGLIGIBLE = 1e-6
"""A weight that carries this share of the norm or less is removed."""

_LEAST_DAMPING = 0.03
_MOST_DAMPING = 1e9
_SETTLED_DAMPING = 3.0
_RAISED = 4.0
_LOWERED = 3.0
_OPERATIONS_PER_SECOND = 1e10

# Each step of `sharpened` leaves about this share of the misfit, or the square of the last share.
_RESTORING_LOOSENESS = 1e-11
_RESTORING_DAMPING = 1.0
_MOST_RESTORING_STEPS = 12


@dataclass(frozen=True)
class Continuation:
    """Descent through ever tighter costs, to a network with true kinks.

    From stage to stage, the softness shrinks by the factor `tighter`, the smoothing by `sharper`.
    """

    stages: int
    steps: int  # in each stage
    tighter: float
    sharper: float

    def next_cost(self, network: SoftNetwork, cost: Cost) -> Cost:
        return cost.tightened(network, self.tighter, self.sharper)

    def run(self, network: SoftNetwork, cost: Cost, gain: float, clock: Clock) -> SoftNetwork:
        for _ in range(self.stages):
            network = descend(network, cost, self.steps, gain, clock)
            cost = self.next_cost(network, cost)
        return sharpened(network, cost.target, clock)


def descend(network: SoftNetwork, cost: Cost, steps: int, gain: float, clock: Clock) -> SoftNetwork:
    """Up to `steps` steps, until a nearly undamped one lowers the cost by less than this share."""
    network = network.smoothed(cost.smoothing)
    damping = 1.0
    for _ in range(steps):
        network = network.trimmed(NEGLIGIBLE)
        if not network.size:
            break
        expansion = expanded(network, cost, clock)
        before = cost(network)
        moved, after, promised = _trial(expansion, cost, damping)
        while after >= before:
            clock.check()
            damping *= _RAISED
            if damping > _MOST_DAMPING:
                return network
            moved, after, promised = _trial(expansion, cost, damping)
        network = moved
        if before - after > promised / 2:
            damping = max(damping / _LOWERED, _LEAST_DAMPING)
        if before - after < gain * before and damping < _SETTLED_DAMPING:
            break
    return network.trimmed(NEGLIGIBLE)


def expanded(network: SoftNetwork, cost: Cost, clock: Clock) -> Expansion:
    """Only if there is time to factorise its equations, which nothing can interrupt."""
    sides = 2 * len(network.fitted), sum(map(np.count_nonzero, network.rows))
    clock.check()
    clock.check_before(min(sides) ** 2 * max(sides) / _OPERATIONS_PER_SECOND)
    return Expansion(network, cost)


def _trial(expansion: Expansion, cost: Cost, damping: float) -> tuple[SoftNetwork, float, float]:
    """The network after one step, its cost, and the gain that the model promised."""
    try:
        equations = expansion.equations(damping)
    except np.linalg.LinAlgError:
        return expansion.network, np.inf, 0.0
    step = equations.step(expansion.gradient)
    moved = expansion.moved(step)
    # The valley of networks that fit is narrow and curved, so a second solve returns to its floor.
    strayed = moved.fitted - expansion.network.fitted - expansion.jacobian @ step
    corrected = expansion.moved(step - equations.step_towards(strayed * expansion.is_bound))
    promised = float(-expansion.gradient @ step / 2)
    of_corrected, of_moved = np.nan_to_num([cost(corrected), cost(moved)], nan=np.inf)
    if of_corrected <= of_moved:
        return corrected, of_corrected, promised
    return moved, of_moved, promised


def sharpened(network: SoftNetwork, target: Target, clock: Clock) -> SoftNetwork:
    """With true kinks, and moved by Newton steps as little as it takes to meet a hard target."""
    network = network.smoothed(0.0).trimmed(NEGLIGIBLE)
    if np.any(target.softness) or not network.size:
        return network
    cost = Cost.near(target, network.problem, network.norm, _RESTORING_LOOSENESS, 0.0)
    best = network
    least = np.inf
    enough = NOISE * np.abs(network.problem.remainder).max()
    with suppress(np.linalg.LinAlgError):
        for _ in range(_MOST_RESTORING_STEPS):
            missed = np.abs(target.missed(network.fitted)).max()
            if missed < least:
                best = network
                least = missed
            if not missed > enough:
                break
            expansion = expanded(network, cost, clock)
            equations = expansion.equations(_RESTORING_DAMPING)
            network = expansion.moved(equations.step_towards(expansion.missed)).trimmed()
    return best
