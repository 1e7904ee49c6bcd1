"""Columns of error bars, such as yerr or sigma, which are neither a target nor an input.

Nothing in their numbers tells them from a measurement, so their names have to.
"""

import re
from collections.abc import Sequence

from varspace.common.errors import InputError
from varspace.tables.arguments import INPUTS
from varspace.tables.table import Column

_WORD = (
    r"(?:abs|rel|stat|syst?|std?|standard)?"
    r"(?:err(?:or|eur|ore)?s?(?:bars?)?|fehler|unc(?:ert(?:aint(?:y|ies))?)?|sig(?:ma)?|σ|sd|std"
    r"|dev(?:iation)?|stabw|se|sem|var(?:iance)?|(?:95)?ci(?:95)?|±)"
    r"(?:lo|low|lower|hi|high|up|upper|min|max|minus|plus)?"
)
_LETTER = r"(?:d|delta|δ|∆|e|s|u)"  # as in dy, Δy, e_y or u(y)
_UNIT = re.compile(r"\s+\(.*\)$|\s*\[.*\]$|\s+/\s*\S+$")


def may_be_uncertainty(column: Column, columns: Sequence[Column]) -> bool:
    """Whether the column is named like an uncertainty, be it of one of the columns or of none."""
    # A word that all names share, as in var_1, var_2 and var_3, sets none of them apart.
    shared = set(_words(column)).intersection(*map(_words, columns))
    if any(re.fullmatch(_WORD, word) for word in {_stem(column), *_words(column)} - shared):
        return True
    if re.search("(?:err|error|fehler)$", _stem(column)):
        return True
    return any(_is_named_after(column, other, f"{_WORD}|{_LETTER}") for other in columns)


def without_uncertainties(
    inputs: list[Column], targets: list[Column], notes: list[str]
) -> list[Column]:
    """The default inputs, less the targets' error bars. One that may be error bars is refused."""
    kept = []
    for column in inputs:
        if any(_is_named_after(column, target, _WORD) for target in targets):
            notes.append(f"Skipped {column.label}, which is the uncertainty of the target.")
            continue
        is_of_target = column is not inputs[0] and any(
            column.number == target.number + 1 and may_be_uncertainty(column, [target])
            for target in targets
        )
        is_of_input = any(
            _is_named_after(column, other, _WORD) for other in _before(column, inputs)
        )
        if is_of_target or is_of_input:
            raise InputError(
                f"{column.label} could be an input or an uncertainty; list the inputs with "
                + INPUTS
            )
        kept.append(column)
    return kept


def _before(column: Column, columns: Sequence[Column]) -> list[Column]:
    """The column just before this one, if there is one: error bars stand beside their values."""
    place = columns.index(column)
    return list(columns[max(place - 1, 0) : place])


def _is_named_after(column: Column, other: Column, affix: str) -> bool:
    """Whether the column's name is that of the other, with the affix before or after it."""
    name = _stem(column)
    base = _stem(other)
    rests = {name.removeprefix(base), name.removesuffix(base)} - {name}
    return any(re.fullmatch(affix, rest) for rest in rests)


def _words(column: Column) -> list[str]:
    """The words of the column's name, in lower case and without its unit."""
    name = _UNIT.sub("", column.heading).casefold().replace("+/-", "±").replace("+-", "±")
    return re.findall(r"[^\W_]+|[±∆]", name)


def _stem(column: Column) -> str:
    return "".join(_words(column))
