"""Train a small network from a random start, as first atoms for a deep solve.

Pricing improves one neuron at a time, against a dual that says little while the fit leans on
hundreds of neurons. Where a few would do, it never finds them. Descent on all weights does.
"""

import math

import numpy as np

from varspace.common.clock import Clock
from varspace.descent.cost import Cost, Target
from varspace.descent.growth import drawn_scales, grown
from varspace.descent.soft import SoftNetwork
from varspace.descent.steps import descend, sharpened
from varspace.model.activations.activation import normalized
from varspace.model.problem import Problem

# The counts and shares were tuned on planted networks.
_FIRST_WIDTH = 20
_LATER_WIDTHS = 16  # shared among the later layers
_LEAST_WIDTH = 4
_CENTRED = 0.8  # of a later input's mean is taken away, so that it has both signs
_STAGES = 13
_STEPS = 20
_LEAST_GAIN = 1e-3
_FIRST_LOOSENESS = 1e-2
_FIRST_SMOOTHING = 0.07
_TIGHTER = 0.3  # the looseness, from each stage to the next
_SHARPER = 0.5  # the smoothing, likewise
_HALVED_AT = (1, 3, 5)
_FAINT = 3.0  # times its looseness: the share of the norm below which a stage removes a weight
_MOST_FAINT = 1e-2
_LEAST_NORM = 1 / 30  # of the norm at hand
_HOPELESS = 2.0  # times that norm: a cost of meeting a hard target that no later stage wins back


def trained(
    problem: Problem,
    target: Target,
    norm: float,
    starts: int,
    random: np.random.Generator,
    clock: Clock,
) -> list[SoftNetwork]:
    """The starts race through ever tighter costs, and now and then the worse half drops out.

    `norm` is that of some network that fits. The results may miss the target.
    """
    cost = Cost.near(target, problem, norm, _FIRST_LOOSENESS, _FIRST_SMOOTHING)
    field = [_random_network(problem, random) for _ in range(starts)]
    field = [descend(each, cost, 2 * _STEPS, _LEAST_GAIN, clock) for each in field]
    for stage in range(_STAGES):
        looseness = _FIRST_LOOSENESS * _TIGHTER**stage
        smoothing = _FIRST_SMOOTHING * _SHARPER**stage
        count = math.ceil(starts / 2 ** sum(stage >= each for each in _HALVED_AT))
        faint = min(_FAINT * looseness, _MOST_FAINT)
        field = [each.trimmed(faint) for each in sorted(field, key=cost)[:count]]
        field = [each for each in field if each.size]
        if not field:
            break
        cost = Cost.near(
            target, problem, max(field[0].norm, _LEAST_NORM * norm), looseness, smoothing
        )
        field = [grown(each, cost, random) for each in field]
        field = [descend(each, cost, _STEPS, _LEAST_GAIN, clock) for each in field]
        if not np.any(target.softness) and min(map(cost, field)) > _HOPELESS * norm:
            return [each.smoothed(0.0) for each in field if each.size]
    return [sharpened(each, target, clock) for each in field if each.size]


def _random_network(problem: Problem, random: np.random.Generator) -> SoftNetwork:
    points = problem.inputs
    sigma = problem.sigma
    weights = random.normal(size=(_FIRST_WIDTH, problem.d))
    anchors = points[random.integers(len(points), size=_FIRST_WIDTH)]
    theta = np.column_stack([weights, -(weights * anchors).sum(axis=1)])
    theta[0] = np.eye(problem.d + 1)[-1]
    rows = [problem.parameters.to_boundary(theta)[0]]
    scales = []
    values = problem.design
    width = max(_LATER_WIDTHS // max(problem.depth - 2, 2), _LEAST_WIDTH)
    for layer in range(problem.depth - 1):
        if layer:
            mixes = random.normal(size=(width, values.shape[1]))
            means = values.mean(axis=0)
            mixes -= _CENTRED * np.outer(mixes @ means, means) / (means @ means or 1.0)
            rows.append(mixes / np.abs(mixes).sum(axis=1, keepdims=True))
        inputs = values @ rows[-1].T
        scales.append(drawn_scales(sigma, inputs, random))
        values = normalized(sigma, inputs, scales[-1])
    output = random.choice([-1.0, 1.0], (1, values.shape[1]))
    output *= problem.remainder.std() / (2 * (values @ output[0]).std() or 1.0)
    smoothings = [np.zeros(len(each)) for each in scales]
    return SoftNetwork(problem, [*rows, output], scales, smoothings, problem.y @ problem.free_basis)
