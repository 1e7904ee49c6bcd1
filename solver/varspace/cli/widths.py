"""`varspace widths`: pruned widths against the theorem's bound, over seeded data."""

import math
from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from varspace.cli import console, options
from varspace.common.errors import InputError, Interrupted
from varspace.io.tabulation import FORMATS, format_of, in_format
from varspace.model.activations.activation import ACTIVATIONS, Activation
from varspace.results.outcome import figures

if TYPE_CHECKING:
    from varspace.studies import Study


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "widths", _run, "measure widths against their bound")
    add = parser.add_argument_group("settings; every combination is solved").add_argument
    add("--n", type=_counts, required=True, metavar="N,N,…", help="the numbers of points")
    add("--d", type=_counts, default=[1], metavar="D,D,…", help="of inputs (default: 1)")
    add("--depth", type=_counts, default=[2], metavar="L,L,…", help="the depths (default: 2)")
    add(
        "--activation",
        type=_names,
        default=["relu"],
        metavar="NAMES",
        help=f"of {', '.join(ACTIVATIONS)} (default: relu)",
    )
    add(
        "--family",
        type=_names,
        metavar="NAMES",
        help="of smooth, noisy, random, zigzag, lattice, parity, teacher (default: noisy)",
    )
    add("--outputs", type=_counts, metavar="T,T,…", help="that share the neurons (default: 1)")
    add("--trials", type=int, metavar="N", help="data sets for each combination (default: 10)")
    add("--slack", type=float, metavar="S", help="narrow each network, within 1 + S of its norm")
    group = parser.add_argument_group("class of networks")
    options.add_activation_parameters(group)
    options.add_conventions(group)
    options.add_loss(parser)
    options.add_effort(parser)
    add = parser.add_argument_group("search for the widest data, instead of a study").add_argument
    add("--search", type=int, metavar="ROUNDS", help="of 8 solves each; --out then saves the fit")
    add = parser.add_argument_group("running and output").add_argument
    add("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    add("--out", metavar="FILE", help="write the rows here as they finish; run again to resume")
    add("--plot", metavar="FILE", help="draw the widths, as .png, .pdf or .svg")
    add("--table", metavar="FILE", help=f"write the summary, as {', '.join(FORMATS)}")
    add("--against", choices=options.AGAINST, help="the horizontal axis of --plot (default: n)")
    add("--layer", type=int, default=1, metavar="K", help="the hidden layer to draw or to widen")
    add("--json", action="store_true", help="print the result as JSON")


def _names(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _counts(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected whole numbers, as in 4,8,16, not {text!r}") from None


def _activations(args: Namespace) -> list[Activation]:
    """--alpha and --m go to the activations that take them."""
    given = options.activation_parameters(args)
    takes = {name: Activation(name).parameters for name in args.activation}
    for flag in given:
        if not any(flag in known for known in takes.values()):
            raise InputError(f"none of these activations takes --{flag}; leave it out")
    return [
        Activation(name, None, **{key: given[key] for key in given if key in takes[name]})
        for name in args.activation
    ]


def _run(args: Namespace) -> int:
    settings = {"n": args.n, "d": args.d, "depth": args.depth, "activation": _activations(args)}
    shared = options.effort(args) | options.conventions(args)
    shared |= {"loss": options.loss(args), "workers": args.workers, "slack": args.slack}
    data = {
        name: value
        for name in ("family", "outputs", "trials")
        if (value := getattr(args, name)) is not None
    }
    if not 1 <= args.layer < max(2, *args.depth):
        raise InputError(f"--layer must be from 1 to the depth minus 1, not {args.layer}")
    options.check_outputs(args.out, args.table, plot=args.plot)
    if args.table is not None:
        format_of(args.table)
    if args.search is None:
        return _study(args, settings | data | shared)
    if args.table or args.against:
        raise InputError("--table and --against describe a study; leave them out with --search")
    if data or any(len(values) > 1 for values in settings.values()):
        raise InputError(
            "--search takes one value each of --n, --d, --depth and --activation, and makes its "
            "own data with one output; leave out the other values, --outputs, --family and --trials"
        )
    return _search(args, {name: values[0] for name, values in settings.items()} | shared)


def _study(args: Namespace, arguments: dict[str, Any]) -> int:
    from varspace import studies

    status = 0
    try:
        study = studies.widths(out=args.out, **arguments)
    except Interrupted as stop:
        study = stop.fit
        status = console.INTERRUPTED
        hint = "the same command resumes it" if args.out else "with --out a study can be resumed"
        console.note(f"interrupted after {len(study.rows):,} solves; {hint}")
    if args.json:
        # JSON has no infinity, and saved fits spell it the same way.
        rows = [{k: "inf" if v == math.inf else v for k, v in row.items()} for row in study.rows]
        console.print_json(rows)
    elif args.out is None:
        console.emit(study.to_csv(), None)
    else:
        print(study)
    if failures := study.failures:
        console.note(
            f"{len(failures):,} of {len(study.rows):,} trials failed, the first with "
            + (failures[0]["error"] or "no reason on record")
        )
    if len(failures) == len(study.rows):
        return status or console.FAILED
    if args.table is not None and not status:
        console.emit(in_format(study.summary(), format_of(args.table)), args.table)
    if args.plot is not None and not status:
        _draw(study, args.layer, args.against or "n", args.plot)
    return status


def _draw(study: "Study", layer: int, against: str, path: str) -> None:
    """Two or three depths get a panel each."""
    from varspace import plots

    depths = sorted({row["depth"] for row in study.rows if row[f"width_{layer}"] is not None})
    if len(depths) in (2, 3) and against != "depth":
        for depth, ax in zip(depths, plots.axes("page", panels=len(depths)), strict=True):
            plots.widths(study, ax, layer=layer, depth=depth, against=against)
            ax.set_title(f"depth {depth}", size=8)
    else:
        ax = plots.axes("page" if depths[1:] and against != "depth" else "column")
        plots.widths(study, ax, layer=layer, against=against)
    plots.save(ax, path)


def _search(args: Namespace, arguments: dict[str, Any]) -> int:
    from varspace import studies

    if args.search < 1:
        raise InputError(f"--search must be at least 1 round, not {args.search}")
    status = 0
    try:
        found = studies.widest(layer=args.layer, rounds=args.search, **arguments)
    except Interrupted as stop:
        if stop.fit is None:
            raise
        found = stop.fit
        status = console.INTERRUPTED
    fit = found.solution
    if args.json:
        own = {name: getattr(found, name) for name in ("layer", "width", "bound", "history")}
        console.print_json(figures(fit) | own | {"X": fit.X.tolist(), "y": fit.y.tolist()})
    else:
        print(found)
    if args.out is not None:
        fit.save(args.out)
    if args.plot is not None:
        from varspace import plots

        plots.save_fit(fit, args.plot)
    return status
