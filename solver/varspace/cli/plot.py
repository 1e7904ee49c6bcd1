"""`varspace plot`: figures of saved fits and studies."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from varspace.cli import options
from varspace.cli.table import labels_of
from varspace.common.errors import InputError
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution, load

# Each kind, and the flags that it takes.
_KINDS = {
    "fit": ("neurons", "terms", "band", "y"),
    "compare": ("inputs", "at", "y"),
    "contours": ("neurons", "inputs", "at", "y"),
    "surface": ("inputs", "at", "y"),
    "boundary": ("neurons", "inputs", "at", "y"),
    "regions": ("neurons", "inputs", "at"),
    "slices": ("inputs", "at", "y"),
    "sharing": (),
    "certificate": (),
    "neurons": (),
    "activation": (),
    "network": (),
    "rounds": ("show",),
    "depths": (),
    "path": ("show",),
    "widths": ("layer", "depth", "against", "over", "show"),
    "norms": ("show",),
    "complexity": ("against", "samples"),
}
_OF_SEVERAL = ("compare", "depths", "path", "complexity")
_OF_A_BALL = ("activation", "depth", "weights", "bias", "rescale")
_FLAGS = sorted({flag for flags in _KINDS.values() for flag in flags})


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "plot", _run, "draw a saved fit or a study")
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="fit",
        help="a saved fit; several for compare, depths, path, complexity or --panels; a "
        "study's CSV file for widths or norms",
    )
    add(
        "--kind",
        choices=list(_KINDS),
        metavar="KIND",
        help=f"{', '.join(_KINDS)} (default: fit, or that of a study's .csv file)",
    )
    add("--out", metavar="FILE", help="a .pdf, .svg or .png file (default: NAME-KIND.pdf, here)")
    add("--size", choices=["column", "page"], default="column", help="3.25 or 6.75 inches wide")
    add("--panels", type=_shape, metavar="ROWS,COLUMNS", help="a grid, with a panel for each file")
    add("--label", action="append", metavar="TEXT", help="once for each panel or compared fit")
    add("--color", metavar="COLOUR", help="a Matplotlib colour, such as red or #0072B2")
    add("--no-legend", action="store_false", dest="legend", help="leave out the legend")
    add = parser.add_argument_group("options of some kinds").add_argument
    for flag, words in (("neurons", "the neurons"), ("band", "the range of the minimisers")):
        add(f"--{flag}", action="store_true", default=None, help=f"draw {words}")
        add(f"--no-{flag}", action="store_false", dest=flag, help="leave that out")
    add("--terms", action="store_true", default=None, help="fit: draw each term of the sum")
    add("--inputs", metavar="A,B", help="the inputs to draw, by name or number from 1")
    add("--y", metavar="OUTPUT", help="of several, the one to draw, by name or number from 1")
    add("--at", type=options.number_list, metavar="X,X,…", help="hold the others at this point")
    add(
        "--show",
        metavar="WHAT",
        help="rounds: bounds or gap; path: norm, width or error; widths: width, sigma_0, sigma_inf "
        "or passing; norms: norm or ratio",
    )
    add("--layer", type=int, metavar="K", help="widths: the hidden layer (default: 1)")
    add("--depth", type=int, metavar="L", help="widths: only this depth")
    add("--against", choices=options.AGAINST, help="widths, complexity: x (default: n)")
    add("--over", type=options.number_list, metavar="LOW,HIGH", help="widths: x for the exponents")
    add("--samples", type=int, metavar="N", help="complexity: sign vectors (default: 200)")


def _shape(text: str) -> tuple[int, int]:
    try:
        rows, columns = map(int, text.replace("x", ",").split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected rows and columns, as in 2,3, not {text!r}") from None
    return rows, columns


def _run(args: Namespace) -> None:
    from varspace import plots
    from varspace.plots.outputs import grid_for

    first = Path(args.files[0])
    kind = args.kind or _usual_kind(first)
    chosen = {flag: value for flag in _FLAGS if (value := getattr(args, flag)) is not None}
    if stray := [flag for flag in chosen if flag not in _KINDS[kind]]:
        owners = ", ".join(name for name, flags in _KINDS.items() if stray[0] in flags)
        raise InputError(f"--{stray[0]} belongs to --kind {owners}, not {kind}; leave it out")
    panels = _panels(args, kind)
    out = f"{first.stem}-{kind}.pdf" if args.out is None else args.out
    options.check_outputs(plot=out, inputs=args.files)
    made = plots.axes(args.size, panels=args.panels or (1, 1), three_d=kind == "surface")
    draw = getattr(plots, "penalty_path" if kind == "path" else kind)
    for ax, (files, label) in zip(made.flat, panels, strict=False):
        own = chosen | {"color": args.color, "legend": args.legend, "label": label}
        subject = _subject(kind, files, own, args.label)
        if kind == "fit" and args.panels is None and _needs_panels(subject):
            drawn = draw(subject, grid_for(subject.y.shape[1], args.size), **own)
        else:
            drawn = draw(subject, ax, **own)
    plots.save(drawn, out)
    if args.out is None:
        print(out)


def _usual_kind(file: Path) -> str:
    if file.suffix.lower() != ".csv":
        return "fit"
    from varspace import studies

    return "widths" if isinstance(studies.load(file), studies.Study) else "norms"


def _needs_panels(subject: Any) -> bool:
    """Whether `plots.fit` gives each of its outputs a panel."""
    if not isinstance(subject, Solution) or problem_of(subject).loss.takes_classes:
        return False
    return subject.y.ndim > 1 and subject.X.shape[1] > 1


def _panels(args: Namespace, kind: str) -> list[tuple[list[str], str | None]]:
    """The files and the label of each panel."""
    if args.panels is not None:
        if kind in _OF_SEVERAL:
            raise InputError(f"--kind {kind} draws all files in one panel; leave out --panels")
        if len(args.files) > args.panels[0] * args.panels[1]:
            raise InputError(f"--panels has too few places for {len(args.files)} files; add a row")
        names = _labels(args.files, args.label)
        return [([file], name) for file, name in zip(args.files, names, strict=True)]
    if len(args.files) > 1 and kind not in _OF_SEVERAL:
        raise InputError(
            f"--kind {kind} draws one file, not {len(args.files)}; name the figure with --out, or "
            "draw several with --panels or --kind compare"
        )
    if kind == "compare" or args.label is None:
        return [(args.files, None)]
    if len(args.label) > 1:
        raise InputError("this figure takes one --label; leave out the others")
    return [(args.files, args.label[0])]


def _labels(files: list[str], given: list[str] | None) -> list[str]:
    """A label that was typed may hold mathematics, but a file's name does not."""
    from varspace.plots.labels import literal

    names = labels_of(files, given)
    return names if given else list(map(literal, names))


