"""A solution in words: what is proven, what is only the best found, and the neurons."""

import html
from typing import Any

import numpy as np

from varspace.bounds.catalogue import methods, provers_for
from varspace.common.digits import digits_that_differ, rounded_down
from varspace.common.messages import joined, option, spelled
from varspace.model.activations.activation import is_built_in
from varspace.model.charts import sharper_width_bounds
from varspace.model.free.monomials import PolynomialTerms
from varspace.model.losses import Within
from varspace.model.network.network import sparse_neurons_of
from varspace.model.problem import Problem
from varspace.results.least_width import LISTED, LeastWidth
from varspace.results.outcome import (
    Outcome,
    bound_holds_from_depth,
    certificate_of,
    certified_problem,
    problem_of,
)

Table = list[list[str]]

_UNDECIDED = 3  # times the gap that was asked for
_SETTLED_GAP = 0.05

# As many as fit on a line.
_SHOWN_NUMBERS = 6
_SHOWN_TERMS = 5


def _title(problem: Problem) -> str:
    n, d = problem.X.shape
    weighted = "" if problem.sample_weight is None else "weighted "
    kind = "classes" if problem.loss.takes_classes else "outputs"
    outputs = "".join(f", {count} {kind}" for count in problem.y.shape[1:])
    parts = [
        f"{problem.activation}, depth {problem.depth}",
        f"{problem.loss.describe()} on {n:,} {weighted}points, d = {d}{outputs}",
        problem.parameters.describe(),
        *problem.free.describe(),
    ]
    if problem.rescale:
        parts.append("inputs rescaled to [−1, 1]")
    elif (shift := problem.input_map[0]).any():
        parts.append(f"inputs measured from {', '.join(map(repr, shift.tolist()))}")
    if moved := int((problem.X != problem.reading.X).any(axis=1).sum()):
        rows = "1 row" if moved == 1 else f"{moved:,} rows"
        parts.append(f"{rows} tied to others, up to rounding")
    if columns := problem.dependent_inputs:
        numbers = ", ".join(str(column + 1) for column in columns)
        parts.append(f"input {numbers} depends on the others up to rounding, so has no free term")
    return "; ".join(parts)


def _figures(outcome: Outcome) -> Table:
    rows = [["status", outcome.status], ["norm", f"{outcome.norm:.9g}"]]
    if problem_of(outcome).loss.is_penalised:
        rows.append(["objective", f"{outcome.objective:.9g}"])
    rows += [
        ["lower bound", rounded_down(outcome.lower_bound)],
        ["gap", f"{outcome.gap:.2g}"],
        ["residual", f"{outcome.residual:.2g}"],
    ]
    sharper = sharper_width_bounds(problem_of(outcome)) or outcome.width_bounds
    layers = zip(outcome.widths, outcome.width_bounds, outcome.network.scales, strict=True)
    for layer, (width, bound, scales) in enumerate(layers, 1):
        limits = f"{(scales == 0).sum()} σ_0, {(scales == np.inf).sum()} σ_∞"
        limits = "" if problem_of(outcome).sigma.degree else f"; {limits}"
        by_ramps = f", by ramps {sharper[layer - 1]:,}" if sharper[layer - 1] < bound else ""
        rows.append([f"layer {layer}", f"width {width} (bound {bound:,}{by_ramps}){limits}"])
    return rows


def _is_open_for_its_residual(outcome: Outcome) -> bool:
    """Whether the gap is closed, but not once the cost of repairing the residual is counted."""
    is_constrained = not problem_of(outcome).loss.is_penalised
    return is_constrained and outcome.status == "converged" and outcome.gap <= outcome.tol


def _verdict(outcome: Outcome) -> str:
    """What the status says of the network's own objective."""
    best = f"{outcome.objective:.9g}"
    if _is_open_for_its_residual(outcome):
        return (
            f"Not proven: {best} is the best found. The gap is within the tolerance "
            f"{outcome.tol:g}, but the network misses the data slightly, and repairing that may "
            "cost more than the tolerance allows. So the minimum may be higher."
        )
    verdicts = {
        "optimal": f"So {best} is the minimum, to a relative {outcome.tol:g}.",
        "converged": f"Not proven: {best} is the best found; the minimum may be lower.",
        "restricted": f"Not proven: {best} is the best on this dictionary only.",
        "stopped": f"Not proven: {best} is the best found before the run was stopped.",
    }
    return verdicts[outcome.status]


