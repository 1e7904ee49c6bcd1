"""Newton's method for a smooth loss: each step solves a least-squares model, with any solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.squares import Ellipsoid, Squares
from varspace.model.problem import Problem

_MOST_STEPS = 80  # separable classes gain about 1 in margin per step, up to log(1/penalty)
_FIRST_ACCURACY = 1e-3  # of a model that is still far from the optimum
_MODEL_SHARE = 0.01  # of the accuracy, for the error of the model; later steps are as accurate
_SHARES = 0.5 ** np.arange(0, 24, 0.5)  # of a step, among which the line search chooses

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Iterate:
    """Values on the data, and a norm at which some network has them."""

    fitted: Array
    norm: float


@dataclass
class Newton(Generic[Answer]):
    """It goes on from where it last ended, so that a few new atoms take one or two steps."""

    problem: Problem
    clock: Clock
    last: Iterate | None = None

    def run(
        self, solve: Callable[[LeastSquares, float], tuple[Iterate, Answer]], accuracy: float
    ) -> Answer:
        """`solve` minimises a model to a relative accuracy. Out of time, the best answer so far."""
        misfit = self.problem.misfit
        if isinstance(misfit, Squares | Ellipsoid):
            return solve(misfit.model, accuracy)[1]

        asked = accuracy if self.last else max(accuracy, _FIRST_ACCURACY)
        here = self.last or Iterate(np.zeros(len(misfit.y)), 0.0)
        least = math.inf
        best = None
        for _ in range(_MOST_STEPS):
            model = self._model(here.fitted)
            there, answer = solve(model, asked)
            objective = self._objective(there)
            error = self._model_error(model, there.fitted) / objective
            if error <= _MODEL_SHARE * accuracy and asked <= accuracy:
                self.last = there
                return answer
            if best is None or objective < least:
                best = answer
                least = objective
            if self.clock.remaining <= 0:
                self.clock.has_cut_work = True
                break
            asked = max(accuracy, min(asked, _MODEL_SHARE * error)) if asked > accuracy else asked
            here = self._lowest_between(here, there)
        assert best is not None
        return best

    def _model(self, fitted: Array) -> LeastSquares:
        model = self.problem.misfit.least_squares(fitted)
        assert model is not None
        return model

    def _objective(self, iterate: Iterate) -> float:
        return self.problem.misfit.objective(iterate.fitted, iterate.norm)

    def _model_error(self, model: LeastSquares, fitted: Array) -> float:
        """The duality gap that comes from the model's dual not being the loss's own."""
        true = self._model(fitted)
        error = (true.dual_at(fitted) - model.dual_at(fitted)) / true.scales
        return float(error @ error) / 2 * true.penalty * self.problem.misfit.norm_price

    def _lowest_between(self, here: Iterate, there: Iterate) -> Iterate:
        """The objective is convex along the way, so the search ends when it rises. Where nothing
        is gained, `here` owes its value to atoms or digits that the solver lacks, and is left."""
        lowest = there
        least = self._objective(there)
        for share in _SHARES[1:]:
            fitted = here.fitted + share * (there.fitted - here.fitted)
            iterate = Iterate(fitted, here.norm + share * (there.norm - here.norm))
            if (objective := self._objective(iterate)) >= least:
                return lowest
            lowest = iterate
            least = objective
        return lowest if least < self._objective(here) else there
