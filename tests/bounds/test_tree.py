"""A tree that is stopped keeps a height, and that height is true."""

import itertools

import numpy as np
import pytest

from varspace.bounds.boxes.prover import Boxes
from varspace.bounds.cones.prover import Cones
from varspace.bounds.lipschitz import Lipschitz
from varspace.common.clock import Clock, OutOfTime
from varspace.model.posing import pose


class Stopping(Clock):
    """Raises when it is checked for the given time."""

    def __init__(self, stop, check):
        super().__init__()
        self._stop = stop
        self._checks_left = itertools.count(check - 1, -1)

    def check(self):
        if not next(self._checks_left):
            raise self._stop


@pytest.mark.parametrize("stop", [OutOfTime, KeyboardInterrupt])
@pytest.mark.parametrize(
    ("method", "activation", "n", "d", "check"),
    [(Cones, "relu", 150, 5, 2), (Boxes, "gelu", 40, 3, 5)],
)
def test_a_stopped_tree_reports_what_it_has_proven(method, activation, n, d, check, stop):
    random = np.random.default_rng(0)
    problem = pose(random.uniform(-1, 1, (n, d)), np.ones(n), activation=activation)
    dual = 100 * random.normal(size=n)
    dual -= problem.design @ np.linalg.lstsq(problem.design, dual)[0]
    goal = 1.0
    while len(violators := (whole := method(problem).prove(dual, goal, Clock())).violators):
        attained = np.abs(dual @ violators.values(problem.sigma, problem.design)).max()
        goal = 1.01 * attained

    reports = method(problem).reports(dual, goal, Stopping(stop, check), 100.0)
    height = next(reports).certificate.height
    with pytest.raises(stop):
        next(reports)
    assert whole.bound < height < Lipschitz(problem).prove(dual, 0.0, Clock()).bound / 2
    assert method(problem).prove(dual, height, Clock()).bound <= height * (1 + 1e-12)
