"""The functions that users call. They check arguments, and hand over to the engine."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.clock import Clock
from varspace.common.errors import InputError, Interrupted, StoppedWarning
from varspace.common.frames import by_name, column_names
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.common.threads import one_blas_thread
from varspace.engine.failures import beyond_precision
from varspace.engine.penalties import falling_penalties
from varspace.engine.run import run
from varspace.engine.watch import ProgressOption, Watch, watching
from varspace.master.backends.choice import check_installed
from varspace.model.activations.activation import Activation
from varspace.model.free.polynomial import Polynomial
from varspace.model.losses import Loss, Penalised, Squared
from varspace.model.network.network import Network, names_of, reordered, with_names
from varspace.model.network.neurons import Neurons
from varspace.model.posing import pose, pose_literally
from varspace.model.problem import Bias, Problem
from varspace.model.sample_weight import rows_as_given
from varspace.model.weights import Ball
from varspace.pricing.dictionary import Dictionary, Grid, atoms_of
from varspace.pruning.groups import pruner_for
from varspace.results.outcome import problem_of, ran_out_of_time
from varspace.results.solution import Solution


def solve(
    X: ArrayLike,
    y: ArrayLike,
    activation: str | Activation = "relu",
    depth: int = 2,
    *,
    weights: str | Ball = "l2",
    bias: Bias = None,
    free: str | Polynomial | None = None,
    loss: Loss | None = None,
    sample_weight: ArrayLike | None = None,
    rescale: bool = False,
    dictionary: Grid | Dictionary | Network | None = None,
    refine: bool = True,
    proof: str = "auto",
    backend: str = "auto",
    tol: float = 1e-6,
    time_limit: float = 60.0,
    seed: int = 0,
    progress: ProgressOption = None,
) -> Solution:
    """Find the network of least V_L norm that fits the data, and bound the minimum from below.

    X, y        (N,) or (N, d) inputs, and (N,) targets; or (N, T) targets for T outputs that share
                their neurons
    activation  a name from `ACTIVATIONS`, or an `Activation`
    depth       L; the network has L − 1 hidden layers
    weights     W: the unit "l2", "l1" or "linf" ball, the "sphere" ‖w‖₂ = 1, "joint" for
                ‖(w, b)‖₂ ≤ 1, or a `Ball`
    bias        B: any (low, high), by default (−1, 1); "cover" is ±max |w·x_i|
    free        an unpenalised part: None, "constant", "affine" or a `Polynomial`
    loss        None to interpolate, `Squared`, `Absolute` or `Within`; for labels ±1, `Logistic`,
                `Hinge` or `Margin`; for labels of any classes, `Softmax`
    sample_weight
                multiplies each row's term of the loss, or its |r|^ord in `Within`; 0 drops the row
    rescale     map each input column onto [−1, 1]; this changes the norm
    dictionary  atoms to start from: a `Grid`, a `Dictionary` or a `Network`
    refine      False solves one programme on that dictionary
    proof       "auto", "full" (use the whole time limit) or "none" (cheap bounds only)
    backend     "auto", "piqp", "highs", "ecos" or "clarabel"
    tol         the relative gap at which the status is "optimal"
    time_limit  in seconds; the clock only ever stops a run
    seed        the same seed gives the same result, unless the run is stopped
    progress    True shows a bar and False none; by default a terminal or a notebook gets one once
                the solve is slow. A function is called instead, after each round, with
                (objective, estimate, lower_bound)

    Raises `InputError` for bad input, `InfeasibleError` for data that the class cannot fit,
    `NumericalError` if our solvers fail, `TimeoutError` if nothing fits in time, and `Interrupted`,
    with the best `.fit`, on Ctrl-C. Warns with `StoppedWarning` if the time limit ends it.
    """
    problem = pose(
        X, y, activation=activation, depth=depth, weights=weights, bias=bias, free=free, loss=loss,
        sample_weight=sample_weight, rescale=rescale,
    )  # fmt: skip
    settings = Settings(refine, proof, backend, tol, time_limit, seed)
    if isinstance(dictionary, Network):
        dictionary = reordered(dictionary, column_names(X))
    with _keeping([], X, y, sample_weight), watching(progress) as watch:
        solution = _named(_solve(problem, settings, dictionary, watch), X, y)
    _warn_of_stops([solution], settings)
    return solution


def _warn_of_stops(solutions: list[Solution], settings: Settings) -> None:
    if count := sum(map(ran_out_of_time, solutions)):
        ended = "the solve" if len(solutions) == 1 else f"{count} of {len(solutions)} solves"
        message = option("time_limit", settings.time_limit) + f" ended {ended} early"
        warnings.warn(StoppedWarning(message + "; a longer one may narrow the gap"), stacklevel=3)


def _solve(
    problem: Problem,
    settings: Settings,
    dictionary: Grid | Dictionary | Network | None = None,
    watch: Watch | None = None,
    known: Solution | None = None,
) -> Solution:
    check_installed(settings.backend)
    # A user's atoms act on the inputs as they are, unless they come from a fit that was shifted.
    is_shifted = isinstance(dictionary, Network) and bool(dictionary.input_shift.any())
    problem = replace(problem, is_centred=dictionary is None or is_shifted)
    atoms = None if dictionary is None else atoms_of(dictionary, problem)
    # Search may try wild neurons; whatever is returned has been recomputed and checked.
    with one_blas_thread(), np.errstate(all="ignore"):
        return run(problem, settings, atoms, watch, known)


def _named(solution: Solution, X: Any, y: Any) -> Solution:
    """With the column names of a data frame, for plots and predictions."""
    names = column_names(X)
    y_name = getattr(y, "name", None)
    y_names = problem_of(solution).reading.classes or column_names(y)
    return replace(
        solution,
        x_names=names if names and len(names) == solution.X.shape[1] else None,
        y_name=str(y_name) if isinstance(y_name, str) else None,
        y_names=y_names if solution.y.shape[1:] == (len(y_names or ()),) else None,
    )


_PROBLEM_OPTIONS = (
    "activation",
    "depth",
    "weights",
    "bias",
    "free",
    "loss",
    "sample_weight",
    "rescale",
)
_SETTINGS = ("proof", "backend", "tol", "time_limit", "seed")


def split_options(
    caller: str, options: dict[str, Any], fixed: str
) -> tuple[dict[str, Any], Settings]:
    """Those that pose the problem, and the settings. The caller itself chooses the `fixed` one."""
    allowed = [name for name in (*_PROBLEM_OPTIONS, *_SETTINGS, "progress") if name != fixed]
    if unknown := sorted(set(options) - set(allowed)):
        raise InputError(f"{caller} does not take {unknown[0]!r}; it takes {', '.join(allowed)}")
    settings = Settings(**{name: options[name] for name in _SETTINGS if name in options})
    return {name: options[name] for name in _PROBLEM_OPTIONS if name in options}, settings


def solve_depths(X: ArrayLike, y: ArrayLike, depth: int, **options: Any) -> dict[int, Solution]:
    """Solutions for each depth from 2 to `depth`, each seeded by the one before.

    `options` are those of `solve` but dictionary and refine. The time limit is for each depth.
    """
    posed, settings = split_options("solve_depths", options, "depth")
    problem, solutions = pose(X, y, depth=depth, **posed), list[Solution]()
    keeping = _keeping(solutions, X, y, posed.get("sample_weight"))
    with keeping, watching(options.get("progress")) as watch:
        for level in range(2, problem.depth + 1):
            below = solutions[-1] if solutions else None
            watch.begin(f"depth {level}", level - 2, problem.depth - 1)
            solution = _solve(replace(problem, depth=level), settings, None, watch, below)
            solutions.append(_named(solution, X, y))
    _warn_of_stops(solutions, settings)
    return dict(enumerate(solutions, 2))


@contextmanager
def _keeping(finished: list[Solution], X: Any, y: Any, sample_weight: Any) -> Iterator[None]:
    """On Ctrl-C, hand over the finished solutions as well. Errors count rows as the user does."""
    try:
        with rows_as_given(sample_weight):
            yield
    except KeyboardInterrupt as stop:
        fits = [*finished, *(_named(fit, X, y) for fit in getattr(stop, "fits", []))]
        raise Interrupted(fits[-1] if fits else None, fits) from None


def penalty_path(
    X: ArrayLike,
    y: ArrayLike,
    penalties: int | Iterable[float] = 30,
    *,
    ratio: float = 1e-4,
    loss: type[Penalised] = Squared,
    **options: Any,
) -> list[Solution]:
    """Solutions under `loss(penalty)` for falling penalties, each started from the one before.

    `loss` is `Squared`, `Absolute`, `Logistic`, `Softmax` or `Hinge`. A count of `penalties` spaces
    them geometrically from the smallest that gives no neurons down to `ratio` times it; under
    `Absolute` and `Hinge` a smaller one may give none too. `options` are those of `solve` but
    dictionary and refine. The time limit is for each penalty; `fit.options["loss"].penalty` tells
    which a solution has.
    """
    if not (isinstance(loss, type) and issubclass(loss, Penalised)):
        raise InputError(
            "penalty_path chooses the penalties, so loss must be one of the classes Squared, "
            f"Absolute, Logistic, Softmax and Hinge, as in loss=varspace.Logistic, "
            f"not {loss!r}"
        )
    posed, settings = split_options("penalty_path", options, "loss")
    problem, path = pose(X, y, loss=loss(1.0), **posed), list[Solution]()
    with watching(options.get("progress")) as watch:
        values = falling_penalties(problem, settings, penalties, ratio)
        with _keeping(path, X, y, posed.get("sample_weight")):
            for solution in walk(problem, settings, values, watch):
                path.append(_named(solution, X, y))
    _warn_of_stops(path, settings)
    return path


def walk(
    problem: Problem,
    settings: Settings,
    penalties: Iterable[float],
    watch: Watch | None = None,
) -> Iterator[Solution]:
    """The solution for each penalty in turn, started from the one before."""
    solution = None
    values = list(penalties)
    for done, penalty in enumerate(values):
        if watch is not None:
            watch.begin(f"{done + 1}/{len(values)}", done, len(values))
        penalised = problem.with_penalty(penalty)
        yield (solution := _solve(penalised, settings, None, watch, solution))


def prune(
    network: Network,
    X: ArrayLike,
    *,
    weights: str | Ball = "l2",
    bias: Bias = None,
    time_limit: float = 60.0,
) -> Network:
    """A narrow network with the same values on X, and a norm no greater up to rounding.

    The last layer keeps at most N neurons for each output, and every neuron at most N inputs.
    Neighbours merge, and
    neurons become σ_0 or σ_∞ where the limit serves as well. `network` must be in normal form for
    `weights` and `bias`, and so is the result. Its free part and input scaling stay as they are.
    """
    if not isinstance(network, Network):
        raise InputError(
            f"prune takes a Network, such as fit.network, not {type(network).__name__}"
        )
    clock = Clock(Settings(time_limit=time_limit).time_limit)
    points = checks.as_sample(by_name(X, names_of(network)))
    hidden = network(points) - _with_neurons(
        network, Neurons.none(len(network.linear), network.depth), network.output[:0]
    )(points)
    problem = pose_literally(
        (points - network.input_shift) / network.input_scale, hidden,
        activation=network.activation, depth=network.depth, weights=weights, bias=bias,
    )  # fmt: skip
    with one_blas_thread():
        neurons = atoms_of(network, problem, "the network")
        problem = replace(problem, y=neurons.values(problem.sigma, problem.design) @ network.output)
        pruner = pruner_for(problem, neurons, network.output.copy(), 0 * hidden, clock)
        pruner.simplify()
    if pruner.fit.violation > problem.feasibility_tolerance:
        raise beyond_precision(problem)
    pruned = _with_neurons(network, pruner.fit.neurons, pruner.fit.weights)
    return with_names(pruned, names_of(network))


def _with_neurons(network: Network, neurons: Neurons, output: ArrayLike) -> Network:
    first, *later = neurons.rows
    kept = {
        name: getattr(network, name)
        for name in ("intercept", "linear", "input_shift", "input_scale", "polynomial")
    }
    return Network(
        network.activation, [first[:, :-1], *later], first[:, -1], neurons.scales, output, **kept
    )
