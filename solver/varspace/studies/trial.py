"""One solve of a study, and the row that records it."""

import hashlib
import importlib.metadata
import time
import warnings
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np

from varspace.common import checks, limits
from varspace.common.checks import Array
from varspace.common.errors import InputError, StoppedWarning
from varspace.common.messages import option
from varspace.common.settings import Settings
from varspace.engine.api import solve
from varspace.engine.narrow import narrowest
from varspace.master.backends.choice import check_installed
from varspace.model.activations.activation import Activation
from varspace.model.charts import sharper_width_bounds
from varspace.model.losses import Squared, as_loss
from varspace.model.posing import pose
from varspace.model.weights import Ball
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.studies import families, table
from varspace.studies.families import Family
from varspace.studies.passing import count_passing
from varspace.studies.table import Row

_PROBLEM_OPTIONS = ("weights", "bias", "free", "loss", "rescale")
_SETTINGS = ("proof", "backend", "tol", "time_limit")
# Studies on file hold fingerprints, so these three must not change.
_PROBES = np.linspace(-4, 4, 16)  # where σ is sampled
_KEPT_BITS = 20  # six digits, since the last ones differ between machines
_HASH_LENGTH = 11


def several(
    values: Any, name: str, check: Callable[[Any], Any], label: Callable[[Any], str] = str
) -> list[Any]:
    """One value of a setting or a list of them, each checked."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    is_list = is_list and getattr(values, "ndim", 1) > 0
    checked = [check(value) for value in (values if is_list else [values])]
    if not checked:
        raise InputError(name + " is empty; pass at least one value")
    seen = set()
    for text in (table.as_label(label(value)) for value in checked):
        if text in seen:
            raise InputError(
                name + f" lists {text} twice; give each value once, under its own name"
            )
        seen.add(text)
    return checked


def as_depth(value: Any) -> int:
    return checks.as_count(value, option("depth"), 2, limits.MAX_DEPTH)


def checked_options(options: dict[str, Any], but: Collection[str] = ()) -> dict[str, Any]:
    """The options of `solve` that all trials share, with the defaults filled in."""
    allowed = [name for name in (*_PROBLEM_OPTIONS, *_SETTINGS, "slack") if name not in but]
    if unknown := sorted(set(options) - set(allowed)):
        raise InputError(f"a study does not take {unknown[0]!r}; it takes {', '.join(allowed)}")
    if as_loss(options.get("loss")).takes_classes:
        raise InputError(
            "a study's targets are numbers, and no classes; interpolate, or use " + Squared.usage()
        )
    problem = pose([0.0], [1.0], **{k: v for k, v in options.items() if k in _PROBLEM_OPTIONS})
    settings = Settings(**{k: v for k, v in options.items() if k in _SETTINGS})
    check_installed(settings.backend)
    if (slack := options.get("slack")) is not None:
        slack = checks.as_number(slack, option("slack"), low=0)
    filled = problem.options | asdict(settings) | {"slack": slack}
    return {name: filled[name] for name in allowed}


def check_several_outputs(options: dict[str, Any]) -> None:
    """Refuse at once the shared options with which every such trial would fail."""
    pose([0.0], [[1.0, 1.0]], loss=options["loss"])
    for name, default in (("slack", None), ("backend", "auto")):
        if options[name] != default:
            raise InputError(
                option(name) + " is for one output; leave it out, or leave out " + option("outputs")
            )


def stops_unannounced() -> AbstractContextManager[Any]:
    """A study records which solves the time limit ended, and warns of them once at its end.

    This goes around each solve, wherever it runs, and around them all, since threads share filters.
    """
    return warnings.catch_warnings(action="ignore", category=StoppedWarning)


def announce_stops(rows: Iterable[Row]) -> None:
    """Warn the caller of the function that calls this."""
    statuses = [row["status"] for row in rows]
    if count := statuses.count("stopped"):
        message = (
            f"the time limit ended {count:,} of {len(statuses):,} solves, whose rows have the "
            "status 'stopped'; raise " + option("time_limit")
        )
        warnings.warn(StoppedWarning(message), stacklevel=3)


def solved(X: Array, y: Array, slack: float | None, **options: Any) -> tuple[Solution, Solution]:
    """The solution of least norm, and the one whose widths count."""
    with stops_unannounced():
        fit = solve(X, y, progress=False, **options)
        if slack is None or fit.status == "stopped":
            return fit, fit
        return fit, narrowest(fit, slack, time_limit=options["time_limit"])


def shared_cells(options: dict[str, Any]) -> Row:
    ball: Ball = options["weights"]
    texts = {name: options[name] and str(options[name]) for name in ("bias", "free", "loss")}
    return options | texts | {"weights": ball.kind, "radius": ball.radius}


def seed_of(seed: int, n: int, d: int, number: int) -> int:
    """Free of σ, the depth and the outputs, so that they are compared on the same points."""
    return int(np.random.SeedSequence([n, d, number, seed]).generate_state(1)[0])


def describe(error: BaseException) -> str:
    return table.as_label(f"{type(error).__name__}: {error}")


def fingerprint_of(*arrays: Array) -> str:
    """A hash of the leading digits of their entries."""
    mantissas, exponents = np.frexp(np.concatenate([array.ravel() for array in arrays]))
    digits = np.ldexp(np.round(mantissas * 2**_KEPT_BITS), exponents - _KEPT_BITS) + 0.0
    # The letter keeps a spreadsheet from reading it as a number.
    return "f" + hashlib.sha256(digits.astype("<f8").tobytes()).hexdigest()[:_HASH_LENGTH]


def samples_of(activation: Activation) -> Array:
    """The values by which a fingerprint knows σ."""
    return activation(_PROBES.copy())


@cache
def installed_version() -> str:
    return importlib.metadata.version("varspace")


@dataclass(frozen=True)
class Trial:
    family: str | Family
    activation: Activation
    d: int
    depth: int
    outputs: int
    n: int
    number: int
    seed: int
    options: dict[str, Any]

    def settings(self) -> Row:
        return {
            "family": table.as_label(families.name_of(self.family)),
            "activation": table.as_label(str(self.activation)),
            "d": self.d,
            "depth": self.depth,
            "outputs": self.outputs,
            "n": self.n,
            "trial": self.number,
            "seed": self.seed,
            "version": installed_version(),
        } | shared_cells(self.options)

    def data(self) -> tuple[Array, Array]:
        return families.data(self.family, self.n, self.d, self.seed, self.outputs)

    def fingerprint(self, X: Array, y: Array) -> str:
        """Tells when a user's family or σ has changed under the same name."""
        return fingerprint_of(X, y, samples_of(self.activation))

    def run(self) -> tuple[Row, Solution | None]:
        """Its row, and the network whose widths that records."""
        start = time.perf_counter()
        row = self.settings()
        narrow = None
        try:
            X, y = self.data()
            row["fingerprint"] = self.fingerprint(X, y)
            fit, narrow = solved(
                X, y, activation=self.activation, depth=self.depth, seed=self.seed, **self.options
            )
        except Exception as error:
            row |= {"status": table.FAILED, "error": describe(error)}
        else:
            row |= {name: getattr(fit, name) for name in ("status", "norm", "lower_bound", "gap")}
            row |= {"status": "stopped"} if narrow.status == "stopped" else {}
            layers = fit.unmerged_widths, narrow.widths, fit.width_bounds, narrow.network.scales
            for layer, (*widths, scales) in enumerate(zip(*layers, strict=True), 1):
                counts = (*widths, np.sum(scales == 0), np.sum(scales == np.inf))
                for name, count in zip(table.PER_LAYER, counts, strict=True):
                    row[f"{name}_{layer}"] = int(count)
            for layer, bound in enumerate(sharper_width_bounds(problem_of(fit)) or (), 1):
                row[f"{table.SHARPER}_{layer}"] = bound
            for layer, count in enumerate(count_passing(narrow) or (), 1):
                row[f"{table.PASSING}_{layer}"] = count
            if narrow.least_width is not None:
                row["least_width"], row["least_width_basis"] = narrow.least_width
        return row | {"seconds": round(time.perf_counter() - start, 4)}, narrow
