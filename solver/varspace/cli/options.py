"""Groups of flags that commands share. Each `add_…` has a partner that converts its values."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from typing import Any

from varspace.common.errors import InputError
from varspace.common.settings import BACKENDS, PROOFS, Settings
from varspace.io.output import check_writable
from varspace.model.activations.activation import ACTIVATIONS, Activation
from varspace.model.free.monomials import MAX_DEGREE
from varspace.model.free.polynomial import Polynomial
from varspace.model.losses import LOSSES, Loss
from varspace.model.losses.base import Flag
from varspace.model.problem import Bias
from varspace.model.weights import KINDS, Ball
from varspace.tables import Dataset, Table, read_table, select

Subparsers = Any  # argparse keeps the class private

AGAINST = ("n", "d", "depth", "outputs")  # what the widths of a study may grow with


def add_command(
    subparsers: Subparsers, name: str, run: Callable[[Namespace], int | None], summary: str
) -> ArgumentParser:
    """The parser of a command. `run` returns the exit status, or None for 0."""
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def number_list(text: str) -> list[float]:
    """An argument type for numbers with commas between them."""
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"expected numbers with commas between, not {text!r}") from None


def add_saved_fit(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `varspace fit --out`")


def add_data(parser: ArgumentParser, *, target: bool = True) -> None:
    """The table and its columns: convert with `dataset`, or without a target with `table`."""
    parser.add_argument("data", help="a CSV, TSV, .xlsx, .npy or .npz file; - is standard input")
    add = parser.add_argument_group("data").add_argument
    add("--x", metavar="COLUMNS", help="the inputs, by name or number, as in a,b")
    if target:
        add("--y", metavar="COLUMNS", help="the target (default: the last column), or several")
        add("--ties", choices=["mean"], help="average the targets of rows with equal inputs")
        add("--sample-weight", metavar="COLUMN", help="each row's weight in the loss; 0 drops it")
    add("--drop-missing", action="store_true", help="leave out rows with missing values")
    add("--summary-rows", choices=["drop", "keep"], help="rows that look like totals or means")
    add("--sep", metavar="CHAR", help="the separator: a character, tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action="store_true", default=None, help="the first row holds names")
    add("--no-header", action="store_false", dest="header", help="the first row holds data")
    add("--skip", type=int, metavar="N", help="the number of lines above the table")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1252")
    add("--sheet", metavar="NAME", help="a sheet of an .xlsx file, or an array of an .npz file")


def table(args: Namespace) -> Table:
    return read_table(
        args.data,
        separator=args.sep,
        decimal=args.decimal,
        header=args.header,
        skip=args.skip,
        encoding=args.encoding,
        sheet=args.sheet,
    )


def dataset(args: Namespace) -> Dataset:
    return select(
        table(args),
        x=args.x,
        y=args.y,
        drop_missing=args.drop_missing,
        ties=args.ties,
        sample_weight=args.sample_weight,
        summary_rows=args.summary_rows,
        classes=args.loss is not None and LOSSES[args.loss].takes_classes,
    )


def add_activation(parser: Any) -> None:
    """σ and its parameters, on a parser or a group: convert with `activation`."""
    add = parser.add_argument
    add(
        "--activation",
        choices=ACTIVATIONS,
        default="relu",
        metavar="NAME",
        help=f"{', '.join(ACTIVATIONS)} (default: relu)",
    )
    add_activation_parameters(parser)


def add_activation_parameters(parser: Any) -> None:
    add = parser.add_argument
    add("--alpha", type=float, help="α of leaky_relu (default: 0.01) or elu (default: 1)")
    add("--m", type=int, help="the power of relu_power (default: 2)")


def activation_parameters(args: Namespace) -> dict[str, float]:
    return {name: value for name in ("alpha", "m") if (value := getattr(args, name)) is not None}


def activation(args: Namespace) -> Activation:
    return Activation(args.activation, None, **activation_parameters(args))


def add_network_class(parser: ArgumentParser, *, free: bool = True) -> None:
    """σ, depth, W, B, the free part and rescaling: convert with `network_class`."""
    group = parser.add_argument_group("class of networks")
    add_activation(group)
    group.add_argument(
        "--depth", type=int, default=2, metavar="L", help="L − 1 hidden layers (default: 2)"
    )
    add_conventions(group, free=free)


def add_conventions(parser: Any, *, free: bool = True) -> None:
    """W, B, the free part and rescaling: convert with `conventions`."""
    add = parser.add_argument
    add("--weights", choices=KINDS, default="l2", help="the set W; joint holds w and b together")
    add("--radius", type=float, default=1.0, metavar="R", help="the radius of W (default: 1)")
    add("--bias", type=_bias, metavar="LOW,HIGH", help="the interval B (default: -1,1), or cover")
    if free:
        add_free(parser)
    add("--rescale", action="store_true", help="map each input onto [−1, 1]; changes the norm")


def add_free(parser: Any) -> None:
    parser.add_argument(
        "--free",
        type=_free,
        metavar="PART",
        help="a part that costs nothing: constant, affine, or the degree of a polynomial",
    )


def _free(text: str) -> str | Polynomial:
    if text in ("constant", "affine"):
        return text
    try:
        return Polynomial(int(text))
    except ValueError:
        expected = f"constant, affine or a degree from 0 to {MAX_DEGREE}"
        raise ArgumentTypeError(f"expected {expected}, not {text!r}") from None


def _bias(text: str) -> Bias:
    if text == "cover":
        return text
    try:
        low, high = map(float, text.strip("()[]").split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected cover or LOW,HIGH, as in -1,2, not {text!r}") from None
    return low, high


def network_class(args: Namespace) -> dict[str, Any]:
    """Keyword arguments of `solve`."""
    return {"activation": activation(args), "depth": args.depth, **conventions(args)}


def conventions(args: Namespace) -> dict[str, Any]:
    plain = {name: getattr(args, name) for name in ("bias", "free", "rescale") if name in args}
    return {"weights": Ball(args.weights, args.radius), **plain}


def add_loss(parser: ArgumentParser) -> None:
    """Convert with `loss`."""
    add = parser.add_argument_group("loss (default: interpolate)").add_argument
    add(
        "--loss",
        choices=list(LOSSES),
        help="logistic, hinge and margin take labels ±1, and softmax a column of classes",
    )
    for flag, _ in _loss_flags().values():
        parse = str if flag.choices else float
        add(
            f"--{flag.name}", type=parse, choices=flag.choices, metavar=flag.metavar, help=flag.help
        )


def _loss_flags() -> dict[str, tuple[Flag, list[str]]]:
    """Each flag by name, with the losses that take it."""
    found: dict[str, tuple[Flag, list[str]]] = {}
    for kind, each in LOSSES.items():
        for flag in each.flags:
            found.setdefault(flag.name, (flag, []))[1].append(kind)
    return found


def loss(args: Namespace) -> Loss | None:
    """A loss's flag implies the first loss that takes it."""
    kind = args.loss
    given = {}
    for name, (_, owners) in _loss_flags().items():
        if (value := getattr(args, name)) is not None:
            kind = kind or owners[0]
            given[name] = value
            if kind not in owners:
                takers = " or ".join(owners)
                raise InputError(f"--{name} belongs to --loss {takers}, not {kind}; leave one out")
    return None if kind is None else LOSSES[kind].from_flags(given)


