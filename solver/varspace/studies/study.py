"""A width study's result, and the tables that sum it up."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.io.output import PathLike, write_atomically
from varspace.io.tabulation import Number, Tabulation
from varspace.results.solution import Solution
from varspace.studies import exponents, table
from varspace.studies.networks import Networks
from varspace.studies.table import FAILED, GROUP, Row

_CAVEAT = "Widths are per hidden layer, after pruning: upper bounds on the least width."
_HEADINGS = {"n": "N", "ramp_bound": "by ramps", "sigma_0": "σ₀", "sigma_inf": "σ∞"}
_ALWAYS = ("trials", "proven", "median", "widest", "bound")


class Summarised:
    """A study shows and is typeset as its summary."""

    def summary(self) -> Tabulation:
        raise NotImplementedError

    def to_latex(self, path: PathLike | None = None) -> str:
        """The summary as a `tabular` for the package booktabs, also written to a given `path`."""
        return self.summary().to_latex(path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """The summary as a table with pipes, also written to a given `path`."""
        return self.summary().to_markdown(path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@dataclass(frozen=True, repr=False)
class Study(Summarised):
    """One row per solve, as a dict with the keys in `columns`; cells that do not apply are None.

    `pandas.DataFrame(study.rows)` gives a data frame.
    """

    rows: tuple[Row, ...]
    columns: tuple[str, ...]
    _networks: Networks | None = field(default=None, compare=False)

    @property
    def failures(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row["status"] == FAILED)

    def fit(self, row: Row) -> Solution:
        """The solution whose widths a row records, if the study was run with `networks=True`."""
        if not isinstance(row, Mapping) or not set(self.columns) <= set(row):
            raise InputError("fit takes a row of the study, as in study.fit(study.rows[0])")
        if row["status"] == FAILED:
            raise InputError(f"this trial has no network, since it failed with {row['error']}")
        return (self._networks or Networks(table.WIDTHS, None)).read(row)

    def to_csv(self, path: PathLike | None = None) -> str:
        """Every row, as `studies.load` reads it, also written to a given `path`."""
        text = table.as_csv(self.rows, self.columns)
        if path is not None:
            write_atomically(path, text.encode())
        return text

    def summary(self) -> Tabulation:
        """A line for each setting: its widths, their bounds, and the share of each kind of neuron.

        Its `rows` are one for each setting and hidden layer.
        """
        groups = [_layers(rows) for rows in table.grouped(self.rows, GROUP).values()]
        rows = [layer for layers in groups for layer in layers]
        names = ("trials", "proven", "failed", "median", "widest", "bound", table.SHARPER)
        settings, notes = _settings(rows, GROUP)
        shown = settings + [
            name
            for name in (*names, *table.KINDS)
            if name in _ALWAYS or any(row[name] for row in rows)
        ]
        printed = {_HEADINGS.get(k, k): [_cell(layers, k) for layers in groups] for k in shown}
        notes.append(_CAVEAT)
        if any(row["outputs"] > 1 for row in rows):
            notes.append(
                "The bound for layer ℓ is rank(Y)·N^(L−ℓ), at its greatest over the trials."
            )
        if slack := max((row.get("slack") or 0 for row in self.rows), default=0):
            notes.append(f"They were narrowed further, within a relative {slack:g} of the norm.")
        if set(shown) & set(table.KINDS):
            notes.append("Shares are of a layer's neurons in all trials.")
        if "passing" in shown:
            notes[-1] += " A passing neuron is linear on the data."
        return Tabulation(rows, printed, notes)

    def exponents(
        self, against: str = "n", *, layer: int = 1, over: tuple[float, float] | None = None
    ) -> Tabulation:
        """For each series, the a of width ∝ x^a, where x is "n", "d", "depth" or "outputs".

        `low` and `high` are its 95% confidence interval, from the scatter between trials. `over`
        is the least and the greatest x to use. Without it, the smallest N are left out while the
        width is still near its floor or its cap. `smallest` and `largest` say which x were used.
        """
        over = exponents.as_range(over)
        series = exponents.series_of(self.rows, against, layer)
        laws = {k: exponents.power_law(rows, against, layer, over) for k, rows in series.items()}
        fitted = {key: law for key, law in laws.items() if law}
        if not fitted:
            raise InputError(
                f"an exponent needs a trial with finished solves at two values of {against}; "
                "extend the study, or change " + option("against" if over is None else "over")
            )
        fixed = exponents.others(against)
        letter = exponents.AGAINST[against]
        rows = [
            dict(zip(fixed, key, strict=True)) | {"layer": layer} | law._asdict()
            for key, law in fitted.items()
        ]
        settings, notes = _settings(rows, (*fixed, "layer", "trials"))
        printed = {_HEADINGS.get(k, k): [plain(row[k]) for row in rows] for k in settings}
        printed[f"{letter} used"] = [f"{row['smallest']} to {row['largest']}" for row in rows]
        printed[f"exponent of {letter}"] = [Number(law) for law in fitted.values()]
        notes.append(
            f"Estimates, with {exponents.CONFIDENCE:.0%} confidence intervals: the slope of log "
            f"width on log {letter}."
        )
        if over is None and any(law.smallest > series[k][0][against] for k, law in fitted.items()):
            notes.append("Smaller sizes are left out while the width is near its floor or its cap.")
        if any(row["near_floor"] for row in rows):
            printed["remark"] = ["near the floor" if row["near_floor"] else "" for row in rows]
            notes.append(
                f"Near the floor, under {exponents.FEW_NEURONS} neurons, a few neurons more or "
                "less change the exponent. Larger sizes settle it."
            )
        return Tabulation(rows, printed, notes)


def study_of(rows: Iterable[Row], networks: Networks | None = None) -> Study:
    ordered = sorted(rows, key=table.WIDTHS.identity)
    columns = table.columns_for(max((row["depth"] for row in ordered), default=2))
    whole = tuple({name: row.get(name) for name in columns} for row in ordered)
    return Study(whole, columns, networks)


def plain(value: Any) -> str:
    """A setting or a count as a cell."""
    return value if isinstance(value, str) else Number(value)


def share(rows: Sequence[Row], kind: str, layer: int) -> float | None:
    """Of a layer's neurons over these trials, leaving out those that did not count this kind."""
    counted = [row for row in rows if row.get(f"{kind}_{layer}") is not None]
    neurons = sum(row[f"width_{layer}"] for row in counted)
    return sum(row[f"{kind}_{layer}"] for row in counted) / neurons if neurons else None


