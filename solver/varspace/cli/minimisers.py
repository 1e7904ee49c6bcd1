"""`varspace minimisers`: the band of the minimisers of a saved fit's problem."""

import math
from argparse import Namespace

import numpy as np

from varspace.band.minimisers import Minimisers, minimisers
from varspace.cli import console, options
from varspace.common.checks import Array
from varspace.common.digits import interval_text, rounded_up
from varspace.common.errors import InputError
from varspace.io.output import csv_text
from varspace.results.solution import Solution, load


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
        help="with one input, the points (default: enough to draw the band); with more, one "
        "point's coordinates; may be repeated",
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
    if fit.y.ndim > 1:
        outputs = fit.y_names or [f"y{k + 1}" for k in range(fit.y.shape[1])]
        ends = [f"{end}_{output}" for end in ends for output in outputs]
    while set(ends) & set(names):
        ends = [f"{end}_" for end in ends]
    rows = np.column_stack([band.points, band.low, band.high]).tolist()
    console.emit(csv_text([*names, *ends], rows), args.out)
    console.note(_verdict(band) if band.exact else _verdict_of_search(band, fit))


def _document(band: Minimisers) -> dict[str, object]:
    claims = {k: getattr(band, k) for k in ("exact", "unique", "interval", "tolerance", "gap")}
    ends = {"low": _with_inf(band.low), "high": _with_inf(band.high)}
    return claims | {"points": band.points.tolist()} | ends


def _with_inf(ends: Array) -> list[object]:
    """JSON has no infinity, so that is written as text."""
    if ends.ndim > 1:
        return list(map(_with_inf, ends))
    return [end if math.isfinite(end) else str(end) for end in ends.tolist()]


def _verdict_of_search(band: Minimisers, fit: Solution) -> str:
    assert band.gap is not None
    found = "minimisers" if fit.status == "optimal" else "best fits"
    claim = "differ" if band.unique is False else "agree"
    return (
        f"The {found} that search found {claim} at these points (values within "
        f"{band.tolerance:.2g} count as equal). The range may be too narrow. Each finite end is "
        f"reached by a network with a gap of at most {rounded_up(band.gap, 2)}."
    )


def _verdict(band: Minimisers) -> str:
    where = f" as a function on {interval_text(*band.interval)}" if band.interval else ""
    claim = {
        True: f"The minimiser is unique{where}",
        False: f"The minimiser is not unique{where}",
        None: "All minimisers agree at these points, but may differ elsewhere",
    }[band.unique]
    return f"{claim} (numerically: values within {band.tolerance:.2g} count as equal)."
