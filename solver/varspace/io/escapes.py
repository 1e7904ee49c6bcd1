"""Text that stays text in LaTeX and in Markdown."""

import re
import unicodedata

_GREEK = {
    "α": "alpha",
    "β": "beta",
    "γ": "gamma",
    "δ": "delta",
    "ε": "varepsilon",
    "ϵ": "epsilon",
    "ζ": "zeta",
    "η": "eta",
    "θ": "theta",
    "ϑ": "vartheta",
    "ι": "iota",
    "κ": "kappa",
    "λ": "lambda",
    "μ": "mu",
    "µ": "mu",
    "ν": "nu",
    "ξ": "xi",
    "π": "pi",
    "ρ": "rho",
    "σ": "sigma",
    "ς": "varsigma",
    "τ": "tau",
    "υ": "upsilon",
    "φ": "varphi",
    "ϕ": "phi",
    "χ": "chi",
    "ψ": "psi",
    "ω": "omega",
    "Γ": "Gamma",
    "Δ": "Delta",
    "Θ": "Theta",
    "Λ": "Lambda",
    "Ξ": "Xi",
    "Π": "Pi",
    "Σ": "Sigma",
    "Υ": "Upsilon",
    "Φ": "Phi",
    "Ψ": "Psi",
    "Ω": "Omega",
}
_SYMBOLS = {
    "ℓ": "ell",
    "∞": "infty",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "±": "pm",
    "×": "times",
    "·": "cdot",
    "∈": "in",
    "√": "surd",
    "∝": "propto",
    "→": "rightarrow",
    "‖": "|",
    "∂": "partial",
    "∇": "nabla",
}
_MATH = (
    {symbol: "\\" + name for symbol, name in (_GREEK | _SYMBOLS).items()}
    | {symbol: f"{{}}^{{{k}}}" for symbol, k in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)}
    | {symbol: f"{{}}_{{{k}}}" for symbol, k in zip("₀₁₂₃₄₅₆₇₈₉₊₋", "0123456789+-", strict=True)}
    | {"−": "-", "°": r"{}^\circ", "′": "{}'", "½": r"\frac12", "ο": "o"}
    | {"$": r"\$"}  # the text symbol is a bitmap on a small installation
)
# All of these work without a package, in the default font encoding as well as in T1.
_LATEX = (
    {symbol: "\\" + symbol for symbol in "#%&_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # after \\ they would be its arguments
    | {symbol: f"\\ensuremath{{{math}}}" for symbol, math in _MATH.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\`{}",
        '"': r"\texttt{\char34}",
        "–": r"\textendash{}",
        "—": r"\textemdash{}",
        "…": r"\dots{}",
        "‘": "`{}",
        "’": "'{}",
        "“": "``{}",
        "”": "''{}",
        "ß": r"\ss{}",
        "ø": r"\o{}",
        "Ø": r"\O{}",
        "æ": r"\ae{}",
        "Æ": r"\AE{}",
        "œ": r"\oe{}",
        "Œ": r"\OE{}",
        "ł": r"\l{}",
        "Ł": r"\L{}",
        "ı": r"\i{}",
    }
)
_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0304": "=",
    "\u0306": "u",
    "\u0307": ".",
    "\u0308": '"',
    "\u030a": "r",
    "\u030b": "H",
    "\u030c": "v",
    "\u0327": "c",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~^$]")


def on_one_line(text: str) -> str:
    """With each run of spaces and control characters as one space."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def latex(text: str) -> str:
    plain = unicodedata.normalize("NFC", on_one_line(text))
    pieces = _LIGATURE.sub("\\1\0", plain).split("\0")
    return "{}".join("".join(map(_latex_character, piece)) for piece in pieces)


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # XeTeX and LuaTeX take any character. pdfTeX would stop, so it gets the code point.
    return f"\\ifdefined\\Umathcode{{}}{character}\\else{{[U+{ord(character):04X}]}}\\fi{{}}"


def markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", on_one_line(text))
