"""A regressor and a classifier for one penalty, which the user or a rule chooses."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from varspace.common.checks import Array, check_sample_size
from varspace.common.errors import InputError
from varspace.common.frames import column_names
from varspace.estimators.auto_penalty import auto_penalty
from varspace.estimators.base import Regressor, VariationEstimator, search_settings
from varspace.estimators.masks import refuse_masked
from varspace.model.activations.activation import Activation
from varspace.model.free.polynomial import Polynomial
from varspace.model.losses import Absolute, Hinge, Logistic, Loss, Margin, Squared
from varspace.model.problem import Bias
from varspace.model.sample_weight import as_sample_weight
from varspace.model.weights import Ball


class _WithPenalty(VariationEstimator):
    def __init__(
        self,
        penalty: float | str = "auto",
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
        self.penalty = penalty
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

    def _fit(self, X: Array, y: Array, weights: Array, unpenalised: Loss | None) -> None:
        """`unpenalised` is the loss for a penalty of 0."""
        penalised = self._loss_class(y)
        options = self._options()
        if not isinstance(self.penalty, str):
            penalty = self.penalty
        elif self.penalty == "auto":
            penalty = auto_penalty(self._posed(X, y, weights, options), search_settings(options))
        else:
            raise InputError(f'penalty must be "auto" or a number from 0 up, not {self.penalty!r}')
        self._solve(X, y, weights, unpenalised if penalty == 0 else penalised(penalty), options)
        self.penalty_ = float(penalty)


class VariationRegressor(Regressor, _WithPenalty):
    """The network that minimises ½·Σ(f(x_i) − y_i)² + penalty·norm; `penalty=0` interpolates.

    `penalty="auto"` follows the noise in y. `loss` is "squared" or "absolute". The other
    parameters are those of `varspace.solve`, with `random_state` for its seed. `bias="auto"` is
    "cover", unless the weights are "joint". Fitting sets `penalty_`, `solution_`, `network_` and
    `norm_`. Under the squared loss y may have several columns, which share their neurons.
    """

    _losses = (Squared, Absolute)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_sample_size(X)
        refuse_masked(X=X, y=y, sample_weight=sample_weight)
        points, targets = self._data(X, y)
        weights = as_sample_weight(sample_weight, len(points))
        self._fit(points, targets, weights, None)
        self._name_the_outputs(column_names(y))
        return self


def _has_probabilities(classifier: "VariationClassifier") -> bool:
    if classifier.loss != "logistic" or classifier.penalty == 0:
        raise AttributeError('probabilities need loss="logistic" and a penalty above 0')
    return True


class VariationClassifier(ClassifierMixin, _WithPenalty):
    """A network fitted to classes. Two are coded as −1 and 1, and its sign predicts.

    `loss` is "squared", "hinge" or "logistic", and the last gives probabilities. `penalty=0` gives
    instead the network of least norm with y_i·f(x_i) ≥ 1. The other parameters and the attributes
    are the regressor's, and `classes_[1]` is the class coded as 1.

    More classes get an output each, and the largest predicts. The squared loss codes a row's own
    class as 1 and the others as −1, and the logistic loss becomes the softmax loss.
    """

    _losses = (Squared, Hinge, Logistic)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_sample_size(X)
        refuse_masked(X=X, y=y, sample_weight=sample_weight)
        points, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        weights = as_sample_weight(sample_weight, len(points))
        classes = np.unique(labels[weights > 0])
        if len(classes) > 2 and not self._takes_many_classes():
            raise InputError(
                "Only binary classification is supported. That is so for the hinge loss and for "
                f'penalty=0, and y has {len(classes)} classes; use loss="logistic" or "squared" '
                "with a penalty, or wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        if len(classes) < 2:
            counted = "" if weights.all() else " with a positive weight"
            raise InputError(f"y has only one class{counted}; pass rows of two classes")
        self._fit(points, self._coded(labels, classes), weights, Margin())
        self._name_the_outputs(tuple(map(str, classes.tolist())))
        self.classes_ = classes
        return self

    def _takes_many_classes(self) -> bool:
        return self.loss != "hinge" and self.penalty != 0

    def _coded(self, labels: NDArray[Any], classes: NDArray[Any]) -> Array:
        if len(classes) == 2:
            return np.where(labels == classes[1], 1.0, -1.0)
        return np.where(labels[:, None] == classes, 1.0, 0.0 if self.loss == "logistic" else -1.0)

    def decision_function(self, X: ArrayLike) -> Array:
        """The network's values, positive for `classes_[1]`; for more classes, a column for each."""
        return self._values(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        values = self.decision_function(X)
        places = (values > 0).astype(int) if values.ndim == 1 else values.argmax(axis=1)
        return self.classes_[places]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the labels that are predicted rightly."""
        refuse_masked(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> Array:
        """One column for each of `classes_`. The network's values are log-odds."""
        values = self.decision_function(X)
        return expit(np.outer(values, [-1, 1])) if values.ndim == 1 else softmax(values, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes_many_classes()
        return tags
