"""`varspace path`: a penalised loss over a range of penalties."""

from argparse import Namespace
from typing import Any

from varspace.cli import console, options
from varspace.common.errors import InputError, Interrupted
from varspace.engine.api import penalty_path
from varspace.io.output import csv_text
from varspace.model.losses import LOSSES
from varspace.results.outcome import figures, rms_residual
from varspace.results.solution import Solution

_COLUMNS = ("penalty", "norm", "rmse", "residual", "objective", "lower_bound", "gap", "status")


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
    try:
        with console.rows_as_lines(data), console.progress_bar(chosen["tol"]) as progress:
            path = penalty_path(
                data.X, data.y, sample_weight=data.sample_weight, progress=progress, **chosen
            )
    except Interrupted as stop:
        if stop.fits:
            _deliver(stop.fits, args)
        console.note(f"varspace: interrupted after {len(stop.fits)} penalties")
        return console.INTERRUPTED
    _deliver(path, args)
    return 0


def _deliver(path: list[Solution], args: Namespace) -> None:
    records = [_record(fit) for fit in path]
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


def _record(fit: Solution) -> dict[str, Any]:
    loss: Any = fit.options["loss"]
    return {"penalty": loss.penalty, "rmse": rms_residual(fit)} | figures(fit)


def _csv(records: list[dict[str, Any]]) -> str:
    layers = [f"width_{layer}" for layer, _ in enumerate(records[0]["widths"], 1)]
    rows = ([*map(record.get, _COLUMNS), *record["widths"]] for record in records)
    return csv_text([*_COLUMNS, *layers], rows)
