"""The command `varspace`. See docs/reference/command-line.md.

Each command is a module with `register(subparsers)`, which calls `options.add_command`. It imports
slow libraries only inside the function that runs, so that the other commands start quickly.
This module, `console` and `messages` load none at all, since Ctrl-C is not yet handled then.
"""

import argparse
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import varspace
from varspace.cli import console
from varspace.common.errors import InputError, NumericalError
from varspace.common.messages import message_of

__all__ = ["main"]

_COMMANDS = (
    "fit",
    "predict",
    "verify",
    "path",
    "export",
    "minimisers",
    "plot",
    "table",
    "widths",
    "norms",
    "theory",
    "warm_up",
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?,?", re.IGNORECASE)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        settings["allow_abbrev"] = False
        super().__init__(**settings)
        # argparse would take -1,2 and -1e-3 for unknown flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"varspace {varspace.__version__}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="varspace",
        description="Neural networks of least deep variation norm, with proven lower bounds.",
        epilog="Start with: varspace fit data.csv --rescale --out fit.json --plot fit.png",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        importlib.import_module(f"varspace.cli.{name}").register(subparsers)
    return parser


def _with_bias_joined(argv: Sequence[str]) -> list[str]:
    """`--bias -1 2` becomes `--bias -1,2`. A flag of one or two values would swallow the file."""
    words: list[str] = []
    for word in argv:
        if words[-2:-1] == ["--bias"] and _NUMBER.fullmatch(words[-1]) and _NUMBER.fullmatch(word):
            words[-1] = f"{words[-1].rstrip(',')},{word}"
        else:
            words.append(word)
    return words


def _run(argv: Sequence[str]) -> int:
    with console.ctrl_c_deferred():
        parser = _parser()
    try:
        args = parser.parse_args(_with_bias_joined(argv) or ["--help"])
    except SystemExit:  # --help and --version
        return 0
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        return args.run(args) or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. No exception reaches the user."""
    console.write_utf8()
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            console.flush()
    except NumericalError as error:
        return _failure(_said(error), console.FAILED)
    except InputError as error:
        return _failure(_said(error), console.BAD_INPUT)
    except KeyboardInterrupt:
        return _failure("interrupted", console.INTERRUPTED)
    except BrokenPipeError:
        return console.BROKEN_PIPE
    except TimeoutError as error:
        return _failure(_said(error), console.FAILED)
    except MemoryError:
        return _failure("out of memory; use fewer rows or a coarser --grid", console.FAILED)
    except (OSError, ImportError) as error:
        return _failure(_said(error), console.FAILED)
    except Exception as error:
        if os.environ.get("VARSPACE_DEBUG"):
            raise
        return _failure(
            f"internal error ({type(error).__name__}: {error}); please report it, with the "
            "traceback that VARSPACE_DEBUG=1 shows",
            console.FAILED,
        )


def _said(error: BaseException) -> str:
    return console.rendered(message_of(error))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    console.note(
        f"warning: {console.rendered(message) if isinstance(message, str) else _said(message)}"
    )


def _failure(message: str, status: int) -> int:
    console.note(f"varspace: {message}")
    return status
