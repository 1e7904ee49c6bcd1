"""`varspace norms`: the least norm that has a function's values on finer and finer grids."""

from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from varspace.cli import options, studying
from varspace.cli.formula import FUNCTIONS, Formula
from varspace.common.errors import InputError

if TYPE_CHECKING:
    from varspace.studies import NormStudy


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(
        subparsers, "norms", _run, "measure a function's norm on finer and finer grids"
    )
    parser.add_argument(
        "formula",
        help="the function of x, or of x1, x2, …, as in 'max(0, 1 - 2*abs(x))'; it may use "
        + ", ".join(FUNCTIONS),
    )
    group = parser.add_argument_group("settings; every combination is solved")
    add = group.add_argument
    add(
        "--n",
        type=studying.counts,
        default=[5, 9, 17],
        metavar="N,N,…",
        help="the points along each side of a grid (default: 5,9,17)",
    )
    add("--d", type=int, metavar="D", help="inputs (default: as many as the formula has)")
    add(
        "--domain",
        type=options.number_list,
        action="append",
        metavar="LOW,HIGH",
        help="the range of every input (default: -1,1), or repeat it for each input",
    )
    studying.add_classes(group)
    studying.add_shared(parser)


def _run(args: Namespace) -> int:
    from varspace import studies

    formula = Formula(args.formula)
    domain = args.domain or [[-1.0, 1.0]]
    if any(len(ends) != 2 for ends in domain):
        raise InputError("--domain takes two numbers, as in 0,1; repeat it for each input")
    d = max(formula.d, len(domain)) if args.d is None else args.d
    if d < formula.d:
        raise InputError(f"--d must be at least {formula.d} for this formula, not {d}")
    activations = studying.activations(args)
    arguments = studying.shared(args)
    arguments.update(domain=domain, out=args.out)
    run = partial(studies.norms, formula, args.n, d, args.depth, activations, **arguments)
    return studying.deliver(args, run, print, partial(_draw, args.plot))


def _draw(path: str, study: "NormStudy") -> None:
    from varspace import plots

    plots.save(plots.norms(study), path)