def _what_would_help(outcome: Outcome) -> str:
    problem = certified_problem(outcome)
    longer = "a longer " + option("time_limit")
    if outcome.status == "restricted":
        return "To search beyond it, leave out " + spelled("refine=False", "--no-refine") + "."
    provers = provers_for(problem)
    full = option("proof", "full")
    has_proof = any(prover.is_tight for prover in provers)
    # By duality, a misfit within the tolerance moves the minimum by at most this much.
    worth = float(np.abs(outcome.dual).sum()) * problem.feasibility_tolerance
    is_settled = outcome.status != "stopped" or outcome.gap < _SETTLED_GAP  # else p may be wild
    is_undecided = (
        problem.loss.interpolates and worth > _UNDECIDED * outcome.tol * outcome.objective
    )
    if has_proof and is_settled and is_undecided:
        return (
            f"A change of {problem.feasibility_tolerance:.1g} in y can move this minimum by about "
            f"{worth:.1g}, so double precision may not decide it. To ignore the last digits of "
            "y, use " + Within.usage() + "."
        )
    if _is_open_for_its_residual(outcome):
        return "To allow for that cost, use a larger " + option("tol") + "."
    if outcome.status == "stopped":
        return (
            "To narrow the gap, try " + longer + ", a larger " + option("tol") + " or fewer rows."
        )
    if has_proof:
        return "To narrow the gap, try " + full + " with " + longer + ", or fewer rows or inputs."
    if any(prover.searches for prover in provers):
        return "No proof closes the gap in this class, but " + full + " may raise the bound."
    return (
        "No proof closes the gap in this class. Minima can be proven for built-in activations at "
        "depth 2, as for your own with a fourth_derivative, and for ReLU with one input at any "
        "depth."
    )


def _on_the_width(least: LeastWidth, width: int) -> str:
    rival = "interpolant" if least.is_proven else "minimiser"
    if least.at_least == width:
        claim = f"the width {width:,} is the least of any {rival}"
    else:
        claim = f"no {rival} has a width below {least.at_least:,}"
    if least.is_proven:
        return f"Proven: {claim}, since the data's changes of slope need that many knots."
    source = "listed in full" if least.basis == LISTED else "found by search, which may miss some"
    return (
        f"Evidence, but no proof: {claim}. That rests on the independence of the atoms with "
        f"|p·a| = 1. They meet this only within a tolerance, and were {source}."
    )


def _claims(outcome: Outcome) -> list[str]:
    problem = problem_of(outcome)
    method = certificate_of(outcome).method
    quantity = "an objective" if problem.loss.is_penalised else "a norm"
    claims = [
        f"Proven: no network of this class has {quantity} below {rounded_down(outcome.lower_bound)}"
        + ("." if method == "none" else f", by {methods()[method]}.")
    ]
    if problem.depth > 2 and (least := bound_holds_from_depth(outcome)) is not None:
        claims.append(
            f"That bound holds at every {'depth' if least == 2 else 'greater depth too'}."
        )
    if method != "none" and not is_built_in(problem.activation):
        claims.append(f"That rests on the constants stated for {problem.activation}.")
    claims.append(_verdict(outcome))
    if outcome.status != "optimal":
        claims.append(_what_would_help(outcome))
    if outcome.least_width is not None:
        claims.append(_on_the_width(outcome.least_width, outcome.widths[0]))
    if problem.is_badly_scaled:
        claims.append(
            "Hint: the inputs are far from the scale of [−1, 1], and the norm depends on their "
            "units; consider " + spelled("the option rescale", "--rescale") + "."
        )
    return claims


def _numbers(values: Any) -> str:
    """One number, or a vector in brackets."""
    values = np.atleast_1d(values)
    shown = ", ".join(f"{value + 0.0:.6g}" for value in values[:_SHOWN_NUMBERS])
    if len(values) > _SHOWN_NUMBERS:
        shown += ", …"
    return shown if len(values) == 1 else f"({shown})"


def _entries(layer: Any, row: int) -> list[tuple[int, float]]:
    span = slice(*layer.indptr[row : row + 2])
    return list(zip(layer.indices[span], layer.data[span], strict=True))


