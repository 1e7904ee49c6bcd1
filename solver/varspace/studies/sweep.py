"""A width study: every combination of the settings, several times over."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from varspace.common import checks, limits
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.io.output import PathLike
from varspace.model.activations.activation import Activation, as_activation
from varspace.studies import families, running, table
from varspace.studies.families import Family
from varspace.studies.networks import Networks
from varspace.studies.study import Study, study_of
from varspace.studies.table import Row
from varspace.studies.trial import (
    Trial,
    announce_stops,
    as_depth,
    check_several_outputs,
    checked_options,
    seed_of,
    several,
    shared_cells,
)

_MOST_TRIALS = 500_000  # their file stays below limits.MAX_FILE_BYTES


def widths(
    n: int | Iterable[int],
    d: int | Iterable[int] = 1,
    depth: int | Iterable[int] = 2,
    activation: str | Activation | Iterable[str | Activation] = "relu",
    *,
    family: str | Family | Iterable[str | Family] = "noisy",
    outputs: int | Iterable[int] = 1,
    trials: int = 10,
    seed: int = 0,
    out: PathLike | None = None,
    networks: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """Solve `trials` seeded data sets for each combination of the first six, and record widths.

    family    names from `FAMILIES`, or functions (n, d, random) → (X, y)
    outputs   how many share the neurons; a family gets a number above 1 as the keyword `outputs`
    out       a CSV file that gains each row as it ends; the same call again resumes it
    networks  keep each row's network for `study.fit(row)`: in a folder beside `out`, or in memory
    workers   processes; None follows `joblib.parallel_config`, and without one takes every core
    progress  show a bar; None does so on a terminal and in a notebook
    options   weights, bias, free, loss, rescale, proof, backend, tol and time_limit, as in `solve`;
              and slack, to record the widths of `narrowest(fit, slack)`

    A trial that raises gets the status "failed". Ctrl-C raises `Interrupted`, whose `.fit` is the
    study so far. One `StoppedWarning` counts the solves that the time limit ended.
    """
    options = checked_options(options)
    seed = checks.as_count(seed, option("seed"), 0)
    networks = checks.as_flag(networks, option("networks"))
    plan = _Plan(_trials(n, d, depth, activation, family, outputs, trials, seed, options), seed)
    study = running.run(plan, out=out, keeps_networks=networks, workers=workers, progress=progress)
    announce_stops(study.rows)
    return study


def _trials(
    n: Any,
    d: Any,
    depth: Any,
    activation: Any,
    family: Any,
    outputs: Any,
    trials: Any,
    seed: int,
    options: dict[str, Any],
) -> dict[tuple[Any, ...], Trial]:
    """The trials by identity. Every setting has its first trial before any has its second."""
    axes = (
        several(family, option("family"), families.as_family, families.name_of),
        several(activation, option("activation"), as_activation),
        several(d, option("d"), lambda value: families.as_shape(1, value)[1]),
        several(depth, option("depth"), as_depth),
        several(n, option("n"), lambda value: families.as_shape(value, 1)[0]),
        several(outputs, option("outputs"), families.as_outputs),
    )
    if (most_outputs := max(axes[5])) > 1:
        check_several_outputs(options)
        for source in axes[0]:
            families.with_outputs(source, most_outputs)
    families.as_shape(max(axes[4]), max(axes[2]))
    if options["slack"] is not None and max(axes[4]) > limits.MAX_ROWS:
        raise InputError(
            option("slack") + f" takes at most {limits.MAX_ROWS:,} points; lower " + option("n")
        )
    trials = checks.as_count(trials, option("trials"), 1)
    if (count := trials * math.prod(map(len, axes))) > _MOST_TRIALS:
        raise InputError(
            f"the study has {count:,} solves, past the limit of {_MOST_TRIALS:,}; split it"
        )
    # The slow ones go first, so that no worker is left alone with one at the end.
    settings = sorted(itertools.product(*axes), key=lambda s: (s[3:], s[2]), reverse=True)
    plan = (
        Trial(source, sigma, dim, level, t, size, number, seed_of(seed, size, dim, number), options)
        for number in range(trials)
        for source, sigma, dim, level, size, t in settings
    )
    return {table.WIDTHS.identity(trial.settings()): trial for trial in plan}


class _Plan(running.Plan[Study]):
    layout = table.WIDTHS
    jobs: dict[tuple[Any, ...], Trial]

    def __init__(self, trials: dict[tuple[Any, ...], Trial], seed: int) -> None:
        self.jobs = trials
        self.shared = shared_cells(next(iter(trials.values())).options)
        self._seed = seed
        self._compared: set[tuple[Any, ...]] = set()  # one fingerprint for each setting suffices

    def difference(self, row: Row) -> str | None:
        numbers = row["n"], row["d"], row["trial"]
        if min(numbers) < 0 or row["seed"] != seed_of(self._seed, *numbers):
            return "another seed"
        identity = self.layout.identity(row)
        setting = identity[:-1]
        trial = self.jobs.get(identity)
        if row["fingerprint"] and trial is not None and setting not in self._compared:
            self._compared.add(setting)
            if trial.fingerprint(*trial.data()) != row["fingerprint"]:
                return f"another {row['family']} family or {row['activation']} activation"
        return None

    def on_file(self, rows: Iterable[Row]) -> tuple[Sequence[Row], Sequence[str]]:
        study = study_of(rows)
        needed = table.columns_for(max(trial.depth for trial in self.jobs.values()))
        return study.rows, max(study.columns, needed, key=len)

    def result(self, rows: Iterable[Row], networks: Networks) -> Study:
        return study_of(rows, networks)
