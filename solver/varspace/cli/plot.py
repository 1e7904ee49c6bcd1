"""`varspace plot`: figures of saved fits and width studies."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from varspace.cli import options
from varspace.common.errors import InputError
from varspace.results.solution import Solution, load

# Each kind, and the flags that it takes.
_KINDS = {
    "fit": ("neurons", "terms", "band"),
    "contours": ("neurons", "inputs", "at"),
    "surface": ("inputs", "at"),
    "boundary": ("neurons", "inputs", "at"),
    "slices": ("inputs", "at"),
    "certificate": (),
    "neurons": (),
    "activation": (),
    "network": (),
    "rounds": ("show",),
    "depths": (),
    "path": ("show",),
    "widths": ("layer", "depth"),
    "complexity": ("against", "samples"),
}
_OF_SEVERAL = ("depths", "path", "complexity")
_FLAGS = sorted({flag for flags in _KINDS.values() for flag in flags})


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "plot", _run, "draw a saved fit or a width study")
    add = parser.add_argument
    add(
        "files", nargs="+", metavar="fit",
        help="a saved fit; several for depths, path and complexity; a study's CSV file for widths",
    )  # fmt: skip
    add(
        "--kind", choices=list(_KINDS), metavar="KIND",
        help=f"{', '.join(_KINDS)} (default: fit, or widths for a .csv file)",
    )  # fmt: skip
    add("--out", metavar="FILE", help="a .pdf, .svg or .png file (default: NAME-KIND.pdf, here)")
    add("--size", choices=["column", "page"], default="column", help="3.25 or 6.75 inches wide")
    add = parser.add_argument_group("options of some kinds").add_argument
    for flag, words in (("neurons", "the neurons"), ("band", "the range of all minimisers")):
        add(f"--{flag}", action="store_true", default=None, help=f"draw {words}")
        add(f"--no-{flag}", action="store_false", dest=flag, help="leave that out")
    add("--terms", action="store_true", default=None, help="fit: draw each term of the sum")
    add("--inputs", metavar="A,B", help="the inputs to draw, by name or number from 1")
    add("--at", type=options.number_list, metavar="X,X,…", help="hold the others at this point")
    add("--show", metavar="WHAT", help="rounds: bounds or gap; path: norm, width or error")
    add("--layer", type=int, metavar="K", help="widths: the hidden layer (default: 1)")
    add("--depth", type=int, metavar="L", help="widths: only this depth")
    add("--against", choices=["n", "depth"], help="complexity: the horizontal axis (default: n)")
    add("--samples", type=int, metavar="N", help="complexity: sign vectors (default: 200)")


def _run(args: Namespace) -> None:
    from varspace import plots

    first = Path(args.files[0])
    kind = args.kind or ("widths" if first.suffix.lower() == ".csv" else "fit")
    chosen = {flag: value for flag in _FLAGS if (value := getattr(args, flag)) is not None}
    if stray := [flag for flag in chosen if flag not in _KINDS[kind]]:
        owners = ", ".join(name for name, flags in _KINDS.items() if stray[0] in flags)
        raise InputError(f"--{stray[0]} belongs to --kind {owners}, not {kind}; leave it out")
    if len(args.files) > 1 and kind not in _OF_SEVERAL:
        raise InputError(
            f"--kind {kind} draws one file, not {len(args.files)}; name the figure with --out"
        )
    out = f"{first.stem}-{kind}.pdf" if args.out is None else args.out
    options.check_outputs(plot=out, inputs=args.files)
    subject = _subject(kind, args.files, chosen)
    draw = getattr(plots, "penalty_path" if kind == "path" else kind)
    plots.save(draw(subject, plots.axes(args.size, three_d=kind == "surface"), **chosen), out)
    if args.out is None:
        print(out)


def _subject(kind: str, files: list[str], chosen: dict[str, Any]) -> Any:
    """What the figure takes first. The flags in `chosen` become its options."""
    if kind == "widths":
        from varspace import studies

        return studies.load(files[0])
    fits = [load(file) for file in files]
    if "inputs" in chosen:
        chosen["inputs"] = _inputs(fits[0], chosen["inputs"])
    if kind == "complexity":
        samples = {"samples": chosen.pop("samples")} if "samples" in chosen else {}
        return [_complexity(fit, samples) for fit in fits]
    if kind == "depths":
        return _by_activation(fits)
    if kind == "activation":
        return fits[0].network.activation
    return fits if kind == "path" else fits[0]


def _inputs(fit: Solution, text: str) -> list[int | str]:
    from varspace.plots.labels import input_names

    names = input_names(fit)
    places = {str(k + 1): k for k in range(len(names))} | {name: k for k, name in enumerate(names)}
    words = [text] if text in places else [word.strip() for word in text.split(",")]
    return [places.get(word, word) for word in words]


def _complexity(fit: Solution, samples: dict[str, Any]) -> Any:
    """That of the fit's unit ball on the fit's inputs."""
    from varspace.theory import rademacher

    ball: dict[str, Any] = {
        k: v for k, v in fit.options.items() if k not in ("free", "loss", "sample_weight")
    }
    return rademacher(fit.X, **ball, **samples)


def _by_activation(fits: list[Solution]) -> dict[str, dict[int, Solution]]:
    series: dict[str, dict[int, Solution]] = {}
    for fit in fits:
        name, depth = str(fit.network.activation), fit.network.depth
        if series.setdefault(name, {}).setdefault(depth, fit) is not fit:
            raise InputError(f"two fits have {name} at depth {depth}; pass one for each depth")
    return series
