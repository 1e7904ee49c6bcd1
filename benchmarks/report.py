"""Markdown tables, and the picture of error against time."""

import math
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from instances import BEST_KNOWN, KNOWN_TO
from measure import Result

LABELS = {
    "varspace": "varspace",
    "recipe": "grid, CVXPY, ECOS",
    "highs": "grid, SciPy HiGHS",
    "adam": "Adam",
    "pyscnn": "pyscnn",
    "celer": "grid, celer",
}
LEGEND = """\
Cases are σ (N, d). Each row is a new process on one thread, timed after a warm-up call; with
several runs it is the median. Peak memory is the whole process's, imports included. The error is
norm / minimum − 1; with * the reference is only a best known norm. **A network with a large
residual misses the data, and its norm can be below the minimum.** A peer's width counts output
weights above 1e-8 of the norm."""


@dataclass(frozen=True)
class Target:
    subject: str
    wanted: str
    measured: str
    is_met: bool | None  # None if the run cannot tell


@dataclass
class Section:
    results: list[Result] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def markdown(self, title: str) -> str:
        parts = [f"## {title}"]
        if self.results:
            parts.append(table(_COLUMNS, map(_row, self.results)))
        if self.targets:
            verdicts = {True: "met", False: "**missed**", None: "undecided"}
            rows = [(t.subject, t.wanted, t.measured, verdicts[t.is_met]) for t in self.targets]
            parts.append(table(("case", "target", "measured", "verdict"), rows))
        return "\n\n".join([*parts, *self.notes]) + "\n"


_COLUMNS = (
    "case", "method", "seconds", "runs", "peak MB", "norm", "error", "residual", "width", "gap",
    "status",
)  # fmt: skip


def number(value: float, form: str = ".3g") -> str:
    return "–" if math.isnan(value) else format(value, form)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = [[" ".join(cell.replace("|", "\\|").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _row(result: Result) -> tuple[str, ...]:
    job = result.job
    options = ", ".join(f"{name}={value}" for name, value in job.options.items())
    mark = "*" if job.case in BEST_KNOWN and result.widths else ""
    return (
        str(job.case),
        LABELS[job.method] + (f" ({options})" if options else ""),
        ("> " if result.is_capped else "") + number(result.seconds),
        str(result.runs),
        number(result.peak_mb, ".0f"),
        number(result.norm, ".8g"),
        number(result.error, "+.1e") + mark,
        number(result.residual, ".0e"),
        ", ".join(map(str, result.widths)) or "–",
        number(result.gap, ".1e"),
        result.status,
    )


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = [line for line in cpuinfo.read_text().splitlines() if "model name" in line]
        processor = names[0].split(":", 1)[1].strip() if names else processor
    versions = [f"Python {platform.python_version()}"]
    ours = ("varspace", "numpy", "scipy", "numba", "piqp", "highspy", "scs")
    for name in (*ours, "cvxpy", "ecos", "celer", "pyscnn"):
        try:
            versions.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            versions.append(f"no {name}")
    return (
        f"{processor}, {os.cpu_count()} logical cores, {platform.system()}; {', '.join(versions)}."
    )


def draw(results: list[Result], path: Path) -> None:
    """One panel for each case with a reference. Hollow markers miss the data."""
    results = [result for result in results if not math.isnan(result.error)]
    cases = list(dict.fromkeys(result.job.case for result in results))
    if not cases:
        return
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import NullFormatter

    colours = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
    styles = dict(zip(LABELS, zip("os^DvP", colours, strict=True), strict=True))
    figure = Figure((max(3.0 * len(cases), 7.5), 3.6), layout="constrained")
    panels = figure.subplots(1, len(cases), sharey=True, squeeze=False)[0]
    for result in results:
        panel, (marker, colour) = panels[cases.index(result.job.case)], styles[result.job.method]
        points = [*result.rounds, (result.seconds, result.norm)]
        errors = [norm / result.reference - 1 for _, norm in points]
        # A fit that beats a best known norm has made no error.
        may_beat = result.job.case in BEST_KNOWN and result.fits
        panel.loglog(
            [seconds for seconds, _ in points],
            [max(error if may_beat else abs(error), KNOWN_TO) for error in errors],
            marker=marker, color=colour, markevery=[len(points) - 1], linewidth=1,
            markerfacecolor=colour if result.residual < 1e-6 else "none",
        )  # fmt: skip
    for panel, case in zip(panels, cases, strict=True):
        known = ", above the best known" if case in BEST_KNOWN else ""
        panel.set_title(f"{case}{known}", size=9)
        panel.set_xlabel("seconds")
        panel.xaxis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel(f"|relative error|, at least {KNOWN_TO:g}")
    handles = [
        Line2D([], [], marker=styles[name][0], color=styles[name][1], ls="", label=LABELS[name])
        for name in dict.fromkeys(result.job.method for result in results)
    ]
    handles.append(Line2D([], [], marker="o", c="k", mfc="none", ls="", label="residual ≥ 1e-6"))
    figure.legend(handles=handles, loc="outside lower center", ncols=6, fontsize=8, frameon=False)
    figure.savefig(path, dpi=150)
