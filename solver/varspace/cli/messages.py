"""The library's messages speak of arguments and rows; the command's speak of flags and lines."""

import contextlib
import re
from collections.abc import Iterator

from varspace.common.errors import InputError
from varspace.common.messages import name_rows
from varspace.tables import Points

_SPELLINGS = (
    (r"average the ties", "average them with --ties mean"),
    (r"(?:the loss |(?<=use ))Squared(?:\(penalty\))?", "--loss squared --penalty P"),
    (r"Within\(radius\)", "--loss within --within R"),
    (r"^Margin needs", "--loss margin needs"),
    (r"rescale=True|the option rescale", "--rescale"),
    (r"(?:or|let) refine=True", "or leave out --no-refine"),
    (r"(--no-refine) do the rest", r"\1"),
    (r"\bbias=\(([^,()]+), ([^,()]+)\)", r"--bias \1,\2"),
    (r"\btime_limit=", "--time-limit "),
    (r"^time_limit\b|(?<=raise )time_limit\b", "--time-limit"),
    (r"\b(weights|backend|depth)='?(\w+)'?", r"--\1 \2"),
    (r"(?<=leave out )(bias)$", r"--\1"),
    (r"(?<=leave out )'(alpha|m)'$", r"--\1"),
    (r"^the power m must", "--m must"),
    (r"^(alpha|depth|error|radius|ratio|seed|tol)(?= must| is )", r"--\1"),
    (r"^penalties must", "--count must"),
    (r"^penalty( \(.*?\))? must", "--penalty must"),
    (r"leave out the loss", "leave out --loss and --penalty"),
    (r"^each end of bias", "each end of --bias"),
)


def in_flags(message: str) -> str:
    for pattern, spelling in _SPELLINGS:
        message = re.sub(pattern, spelling, message)
    return message


@contextlib.contextmanager
def rows_as_lines(data: Points) -> Iterator[None]:
    """Name the rows of the solver's errors by their place in the file."""
    try:
        yield
    except InputError as error:
        if not error.rows:
            raise
        message = str(error).replace(name_rows(error.rows), data.locate(error.rows), 1)
        raise type(error)(message) from None
