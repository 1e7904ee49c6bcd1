"""Results go to standard output; notes, errors and progress go to standard error."""

import contextlib
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from varspace.common.errors import ErrorAboutRows
from varspace.common.messages import Option, Part, Rows, message_of, parts_of

if TYPE_CHECKING:
    from varspace.tables import Points

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def write_utf8() -> None:
    """Summaries and column names need more than ASCII or a code page, and files get UTF-8 too."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A path that is not valid text still has to be shown.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Raise it afterwards: amid an import it may be lost, or be reported as a broken library."""
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


def flush() -> None:
    """Flush now, while a failure can still be reported without a traceback."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and must then succeed.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise


def note(*lines: str) -> None:
    if sys.stderr is not None and lines:
        with contextlib.suppress(OSError):
            print(*lines, sep="\n", file=sys.stderr)


def rendered(text: str, data: "Points | None" = None) -> str:
    """A message of the library in the command's words.

    Options become flags, and rows become lines of the file of `data`. Other text stays as it is.
    """

    def spelling(part: Part) -> str:
        if isinstance(part, Option):
            return part.flags
        if isinstance(part, Rows) and data is not None:
            return data.locate(part.numbers)
        return str(part)

    return "".join(map(spelling, parts_of(text)))


def notes_on(data: "Points") -> list[str]:
    return [rendered(note) for note in data.notes]


@contextlib.contextmanager
def rows_as_lines(data: "Points") -> Iterator[None]:
    """Name the rows of the solver's errors by their place in the file."""
    try:
        yield
    except ErrorAboutRows as error:
        error.args = (rendered(message_of(error), data),)
        raise


def json_text(document: Any) -> str:
    """Strict JSON on one line."""
    return json.dumps(document, allow_nan=False) + "\n"


def print_json(document: Any) -> None:
    print(json_text(document), end="")


def emit(text: str, path: str | None) -> None:
    """Write to the file, or to standard output if there is none."""
    from varspace.io.output import write_atomically

    if path is None:
        print(text, end="")
    else:
        write_atomically(path, text.encode(errors="replace"))
