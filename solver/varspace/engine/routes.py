"""Which atom set serves a problem, and with which master."""

import numpy as np

from varspace.pricing.base import AtomSet
from varspace.pricing.columns import Columns
from varspace.pricing.deep.layer import DeepLayer
from varspace.line.hinges.atoms import Hinges
from varspace.pricing.kinked.layer import KinkedLayer
from varspace.pricing.masters import Master
from varspace.pricing.smooth.power import PowerLayer
from varspace.line.ramps.atoms import Ramps
from varspace.pricing.smooth.layer import SmoothLayer
from varspace.common import limits
from varspace.common.clock import Clock
from varspace.common.errors import InputError
from varspace.common.messages import spelled
from varspace.common.settings import Settings
from varspace.model.problem import Problem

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


def master_for(atoms: AtomSet, settings: Settings, has_dictionary: bool = False) -> Master:
    """The atom set's exact programme, unless the user asks for what only columns can do."""
    is_plain = settings.refine and not has_dictionary and settings.backend in ("auto", "highs")
    if is_plain and (exact := atoms.exact_master()) is not None:
        return exact
    if (rows := len(atoms.problem.y)) > limits.MAX_ROWS:
        ours = spelled(
            "dictionary, refine and backend", "--grid, --start, --no-refine and --backend"
        )
        raise InputError(
            f"X has {rows:,} rows, and past {limits.MAX_ROWS:,} only the sparse programme can "
            "fit them; leave out " + ours + ", or fit a subsample"
        )
    return Columns(atoms, settings, has_dictionary)
