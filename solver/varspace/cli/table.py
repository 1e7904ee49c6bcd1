"""`varspace table`: saved fits or a study, as text, LaTeX, Markdown or CSV."""

from argparse import Namespace
from pathlib import Path

from varspace.cli import console, options
from varspace.common.errors import InputError
from varspace.io.tabulation import FORMATS, Tabulation, format_of, in_format
from varspace.results.minima import tabulate
from varspace.results.solution import load

_OF_FITS = ("label", "exact", "digits")
_OF_STUDIES = ("against", "layer", "over")


def register(subparsers: options.Subparsers) -> None:
    parser = options.add_command(subparsers, "table", _run, "tabulate saved fits or a study")
    add = parser.add_argument
    add("files", nargs="+", metavar="fit", help="saved fits, or one study's CSV file")
    add("--out", metavar="FILE", help=f"a file ending in {', '.join(FORMATS)} (default: print)")
    add("--format", choices=list(FORMATS.values()), help="default: by --out, or text")
    add = parser.add_argument_group("for fits").add_argument
    add("--label", action="append", metavar="TEXT", help="once for each fit (default: its name)")
    add("--exact", action="store_true", default=None, help="check the bounds in exact arithmetic")
    add("--digits", type=int, metavar="N", help="the most significant digits (default: 6)")
    add = parser.add_argument_group("for a width study's exponents").add_argument
    add("--against", choices=options.AGAINST, help="what the width grows with")
    add("--layer", type=int, metavar="K", help="the hidden layer (default: 1)")
    add("--over", type=options.number_list, metavar="LOW,HIGH", help="use only these values")


def labels_of(files: list[str], given: list[str] | None) -> list[str]:
    """One for each file, and no two alike."""
    stems = [Path(file).stem for file in files]
    labels = given or (stems if len(set(stems)) == len(stems) else files)
    if len(labels) != len(files):
        raise InputError(f"give --label once for each file: {len(files)} times, not {len(labels)}")
    if len(set(labels)) < len(labels):
        raise InputError("two fits have one name; give each its own --label")
    return labels


def _run(args: Namespace) -> None:
    options.check_outputs(args.out, inputs=args.files)
    name = args.format or ("text" if args.out is None else format_of(args.out))
    console.emit(in_format(_table(args), name), args.out)


def _table(args: Namespace) -> Tabulation:
    is_study = any(Path(file).suffix.lower() == ".csv" for file in args.files)
    flags = (*_OF_FITS, *_OF_STUDIES)
    chosen = {flag: value for flag in flags if (value := getattr(args, flag)) is not None}
    if stray := [flag for flag in chosen if (flag in _OF_STUDIES) != is_study]:
        owner = "saved fits" if is_study else "a study's CSV file"
        raise InputError(f"--{stray[0]} is for {owner}; leave it out")
    if not is_study:
        labels = labels_of(args.files, chosen.pop("label", None))
        return tabulate(dict(zip(labels, map(load, args.files), strict=True)), **chosen)
    if len(args.files) > 1:
        raise InputError("a study makes a table of its own; pass its CSV file alone")
    from varspace import studies

    study = studies.load(args.files[0])
    if not chosen:
        return study.summary()
    if not isinstance(study, studies.Study):
        raise InputError(f"--{next(iter(chosen))} is for a width study; leave it out")
    return study.exponents(**chosen)
