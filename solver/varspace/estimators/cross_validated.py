"""A regressor that chooses its penalty by cross-validation along a path."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import validate_data

from varspace.common.checks import Array, check_sample_size
from varspace.common.errors import InputError
from varspace.common.settings import Settings
from varspace.engine.api import walk
from varspace.engine.penalties import falling_penalties, needs_no_neurons
from varspace.estimators.base import CLASS_OPTIONS, EFFORT_OPTIONS, VariationEstimator, merged_rows
from varspace.model.activation import Activation
from varspace.model.losses import Absolute, Squared
from varspace.model.polynomial import Polynomial
from varspace.model.posing import pose
from varspace.model.problem import Bias, Problem
from varspace.model.sample_weight import as_sample_weight
from varspace.model.weights import Ball
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

_RATIO = 1e-4  # of the last penalty to the first
# Small penalties take the longest. So the walk ends once the penalty is this many times below the
# best one, and the validation loss is these many times the best and the training loss. Without the
# last, a quickly varying function would end it: its first few neurons do harm as well.
_PAST_THE_BEST, _CLEARLY_WORSE, _OVERFITTED = 3.0, 1.05, 1.5


class VariationRegressorCV(RegressorMixin, VariationEstimator):
    """A `VariationRegressor` with the penalty of least validation loss.

    `penalties` is a count, spaced as in `varspace.penalty_path`, or the penalties themselves. With
    a count, the smallest are skipped once the fits clearly overfit. `cv` is a number of
    folds, a splitter or a list of splits. Fitting also sets `penalty_`, and `penalties_` and
    `validation_loss_` for those that were tried.
    """

    _losses = (Squared, Absolute)

    def __init__(
        self,
        penalties: int | Iterable[float] = 30,
        cv: Any = 5,
        *,
        loss: str = "squared",
        activation: str | Activation = "relu",
        depth: int = 2,
        weights: str | Ball = "l2",
        bias: Bias = "auto",
        free: str | Polynomial | None = "constant",
        rescale: bool = False,
        proof: str = "none",
        backend: str = "auto",
        tol: float = 1e-2,
        time_limit: float = 60.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.penalties = penalties
        self.cv = cv
        self.loss = loss
        self.activation = activation
        self.depth = depth
        self.weights = weights
        self.bias = bias
        self.free = free
        self.rescale = rescale
        self.proof = proof
        self.backend = backend
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_sample_size(X)
        points, targets = validate_data(self, X, y, y_numeric=True)
        weights, options = as_sample_weight(sample_weight, len(points)), self._options()
        self.penalties_, self.validation_loss_ = self._validate(points, targets, weights, options)
        self.penalty_ = float(self.penalties_[self.validation_loss_.argmin()])
        self._solve(points, targets, weights, self._loss_class()(self.penalty_), options)
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._values(X)

    def _validate(
        self, X: Array, y: Array, weights: Array, options: dict[str, Any]
    ) -> tuple[Array, Array]:
        """The penalties that were tried, and the weighted mean loss on the rows held out."""
        loss = self._loss_class()(1.0)
        effort = {name: options[name] for name in (*EFFORT_OPTIONS, "seed")}
        settings = replace(Settings(**effort), proof="none")

        def posed(rows: Any) -> Problem:
            *data, merged = merged_rows(X[rows], y[rows], weights[rows])
            chosen = {name: options[name] for name in CLASS_OPTIONS}
            return pose(*data, loss=loss, sample_weight=merged, **chosen)

        splits = [s for s in check_cv(self.cv).split(X, y) if all(weights[r].any() for r in s)]
        if not splits:
            raise InputError(
                "no split has a positive weight both in training and in validation; "
                "give more rows a weight, or change cv"
            )
        whole, is_count = posed(slice(None)), not isinstance(self.penalties, Iterable)
        given = [1.0] if is_count and needs_no_neurons(whole) else self.penalties
        penalties = np.array(falling_penalties(whole, settings, given, _RATIO))
        # The loss is a sum, so a fold's penalty is in proportion to its share of the weight.
        paths: list[Iterator[Solution]] = [
            walk(posed(rows), settings, penalties * (weights[rows].sum() / weights.sum()))
            for rows, _ in splits
        ]
        held_out, losses, is_stopped = np.concatenate([rows for _, rows in splits]), [], False
        for penalty, fits in zip(penalties, zip(*paths, strict=True), strict=True):
            values = [fit.network(X[rows]) for fit, (_, rows) in zip(fits, splits, strict=True)]
            terms = loss.terms(y[held_out], np.concatenate(values))
            losses.append(np.average(terms, weights=weights[held_out]))
            is_stopped |= any(fit.status == "stopped" for fit in fits)
            is_past = penalty * _PAST_THE_BEST <= penalties[np.argmin(losses)]
            trained = np.mean(list(map(_training_loss, fits)))
            too_high = max(_CLEARLY_WORSE * min(losses), _OVERFITTED * trained)
            if is_count and is_past and losses[-1] > too_high:
                break
        if is_stopped:
            self._warn_of_a_stop("a fold")
        return penalties[: len(losses)], np.array(losses)


def _training_loss(fit: Solution) -> float:
    loss = problem_of(fit).loss
    return (fit.objective - loss.norm_price * fit.norm) / float(loss.weights_for(fit.y).sum())
