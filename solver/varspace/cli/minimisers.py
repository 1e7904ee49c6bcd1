"""`varspace minimisers`: the band of all minimisers of a saved fit's problem."""

import math
from argparse import Namespace

import numpy as np

from varspace.band.minimisers import Minimisers, minimisers
from varspace.cli import console, options
from varspace.common.digits import interval_text
from varspace.common.errors import InputError
from varspace.io.output import csv_text
from varspace.results.solution import load


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(
        subparsers, "minimisers", _run, "the band between the lowest and highest minimiser"
    )
    options.add_saved_fit(parser)
    add = parser.add_argument
    add(
        "--at",
        type=options.number_list,
        action="append",
        metavar="X,…",
        help="with one input, the points (default: the band's corners); with more, one point's "
        "coordinates; may be repeated",
    )
    add("--time-limit", type=float, default=600.0, metavar="SECONDS", help="(default: 600)")
    add("--json", action="store_true", help="give JSON instead of CSV")
    add("--out", metavar="FILE", help="write the band here instead of printing it")


def _run(args: Namespace) -> None:
    options.check_outputs(args.out, inputs=[args.fit])
    fit = load(args.fit)
    d = fit.X.shape[1]
    points = args.at
    if d > 1 and {len(point) for point in points or [[]]} != {d}:
        raise InputError(f"the fit has {d} inputs; give each point as --at with {d} numbers")
    if d == 1 and points:
        points = np.concatenate(points)
    band = minimisers(fit, points, time_limit=args.time_limit)
    if args.json:
        console.emit(console.json_text(_document(band)), args.out)
        return
    names = fit.x_names or (["x"] if d == 1 else [f"x{k + 1}" for k in range(d)])
    ends = ["low", "high"]
    while set(ends) & set(names):
        ends = [f"{end}_" for end in ends]
    rows = np.column_stack([band.points, band.low, band.high]).tolist()
    console.emit(csv_text([*names, *ends], rows), args.out)
    console.note(_verdict(band))


def _document(band: Minimisers) -> dict[str, object]:
    ends = {
        name: [end if math.isfinite(end) else str(end) for end in getattr(band, name).tolist()]
        for name in ("low", "high")
    }
    claims = {name: getattr(band, name) for name in ("unique", "interval", "tolerance")}
    return claims | {"points": band.points.tolist()} | ends


def _verdict(band: Minimisers) -> str:
    where = f" as a function on {interval_text(*band.interval)}" if band.interval else ""
    claim = {
        True: f"The minimiser is unique{where}",
        False: f"The minimiser is not unique{where}",
        None: "All minimisers agree at these points, but may differ elsewhere",
    }[band.unique]
    return f"{claim} (numerically: values within {band.tolerance:.2g} count as equal)."
