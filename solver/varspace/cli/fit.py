"""`varspace fit`: from a table to the network of least norm."""

from argparse import ArgumentTypeError, Namespace
from dataclasses import fields, replace

from varspace.cli import console, options
from varspace.common.checks import as_number
from varspace.common.digits import rounded_down
from varspace.common.errors import InputError, Interrupted
from varspace.common.messages import message_of
from varspace.engine.api import solve, solve_depths
from varspace.engine.narrow import check_rows, narrowest
from varspace.model.losses import Softmax
from varspace.model.network.network import reordered
from varspace.pricing.dictionary import Grid
from varspace.results.outcome import figures
from varspace.results.solution import Solution, load
from varspace.tables import Dataset


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "fit", _run, "find the network of least norm")
    options.add_data(parser)
    options.add_network_class(parser)
    options.add_loss(parser)
    options.add_effort(parser)
    group = parser.add_argument_group("dictionary")
    add = group.add_mutually_exclusive_group().add_argument
    add("--grid", type=_grid, help="start from a grid, as in directions=16,biases=33,scales=9")
    add("--start", metavar="FIT", help="start from the neurons of a saved fit")
    add("--all-depths", action="store_true", help="solve and compare the depths 2 to --depth")
    group.add_argument("--no-refine", action="store_true", help="use the first dictionary only")
    add = parser.add_argument_group("output").add_argument
    add(
        "--narrowest",
        type=float,
        metavar="SLACK",
        help="allow this share more norm, for fewer neurons",
    )
    add("--out", metavar="FILE", help="save the fit as JSON")
    add("--plot", metavar="FILE", help="draw the fit, as .png, .pdf or .svg")
    add("--json", action="store_true", help="print the figures as JSON instead of a summary")


def _grid(text: str) -> Grid:
    names = [field.name for field in fields(Grid)]
    pairs = [[part.strip() for part in item.split("=")] for item in text.split(",")]
    try:
        return Grid(**{name: int(count) for name, count in pairs})
    except InputError as error:
        raise ArgumentTypeError(console.rendered(message_of(error))) from None
    except (ValueError, TypeError):
        raise ArgumentTypeError(
            f"expected NAME=COUNT,… with names from {', '.join(names)}, not {text!r}"
        ) from None


def _run(args: Namespace) -> int:
    if args.all_depths and args.no_refine:
        raise InputError("--all-depths always refines; leave out --no-refine")
    if args.narrowest is not None:
        as_number(args.narrowest, "--narrowest", low=0)
    chosen = options.network_class(args) | options.effort(args)
    chosen["loss"] = options.loss(args)
    options.check_outputs(args.out, plot=args.plot, inputs=[args.data])
    options.check_outputs(args.plot, inputs=[args.start])  # --out may replace the fit it improves
    data = options.dataset(args)
    if args.narrowest is not None:
        check_rows(len(data.y))
        if data.y_names or args.loss == Softmax.kind:
            raise InputError("--narrowest takes one output, and no softmax loss; leave it out")
    start = args.grid if args.start is None else reordered(load(args.start).network, data.x_names)
    try:
        with console.rows_as_lines(data):
            chosen["sample_weight"] = data.sample_weight
            if args.all_depths:
                fits = list(solve_depths(data.X, data.y, **chosen).values())
            else:
                refine = not args.no_refine
                fits = [solve(data.X, data.y, dictionary=start, refine=refine, **chosen)]
            if args.narrowest is not None:
                fits = [
                    narrowest(fit, args.narrowest, time_limit=chosen["time_limit"]) for fit in fits
                ]
    except Interrupted as stop:
        if stop.fit is None:
            console.note("varspace: interrupted before any network fitted; nothing was written")
        else:
            _deliver(stop.fits, data, args)
            console.note("varspace: interrupted; this is the best network so far")
        return console.INTERRUPTED
    _deliver(fits, data, args)
    return 0


def _deliver(fits: list[Solution], data: Dataset, args: Namespace) -> None:
    """Files come first, so that a closed pipe loses nothing; a full disk still gets its figures."""
    y_names = data.y_names or fits[-1].y_names  # of the columns, or of the classes
    fit = replace(fits[-1], x_names=data.x_names, y_name=data.y_name, y_names=y_names)
    try:
        if args.out is not None:
            fit.save(args.out)
        if args.plot is not None:
            from varspace import plots

            plots.save_fit(fit, args.plot)
    finally:
        if args.json:
            _print_json(fit, fits if args.all_depths else [], data)
        else:
            blocks = ["\n".join(console.notes_on(data)), console.rendered(fit.summary(), data)]
            print(*blocks, *([_by_depth(fits)] if args.all_depths else []), sep="\n\n")


def _print_json(fit: Solution, by_depth: list[Solution], data: Dataset) -> None:
    document = figures(fit) | {
        "dual": fit.dual.tolist(),
        "rows": len(data.y),
        "x_names": data.x_names,
        "y_name": data.y_name,
        "notes": console.notes_on(data),
    }
    if fit.y_names:
        document["y_names"] = fit.y_names
    if by_depth:
        document["depths"] = [{"depth": one.network.depth} | figures(one) for one in by_depth]
    console.print_json(document)


def _by_depth(fits: list[Solution]) -> str:
    line = "{:<5}  {:<15}  {:<15}  {:<10}  {}".format
    rows = (
        line(f.network.depth, f"{f.objective:.9g}", rounded_down(f.lower_bound), f.status, f.widths)
        for f in fits
    )
    return "\n".join([line("depth", "objective", "lower bound", "status", "widths"), *rows])
