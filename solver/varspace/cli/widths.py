"""`varspace widths`: pruned widths against the theorem's bound, over seeded data."""

from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from varspace.cli import console, options, studying
from varspace.cli.studying import counts
from varspace.common.errors import InputError, Interrupted
from varspace.results.outcome import figures

if TYPE_CHECKING:
    from varspace.studies import Study

_OF_A_STUDY = ("table", "against", "over", "networks")


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "widths", _run, "measure widths against their bound")
    group = parser.add_argument_group("settings; every combination is solved")
    add = group.add_argument
    add("--n", type=counts, required=True, metavar="N,N,…", help="the numbers of points")
    add("--d", type=counts, default=[1], metavar="D,D,…", help="of inputs (default: 1)")
    studying.add_classes(group)
    add(
        "--family",
        type=studying.names,
        metavar="NAMES",
        help="of smooth, noisy, random, zigzag, lattice, parity, teacher (default: noisy)",
    )
    add("--outputs", type=counts, metavar="T,T,…", help="that share the neurons (default: 1)")
    add("--trials", type=int, metavar="N", help="data sets for each combination (default: 10)")
    add("--slack", type=float, metavar="S", help="narrow each network, within 1 + S of its norm")
    add = studying.add_shared(parser).add_argument
    add("--networks", action="store_true", help="keep each row's fit, in a folder beside --out")
    add("--against", choices=options.AGAINST, help="the horizontal axis of --plot (default: n)")
    add("--over", type=options.number_list, metavar="LOW,HIGH", help="for the plot's exponents")
    add("--layer", type=int, default=1, metavar="K", help="the hidden layer to draw or to widen")
    add = parser.add_argument_group("search for the widest data, instead of a study").add_argument
    add("--search", type=int, metavar="ROUNDS", help="of 8 solves each; --out then saves the fit")


def _run(args: Namespace) -> int:
    settings = {"n": args.n, "d": args.d, "depth": args.depth}
    settings["activation"] = studying.activations(args)
    shared = studying.shared(args) | {"slack": args.slack}
    data = {
        name: value
        for name in ("family", "outputs", "trials")
        if (value := getattr(args, name)) is not None
    }
    if not 1 <= args.layer < max(2, *args.depth):
        raise InputError(f"--layer must be from 1 to the depth minus 1, not {args.layer}")
    if args.search is None:
        return _study(args, settings | data | shared)
    if stray := [flag for flag in _OF_A_STUDY if getattr(args, flag)]:
        raise InputError(f"--{stray[0]} describes a study; leave it out with --search")
    if data or any(len(values) > 1 for values in settings.values()):
        raise InputError(
            "--search takes one value each of --n, --d, --depth and --activation, and makes its "
            "own data with one output; leave out the other values, --outputs, --family and --trials"
        )
    return _search(args, {name: values[0] for name, values in settings.items()} | shared)


def _study(args: Namespace, arguments: dict[str, Any]) -> int:
    from varspace import studies
    from varspace.studies.exponents import as_range

    if args.networks and args.out is None:
        raise InputError("--networks keeps the fits beside the study's file; name that with --out")
    if as_range(args.over) is not None and args.plot is None:
        raise InputError(
            "--over is for the exponents in --plot; add that, or run `varspace table FILE --over` "
            "on the study's file"
        )
    run = partial(studies.widths, out=args.out, networks=args.networks, **arguments)
    show = _print_rows if args.out is None else print
    return studying.deliver(args, run, show, partial(_draw, args))


def _print_rows(study: "Study") -> None:
    console.emit(study.to_csv(), None)


def _draw(args: Namespace, study: "Study") -> None:
    """Two or three depths get a panel each."""
    from varspace import plots

    layer = args.layer
    against = args.against or "n"
    depths = sorted({row["depth"] for row in study.rows if row[f"width_{layer}"] is not None})
    if len(depths) in (2, 3) and against != "depth":
        for depth, ax in zip(depths, plots.axes("page", panels=len(depths)), strict=True):
            plots.widths(study, ax, layer=layer, depth=depth, against=against, over=args.over)
            ax.set_title(f"depth {depth}", size=8)
    else:
        ax = plots.axes("page" if depths[1:] and against != "depth" else "column")
        plots.widths(study, ax, layer=layer, against=against, over=args.over)
    plots.save(ax, args.plot)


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
