"""`varspace predict`: a saved network's values at the rows of a table."""

from argparse import Namespace

import numpy as np

from varspace.cli import console, options
from varspace.common.errors import InputError
from varspace.io.output import csv_text
from varspace.results.solution import load
from varspace.tables import select_inputs


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "predict", _run, "evaluate a saved fit on a table")
    options.add_saved_fit(parser)
    options.add_data(parser, target=False)
    parser.add_argument("--out", metavar="FILE", help="write the CSV here instead of printing it")


def _run(args: Namespace) -> None:
    options.check_outputs(args.out, inputs=[args.fit, args.data])
    fit = load(args.fit)
    points = select_inputs(
        options.table(args),
        fit.x_names,
        fit.X.shape[1],
        x=args.x,
        drop_missing=args.drop_missing,
        summary_rows=args.summary_rows,
    )
    with np.errstate(all="ignore"):
        values = fit.network(points.X)
    if (overflowing := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(
            f"the network's value overflows in {points.locate(overflowing)}; check the units there"
        )
    console.note(*console.notes_on(points))
    heading = "prediction"
    while heading in points.x_names:
        heading += "_"
    rows = np.column_stack([points.X, values]).tolist()
    console.emit(csv_text([*points.x_names, heading], rows), args.out)
