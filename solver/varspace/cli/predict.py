"""`varspace predict`: a saved network's values at the rows of a table."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from varspace.cli import console, options
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.io.output import csv_text
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution, load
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
    is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if (overflowing := np.flatnonzero(~is_finite)).size:
        raise InputError(
            f"the network's value overflows in {points.locate(overflowing)}; check the units there"
        )
    console.note(*console.notes_on(points))
    headings, columns = _predictions(fit, values)
    rows = zip(*points.X.T.tolist(), *columns, strict=True)
    console.emit(csv_text(_after(points.x_names, headings), rows), args.out)


def _predictions(fit: Solution, values: Array) -> tuple[list[str], list[list[Any]]]:
    """The headings and the columns."""
    if values.ndim == 1:
        return ["prediction"], [values.tolist()]
    names = fit.y_names or [str(number) for number in range(1, values.shape[1] + 1)]
    if not problem_of(fit).loss.takes_classes:
        return [f"prediction_{name}" for name in names], values.T.tolist()
    # As text, a class −1 would get the apostrophe that guards against formulas.
    labels = [int(name) if re.fullmatch(r"-[1-9][0-9]{0,14}", name) else name for name in names]
    likeliest = [labels[place] for place in values.argmax(axis=1)]
    headings = ["prediction", *(f"probability_{name}" for name in names)]
    return headings, [likeliest, *softmax(values, axis=1).T.tolist()]


def _after(names: Sequence[str], headings: list[str]) -> list[str]:
    """All of them, with underscores added to a heading that is taken."""
    header = list(names)
    for heading in headings:
        unique = heading
        while unique in header:
            unique += "_"
        header.append(unique)
    return header
