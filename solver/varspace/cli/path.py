"""`varspace path`: a penalised loss over a range of penalties."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from varspace.cli import console, options
from varspace.common import checks
from varspace.common.checks import Array, Indices
from varspace.common.errors import InputError, Interrupted
from varspace.common.settings import Settings
from varspace.engine.api import penalty_path
from varspace.engine.validation import Validation, shuffled_splits, validate
from varspace.io.output import csv_text
from varspace.model.losses import LOSSES
from varspace.model.posing import pose, pose_literally
from varspace.model.problem import Problem
from varspace.results.outcome import figures, rms_residual
from varspace.results.solution import Solution
from varspace.tables import Dataset

_COLUMNS = ("penalty", "norm", "rmse", "residual", "objective", "lower_bound", "gap", "status")
_VALIDATION_COLUMNS = ("validation_loss", "validation_rmse")


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "path", _run, "fit noisy data over many penalties")
    options.add_data(parser)
    options.add_network_class(parser)
    options.add_effort(parser)
    add = parser.add_argument_group("penalties").add_argument
    penalised = [kind for kind, loss in LOSSES.items() if loss.is_penalised]
    add("--loss", choices=penalised, default="squared", help="(default: squared)")
    add("--count", type=int, metavar="N", help="from the first that needs no neuron (default: 30)")
    add("--ratio", type=float, help="the last penalty over the first (default: 1e-4)")
    add("--penalties", type=options.number_list, metavar="P,P,…", help="your own penalties")
    add("--cv", type=int, metavar="K", help="add the errors of cross-validation with K folds")
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="FILE", help="write the table here instead of printing it")
    add("--plot", metavar="FILE", help="draw the path, as .png, .pdf or .svg")
    add("--json", action="store_true", help="give the table as JSON instead of CSV")


def _run(args: Namespace) -> int:
    chosen = options.network_class(args) | options.effort(args) | _penalties(args)
    chosen["loss"] = LOSSES[args.loss]
    options.check_outputs(args.out, plot=args.plot, inputs=[args.data])
    data = options.dataset(args)
    console.note(*console.notes_on(data))
    validator = None if args.cv is None else _validator(args, data)
    try:
        with console.rows_as_lines(data):
            path = penalty_path(data.X, data.y, sample_weight=data.sample_weight, **chosen)
    except Interrupted as stop:
        if stop.fits:
            _deliver(stop.fits, [], args)
        console.note(f"varspace: interrupted after {len(stop.fits)} penalties")
        return console.INTERRUPTED
    if validator is None:
        _deliver(path, [], args)
        return 0
    return _cross_validate(path, validator, args)


def _validator(args: Namespace, data: Dataset) -> Callable[[Array], Iterator[Validation]]:
    """A function from the penalties to their validations. It is checked before any solve."""
    loss: Any = LOSSES[args.loss]
    chosen = options.network_class(args) | {"loss": loss(1.0)}
    settings = replace(Settings(**options.effort(args)), proof="none")
    with console.rows_as_lines(data):
        whole = pose_literally(data.X, data.y, sample_weight=data.sample_weight, **chosen)
    weights = whole.misfit.weights
    targets = whole.y.argmax(axis=1) if loss.takes_classes else whole.y
    count = checks.as_count(args.cv, "--cv", 2, max(2, len(targets)))
    strata = targets if loss.takes_classes or loss.takes_labels else np.zeros(len(targets))
    if np.unique(strata, return_counts=True)[1].min() < 2:
        raise InputError("--cv needs at least two rows, and two of each class; leave it out")

    def posed(rows: Indices) -> Problem:
        return pose(whole.X[rows], targets[rows], sample_weight=weights[rows], **chosen)

    splits = shuffled_splits(count, strata, settings.seed)
    return partial(validate, posed, whole.X, whole.y, weights, splits, settings=settings)


def _cross_validate(
    path: list[Solution], validator: Callable[[Array], Iterator[Validation]], args: Namespace
) -> int:
    """The path is delivered whatever happens to a fold."""
    penalties = np.array(list(map(_penalty, path)))
    validations: list[Validation] = []
    try:
        for validation in validator(penalties):
            validations.append(validation)
    except KeyboardInterrupt:
        console.note(f"varspace: interrupted after validating {len(validations)} penalties")
        return console.INTERRUPTED
    finally:
        _deliver(path, validations, args)

    best = penalties[np.argmin([validation.loss for validation in validations])]
    console.note(f"The validation loss is least with --penalty {best:.6g}.")
    if len(penalties) > 1 and best == penalties[-1]:
        console.note("That is the smallest that was tried, so a smaller one may do better.")
    if any(validation.is_stopped for validation in validations):
        console.note("The time limit ended the fit of a fold early; raise --time-limit.")
    return 0


def _deliver(path: list[Solution], validations: list[Validation], args: Namespace) -> None:
    records = [_record(fit) for fit in path]
    for record, validation in zip(records, validations, strict=False):
        record.update(validation_loss=validation.loss, validation_rmse=validation.rms_residual)
    try:
        if args.plot is not None:
            from varspace import plots

            plots.save(plots.penalty_path(path), args.plot)
    finally:
        console.emit(console.json_text(records) if args.json else _csv(records), args.out)


def _penalties(args: Namespace) -> dict[str, Any]:
    spacing = {"penalties": args.count, "ratio": args.ratio}
    spacing = {name: value for name, value in spacing.items() if value is not None}
    if args.penalties is None:
        return spacing
    if spacing:
        raise InputError("--penalties lists them all; leave out --count and --ratio")
    return {"penalties": args.penalties}


def _penalty(fit: Solution) -> float:
    loss: Any = fit.options["loss"]
    return loss.penalty


def _record(fit: Solution) -> dict[str, Any]:
    return {"penalty": _penalty(fit), "rmse": rms_residual(fit)} | figures(fit)


def _csv(records: list[dict[str, Any]]) -> str:
    layers = [f"width_{layer}" for layer, _ in enumerate(records[0]["widths"], 1)]
    columns = [*_COLUMNS, *(name for name in _VALIDATION_COLUMNS if name in records[0])]
    rows = ([*map(record.get, columns), *record["widths"]] for record in records)
    return csv_text([*columns, *layers], rows)
