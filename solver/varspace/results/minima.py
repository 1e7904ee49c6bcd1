"""A table of the minima of several solutions."""

from collections.abc import Iterable, Mapping
from typing import Any

from varspace.common import checks
from varspace.common.digits import MOST_DIGITS, bracket, enclosed
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.io.tabulation import Number, Tabulation
from varspace.model.activations.activation import is_built_in
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.results.verification import verify

DIGITS_NOTE = (
    "A number is the minimum, correctly rounded. A bracket holds a minimum whose proof is open, "
    "and is rounded outwards."
)

_SETTINGS = {
    "activation": "activation",
    "depth": "depth",
    "n": "N",
    "d": "d",
    "loss": "loss",
    "weights": "weights",
    "free": "free part",
}
_FURTHER_DIGITS = 3  # of an enclosure, so that its ends differ where the minimum's digits stop
_NORM_DIGITS = 4


def tabulate(
    fits: Mapping[Any, Solution] | Iterable[Solution] | Solution,
    *,
    exact: bool = False,
    digits: int = 6,
) -> Tabulation:
    """A row for each solution, with its minimum to the digits that are proven, or as a bracket.

    fits    a mapping from labels to solutions, or a list of solutions
    exact   take the bounds from `verify(fit, exact=True)`, and print that enclosure too
    digits  the most significant digits to print

    It shows in a notebook, and has `.rows`, `.to_latex()`, `.to_markdown()` and `.to_csv(path)`.
    """
    exact = checks.as_flag(exact, option("exact"))
    digits = checks.as_count(digits, option("digits"), 1, MOST_DIGITS)
    labelled = _labelled(fits)
    rows = [_row(label, fit, exact, digits) for label, fit in labelled]
    printed = _settings(rows, isinstance(fits, Mapping))
    printed["minimum"] = [Number(row["minimum"]) for row in rows]
    notes = [DIGITS_NOTE]
    if exact:
        longer = digits + _FURTHER_DIGITS
        printed["enclosure"] = [Number(bracket(row["low"], row["high"], longer)) for row in rows]
        notes.append("The bounds were checked in exact arithmetic.")
    if any(problem_of(fit).loss.is_penalised for _, fit in labelled):
        printed["norm found"] = [Number(f"{row['norm']:.{_NORM_DIGITS}g}") for row in rows]
        notes.append("Under a penalty the minimum is that of the objective, not of the norm.")
    printed["widths"] = [Number(row["widths"]) for row in rows]
    printed["status"] = [row["status"] for row in rows]
    own = {fit.network.activation for _, fit in labelled}
    notes += sorted(
        f"The bounds for {sigma.name} rest on the constants stated for it."
        for sigma in own
        if not is_built_in(sigma)
    )
    return Tabulation(rows, printed, notes)


def _labelled(fits: Any) -> list[tuple[str, Solution]]:
    if isinstance(fits, Mapping):
        pairs = [(_label(key), fit) for key, fit in fits.items()]
    else:
        is_several = isinstance(fits, Iterable) and not isinstance(fits, str)
        pairs = [(str(k), fit) for k, fit in enumerate(fits if is_several else [fits], 1)]
    if not pairs:
        raise InputError("there is nothing to tabulate; pass at least one solution")
    for _, fit in pairs:
        if not isinstance(fit, Solution):
            raise InputError(
                "tabulate takes solutions, from varspace.solve or varspace.load, in a list or a "
                f"dict, not {type(fit).__name__}; a study has its own to_latex"
            )
    return pairs


def _label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _row(label: str, fit: Solution, exact: bool, digits: int) -> dict[str, Any]:
    problem = problem_of(fit)
    # The network fits to a tolerance, so its objective can lie a hair below the lower bound.
    low, high = sorted([fit.lower_bound, fit.objective])
    status = fit.status
    if exact:
        report = verify(fit, exact=True)
        assert report.enclosure is not None  # which holds even if a claim of the fit does not
        low, high = report.enclosure
        if not report:
            status = "check failed"
    return {
        "label": label,
        "activation": str(problem.activation),
        "depth": problem.depth,
        "n": len(fit.y),
        "d": problem.d,
        "loss": problem.loss.describe() + (", weighted" if "sample_weight" in fit.options else ""),
        "weights": problem.parameters.describe() + ("; inputs rescaled" if problem.rescale else ""),
        "free": "; ".join(problem.free.describe()) or "none",
        "minimum": enclosed(low, high, digits, status == "optimal"),
        "low": low,
        "high": high,
        "norm": fit.norm,
        "widths": ", ".join(map(str, fit.widths)),
        "status": status,
    }


def _settings(rows: list[dict[str, Any]], has_labels: bool) -> dict[str, list[str]]:
    """The labels, and the settings in which the fits differ unless the labels are those."""
    labels = [row["label"] for row in rows]
    printed = {
        heading: [Number(row[name]) if isinstance(row[name], int) else row[name] for row in rows]
        for name, heading in _SETTINGS.items()
        if len({row[name] for row in rows}) > 1
        or (not has_labels and name in ("activation", "depth"))
    }
    are_apart = len(set(zip(*printed.values(), strict=True))) == len(rows)
    is_repeat = labels in printed.values() or (are_apart and not has_labels)
    return printed if is_repeat else {"fit": labels} | printed