def _subject(kind: str, files: list[str], chosen: dict[str, Any], labels: list[str] | None) -> Any:
    """What the figure takes first. The flags in `chosen` become its options."""
    if kind in ("widths", "norms"):
        from varspace import studies

        return studies.load(files[0])
    fits = [load(file) for file in files]
    if "inputs" in chosen:
        chosen["inputs"] = _inputs(fits[0], chosen["inputs"])
    if (name := chosen.pop("y", None)) is not None:
        fits = [_output(fit, name) for fit in fits]
    if kind == "compare":
        return dict(zip(_labels(files, labels), fits, strict=True))
    if kind == "complexity":
        samples = {"samples": chosen.pop("samples")} if "samples" in chosen else {}
        return [_complexity(fit, samples) for fit in fits]
    if kind == "depths":
        return _by_activation(fits)
    if kind == "activation":
        return fits[0].network.activation
    return fits if kind == "path" else fits[0]


def _inputs(fit: Solution, text: str) -> list[int | str]:
    from varspace.plots.sections import input_names

    names = input_names(fit)
    places = {str(k + 1): k for k in range(len(names))} | {name: k for k, name in enumerate(names)}
    words = [text] if text in places else [word.strip() for word in text.split(",")]
    return [places.get(word, word) for word in words]


def _output(fit: Solution, name: str) -> Any:
    """A fit of one output stays as it is, so that it can be compared with one of several."""
    from varspace import plots

    if fit.y.ndim == 1 and name in (fit.y_name, "1"):
        return fit
    count = fit.y.size // len(fit.y)
    places = {str(k + 1): k for k in range(count) if str(k + 1) not in (fit.y_names or ())}
    return plots.output(fit, places.get(name, name))


def _complexity(fit: Solution, samples: dict[str, Any]) -> Any:
    """That of the fit's unit ball on the fit's inputs."""
    from varspace.theory import rademacher

    ball: dict[str, Any] = {name: fit.options[name] for name in _OF_A_BALL}
    return rademacher(fit.X, **ball, **samples)


def _by_activation(fits: list[Solution]) -> dict[str, dict[int, Solution]]:
    series: dict[str, dict[int, Solution]] = {}
    for fit in fits:
        name = str(fit.network.activation)
        depth = fit.network.depth
        if series.setdefault(name, {}).setdefault(depth, fit) is not fit:
            raise InputError(f"two fits have {name} at depth {depth}; pass one for each depth")
    return series
