"""Proposals that move all the layers of a deep network at once.

Search leaves a true inner neuron as several near copies, each tuned for its own receivers, and an
interior point leaves faint ones. The last layer alone cannot make up for removing either.
"""

from collections.abc import Iterator

import numpy as np

from varspace.common.clock import Clock
from varspace.common.tolerances import FIT, TINY
from varspace.descent.cost import Aim, Cost
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import NEGLIGIBLE, descend, sharpened
from varspace.descent.thinning import Removal, without

_NEAR = 1.5e-2  # the angle between the values of neurons that may be copies
_FAINT = 100 * NEGLIGIBLE  # of the norm, for a weight that goes along with all of those
_FEWER = 3  # times as many copies are merged in each try as in the next
_LOOSENESS, _BLUR = 100 * FIT, 1e-4
_SETTLED = 100 * FIT  # the gain of a step: well below what the pruner allows a proposal to cost
_STAGES, _STEPS, _TIGHTER, _SHARPER = 3, 20, 0.1, 0.03


def consolidated(network: SoftNetwork, aim: Aim, clock: Clock) -> Iterator[SoftNetwork]:
    """Narrower networks that meet the aim as far as Newton steps can tell, the boldest first."""
    problem = network.problem
    if problem.sigma.degree != 1:  # a kinked neuron's copies differ at their kinks, and are needed
        for fewer in _without_copies(network):
            cost = Cost.near(aim, problem, network.norm, _LOOSENESS, _BLUR)
            for _ in range(_STAGES):
                fewer = descend(fewer, cost, _STEPS, _SETTLED, clock)
                cost = cost.tightened(fewer, _TIGHTER, _SHARPER)
            yield sharpened(fewer, cost.aim, clock)
    if network.trimmed(NEGLIGIBLE).size < network.size:
        yield sharpened(network, aim, clock)


def _without_copies(network: SoftNetwork) -> Iterator[SoftNetwork]:
    """Lighter neurons hand their receivers to heavier copies: all, then only the cheapest."""
    found = []
    for layer, values in enumerate(network.values[1:]):
        lengths, prices = np.linalg.norm(values, axis=0) + TINY, network.prices[layer]
        cosines = (values / lengths).T @ (values / lengths) * (prices[:, None] < prices)
        for neuron, copy in enumerate(np.abs(cosines).argmax(axis=1)):
            if (cosine := cosines[neuron, copy]) ** 2 > 1 - _NEAR**2:
                removal = Removal(layer, neuron, copy, cosine * lengths[neuron] / lengths[copy])
                found.append((prices[neuron] * (1 - cosine**2), removal))
    ranked = [removal for _, removal in sorted(found, key=lambda pair: pair[0])]
    if (boldest := without(network, ranked, len(ranked)).trimmed(_FAINT)).size < network.size:
        yield boldest
    count = len(ranked)
    while count > 1:
        yield without(network, ranked, count := max(count // _FEWER, 1))
