"""Strict access to JSON: each value must be exactly of the type and the size that is asked for.

The aim is that a file has one meaning, the one that a person who reads it sees.
"""

import json
import math
from collections.abc import Collection
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np

from varspace.check.core.errors import BadFit
from varspace.check.core.intervals import Array

_NUMBER_TYPES = frozenset({int, float})  # compared with `type`, so that true and false fail
_LONGEST_QUOTE = 40  # characters of a value in a message


def parse(text: bytes) -> Any:
    """The value of JSON in UTF-8 that has no repeated key, no NaN and no Infinity."""
    try:
        return json.loads(
            text.decode("utf-8-sig"), object_pairs_hook=_without_repeats, parse_constant=_no_number
        )
    except BadFit:
        raise
    except (ValueError, RecursionError) as error:
        raise BadFit(f"it is truncated or is not JSON ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A person would believe the first of two entries, while a program took the second."""
    entries = {}
    for name, value in pairs:
        if name in entries:
            raise BadFit(f"the entry {_quoted(name)} appears twice")
        entries[name] = value
    return entries


def _no_number(word: str) -> NoReturn:
    raise BadFit(f"it holds {word}, which is not JSON")


def _quoted(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'list' if isinstance(value, list) else 'section'} of length {len(value)}"
    text = json.dumps(value, default=repr)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


class Entry(NamedTuple):
    """A value of the file, and its place for messages, such as "problem.weights.radius"."""

    value: Any
    place: str = ""

    def refuse(self, expected: str) -> NoReturn:
        raise BadFit(f"{self.place or 'it'} must be {expected}, not {_quoted(self.value)}")

    def entry(self, name: str) -> "Entry":
        """One entry of a section, that is, of a JSON object."""
        if type(self.value) is not dict:
            self.refuse("a section")
        place = f"{self.place}.{name}" if self.place else name
        if name not in self.value:
            raise BadFit(f"the entry {place} is missing")
        return Entry(self.value[name], place)

    def section(self, *required: str, optional: Collection[str] = ()) -> dict[str, "Entry"]:
        """All entries of a section. An unknown one might change the problem, so it is refused."""
        if type(self.value) is not dict:
            self.refuse("a section")
        for name in self.value:
            if name not in required and name not in optional:
                raise BadFit(f"{self.place or 'it'} has the unknown entry {_quoted(name)}")
        return {name: self.entry(name) for name in chain(required, self.value)}

    def items(self, length: int | None = None) -> list["Entry"]:
        """The items of a list."""
        values = self._list(length)
        return [Entry(value, f"{self.place}[{k}]") for k, value in enumerate(values)]

    def _list(self, length: int | None) -> list[Any]:
        if type(self.value) is not list:
            self.refuse("a list")
        if length is not None and len(self.value) != length:
            self.refuse(f"a list of length {length}")
        return self.value

    def flag(self) -> bool:
        if type(self.value) is not bool:
            self.refuse("true or false")
        return self.value

    def text(self) -> str:
        if type(self.value) is not str:
            self.refuse("a string")
        return self.value

    def choice(self, options: Collection[str]) -> str:
        if type(self.value) is not str or self.value not in options:
            self.refuse("one of " + ", ".join(map(_quoted, options)))
        return self.value

    def integer(self, least: int, most: float = math.inf) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
            self.refuse(f"an integer {limits}")
        return self.value

    def number(self, least: float = -math.inf) -> float:
        """The double that is nearest to the written number."""
        if not _are_finite_numbers([self.value]):
            self.refuse("a finite number")
        if self.value < least:
            self.refuse(f"at least {least:g}")
        return float(self.value)

    def number_or_inf(self, least: float) -> float:
        """The file writes ∞ as the string "inf"."""
        return math.inf if self.value == "inf" else self.number(least)

    def vector(self, length: int | None = None) -> Array:
        """A list of finite numbers."""
        values = self._list(length)
        if not _are_finite_numbers(values):
            for item in self.items():
                item.number()  # refuses the first that is at fault
        return np.array(values, float)

    def matrix(self, columns: int) -> Array:
        """A list of rows, each of so many finite numbers."""
        rows = self._list(None)
        is_rectangular = all(type(row) is list and len(row) == columns for row in rows)
        if not (is_rectangular and _are_finite_numbers(list(chain.from_iterable(rows)))):
            for row in self.items():
                row.vector(columns)  # refuses the first that is at fault
        return np.array(rows, float).reshape(len(rows), columns)

    def row(self, outputs: tuple[int, ...]) -> Array:
        """A number if `outputs` is (), and a list of T numbers if it is (T,)."""
        return self.vector(*outputs) if outputs else np.array(self.number())

    def rows(self, outputs: tuple[int, ...], length: int | None = None) -> Array:
        """A list of such rows."""
        self._list(length)
        return self.matrix(*outputs) if outputs else self.vector()


def _are_finite_numbers(values: list[Any]) -> bool:
    try:
        return _NUMBER_TYPES.issuperset(map(type, values)) and all(map(math.isfinite, values))
    except OverflowError:  # an integer beyond the doubles
        return False
