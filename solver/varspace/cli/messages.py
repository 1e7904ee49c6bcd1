"""The library's messages speak of arguments and rows; the command's speak of flags and lines."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from varspace.common.errors import ErrorAboutRows
from varspace.common.messages import Option, Part, Rows, message_of, parts_of

if TYPE_CHECKING:
    from varspace.tables import Points


def rendered(text: str, data: "Points | None" = None) -> str:
    """Options as flags, and rows as lines of the file of `data`. All other text stays as it is."""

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
