"""One solve of a study, and the row that records it."""

import hashlib
import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.settings import Settings
from varspace.engine.api import solve
from varspace.master.backends import check_installed
from varspace.model.activation import Activation
from varspace.model.charts import sharper_width_bounds
from varspace.model.posing import pose
from varspace.model.weights import Ball
from varspace.results.outcome import problem_of
from varspace.studies import families, table
from varspace.studies.families import Family
from varspace.studies.table import Row

_PROBLEM_OPTIONS = ("weights", "bias", "free", "loss", "rescale")
_SETTINGS = ("proof", "backend", "tol", "time_limit")
# Studies on file hold fingerprints, so these three must not change.
_PROBES = np.linspace(-4, 4, 16)  # where σ is sampled
_KEPT_BITS = 20  # six digits, since the last ones differ between machines
_HASH_LENGTH = 11


def checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options of `solve` that all trials share, with the defaults filled in."""
    allowed = (*_PROBLEM_OPTIONS, *_SETTINGS)
    if unknown := sorted(set(options) - set(allowed)):
        raise InputError(f"a study does not take {unknown[0]!r}; it takes {', '.join(allowed)}")
    problem = pose([0.0], [1.0], **{k: v for k, v in options.items() if k in _PROBLEM_OPTIONS})
    settings = Settings(**{k: v for k, v in options.items() if k in _SETTINGS})
    check_installed(settings.backend)
    return {name: (problem.options | asdict(settings))[name] for name in allowed}


def shared_cells(options: dict[str, Any]) -> Row:
    ball: Ball = options["weights"]
    texts = {name: options[name] and str(options[name]) for name in ("bias", "free", "loss")}
    return options | texts | {"weights": ball.kind, "radius": ball.radius}


def seed_of(seed: int, n: int, d: int, number: int) -> int:
    """Free of σ and the depth, so that they are compared on the same data."""
    return int(np.random.SeedSequence([n, d, number, seed]).generate_state(1)[0])


def describe(error: BaseException) -> str:
    return table.as_label(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Trial:
    family: str | Family
    activation: Activation
    d: int
    depth: int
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
            "n": self.n,
            "trial": self.number,
            "seed": self.seed,
        } | shared_cells(self.options)

    def data(self) -> tuple[Array, Array]:
        return families.data(self.family, self.n, self.d, self.seed)

    def fingerprint(self, X: Array, y: Array) -> str:
        """Tells when a user's family or σ has changed under the same name."""
        values = np.concatenate([X.ravel(), y, self.activation(_PROBES.copy())])
        mantissas, exponents = np.frexp(values)
        digits = np.ldexp(np.round(mantissas * 2**_KEPT_BITS), exponents - _KEPT_BITS) + 0.0
        # The letter keeps a spreadsheet from reading it as a number.
        return "f" + hashlib.sha256(digits.astype("<f8").tobytes()).hexdigest()[:_HASH_LENGTH]

    def failure(self, reason: str) -> Row:
        return self.settings() | {"status": table.FAILED, "error": reason}

    def run(self) -> Row:
        start, row = time.perf_counter(), self.settings()
        try:
            X, y = self.data()
            row["fingerprint"] = self.fingerprint(X, y)
            fit = solve(X, y, self.activation, self.depth, seed=self.seed, **self.options)
        except Exception as error:
            row |= self.failure(describe(error))
        else:
            row |= {name: getattr(fit, name) for name in ("status", "norm", "lower_bound", "gap")}
            layers = fit.unmerged_widths, fit.widths, fit.width_bounds, fit.network.scales
            for layer, (*widths, scales) in enumerate(zip(*layers, strict=True), 1):
                counts = (*widths, np.sum(scales == 0), np.sum(scales == np.inf))
                for name, count in zip(table.PER_LAYER, counts, strict=True):
                    row[f"{name}_{layer}"] = int(count)
            for layer, bound in enumerate(sharper_width_bounds(problem_of(fit)) or (), 1):
                row[f"{table.SHARPER}_{layer}"] = bound
        return row | {"seconds": round(time.perf_counter() - start, 4)}
