"""What the commands that run a study share: their flags, and the delivery of the result."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from varspace.cli import console, options
from varspace.common.errors import InputError, Interrupted
from varspace.io.tabulation import FORMATS, format_of, in_format
from varspace.model.activations.activation import ACTIVATIONS, Activation

if TYPE_CHECKING:
    from varspace.studies import NormStudy, Study

Result = TypeVar("Result", "Study", "NormStudy")


def names(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def counts(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected whole numbers, as in 4,8,16, not {text!r}") from None


def add_classes(group: Any) -> None:
    """Lists of depths and of activations: convert the latter with `activations`."""
    add = group.add_argument
    add("--depth", type=counts, default=[2], metavar="L,L,…", help="the depths (default: 2)")
    add(
        "--activation",
        type=names,
        default=["relu"],
        metavar="NAMES",
        help=f"of {', '.join(ACTIVATIONS)} (default: relu)",
    )


def activations(args: Namespace) -> list[Activation]:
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


def add_shared(parser: ArgumentParser) -> Any:
    """What all solves share, and where the results go: convert with `shared`.

    It returns the group of the outputs, for further flags.
    """
    group = parser.add_argument_group("class of networks")
    options.add_activation_parameters(group)
    options.add_conventions(group)
    options.add_loss(parser)
    options.add_effort(parser)
    group = parser.add_argument_group("running and output")
    add = group.add_argument
    add("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    add("--out", metavar="FILE", help="write the rows here as they finish; run again to resume")
    add("--plot", metavar="FILE", help="draw the study, as .png, .pdf or .svg")
    add("--table", metavar="FILE", help=f"write the summary, as {', '.join(FORMATS)}")
    add("--json", action="store_true", help="print the result as JSON")
    return group


def shared(args: Namespace) -> dict[str, Any]:
    """Keyword arguments of a study. The outputs are checked too, before any work."""
    arguments = options.effort(args) | options.conventions(args)
    arguments |= {"loss": options.loss(args), "workers": args.workers}
    options.check_outputs(args.out, args.table, plot=args.plot)
    if args.table is not None:
        format_of(args.table)
    return arguments


def deliver(
    args: Namespace,
    run: Callable[[], Result],
    show: Callable[[Result], None],
    draw: Callable[[Result], None],
) -> int:
    """Run the study, print it, and write its table and its plot. Returns the exit status."""
    status = 0
    try:
        study = run()
    except Interrupted as stop:
        study = stop.fit
        status = console.INTERRUPTED
        hint = "the same command resumes it" if args.out else "with --out a study can be resumed"
        console.note(f"interrupted after {len(study.rows):,} solves; {hint}")
    if args.json:
        # JSON has no infinity, and saved fits spell it the same way.
        rows = [{k: "inf" if v == math.inf else v for k, v in row.items()} for row in study.rows]
        console.print_json(rows)
    else:
        show(study)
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
        draw(study)
    return status
