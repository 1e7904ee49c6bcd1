"""Proposals that move all the layers of a deep network at once.

Search leaves a true inner neuron as several near copies, each tuned for its own receivers, and an
interior point leaves faint ones. The last layer alone cannot make up for removing either.
"""

from collections.abc import Iterator

import numpy as np

from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, SAME_OBJECTIVE, TINY
from varspace.descent.cost import Aim, Cost
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import NEGLIGIBLE, descend, sharpened
from varspace.pruning import merge

# Angles between neurons' values, with the shares of the norm that count as faint; boldest first.
_LEVELS = ((6e-3, 100 * NEGLIGIBLE), (2e-3, 10 * NEGLIGIBLE), (3e-4, NEGLIGIBLE))
_LOOSENESS, _BLUR = 100 * FIT, 1e-4
_STAGES, _STEPS, _TIGHTER, _SHARPER = 3, 20, 0.1, 0.03


def consolidated(network: SoftNetwork, aim: Aim, clock: Clock) -> Iterator[SoftNetwork]:
    """Narrower networks that meet the aim as far as Newton steps can tell, the boldest first."""
    problem, tried = network.problem, network.size
    if problem.sigma.degree != 1:  # a kinked neuron's copies differ at their kinks, and are needed
        for angle, share in _LEVELS:
            fewer = _without_copies(network.trimmed(share), angle)
            if fewer.size in (tried, network.size):
                continue
            tried, cost = fewer.size, Cost.near(aim, problem, network.norm, _LOOSENESS, _BLUR)
            for _ in range(_STAGES):
                fewer = descend(fewer, cost, _STEPS, SAME_OBJECTIVE, clock)
                cost = cost.tightened(fewer, _TIGHTER, _SHARPER)
            yield sharpened(fewer, cost.aim, clock)
    if network.trimmed(NEGLIGIBLE).size < network.size:
        yield sharpened(network, aim, clock)


def _without_copies(network: SoftNetwork, angle: float) -> SoftNetwork:
    """Each neuron hands its receivers to a heavier one whose values lie within this angle."""
    rows = [each.copy() for each in network.rows]
    for layer, values in enumerate(network.values[1:]):
        lengths = np.linalg.norm(values, axis=0) + TINY
        cosines = (values / lengths).T @ (values / lengths)
        order = np.argsort(-network.prices[layer])
        groups = merge.cliques(np.abs(cosines) > np.cos(angle), order)
        leaders = {
            group: neuron for neuron, group in zip(order[::-1], groups[order[::-1]], strict=True)
        }
        for neuron, group in enumerate(groups):
            if (leader := leaders[group]) != neuron:
                factor = cosines[neuron, leader] * lengths[neuron] / lengths[leader]
                rows[layer + 1][:, leader] += factor * rows[layer + 1][:, neuron]
                rows[layer + 1][:, neuron] = 0.0
    return network.with_rows(rows).trimmed()
