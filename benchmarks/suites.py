"""What each suite measures, and the targets by which it is judged."""

import math
import statistics
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import first_fits
import least_widths
import processes
from instances import FULL_REACH, KNOWN_TO, MINIMA, NORM_TARGETS, REACH, Case, noisy_case
from measure import Job, Result, measure
from report import Section, Target, number, table

DEEP_CASES = (
    Case("relu", 50, 2, 3),
    Case("relu", 50, 2, 4),
    Case("relu", 20, 1, 6),
    Case("gelu", 20, 1, 3),
    Case("tanh", 20, 1, 3),
)
_MOST_MB = 2000
_ROUGH: dict[str, Any] = {"proof": "none", "tol": 1e-3}
_NEEDS = {"recipe": "ecos", "celer": "celer", "pyscnn": "scnn"}


@dataclass(frozen=True)
class Plan:
    quick: bool = False  # tiny sizes, which show only that the benchmark runs
    cap: float | None = None  # on a peer's seconds, in place of each suite's own
    deep_cases: tuple[Case, ...] = DEEP_CASES
    seed: int = 0  # of the data in `reach` and `full`
    against: Path | None = None  # another source tree, for `first`

    def solve(
        self, case: Case, traces_memory: bool = False, repeat: bool = True, **options: Any
    ) -> Result:
        if (target := NORM_TARGETS.get(replace(case, seed=0))) is not None:
            options = {
                "proof": target.proof,
                "tol": target.tol,
                "time_limit": target.time_limit,
            } | options
        return measure(
            Job(case, "varspace", options, None, traces_memory), repeat and not self.quick
        )

    def peer(
        self, case: Case, method: str, cap: float, repeat: bool = True, **options: Any
    ) -> Result:
        sizes: dict[str, dict[str, int]] = {
            "recipe": {"atoms": 800 if self.quick else 20_000},
            "highs": {"atoms": 800 if self.quick else 20_000},
            "celer": {"atoms": 800 if self.quick else 20_000},
            "pyscnn": {"width": 40 if self.quick else 1000},
            "adam": {"width": 40, "steps": 300} if self.quick else {"width": 500, "steps": 20_000},
        }
        job = Job(case, method, sizes[method] | options, self.cap or cap)
        if method in _NEEDS and find_spec(_NEEDS[method]) is None:
            return Result(job, "not installed")
        return measure(job, repeat and not self.quick)

    def race(self, case: Case, cap: float, seeds: int) -> "Race":
        """Ours and the recipe in turns, since a shared machine's speed drifts."""
        cases = [replace(case, seed=seed) for seed in range(1 if self.quick else seeds)]
        return Race(
            [(self.solve(each), self.peer(each, "recipe", cap, repeat=False)) for each in cases]
        )


