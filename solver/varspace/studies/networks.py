"""The networks that a study keeps: a saved fit for each row, in a folder beside its file."""

import contextlib
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import FIT
from varspace.io.output import PathLike, check_writable
from varspace.model.activations.activation import Activation, is_built_in
from varspace.results.solution import Solution, load
from varspace.studies import table
from varspace.studies.journal import explained
from varspace.studies.table import Layout, Row

_UNSAFE = re.compile(r"[^a-z0-9_]+")  # in a file's name; some systems ignore the case
_LONGEST_WORD = 40  # characters of a label that go into a file's name
_HASH_LENGTH = 8


class Networks:
    """Without the `path` of a study's file, they are held in memory.

    A fit that was made with a user's own σ is read with the one of its name in `activations`.
    """

    def __init__(
        self, layout: Layout, path: PathLike | None, activations: Iterable[Activation] = ()
    ) -> None:
        self._layout = layout
        self._folder = None
        if path is not None:
            self._folder = os.path.realpath(os.path.expanduser(path)) + ".networks"
        self._held: dict[tuple[Any, ...], Solution] = {}
        own = (sigma for sigma in activations if not is_built_in(sigma))
        self._activations = {table.as_label(str(sigma)): sigma for sigma in own}

    def prepare(self) -> None:
        """Make the folder, and fail before any solve if it cannot be written."""
        if self._folder is not None:
            with explained("make the folder", self._folder):
                os.makedirs(self._folder, exist_ok=True)
            check_writable(os.path.join(self._folder, "fit.json"))

    def has(self, row: Row) -> bool:
        if self._folder is None:
            return self._layout.identity(row) in self._held
        return os.path.isfile(self._file(row))

    def write(self, row: Row, fit: Solution) -> None:
        if self._folder is None:
            self._held[self._layout.identity(row)] = fit
        else:
            fit.save(self._file(row))

    def discard(self, row: Row) -> None:
        """Delete what an earlier solve of this row has left."""
        if self._folder is not None and self.has(row):
            name = self._file(row)
            with explained("delete", name), contextlib.suppress(FileNotFoundError):
                os.unlink(name)

    def read(self, row: Row) -> Solution:
        if not self.has(row):
            raise InputError(
                "the study has kept no network for this row; repeat it with "
                + option("networks", True)
                + ", which solves such rows again"
            )
        if self._folder is None:
            return self._held[self._layout.identity(row)]
        name = self._file(row)
        fit = load(name, self._activations.get(row["activation"]))
        if not _is_recorded_in(row, fit):
            raise InputError(
                f"{name} is not the network of its row; delete it, and repeat the study"
            )
        return fit

    def _file(self, row: Row) -> str:
        assert self._folder is not None
        words = (_word(name, row[name]) for name in self._layout.key)
        return os.path.join(self._folder, "-".join(words) + ".json")


def _word(name: str, value: str | int) -> str:
    """A setting as a part of a file's name. A label that had to be changed gains its hash."""
    if not isinstance(value, str):
        return f"{name}{value}"
    safe = _UNSAFE.sub("_", value.lower())[:_LONGEST_WORD]
    if safe == value:
        return safe
    return safe + "." + hashlib.sha256(value.encode()).hexdigest()[:_HASH_LENGTH]


def _is_recorded_in(row: Row, fit: Solution) -> bool:
    """Under a slack, the row has the widths of the network but the norm of the minimum."""
    widths = enumerate(fit.widths, 1)
    if any(row.get(f"width_{layer}", width) != width for layer, width in widths):
        return False
    return bool(row.get("slack")) or math.isclose(fit.norm, row["norm"], rel_tol=FIT)


class Fits(Mapping[tuple[Any, ...], Solution]):
    """The networks of some rows, by identity. Each is read when it is first asked for."""

    def __init__(self, networks: Networks, rows: Mapping[tuple[Any, ...], Row]) -> None:
        self._networks = networks
        self._rows = {key: row for key, row in rows.items() if networks.has(row)}
        self._read: dict[tuple[Any, ...], Solution] = {}

    def __getitem__(self, key: tuple[Any, ...]) -> Solution:
        if key not in self._read:
            self._read[key] = self._networks.read(self._rows[key])
        return self._read[key]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<fits for {', '.join(map(str, self))}>"