def _neurons(outcome: Outcome, layer: int, most: int | None) -> Table:
    network = outcome.network
    is_last = layer == network.depth - 2
    rows = sparse_neurons_of(network).rows[layer][:most]
    input_headings = ["input"] if layer else ["w", "b"]
    output_headings = ["v"] if is_last else []
    table = [[f"layer {layer + 1}", *input_headings, "s", *output_headings, ""]]
    digits = digits_that_differ(network.bias[:most])
    for k, scale in enumerate(network.scales[layer][:most]):
        if layer:
            used = _entries(rows, k)
            terms = " ".join(f"{weight:+.4g}·h{j}" for j, weight in used[:_SHOWN_TERMS])
            more = len(used) - _SHOWN_TERMS
            inputs = [terms + (f" and {more} more" if more > 0 else "")]
        else:
            inputs = [_numbers(rows[k, :-1]), f"{network.bias[k]:.{digits}g}"]
        output = [_numbers(network.output[k])] if is_last else []
        mark = {0.0: "limit σ_0", np.inf: "limit σ_∞"}.get(scale, "")
        table.append([f"h{k}", *inputs, "∞" if scale == np.inf else f"{scale:.6g}", *output, mark])
    if hidden := network.widths[layer] - (len(table) - 1):
        table.append(["…", f"{hidden:,} more", *[""] * (len(table[0]) - 2)])
    return table


def _polynomial(terms: PolynomialTerms, most: int | None) -> list[Table]:
    """In the variables u in which it is held, since expanding it would cancel far from 0."""
    names = ["u"] if len(terms.shift) == 1 else [f"u{k + 1}" for k in range(len(terms.shift))]
    table = [["free term", "coefficient"]]
    for powers, value in zip(terms.exponents[:most], terms.coefficients, strict=False):
        factors = (f"{u}^{k}" if k > 1 else u for u, k in zip(names, powers, strict=True) if k)
        table.append(["·".join(factors) or "1", _numbers(value)])
    if hidden := len(terms.exponents) - (len(table) - 1):
        table.append(["…", f"{hidden:,} more"])
    variables = [
        [u, f"({u.replace('u', 'z')} {'+' if shift < 0 else '−'} {abs(shift):.15g}) / {scale:.15g}"]
        for u, shift, scale in zip(names, terms.shift, terms.scale, strict=True)
    ]
    return [table, [["where", "for the first layer's inputs z"], *variables]]


def _tables(outcome: Outcome, most: int | None) -> list[Table]:
    network = outcome.network
    free = problem_of(outcome).free
    tables = [
        _neurons(outcome, k, most) for k, width in enumerate(network.widths) if width and most != 0
    ]
    if network.polynomial is not None:
        tables += _polynomial(network.polynomial, most)
    if free.has_constant and not free.is_curved:
        slopes = _slopes(network.linear, most) if free.has_slope else []
        tables.append([["free constant", _numbers(network.intercept)], *slopes])
    return tables


def _slopes(linear: np.ndarray, most: int | None) -> Table:
    """With several outputs, each input has a vector of them."""
    if linear.ndim == 1:
        return [["free slope", _numbers(linear)]]
    return [[f"free slope {k}", _numbers(row)] for k, row in enumerate(linear[:most], 1)]


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def as_text(outcome: Outcome, most: int | None) -> str:
    blocks = [
        _title(problem_of(outcome)),
        _aligned(_figures(outcome)),
        joined("\n", _claims(outcome)),
    ]
    return joined("\n\n", [*blocks, *map(_aligned, _tables(outcome, most))])


def _html_table(table: Table) -> str:
    cells = (
        "".join(f'<td style="text-align:left">{html.escape(c)}</td>' for c in row) for row in table
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"


def as_html(outcome: Outcome, most: int) -> str:
    neurons = "".join(map(_html_table, _tables(outcome, most)))
    return (
        f"<p><b>{html.escape(_title(problem_of(outcome)))}</b></p>{_html_table(_figures(outcome))}"
        f"<p>{'<br>'.join(map(html.escape, _claims(outcome)))}</p>"
        f"<details><summary>Neurons</summary>{neurons}</details>"
    )