@dataclass(frozen=True)
class Race:
    """Our result and the recipe's, for each data seed. Minima are known for the first."""

    pairs: list[tuple[Result, Result]]

    @property
    def first(self) -> tuple[Result, Result]:
        return self.pairs[0]

    @property
    def note(self) -> str:
        ratios = ", ".join(number(theirs.seconds / ours.seconds) for ours, theirs in self.pairs)
        return f"Recipe's time / ours on {self.first[0].job.case}, by data seed: {ratios}."

    def is_won_by(self, times: float) -> Target:
        """By the median ratio."""
        pairs = sorted(self.pairs, key=lambda pair: pair[1].seconds / pair[0].seconds)
        return faster(*pairs[(len(pairs) - 1) // 2], times)


def reaches(ours: Result) -> Target:
    """The answer that a case asks for: a proof, or else a norm."""
    case = ours.job.case
    if case.seed and replace(case, seed=0) in NORM_TARGETS:  # no norm is known for these data
        return converges(ours)
    if (target := NORM_TARGETS.get(case)) is None:
        return Target(str(case), "optimal", ours.status, ours.status == "optimal" and ours.fits)
    is_met = ours.norm <= target.norm and ours.fits
    return Target(str(case), f"norm ≤ {target.norm}", number(ours.norm, ".7g"), is_met)


def converges(ours: Result) -> Target:
    is_met = ours.fits and ours.status in ("optimal", "converged")
    return Target(str(ours.job.case), "converges", ours.status, is_met)


def faster(ours: Result, recipe: Result, times: float, wanted: str = "") -> Target:
    """Speed counts only with the answer. A capped peer bounds the ratio from below."""
    ratio = recipe.seconds / ours.seconds
    is_met: bool | None = ratio >= times
    if not reaches(ours).is_met:
        is_met = False
    elif not is_met and (recipe.is_capped or math.isnan(ratio)):
        is_met = None
    measured = ("> " if recipe.is_capped else "") + number(ratio)
    wanted = wanted or f"recipe's time / ours ≥ {times:g}, with that answer"
    return Target(str(ours.job.case), wanted, measured, is_met)


def _more_exact(ours: Result, recipe: Result) -> Target:
    ratio = abs(recipe.error) / max(abs(ours.error), KNOWN_TO)
    measured = ("≥ " if abs(ours.error) < KNOWN_TO else "") + number(ratio, ".0f")
    is_met = None if math.isnan(recipe.error) else ratio >= 100
    return Target(str(ours.job.case), "recipe's error / ours ≥ 100", measured, is_met)


def _small(case: Case, results: list[Result]) -> Target:
    peaks = [result.peak_mb for result in results]
    peak = math.nan if any(map(math.isnan, peaks)) else max(peaks)
    is_met = None if math.isnan(peak) else peak < _MOST_MB
    return Target(str(case), f"under {_MOST_MB} MB", number(peak, ".0f"), is_met)


def peers(plan: Plan) -> Section:
    speedups = {Case("relu", 100, 2): 60, Case("gelu", 30, 1): 30, Case("relu", 100, 5): 40}
    if plan.quick:
        speedups = {Case("relu", 12, 2): 10, Case("gelu", 8, 1): 5}
    section = Section()
    for case, times in speedups.items():
        race = plan.race(case, cap=60, seeds=5)
        ours, recipe = race.first
        section.notes.append(race.note)
        others = ["highs", "adam", *(["pyscnn"] if case.activation == "relu" else [])]
        section.results += [ours, recipe, *(plan.peer(case, name, 45) for name in others)]
        section.targets += [reaches(ours), race.is_won_by(times)]
        if case in MINIMA:
            section.targets.append(_more_exact(ours, recipe))
    return section


def large(plan: Plan) -> Section:
    middle, big = Case("relu", 300, 5), Case("relu", 1000, 10)
    if plan.quick:
        middle, big = Case("relu", 6, 4), Case("relu", 8, 5)
    race = plan.race(middle, cap=300, seeds=3)
    ours, recipe = race.first
    largest = plan.solve(big, repeat=False)
    wanted = f"recipe's time on {middle} / ours ≥ 1/3, with that answer"
    targets = [reaches(ours), race.is_won_by(10), reaches(largest)]
    targets += [faster(largest, recipe, 1 / 3, wanted), _small(big, [largest])]
    return Section([ours, recipe, largest], targets, [race.note])


def noisy(plan: Plan) -> Section:
    section = Section()
    for n in (20,) if plan.quick else (1000, 3000):
        _beside_celer(plan, n, section)

    sizes = (20, 40) if plan.quick else (1000, 10_000, 100_000)
    growing = [_of_median_time(plan, n) for n in sizes]
    proven = plan.solve(noisy_case(20 if plan.quick else 3000, 2), repeat=False)
    section.results += [*growing, proven]
    section.targets += [*_tenfold_steps(growing, most_memory=12), reaches(proven)]

    others = [
        replace(noisy_case(2000, 15), has_labels=True),
        replace(noisy_case(500, 15), has_labels=True, penalty=None),
        replace(noisy_case(1000, 2), depth=3),
    ]
    for case in others:
        ours = plan.solve(replace(case, n=12) if plan.quick else case, repeat=False, **_ROUGH)
        section.results.append(ours)
        section.targets.append(converges(ours))
    return section


def _of_median_time(plan: Plan, n: int) -> Result:
    """Among five data seeds, and with the memory of the first."""
    results = [
        plan.solve(noisy_case(n, 5, seed), traces_memory=not seed, repeat=False, **_ROUGH)
        for seed in range(1 if plan.quick else 5)
    ]
    median = sorted(results, key=lambda result: result.seconds)[len(results) // 2]
    return replace(median, allocated_mb=results[0].allocated_mb)


def _beside_celer(plan: Plan, n: int, section: Section) -> None:
    """The median ratio of times over five data seeds, and the objectives on the first."""
    cases = [noisy_case(n, 5, seed) for seed in range(1 if plan.quick else 5)]
    pairs = [
        (plan.solve(case, repeat=False, **_ROUGH), plan.peer(case, "celer", 120, repeat=False))
        for case in cases
    ]
    ratio = statistics.median(theirs.seconds / ours.seconds for ours, theirs in pairs)
    rough, celer = pairs[0]
    fine = plan.solve(cases[0], repeat=False, proof="none")
    excess = rough.objective / fine.objective - 1
    is_narrow = fine.status != "stopped" and max(fine.widths, default=math.inf) <= 200

    subject = str(cases[0])
    is_faster = None if math.isnan(ratio) else ratio >= 10
    section.results += [rough, fine, celer]
    section.targets += [
        Target(subject, "celer's time / ours ≥ 10", number(ratio), is_faster),
        Target(subject, "excess at tol=1e-3 ≤ 1e-3", number(excess), excess <= 1e-3),
        Target(subject, "converges with ≤ 200 neurons", str(fine.widths), is_narrow),
    ]
    objectives = ", ".join(number(each.objective, ".7g") for each in (rough, fine, celer))
    section.notes.append(f"Objectives on {subject}, in the order of its rows: {objectives}.")


def proofs(plan: Plan) -> Section:
    cases: list[tuple[Case, dict[str, Any]]] = [
        (Case("relu", 200, 2), {}),
        (Case("relu", 30, 3), {}),
        (Case("gelu", 100, 1), {}),
        (Case("gelu", 30, 2), {"tol": 1e-4}),
        (Case("relu", 30, 1, 3), {}),
    ]
    if plan.quick:
        cases = [(Case("gelu", 8, 1), {"tol": 1e-4}), (Case("relu", 6, 1, 3), {})]
    results = [plan.solve(case, **options) for case, options in cases]
    split = [
        (str(each.job.case), number(each.seconds - each.proof_seconds), number(each.proof_seconds))
        for each in results
    ]
    columns = ("case", "seconds of search and pruning", "seconds of proof")
    return Section(results, [reaches(each) for each in results], [table(columns, split)])


def check(plan: Plan) -> Section:
    judged = [Case("relu", 100, 4), Case("gelu", 30, 1)]
    others = [Case("gelu", 30, 2), Case("relu", 16, 2, 3), Case("relu", 10_000, 1, 4)]
    if plan.quick:
        judged, others = [Case("gelu", 8, 1)], []
    results = [measure(Job(case, checks=True), not plan.quick) for case in judged + others]
    section, rows = Section(results), []
    for each in results:
        case, (low, high) = each.job.case, each.enclosure or (0.0, math.inf)
        ratio, width = each.check_seconds / each.seconds, 1 - low / high
        rows.append((str(case), *map(number, (each.seconds, each.check_seconds, ratio, width))))
        section.targets.append(Target(str(case), "width < 2·tol", number(width), width < 2e-6))
        if case in judged:
            section.targets.append(
                Target(str(case), "check / solve ≤ 20", number(ratio), ratio <= 20)
            )
    columns = ("case", "seconds to solve", "seconds to check", "ratio", "relative width")
    section.notes.append(table(columns, rows))
    return section


def reach(plan: Plan) -> Section:
    return _certified(plan, REACH)


def full(plan: Plan) -> Section:
    return _certified(plan, FULL_REACH, proof="full", time_limit=300.0)


def _certified(plan: Plan, shares: dict[Case, float], **options: Any) -> Section:
    section = Section()
    for case, share in ({Case("relu", 8, 3, layout="grid"): 0.9} if plan.quick else shares).items():
        ours = plan.solve(replace(case, seed=plan.seed), repeat=False, **options)
        section.results.append(ours)
        certified, is_met = 1 - ours.gap, ours.fits and 1 - ours.gap >= share
        wanted = f"lower bound / norm ≥ {share:g}"
        section.targets.append(
            Target(str(case), wanted, number(certified, ".6f"), is_met if share else None)
        )
    peak = max(section.results, key=lambda result: result.peak_mb)
    section.targets.append(_small(peak.job.case, section.results))
    return section


def line(plan: Plan) -> Section:
    section, sizes = Section(), (100, 1000) if plan.quick else (100, 1000, 10_000, 100_000)
    for depth, penalty in ((2, None), (4, None), (2, 0.01)):
        cases = [Case("relu", n, 1, depth, penalty) for n in sizes]
        results = [plan.solve(case, traces_memory=True) for case in cases]
        section.results += results
        section.targets += [*map(reaches, results), *_tenfold_steps(results, most_memory=15)]
    deep, shallow = Case("relu", sizes[1], 1, 3), Case("relu", 12 if plan.quick else 100, 2)
    ours, recipe = plan.solve(deep), plan.peer(shallow, "recipe", 60, repeat=False)
    section.results += [ours, recipe]
    section.targets.append(faster(ours, recipe, 10, f"recipe's time on {shallow} / ours ≥ 10"))
    section.notes.append(
        "Memory ratios are of the call's own allocations, which imports would hide."
    )
    return section


def _tenfold_steps(results: list[Result], most_memory: float) -> list[Target]:
    targets = []
    for fewer, more in pairwise(results):
        step = f"{fewer.job.case} to N = {more.job.case.n}"
        for name, unit, most, before, after in (
            ("time", "s", 15, fewer.seconds, more.seconds),
            ("memory", "MB", most_memory, fewer.allocated_mb, more.allocated_mb),
        ):
            measured = f"{number(after / before)} ({number(before)} to {number(after)} {unit})"
            targets.append(Target(step, f"{name} ratio ≤ {most}", measured, after / before <= most))
    return targets


def depth(plan: Plan) -> Section:
    section = Section()
    for case in (Case("relu", 5, 1, 3),) if plan.quick else plan.deep_cases:
        ours = [plan.solve(case, seed=seed) for seed in range(3)]
        size: dict[str, Any] = {} if plan.quick else {"width": 128, "steps": 20_000}
        trained = [plan.peer(case, "adam", 120, **size, seed=seed, refit=True) for seed in range(3)]
        section.results += [*ours, *trained]
        section.targets += [*deep_targets(ours, trained), _small(case, ours)]
    section.notes.append("Our worst seed is compared with the best trained network that fits.")
    return section


def deep_targets(ours: list[Result], trained: list[Result]) -> list[Target]:
    subject, norms = str(ours[0].job.case), [result.norm for result in ours]
    worst = max(norms) if all(result.fits for result in ours) else math.nan
    spread = worst / min(norms) - 1
    rival = min((result.norm for result in trained if result.residual < 1e-6), default=math.nan)
    # Equal minima differ by the solver's default tolerance.
    is_no_higher = None if math.isnan(rival) else worst <= rival * (1 + 1e-6)
    return [
        Target(subject, "seeds agree within 1%", number(spread, ".3%"), spread <= 0.01),
        Target(subject, "our norm / training's ≤ 1", number(worst / rival, ".4f"), is_no_higher),
    ]


def outputs(plan: Plan) -> Section:
    two = Case("relu", 8 if plan.quick else 50, 2, outputs=2)
    race = plan.race(two, cap=120, seeds=1)
    ours, recipe = race.first
    twenty = plan.solve(replace(two, outputs=20))
    size = (10, 2) if plan.quick else (20, 5)
    many = plan.solve(Case("relu", *size, outputs=25), repeat=False)
    lower = ours.norm / recipe.norm
    growth = twenty.seconds / ours.seconds
    targets = [
        reaches(ours),
        faster(ours, recipe, 10),
        Target(
            str(two),
            "our norm / recipe's < 1",
            number(lower, ".5f"),
            None if math.isnan(lower) else lower < 1,
        ),
        Target(str(twenty.job.case), "time / that of 2 outputs ≤ 10", number(growth), growth <= 10),
        converges(many),
        Target(str(many.job.case), "lower bound / norm", number(1 - many.gap, ".6f"), None),
    ]
    return Section([ours, recipe, twenty, many], targets, [race.note])


def widths(plan: Plan) -> Section:
    return Section(targets=least_widths.targets(plan.quick))


def process(plan: Plan) -> Section:
    sizes, trials, repeats = ([4], 2, 1) if plan.quick else ([8, 16, 24], 30, 7)
    paired, unrelated = processes.study_speedups(sizes, trials, repeats)
    fit, baseline = processes.start_seconds(repeats)
    rate = Target(
        f"a width study of {trials * len(sizes)} solves, ReLU, d = 2, N in {sizes}",
        "rate on 2 workers / on 1 ≥ 1.7",
        _median_and_range(paired),
        statistics.median(paired) >= 1.7,
    )
    start = Target(
        "a first `varspace fit` of 10 points",
        "time / that of `import scipy.optimize` ≤ 4",
        f"{fit / baseline:.2f} ({fit:.3g} s and {baseline:.3g} s)",
        fit / baseline <= 4,
    )
    note = f"Two unrelated one-worker studies at once reach {_median_and_range(unrelated)}."
    return Section(targets=[rate, start], notes=[note])


def first(plan: Plan) -> Section:
    fits = first_fits.TINY_FITS if plan.quick else first_fits.FITS
    ours = first_fits.from_an_empty_cache(first_fits.THIS_TREE, fits)
    if plan.against is None:
        waits = zip(fits, ours, strict=True)
        targets = [Target(name, "a short wait", f"{s.first:.3g} s", None) for name, s in waits]
        return Section(targets=targets)
    theirs = first_fits.from_an_empty_cache(plan.against, fits)
    targets = []
    for name, mine, other in zip(fits, ours, theirs, strict=True):
        targets.append(_beside_the_other_tree(name, "first wait", mine.first, other.first, 0.5))
        targets.append(_beside_the_other_tree(name, "later solve", mine.later, other.later, 1.05))
    return Section(targets=targets)


def _beside_the_other_tree(name: str, what: str, mine: float, other: float, most: float) -> Target:
    measured = f"{mine / other:.2f} ({mine:.3g} s and {other:.3g} s)"
    return Target(name, f"{what} / the other tree's ≤ {most}", measured, mine / other <= most)


def _median_and_range(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


_IN_ORDER = (
    peers,
    large,
    noisy,
    proofs,
    check,
    reach,
    full,
    line,
    depth,
    widths,
    outputs,
    process,
    first,
)
SUITES = {suite.__name__: suite for suite in _IN_ORDER}
