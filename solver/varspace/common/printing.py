"""Text that `print` can write, whatever the encoding of standard output."""

import codecs
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")

_IN_ASCII = str.maketrans(
    {
        "σ": "sigma",
        "δ": "delta",
        "ε": "eps",
        "ρ": "rho",
        "λ": "lambda",
        "Σ": "sum",
        "ℓ": "l",
        "∞": "inf",
        "≤": "<=",
        "≥": ">=",
        "≈": "~",
        "−": "-",
        "±": "+-",
        "·": "*",
        "×": "x",
        "‖": "||",
        "∈": "in",
        "√": "sqrt",
        "…": "...",
        "½": "1/2",
        "₁": "_1",
        "₂": "_2",
        "¹": "^1",
        "²": "^2",
    }
)


def _spelled_out(error: Any) -> tuple[bytes, int]:
    symbols = error.object[error.start : error.end]
    return symbols.translate(_IN_ASCII).encode("ascii", "backslashreplace"), error.end


codecs.register_error(__name__, _spelled_out)


def printable(describe: Callable[Arguments, str]) -> Callable[Arguments, str]:
    """Spell out the symbols that standard output lacks."""

    @wraps(describe)
    def described(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
        text = describe(*arguments, **named)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        spelled = text.encode(encoding, __name__).decode(encoding)
        return text if spelled == text else spelled  # a Message keeps its parts

    return described
