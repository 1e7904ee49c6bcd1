"""A witness: named arrays that nobody vouches for. docs/reference/witnesses.md lists them.

An argument takes each array through this class, which checks its type and its shape. The argument
must then be valid for any values at all.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from varspace.check.core.errors import require
from varspace.check.core.intervals import Array
from varspace.check.core.precision import Tick, never_stop

ANY = None  # in a shape, an axis of any length

_ENTRIES_AT_ONCE = 2**15


@dataclass(frozen=True)
class Witness:
    arrays: Mapping[str, Array]
    tick: Tick = never_stop
    prefix: str = ""  # of every name

    def part(self, prefix: str) -> "Witness":
        """The arrays whose names begin so."""
        return replace(self, prefix=self.prefix + prefix)

    def has(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def text(self, name: str) -> str:
        return str(self._array(name, "U", ()))

    def flags(self, name: str, *shape: int | None) -> Array:
        return self._array(name, "b", shape)

    def unsigned(self, name: str, *shape: int | None) -> Array:
        return self._array(name, "u", shape)

    def floats(self, name: str, *shape: int | None) -> Array:
        """Finite doubles."""
        values = self._array(name, "f", shape).astype(float, copy=False)
        require(np.isfinite(values).all(), f"its array {self.prefix + name!r} is not finite")
        return values

    def indices(self, name: str, allowed: range, *shape: int | None) -> Array:
        values = self._array(name, "iu", shape)
        are_allowed = (values >= allowed.start).all() and (values < allowed.stop).all()
        require(are_allowed, f"its array {self.prefix + name!r} has an index out of range")
        return values.astype(np.int64)

    def length(self, name: str) -> int:
        """Of a list of integers, before any work is spent on it."""
        return len(self._array(name, "iu", (ANY,)))

    def _array(self, name: str, kinds: str, shape: tuple[int | None, ...]) -> Array:
        """`kinds` holds NumPy's letters for the types that may serve."""
        full_name = self.prefix + name
        require(self.has(name), f"it has no array {full_name!r}")
        values = self.arrays[full_name]
        has_shape = values.ndim == len(shape) and all(
            wanted in (ANY, length) for wanted, length in zip(shape, values.shape, strict=True)
        )
        is_right = values.dtype.kind in kinds and has_shape
        require(is_right, f"its array {full_name!r} has the wrong type or shape")
        return values

    def batches(self, count: int, entries_each: int) -> Iterator[slice]:
        """Slices that cover range(count), each short enough to make arrays of a handy size.

        `entries_each` is a rough measure of one item's work. It bears on speed and memory only.
        """
        step = 1 + _ENTRIES_AT_ONCE // (1 + entries_each)
        for start in range(0, count, step):
            self.tick()
            yield slice(start, min(start + step, count))
