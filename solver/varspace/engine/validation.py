"""Cross-validation along a path of penalties."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.settings import ForScoring, Settings
from varspace.engine.api import walk
from varspace.model.problem import Problem
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution

Split = tuple[Indices, Indices]  # the rows that a fold trains on, and those that it holds out


class Validation(NamedTuple):
    """The folds at one penalty. The means are weighted like the loss."""

    loss: float  # the mean on the rows held out
    rms_residual: float  # on the same rows
    training_loss: float  # the mean on the rows that were fitted
    is_stopped: bool  # whether the time limit ended any fold's fit


def shuffled_splits(count: int, strata: Array, seed: int) -> list[Split]:
    """Folds of random rows. Rows with one value in `strata` are dealt evenly among them."""
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    fold_of = np.argsort(order) % count
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(count)]


def validate(
    posed: Callable[[Indices], Problem],
    X: Array,
    y: Array,
    weights: Array,
    splits: Sequence[Split],
    penalties: Array,
    settings: Settings,
) -> Iterator[Validation]:
    """For each penalty in turn, so that the caller may stop. `posed` gives the problem on rows.

    The loss is a sum, so a fold's penalty is in proportion to its share of the weight.
    """
    settings = ForScoring(**asdict(settings))
    problems = [posed(training) for training, _ in splits]
    paths = [
        walk(problem, settings, penalties * (weights[training].sum() / weights.sum()))
        for problem, (training, _) in zip(problems, splits, strict=True)
    ]
    loss = problems[0].loss
    held_out = np.concatenate([rows for _, rows in splits])
    misfit = loss.misfit(y[held_out], weights[held_out])
    for fits in zip(*paths, strict=True):
        values = np.concatenate(
            [fit.network(X[rows]) for fit, (_, rows) in zip(fits, splits, strict=True)]
        )
        squares = loss.residuals(y[held_out], values) ** 2
        yield Validation(
            loss=float(misfit.misses(values).sum() / weights[held_out].sum()),
            rms_residual=float(
                np.average(squares, axis=0, weights=weights[held_out]).mean() ** 0.5
            ),
            training_loss=float(np.mean(list(map(_training_loss, fits)))),
            is_stopped=any(fit.status == "stopped" for fit in fits),
        )


def _training_loss(fit: Solution) -> float:
    misfit = problem_of(fit).misfit
    return (fit.objective - misfit.norm_price * fit.norm) / float(misfit.weights.sum())
