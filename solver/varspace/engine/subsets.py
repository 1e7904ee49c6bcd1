"""The minimum never falls when a point is added, so a proof on fewer rows bounds it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from varspace.atoms.choice import atoms_for, master_for
from varspace.common.checks import Array
from varspace.common.settings import Settings
from varspace.engine.driver import Driver
from varspace.master.form import SolverFailure
from varspace.master.reach import OutOfReach
from varspace.provers.certificate import BUDGETS

_FIRST_ROWS, _MORE_ROWS = 8, 4


def bound_by_subsets(driver: Driver, settings: Settings) -> None:
    """Where the whole is out of reach, prove growing sets of the rows with the largest duals."""

    def is_provable(dual: Array, proof: str) -> bool:
        return any(prover.is_tight for prover in driver.bound.affordable(dual, BUDGETS[proof]))

    if is_provable(driver.dual, "full"):
        return
    order, settings = np.argsort(-np.abs(driver.dual)), replace(settings, proof="auto")
    for count in range(min(_FIRST_ROWS, len(order) - 1), len(order), _MORE_ROWS):
        rows, dual = order[:count], np.zeros(len(order))
        dual[rows] = driver.dual[rows]
        if not is_provable(dual, "auto"):
            return
        atoms = atoms_for(driver.problem.on_rows(rows), settings.seed, driver.clock)
        part = Driver(atoms, master_for(atoms, settings), settings)
        with suppress(OutOfReach, SolverFailure):
            part.run()
        dual[rows] = part.bound.certificate.dual
        driver.bound.adopt(replace(part.bound.certificate, dual=dual))
