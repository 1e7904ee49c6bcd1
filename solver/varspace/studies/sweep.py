"""A width study: every combination of the settings, several times over."""

import itertools
import math
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import Any

from varspace.common import checks, limits
from varspace.common.errors import InputError, Interrupted
from varspace.common.messages import option
from varspace.io.output import PathLike
from varspace.model.activations.activation import Activation, as_activation
from varspace.studies import families, table
from varspace.studies.families import Family
from varspace.studies.journal import Journal
from varspace.studies.study import Study, study_of
from varspace.studies.table import Row
from varspace.studies.trial import (
    DIED,
    Trial,
    announce_stops,
    as_depth,
    check_several_outputs,
    checked_options,
    seed_of,
    several,
    shared_cells,
    stops_unannounced,
)
from varspace.studies.workers import as_they_finish, count_workers, progress_bar, wants_progress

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
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """Solve `trials` seeded data sets for each combination of the first six, and record widths.

    family    names from `FAMILIES`, or functions (n, d, random) → (X, y)
    outputs   how many share the neurons; a family gets a number above 1 as the keyword `outputs`
    out       a CSV file that gains each row as it ends; the same call again resumes it
    workers   processes; None follows `joblib.parallel_config`, and without one takes every core
    progress  show a bar; None does so on a terminal and in a notebook
    options   weights, bias, free, loss, rescale, proof, backend, tol and time_limit, as in `solve`;
              and slack, to record the widths of `narrowest(fit, slack)`

    A trial that raises gets the status "failed". Ctrl-C raises `Interrupted`, whose `.fit` is the
    study so far. One `StoppedWarning` counts the solves that the time limit ended.
    """
    options = checked_options(options)
    seed = checks.as_count(seed, option("seed"), 0)
    plan = _plan(n, d, depth, activation, family, outputs, trials, seed, options)
    workers = count_workers(workers)
    shown = wants_progress(progress)
    deepest = max(trial.depth for trial in plan.values())
    rows: dict[tuple[Any, ...], Row] = {}
    with ExitStack() as stack:
        journal = None if out is None else stack.enter_context(closing(Journal(out)))
        if journal:
            rows = _resumed(journal, plan, seed, options)
            journal.rewrite(rows.values(), deepest)
        pending = [trial for identity, trial in plan.items() if identity not in rows]
        advance = stack.enter_context(progress_bar(shown, len(plan), len(plan) - len(pending)))
        stack.enter_context(stops_unannounced())
        results = stack.enter_context(closing(as_they_finish(Trial.run, pending, workers)))
        failed = 0
        try:
            for index, result in results:
                row = result or pending[index].failure(DIED)
                rows[table.identity(row)] = row
                if journal:
                    journal.append(row)
                failed += row["status"] == table.FAILED
                advance(f"{failed} failed" if failed else "")
        except KeyboardInterrupt:
            raise Interrupted(study_of(rows[key] for key in plan if key in rows)) from None
        if journal and pending:
            journal.rewrite(rows.values(), deepest)
    study = study_of(rows[key] for key in plan)
    announce_stops(study.rows)
    return study


def _plan(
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
    return {table.identity(trial.settings()): trial for trial in plan}


def _resumed(
    journal: Journal, plan: dict[tuple[Any, ...], Trial], seed: int, options: dict[str, Any]
) -> dict[tuple[Any, ...], Row]:
    """The rows on file, if they come from this study or from one that differs only in extent."""

    def refuse(difference: str) -> InputError:
        return InputError(
            f"{journal.name} holds a study with {difference}, and is left as it is; "
            "repeat that study's settings to resume it, or choose another path"
        )

    rows = {}
    shared = shared_cells(options)
    compared = set()
    for row in journal.read():
        for name, value in shared.items():
            if row.get(name) != value:
                raise refuse(f"{name} {row.get(name)}, not {value}")
        numbers = row["n"], row["d"], row["trial"]
        if min(numbers) < 0 or row["seed"] != seed_of(seed, *numbers):
            raise refuse("another seed")
        identity = table.identity(row)
        rows[identity] = row
        group = identity[:-1]
        if row["fingerprint"] and identity in plan and group not in compared:
            compared.add(group)
            if plan[identity].fingerprint(*plan[identity].data()) != row["fingerprint"]:
                raise refuse(f"another {row['family']} family or {row['activation']} activation")
    return rows
