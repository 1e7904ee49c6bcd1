"""Levenberg and Marquardt's method on a soft network, and the way back to a sharp one that fits."""

from contextlib import suppress

import numpy as np

from varspace.common.clock import Clock
from varspace.common.tolerances import NOISE
from varspace.descent.cost import Aim, Cost
from varspace.descent.expansion import Expansion
from varspace.descent.soft import SoftNetwork

NEGLIGIBLE = 1e-6
"""A weight that carries this share of the norm or less is removed."""

_LEAST_DAMPING, _MOST_DAMPING, _SETTLED_DAMPING = 0.03, 1e9, 3.0
_RAISED, _LOWERED = 4.0, 3.0
_OPERATIONS_PER_SECOND = 1e10

# Each step of `sharpened` leaves about this share of the misfit, or the square of the last share.
_RESTORING_LOOSENESS, _RESTORING_DAMPING, _MOST_RESTORING_STEPS = 1e-11, 1.0, 12


def descend(network: SoftNetwork, cost: Cost, steps: int, gain: float, clock: Clock) -> SoftNetwork:
    """Up to `steps` steps, until a nearly undamped one lowers the cost by less than this share."""
    network, damping = network.blurred(cost.blur), 1.0
    for _ in range(steps):
        if not (network := network.trimmed(NEGLIGIBLE)).size:
            break
        expansion, before = _expansion(network, cost, clock), cost(network)
        while (trial := _trial(expansion, cost, damping))[1] >= before:
            clock.check()
            if (damping := damping * _RAISED) > _MOST_DAMPING:
                return network
        network, after, promised = trial
        if before - after > promised / 2:
            damping = max(damping / _LOWERED, _LEAST_DAMPING)
        if before - after < gain * before and damping < _SETTLED_DAMPING:
            break
    return network.trimmed(NEGLIGIBLE)


def _expansion(network: SoftNetwork, cost: Cost, clock: Clock) -> Expansion:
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
    value, best = min(
        ((np.nan_to_num(cost(each), nan=np.inf), each) for each in (corrected, moved)),
        key=lambda pair: pair[0],
    )
    return best, value, float(-expansion.gradient @ step / 2)


def sharpened(network: SoftNetwork, aim: Aim, clock: Clock) -> SoftNetwork:
    """With true kinks, and moved by Newton steps as little as it takes to meet a hard aim."""
    best = network = network.blurred(0.0).trimmed(NEGLIGIBLE)
    if np.any(aim.softness) or not network.size:
        return network
    cost = Cost.near(aim, network.problem, network.norm, _RESTORING_LOOSENESS, 0.0)
    least, enough = np.inf, NOISE * np.abs(network.problem.remainder).max()
    with suppress(np.linalg.LinAlgError):
        for _ in range(_MOST_RESTORING_STEPS):
            if (missed := np.abs(aim.missed(network.fitted)).max()) < least:
                best, least = network, missed
            if not missed > enough:
                break
            expansion = _expansion(network, cost, clock)
            equations = expansion.equations(_RESTORING_DAMPING)
            network = expansion.moved(equations.step_towards(expansion.missed)).trimmed()
    return best
