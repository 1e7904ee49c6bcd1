"""The penalty "auto": the height of the noise that a ridge regression leaves.

At a minimum the loss's gradient g in the fitted values has h_L(g) = penalty, where the height
h_L(g) is the largest |g·a| over the atoms a. So the right penalty is the height of the gradient at
a fit that has taken the signal and left the noise. A ridge regression on random neurons stands in
for that fit, since its leave-one-out error has a closed form. Its residual is small on clean data,
and varies quickly if the signal does; either makes the height low.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from varspace.common.checks import Array
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.common.tolerances import EPSILON
from varspace.engine.failures import check_posed
from varspace.engine.heights import highest_found
from varspace.model.free.base import without
from varspace.model.losses import Absolute, Logistic
from varspace.model.outputs import by_output, times
from varspace.model.problem import Problem

_NEURONS = 400  # of the ridge regression
_RIDGES = np.geomspace(10, 1e-10, 67)  # over the largest squared singular value
_NEAR_THE_BEST = 1.02  # a leave-one-out error this far above the least is as good
_SHARE = 0.5  # of the height: a ridge spreads over many neurons what the norm gives to few
_LEAST_SHARE = 1e-4  # of the penalty that leaves no neurons, as at the end of a path
_OUTLYING = 3  # median absolute residuals, or two standard deviations of normal noise
_GROSS = 6  # median absolute residuals: a target this far off says nothing
_ROBUST_PASSES = 20


def auto_penalty(problem: Problem, settings: Settings) -> float:
    """For the problem's loss, whose own penalty plays no role."""
    check_posed(problem := replace(problem, is_centred=True))
    weights = problem.misfit.weights
    with one_blas_thread():
        ridge = _Ridge(problem)
        rest = ridge.without_free_part(problem.y)
        if np.abs(rest).max() <= problem.rounding:
            return 1.0  # nothing is left to fit, so any will do
        is_robust = isinstance(problem.loss, Absolute)
        noise = _robust_noise(ridge, rest) if is_robust else ridge.residuals(rest).noise
        of_noise = _height(problem, times(weights, _gradient(problem, noise)), settings)
        of_all = _height(problem, times(weights, _gradient(problem, rest)), settings)
    return max(_SHARE * of_noise, _LEAST_SHARE * of_all) or 1.0


def _gradient(problem: Problem, residual: Array) -> Array:
    """That of the loss, up to its sign, near a fit with this least-squares residual.

    The absolute loss has slopes ±1, whatever the residual's size. The logistic loss has the label
    as 0 or 1 less its probability, which is half the residual of labels ±1. The softmax loss has
    labels of 0 and 1 to begin with.
    """
    if isinstance(problem.loss, Absolute):
        mean_square = np.average(residual**2, weights=problem.misfit.weights)
        return residual / (np.sqrt(mean_square) or 1.0)
    return residual / 2 if isinstance(problem.loss, Logistic) else residual


def _height(problem: Problem, dual: Array, settings: Settings) -> float:
    """h_L, as far as a search finds it. The search sees a dual of size 1."""
    size = float(np.abs(dual).max())
    if not size:
        return 0.0
    shifted = problem.on_rows(np.arange(len(problem.y)))
    return size * highest_found(shifted, dual / size, settings)


class _Residuals(NamedTuple):
    noise: Array  # what the fit leaves of y
    left_out: Array  # what the fit without each row leaves of that row


class _Ridge:
    """Weighted ridge regression on random ReLU neurons, beside a constant and the free part."""

    def __init__(self, problem: Problem) -> None:
        self._weights = problem.misfit.weights
        self._roots = np.sqrt(self._weights)
        free = np.column_stack([np.ones(len(problem.y)), problem.free_basis])
        self._free = orth(self._roots[:, None] * free)
        features = self._roots[:, None] * _random_neurons(problem.inputs)
        features -= self._free @ (self._free.T @ features)
        self._directions, sizes, _ = np.linalg.svd(features, full_matrices=False)
        squares = (sizes[:, None] / (sizes[0] or 1.0)) ** 2
        self._kept = squares / (squares + _RIDGES)  # of each direction, under each ridge
        leverages = self._directions**2 @ self._kept + (self._free**2).sum(axis=1)[:, None]
        self._growth = 1 / np.maximum(1 - leverages, EPSILON**0.75)  # of a residual, if left out

    def without_free_part(self, y: Array) -> Array:
        return times(1 / self._roots, without(self._free, times(self._roots, y)))

    def residuals(self, y: Array) -> _Residuals:
        """Those under the largest ridge that predicts about as well as any.

        A row's residual r becomes r/(1 − leverage) when that row is left out. All outputs share
        one ridge, as they share one penalty.
        """
        rest = without(self._free, times(self._roots, y))
        size = np.abs(rest).max() or 1.0
        errors = np.sum([self._errors(each / size) for each in by_output(rest)], axis=0)
        chosen = np.argmax(errors <= _NEAR_THE_BEST * errors.min())
        fitted = self._directions @ times(self._kept[:, chosen], self._directions.T @ rest)
        noise = times(1 / self._roots, rest - fitted)
        return _Residuals(noise, times(self._growth[:, chosen], noise))

    def _errors(self, rest: Array) -> Array:
        """The leave-one-out error of one output, under each ridge."""
        fitted = self._directions @ (self._kept * (rest @ self._directions)[:, None])
        left_out = (rest[:, None] - fitted) * self._growth
        return (left_out**2).sum(axis=0)


def _random_neurons(inputs: Array) -> Array:
    """Their values. Each has a random direction, and its kink anywhere among the data."""
    random = np.random.default_rng(0)
    directions = random.normal(size=(inputs.shape[1], _NEURONS))
    along = inputs @ (directions / np.linalg.norm(directions, axis=0))
    kinks = along.min(axis=0) + np.ptp(along, axis=0) * random.uniform(size=_NEURONS)
    return np.maximum(along - kinks, 0)


def _robust_noise(ridge: _Ridge, y: Array) -> Array:
    """The noise once outliers have been drawn in, as in Hampel's regression.

    Each is drawn towards what the other rows predict, so that it cannot hold the fit to itself.
    Gross ones go all the way, or they would pass for noise that hides the signal.
    """
    drawn_in = y
    for _ in range(_ROBUST_PASSES):
        predicted = drawn_in - ridge.residuals(drawn_in).left_out
        errors = y - predicted
        usual = np.median(np.abs(errors))
        errors[np.abs(errors) > _GROSS * usual] = 0.0
        drawn_in = predicted + np.clip(errors, -_OUTLYING * usual, _OUTLYING * usual)
    return ridge.residuals(drawn_in).noise
