"""A regressor that chooses its penalty by cross-validation along a path."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import Array, check_sample_size
from varspace.common.frames import column_names
from varspace.engine.penalties import falling_penalties
from varspace.engine.validation import Split, validate
from varspace.estimators.base import Regressor, search_settings
from varspace.estimators.masks import refuse_masked
from varspace.estimators.splits import splits_of
from varspace.master.reach import needs_no_neurons
from varspace.model.activations.activation import Activation
from varspace.model.free.polynomial import Polynomial
from varspace.model.losses import Absolute, Squared
from varspace.model.problem import Bias, Problem
from varspace.model.sample_weight import as_sample_weight
from varspace.model.weights import Ball

_RATIO = 1e-4  # of the last penalty to the first
# Small penalties take the longest. So the walk ends once the penalty is this many times below the
# best one, and the validation loss is these many times the best and the training loss. Without the
# last, a quickly varying function would end it: its first few neurons do harm as well.
_PAST_THE_BEST = 3.0
_CLEARLY_WORSE = 1.05
_OVERFITTED = 1.5


class VariationRegressorCV(Regressor):
    """A `VariationRegressor` with the penalty of least validation loss.

    `penalties` is a count, spaced as in `varspace.penalty_path`, or the penalties themselves. With
    a count, the smallest are skipped once the fits clearly overfit. `cv` is a number of
    folds, a splitter or a list of splits. Fitting also sets `penalty_`, and `penalties_` and
    `validation_loss_` for those that were tried.
    """

    _losses = (Squared, Absolute)

    # Under metadata routing the groups arrive unasked, as they do for a group splitter.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty and fit all rows. Rows with one label in `groups` share a fold."""
        check_sample_size(X)
        refuse_masked(X=X, y=y, sample_weight=sample_weight, groups=groups)
        points, targets = self._data(X, y)
        weights = as_sample_weight(sample_weight, len(points))
        options = self._options()
        splits = splits_of(self.cv, points, targets, weights, groups)
        self.penalties_, self.validation_loss_ = self._validate(
            points, targets, weights, splits, options
        )
        self.penalty_ = float(self.penalties_[self.validation_loss_.argmin()])
        self._solve(points, targets, weights, self._loss_class(targets)(self.penalty_), options)
        self._name_the_outputs(column_names(y))
        return self

    def _validate(
        self, X: Array, y: Array, weights: Array, splits: list[Split], options: dict[str, Any]
    ) -> tuple[Array, Array]:
        """The penalties that were tried, and the weighted mean loss on the rows held out."""
        settings = search_settings(options)

        def posed(rows: Any) -> Problem:
            return self._posed(X[rows], y[rows], weights[rows], options)

        whole = posed(slice(None))
        is_count = not isinstance(self.penalties, Iterable)
        given = [1.0] if is_count and needs_no_neurons(whole) else self.penalties
        penalties = np.array(falling_penalties(whole, settings, given, _RATIO))
        results = validate(posed, X, y, weights, splits, penalties, settings)
        losses = []
        is_stopped = False
        for penalty, folds in zip(penalties, results, strict=True):
            losses.append(folds.loss)
            is_stopped |= folds.is_stopped
            is_past = penalty * _PAST_THE_BEST <= penalties[np.argmin(losses)]
            too_high = max(_CLEARLY_WORSE * min(losses), _OVERFITTED * folds.training_loss)
            if is_count and is_past and folds.loss > too_high:
                break
        if is_stopped:
            self._warn_of_a_stop("a fold")
        return penalties[: len(losses)], np.array(losses)
