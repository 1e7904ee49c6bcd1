"""Train a small network from a random start, as first atoms for a deep solve.

Pricing improves one neuron at a time, against a dual that says little while the fit leans on
hundreds of neurons. Where a few would do, it never finds them. Descent on all weights does.
"""

import math

import numpy as np

from varspace.common.clock import Clock
from varspace.descent.cost import Aim, Cost
from varspace.descent.growth import drawn_scales, grown
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import descend, sharpened
from varspace.model.activations.activation import normalized
from varspace.model.problem import Problem

# The counts and shares were tuned on planted networks.
_FIRST_WIDTH, _LATER_WIDTHS, _LEAST_WIDTH = 20, 16, 4  # the later layers share theirs
_CENTRED = 0.8  # of a later input's mean is taken away, so that it has both signs
_STAGES, _STEPS, _LEAST_GAIN = 13, 20, 1e-3
_FIRST_LOOSENESS, _FIRST_BLUR = 1e-2, 0.07
_TIGHTER, _SHARPER = 0.3, 0.5  # from each stage to the next
_HALVED_AT = (1, 3, 5)
_FAINT, _MOST_FAINT = 3.0, 1e-2  # weights that a stage removes, beside its looseness and at most
_LEAST_NORM = 1 / 30  # of the norm at hand


def trained(
    problem: Problem, aim: Aim, norm: float, starts: int, random: np.random.Generator, clock: Clock
) -> list[SoftNetwork]:
    """The starts race through ever tighter costs, and now and then the worse half drops out.

    `norm` is that of some network that fits. The results may miss the aim.
    """
    cost = Cost.near(aim, problem, norm, _FIRST_LOOSENESS, _FIRST_BLUR)
    field = [_random_network(problem, random) for _ in range(starts)]
    field = [descend(each, cost, 2 * _STEPS, _LEAST_GAIN, clock) for each in field]
    for stage in range(_STAGES):
        looseness, blur = _FIRST_LOOSENESS * _TIGHTER**stage, _FIRST_BLUR * _SHARPER**stage
        count = math.ceil(starts / 2 ** sum(stage >= each for each in _HALVED_AT))
        faint = min(_FAINT * looseness, _MOST_FAINT)
        field = [each.trimmed(faint) for each in sorted(field, key=cost)[:count]]
        if not (field := [each for each in field if each.size]):
            break
        cost = Cost.near(aim, problem, max(field[0].norm, _LEAST_NORM * norm), looseness, blur)
        field = [grown(each, cost, random) for each in field]
        field = [descend(each, cost, _STEPS, _LEAST_GAIN, clock) for each in field]
    return [sharpened(each, aim, clock) for each in field if each.size]


def _random_network(problem: Problem, random: np.random.Generator) -> SoftNetwork:
    points, sigma = problem.inputs, problem.sigma
    weights = random.normal(size=(_FIRST_WIDTH, problem.d))
    anchors = points[random.integers(len(points), size=_FIRST_WIDTH)]
    theta = np.column_stack([weights, -(weights * anchors).sum(axis=1)])
    theta[0] = np.eye(problem.d + 1)[-1]
    rows, scales, values = [problem.parameters.to_boundary(theta)[0]], [], problem.design
    width = max(_LATER_WIDTHS // max(problem.depth - 2, 2), _LEAST_WIDTH)
    for layer in range(problem.depth - 1):
        if layer:
            mixes, means = random.normal(size=(width, values.shape[1])), values.mean(axis=0)
            mixes -= _CENTRED * np.outer(mixes @ means, means) / (means @ means or 1.0)
            rows.append(mixes / np.abs(mixes).sum(axis=1, keepdims=True))
        inputs = values @ rows[-1].T
        scales.append(drawn_scales(sigma, inputs, random))
        values = normalized(sigma, inputs, scales[-1])
    output = random.choice([-1.0, 1.0], (1, values.shape[1]))
    output *= problem.remainder.std() / (2 * (values @ output[0]).std() or 1.0)
    blurs = [np.zeros(len(each)) for each in scales]
    return SoftNetwork(problem, [*rows, output], scales, blurs, problem.y @ problem.free_basis)
