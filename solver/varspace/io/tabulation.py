"""A table of results, as text, HTML, LaTeX, Markdown and CSV."""

import html
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from varspace.common.errors import InputError
from varspace.common.printing import printable
from varspace.io import escapes
from varspace.io.output import PathLike, csv_text, write_atomically

FORMATS = {".tex": "latex", ".md": "markdown", ".csv": "csv", ".txt": "text"}

_NOTE_WIDTH = 96  # characters, within a window of 100
_WIDEST = 60  # characters; a longer cell overhangs, instead of widening every line
_POWER_OF_TEN = re.compile(r"e([-+]\d+)")


class Number(str):
    """A cell of our own digits, such as 1.5e-7 or [2.1, ∞], which LaTeX sets as mathematics."""


class Tabulation:
    """A table to show or to write. Each writer returns its text, and writes it to a given `path`.

    rows  a dict for each row, with numbers in full; `pandas.DataFrame(table.rows)` takes them
    """

    def __init__(
        self,
        rows: Sequence[dict[str, Any]],
        printed: Mapping[str, Sequence[str]],
        notes: Sequence[str] = (),
    ) -> None:
        """`printed` holds the cells under each heading."""
        self.rows = tuple(rows)
        self._printed = dict(printed)
        self._notes = tuple(notes)
        self._is_numeric = [
            any(isinstance(cell, Number) for cell in cells) for cells in printed.values()
        ]

    def to_latex(self, path: PathLike | None = None) -> str:
        """A `tabular` for the package booktabs, with the notes as comments."""
        header, *body = (" & ".join(line) + r" \\" for line in self._aligned(_latex))
        columns = "".join("r" if is_numeric else "l" for is_numeric in self._is_numeric)
        lines = [
            *(f"% {line}" for line in self._wrapped_notes()),
            f"\\begin{{tabular}}{{{columns}}}",
            *(f"  {line}" for line in (r"\toprule", header, r"\midrule", *body, r"\bottomrule")),
            r"\end{tabular}",
        ]
        return _written("\n".join(lines) + "\n", path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A table with pipes, and the notes below it."""
        header, *body = self._aligned(_markdown)
        rule = [
            "-" * max(1, len(cell) - 1) + (":" if is_numeric else "-")
            for cell, is_numeric in zip(header, self._is_numeric, strict=True)
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
        return _written("\n\n".join([table, *map(escapes.markdown, self._notes)]) + "\n", path)

    def to_csv(self, path: PathLike | None = None) -> str:
        """The `rows`. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        columns = list(self.rows[0]) if self.rows else []
        return _written(csv_text(columns, (map(row.get, columns) for row in self.rows)), path)

    @printable
    def __repr__(self) -> str:
        lines = ["  ".join(line).rstrip() for line in self._aligned(escapes.on_one_line)]
        if self._notes:
            lines += ["", *self._wrapped_notes()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def row(tag: str, line: list[str]) -> str:
            sides = ("right" if is_numeric else "left" for is_numeric in self._is_numeric)
            cells = (
                f'<{tag} style="text-align:{side}">{cell.strip()}</{tag}>'
                for side, cell in zip(sides, line, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        header, *body = self._aligned(html.escape)
        # Notebooks would set whatever lies between two dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{row("th", header)}</thead>'
            f"<tbody>{''.join(row('td', line) for line in body)}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, self._notes))}</p></div>"
        )

    def _aligned(self, spell: Callable[[str], str]) -> list[list[str]]:
        """The header and the lines, with each column's cells of one length."""
        columns = []
        for (name, cells), is_numeric in zip(self._printed.items(), self._is_numeric, strict=True):
            texts = [spell(cell) for cell in (name, *cells)]
            pad = str.rjust if is_numeric else str.ljust
            length = max((len(text) for text in texts if len(text) <= _WIDEST), default=0)
            columns.append([pad(text, length) for text in texts])
        return [list(line) for line in zip(*columns, strict=True)]

    def _wrapped_notes(self) -> list[str]:
        notes = map(escapes.on_one_line, self._notes)
        return [line for note in notes for line in textwrap.wrap(note, _NOTE_WIDTH)]


def _latex(cell: str) -> str:
    if not isinstance(cell, Number) or not cell:
        return escapes.latex(cell)
    math = _POWER_OF_TEN.sub(lambda power: f"\\times10^{{{int(power[1])}}}", cell)
    return "$" + math.replace("∞", r"\infty").replace("%", r"\%").replace(" ", r"\ ") + "$"


def _markdown(cell: str) -> str:
    return cell if isinstance(cell, Number) else escapes.markdown(cell)


def _written(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_atomically(path, text.encode(errors="replace"))
    return text


def format_of(path: PathLike) -> str:
    if (ending := os.path.splitext(path)[1].lower()) not in FORMATS:
        raise InputError(
            f"cannot tell a table's format from {os.fspath(path)}; "
            f"end the name with one of {', '.join(FORMATS)}"
        )
    return FORMATS[ending]


def in_format(table: Tabulation, name: str) -> str:
    """The table in one of `FORMATS`."""
    return f"{table}\n" if name == "text" else getattr(table, f"to_{name}")()