def add_effort(parser: ArgumentParser) -> None:
    """Convert with `effort`."""
    add = parser.add_argument_group("effort").add_argument
    add("--proof", choices=PROOFS, help="full uses the whole time limit; none gives cheap bounds")
    add("--backend", choices=BACKENDS, help="the solver of the master programme")
    add("--tol", type=float, metavar="GAP", help="the gap that counts as optimal (default: 1e-6)")
    add("--time-limit", type=float, metavar="SECONDS", help="for each solve (default: 60), or inf")
    add("--seed", type=int, metavar="N", help="the seed of the search (default: 0)")


def effort(args: Namespace) -> dict[str, Any]:
    """Keyword arguments of `solve`, checked and with the defaults filled in."""
    names = ("proof", "backend", "tol", "time_limit", "seed")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    settings = Settings(**given)
    return {name: getattr(settings, name) for name in names}


def check_outputs(
    *files: str | None, plot: str | None = None, inputs: Iterable[str | None] = ()
) -> None:
    """Before the work: every output can be written, and replaces no input or other output."""
    outputs = [path for path in (*files, plot) if path is not None]
    sources = [path for path in inputs if path is not None]
    for place, path in enumerate(outputs):
        if path == "-":
            raise InputError("- is not a file to write; give a path, such as /dev/stdout")
        check_writable(path)
        if any(_same_file("/dev/stdin" if name == "-" else name, path) for name in sources):
            raise InputError(f"writing {path} would overwrite an input; choose another path")
        if any(_same_file(other, path) for other in outputs[:place]):
            raise InputError(f"two outputs would go to {path}; give each its own path")
    if plot is not None:
        from varspace import plots

        plots.check_path(plot)


def _same_file(first: str, second: str) -> bool:
    first, second = (os.path.realpath(os.path.expanduser(path)) for path in (first, second))
    if os.path.exists(first) and os.path.exists(second):
        return os.path.isfile(first) and os.path.samefile(first, second)
    return first == second
