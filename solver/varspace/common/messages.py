"""Messages that keep options and rows as data, so that the command can name flags and lines.

Join parts with `+`, since an f-string would flatten them: `"try " + option("rescale", True)`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

_MOST_NAMED_ROWS = 8  # so that a message stays on a line or two


@dataclass(frozen=True)
class Option:
    """An argument, or advice about one, as Python and as the command line spell it."""

    python: str
    flags: str

    def __str__(self) -> str:
        return self.python


@dataclass(frozen=True)
class Rows:
    """Rows of the data, counted from 0."""

    numbers: Sequence[int]

    def __str__(self) -> str:
        names = list(map(str, self.numbers[:_MOST_NAMED_ROWS]))
        if more := len(self.numbers) - len(names):
            return f"rows {', '.join(names)} and {more} more"
        if len(names) == 1:
            return f"row {names[0]}"
        return f"rows {', '.join(names[:-1])} and {names[-1]}"


Part = str | Option | Rows


class Message(str):
    """Reads as the text for Python's users. Plain parts, users' text among them, never change."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(leaf for part in parts for leaf in parts_of(part))
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


def parts_of(text: Part) -> tuple[Part, ...]:
    return text.parts if isinstance(text, Message) else (text,)


def message_of(error: BaseException) -> str:
    """What an exception says, with the parts that `str` would flatten."""
    carried = error.args[0] if len(error.args) == 1 else None
    return carried if isinstance(carried, Message) else str(error)


def joined(separator: str, texts: Iterable[str]) -> Message:
    return Message(*[part for text in texts for part in (separator, text)][1:])


def spelled(python: str, flags: str) -> Message:
    """Words that differ between Python and the command line."""
    return Message(Option(python, flags))


def option(name: str, value: object = None) -> Message:
    """An argument whose flag has the same name, and if given its value."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return spelled(name, flag)
    entries = value if isinstance(value, tuple) else (value,)
    typed = ",".join(f"{entry:g}" if isinstance(entry, float) else str(entry) for entry in entries)
    written = repr(value) if isinstance(value, str) else typed.replace(",", ", ")
    written = f"({written})" if isinstance(value, tuple) else written
    return spelled(f"{name}={written}", flag if value is True else f"{flag} {typed}")


def name_rows(rows: Iterable[int]) -> Message:
    """'row 3' or 'rows 3, 5 and 8'."""
    return Message(Rows(tuple(map(int, rows))))