def _settings(rows: list[Row], names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that vary, and a note of the rest: as columns they would not fit on a page."""
    if all(row.get("outputs", 1) == 1 for row in rows):  # which goes without saying
        names = [name for name in names if name != "outputs"]
    fixed = [name for name in names if len({row[name] for row in rows}) == 1]
    listed = ", ".join(f"{_HEADINGS.get(name, name)} = {rows[0][name]}" for name in fixed)
    varying = [name for name in names if name not in fixed]
    notes = [f"Throughout: {listed}."] if fixed else []
    return varying, notes


def _layers(rows: list[Row]) -> list[Row]:
    """The figures of one setting's trials, for each hidden layer."""
    solved = [row for row in rows if row["status"] != FAILED]
    setting = {name: rows[0][name] for name in GROUP} | {
        "trials": len(rows),
        "proven": sum(row["status"] == "optimal" for row in rows),
        "failed": len(rows) - len(solved),
    }

    def over_trials(reduce: Callable[[list[int]], float], column: str) -> float | None:
        values: list[Any] = [row.get(column) for row in solved]
        return reduce(values) if values and None not in values else None

    return [
        setting
        | {
            "layer": layer,
            "median": over_trials(statistics.median, f"width_{layer}"),
            "widest": over_trials(max, f"width_{layer}"),
            "bound": over_trials(max, f"bound_{layer}"),
            table.SHARPER: over_trials(max, f"{table.SHARPER}_{layer}"),
        }
        | {kind: share(solved, kind, layer) for kind in table.KINDS}
        for layer in range(1, rows[0]["depth"])
    ]


def _cell(layers: list[Row], name: str) -> str:
    if name in (*GROUP, "trials", "proven", "failed"):
        return plain(layers[0][name])
    values = [layer[name] for layer in layers]
    if None in values:
        return Number()
    texts = (f"{v:.0%}" if name in table.KINDS else str(v).removesuffix(".0") for v in values)
    return Number(", ".join(texts))
