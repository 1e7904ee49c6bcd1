"""A search for data whose pruned solution is as wide as possible."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import pdist

from varspace.common import checks, limits
from varspace.common.errors import InputError, Interrupted
from varspace.common.messages import message_of, option, spelled
from varspace.common.printing import printable
from varspace.model.activations.activation import Activation, as_activation
from varspace.model.losses import as_loss
from varspace.model.network.network import path_weights
from varspace.results.solution import Solution
from varspace.studies import families
from varspace.studies.families import Data
from varspace.studies.trial import checked_options, solved, stops_unannounced
from varspace.studies.workers import as_they_finish, count_workers, progress_bar, wants_progress

_BROOD = 8  # data sets per round; fixed, so that the result does not depend on the workers
_PARENTS = 3  # more than the best alone, which may sit at a local maximum
_STEP_DECADES = 1.5  # steps run from 0.03, which tunes the data, to 1, which starts afresh
_LEAST_DISTANCE = 0.05  # times 1/N: nearer points would make widths of rounding errors


@dataclass(frozen=True, eq=False, repr=False)
class Widest:
    """The widest pruned solution found. Its data are `solution.X` and `solution.y`."""

    solution: Solution
    layer: int
    width: int  # an upper bound on the least width that these data need
    bound: int  # the theorem's
    history: tuple[int, ...]  # the greatest width after each round
    solves: int
    failures: tuple[str, ...]  # why solves were left out

    @printable
    def __repr__(self) -> str:
        return (
            f"Layer {self.layer} has width {self.width} after pruning; the theorem allows "
            f"{self.bound:,}.\nStatus {self.solution.status}, norm {self.solution.norm:.9g}; "
            f"{self.solves:,} solves, of which {len(self.failures):,} failed or were stopped.\n"
            "A narrower minimiser may exist, so this does not show that the width is needed."
        )


def widest(
    n: int,
    d: int = 1,
    depth: int = 2,
    activation: str | Activation = "relu",
    *,
    layer: int = 1,
    rounds: int = 20,
    seed: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Widest:
    """Search n points in [−1, 1]^d and targets in [−1, 1] for the widest hidden `layer`.

    The first round solves each built-in family, and each later one eight changed copies of the
    best data so far. It ends early at the theorem's bound. The rest is as for `widths`.
    """
    options = checked_options(options)
    n, d = families.as_shape(checks.as_count(n, option("n"), 1, limits.MAX_ROWS), d)
    depth = checks.as_count(depth, option("depth"), 2, limits.MAX_DEPTH)
    layer = checks.as_count(layer, option("layer"), 1, depth - 1)
    rounds = checks.as_count(rounds, spelled("rounds", "--search"), 1)
    seed = checks.as_count(seed, option("seed"), 0)
    workers = count_workers(workers)
    attempt = partial(_attempt, activation=as_activation(activation), depth=depth, **options)
    random = np.random.default_rng(seed)
    labelled = as_loss(options["loss"]).takes_labels
    brood = [families.data(name, n, d, seed) for name in families.FAMILIES]
    best: list[Solution] = []
    failures: list[str] = []
    history: list[int] = []
    solves = 0

    def result() -> Widest:
        width = best[0].widths[layer - 1]
        bound = best[0].width_bounds[layer - 1]
        return Widest(best[0], layer, width, bound, tuple(history), solves, tuple(failures))

    total = len(brood) + (rounds - 1) * _BROOD
    with stops_unannounced(), progress_bar(wants_progress(progress), total) as advance:
        try:
            for _ in range(rounds):
                outcomes: list[Solution | str] = ["the worker process died"] * len(brood)
                tasks = [(X, _normalised(y, labelled)) for X, y in brood]
                with closing(as_they_finish(attempt, tasks, workers)) as finished:
                    for index, outcome in finished:
                        outcomes[index] = outcome or outcomes[index]
                        advance(f"width {history[-1]}" if history else "")
                solves += len(outcomes)
                failures += [outcome for outcome in outcomes if isinstance(outcome, str)]
                fits = [outcome for outcome in outcomes if isinstance(outcome, Solution)]
                # The new ones come first, so that ties drift instead of sticking.
                best = sorted(fits + best, key=partial(_merit, layer), reverse=True)[:_PARENTS]
                if not best:
                    raise InputError("no starting data could be solved (" + failures[0] + ")")
                history.append(result().width)
                if history[-1] >= result().bound:
                    break
                brood = [_changed(best[k % len(best)], random) for k in range(_BROOD)]
        except KeyboardInterrupt:
            raise Interrupted(result() if best else None) from None
    return result()


def _normalised(y: checks.Array, labelled: bool) -> checks.Array:
    return np.where(y < 0, -1.0, 1.0) if labelled else y / (np.abs(y).max() or 1.0)


def _attempt(data: Data, **options: Any) -> Solution | str:
    try:
        fit = solved(*data, **options)[1]
    except Exception as error:
        return f"{type(error).__name__}: " + message_of(error)
    # A stopped run is wide only because it is unfinished.
    return "stopped early; raise " + option("time_limit") if fit.status == "stopped" else fit


def _merit(layer: int, fit: Solution) -> tuple[int, float]:
    """The width, then the weakest neuron's share: a sturdy one survives the next change."""
    weights = path_weights(fit.network)[layer - 1]
    return len(weights), float(weights.min() / weights.sum()) if weights.any() else 0.0


def _changed(parent: Solution, random: Generator) -> Data:
    """Some points moved and some targets changed, by a step of random size."""
    n, d = parent.X.shape
    step = 10 ** random.uniform(-_STEP_DECADES, 0)
    chosen = np.less(random.random(n), random.random())
    chosen[random.integers(n)] = True
    y = parent.y + step * chosen * random.normal(size=n)
    X = np.clip(parent.X + step / 2 * chosen[:, None] * random.normal(size=(n, d)), -1, 1)
    return (X if (pdist(X) >= _LEAST_DISTANCE / n).all() else parent.X), y
