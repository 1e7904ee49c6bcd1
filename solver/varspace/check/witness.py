"""A witness: named arrays that nobody vouches for. docs/witnesses.md gives their meaning."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from varspace.check.arithmetic import Array

_ENTRIES_AT_ONCE = 2**15
_MOST_NODES, _MOST_LEVELS = 2**25, 2**12


class Refusal(ValueError):
    """The checker has no argument for this problem."""


class BadWitness(Refusal):
    """The witness is not of the form that its argument needs."""


class CheckerFault(RuntimeError):
    """The checker has failed a test of its own work, so it claims nothing."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise BadWitness(fault)


@dataclass(frozen=True)
class Witness:
    arrays: Mapping[str, Array]
    tick: Callable[[], None]  # is called between pieces of work, and may raise to stop it
    prefix: str = ""

    def array(self, name: str, kinds: str, *shape: int | None) -> Array:  # None: any length
        require((name := self.prefix + name) in self.arrays, f"it has no array {name!r}")
        found = self.arrays[name]
        fits = found.dtype.kind in kinds and found.ndim == len(shape)
        fits = fits and all(n in (None, m) for n, m in zip(shape, found.shape, strict=True))
        require(fits, f"its array {name!r} has the wrong type or shape")
        return found

    def floats(self, name: str, *shape: int | None) -> Array:
        found = self.array(name, "f", *shape).astype(float, copy=False)
        require(np.isfinite(found).all(), f"its array {name!r} is not finite")
        return found

    def indices(self, name: str, allowed: range, *shape: int | None) -> Array:
        found = self.array(name, "iu", *shape)
        is_inside = (found >= allowed.start).all() and (found < allowed.stop).all()
        require(is_inside, f"its array {name!r} has an index out of range")
        return found.astype(np.int64)

    def pieces(self, count: int, entries_each: int) -> Iterator[slice]:
        """They cover range(count), and each makes arrays of a handy size."""
        step = 1 + _ENTRIES_AT_ONCE // (1 + entries_each)
        for start in range(0, count, step):
            self.tick()
            yield slice(start, min(start + step, count))

    def leaves(self, low: Array, high: Array) -> tuple[Array, ...]:
        """Cut these boxes as the witness says, for p and for −p. Whatever it says, the leaves cover
        them. Returns the lowest and the highest corner of each leaf, and its sign of p."""
        require(len(self.array("axes", "i", None)) <= _MOST_NODES, "its tree is too large")
        axes = self.indices("axes", range(-1, low.shape[1]), None)
        cuts, sides = self.floats("cuts", int((axes >= 0).sum())), np.repeat([1.0, -1.0], len(low))
        low, high = np.vstack([low, low]), np.vstack([high, high])
        found: list[tuple[Array, ...]] = []
        while len(low):
            require(len(low) <= len(axes) and len(found) < _MOST_LEVELS, "its tree lacks a leaf")
            own, axes = np.split(axes, [len(low)])
            found.append((low[own < 0], high[own < 0], sides[own < 0]))
            low, high, sides = (np.repeat(part[own >= 0], 2, axis=0) for part in (low, high, sides))
            lower, axis = np.arange(0, len(low), 2), own[own >= 0]
            at, cuts = np.split(cuts, [len(axis)])
            at = np.clip(at, low[lower, axis], high[lower, axis]) + 0.0  # never −0
            high[lower, axis] = low[lower + 1, axis] = at
        require(not len(axes), "its tree has a node too many")
        return tuple(map(np.concatenate, zip(*found, strict=True)))
