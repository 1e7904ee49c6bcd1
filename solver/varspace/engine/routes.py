"""Which atom set serves a problem, with which master and which schedule."""

from dataclasses import replace
from functools import partial

import numpy as np

from varspace.bounds.base import Subfit
from varspace.bounds.schedule import BUDGETS, Schedule
from varspace.common import limits
from varspace.common.clock import Clock
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.common.settings import Settings
from varspace.engine.driver import Driver, Observer
from varspace.line.hinges.atoms import Hinges
from varspace.line.ramps.atoms import Ramps
from varspace.master.reach import has_minimum, needs_no_neurons
from varspace.model.network.neurons import Neurons
from varspace.model.posing import most_dense_rows
from varspace.model.problem import Problem
from varspace.pricing.base import AtomSet
from varspace.pricing.deep.layer import DeepLayer
from varspace.pricing.generation import ColumnGeneration
from varspace.pricing.kinked.layer import KinkedLayer
from varspace.pricing.masters import FixedDictionary, Master
from varspace.pricing.smooth.layer import PowerLayer, SmoothLayer

ATOM_SETS: tuple[type[AtomSet], ...] = (
    Hinges,
    Ramps,
    DeepLayer,
    KinkedLayer,
    PowerLayer,
    SmoothLayer,
)
"""The first that applies is taken, so the most special come first."""


def atoms_for(problem: Problem, seed: int, clock: Clock) -> AtomSet:
    random = np.random.default_rng(seed)

    def build(problem: Problem, is_inner: bool = True) -> AtomSet:
        chosen = next(atom_set for atom_set in ATOM_SETS if atom_set.applies(problem))
        return chosen(problem, random, clock, build, is_inner)

    return build(problem, is_inner=False)


def master_for(
    problem: Problem, settings: Settings, clock: Clock, dictionary: Neurons | None = None
) -> Master:
    """The atom set's exact programme, unless the user asks for what only a dictionary can do."""
    atoms = atoms_for(problem, settings.seed, clock)
    is_plain = settings.refine and dictionary is None and settings.backend in ("auto", "highs")
    if problem.has_several_outputs:
        _check_backend(settings.backend)
    if is_plain and (exact := atoms.exact_master()) is not None:
        return exact
    _check_rows(problem, settings)
    if settings.refine:
        return ColumnGeneration(atoms, settings)

    def given() -> Neurons:
        return atoms.first_atoms if dictionary is None else dictionary

    return FixedDictionary(problem, clock, given, settings.backend, atoms.other_duals)


def _check_backend(backend: str) -> None:
    if backend != "auto":
        raise InputError(
            "several outputs have a programme of their own, so leave out "
            + option("backend", backend)
        )


def _check_rows(problem: Problem, settings: Settings) -> None:
    """Only our own solvers, on atoms of their own choosing, have a cost that follows the width."""
    rows = len(problem.y)
    is_ours = settings.refine and settings.backend == "auto"
    most = most_dense_rows(problem) if is_ours else limits.MAX_ROWS
    if rows > most:
        ours = spelled(
            "dictionary, refine and backend", "--grid, --start, --no-refine and --backend"
        )
        raise InputError(
            f"X has {rows:,} rows, and past {most:,} only the default solver can "
            "fit them; leave out " + ours + ", or fit a subsample"
        )


def driver_for(
    problem: Problem,
    settings: Settings,
    clock: Clock,
    dictionary: Neurons | None = None,
    observer: Observer | None = None,
) -> Driver:
    """For the problem that the user posed."""
    solve = partial(_solve_within_a_bound, settings, clock)
    schedule = Schedule(problem, BUDGETS[settings.proof], clock, solve, settings.wants_a_bound)
    return Driver(master_for(problem, settings, clock, dictionary), schedule, settings, observer)


def _solve_within_a_bound(
    settings: Settings,
    clock: Clock,
    problem: Problem,
    tol: float,
    budget: float,
    start: Neurons | None = None,
) -> Subfit | None:
    """A `Subsolver`, once it has the first two arguments."""
    if not has_minimum(problem) or needs_no_neurons(problem):
        return None
    settings = replace(settings, tol=max(tol, settings.tol), refine=True)
    solve = partial(_solve_within_a_bound, settings, clock) if start is None else None
    schedule = Schedule(problem, (budget,), clock, solve)
    driver = Driver(master_for(problem, settings, clock), schedule, settings)
    if start is not None:
        driver.master.add(start)
    driver.run()
    if (fit := driver.incumbent) is None:
        return None
    return Subfit(fit, schedule.certificate, driver.is_proven, schedule.spent)
