"""The conditions on a dual: it is orthogonal to the free part, and keeps to the misfit's limits."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.free.base import moved_in_proportion, without
from varspace.model.losses.entropy import Entropic
from varspace.model.losses.misfit import Misfit

_PASSES = 3  # each gains the digits that the one before lost
_LEAST_ENTRY = 1000 * EPSILON  # of ‖p‖: room for the exactly orthogonal dual to keep its signs
_NEAR_LEAST = 10  # times that: what a pass leaves of an entry that it has raised


def room(misfit: Misfit, dual: Array) -> float:
    """How far p can move and keep the signs that it must have; negative if it lacks them."""
    signs = misfit.dual_signs
    return math.inf if signs is None else float((dual * signs).min())


def repaired(misfit: Misfit, dual: Array, free_basis: Array) -> Array:
    """A dual nearby that meets the conditions."""
    limits = misfit.dual_limits
    if limits is not None:
        dual = np.clip(dual, *limits)
    if isinstance(misfit, Entropic):
        errors = np.maximum(misfit.errors_of(dual), 0.0)
        # Rows that must sum to 0 do so only up to rounding, so they need room as well.
        if free_basis.shape[1] or dual.ndim > 1:
            errors = _keeping_signs(errors, partial(misfit.made_orthogonal, basis=free_basis))
        return misfit.dual_with(errors)
    signs = misfit.dual_signs
    if signs is not None:
        if not free_basis.shape[1]:
            return np.maximum(dual * signs, 0.0) * signs
        functions = free_basis.T * signs
        sizes = np.maximum(dual * signs, 0.0)
        return _keeping_signs(sizes, lambda own: moved_in_proportion(own, own, functions)) * signs
    if limits is not None:  # a light row would leave its limits if it moved as far as the others
        dual = moved_in_proportion(dual, misfit.shares, free_basis.T)
    return without(free_basis, dual)


def _keeping_signs(sizes: Array, projected: Callable[[Array], Array]) -> Array:
    """Entries change in proportion to their size, so that they stay positive."""
    if not sizes.any():
        return sizes
    least = _LEAST_ENTRY * float(np.linalg.norm(sizes))
    sizes = _orthogonal_above(least, sizes, projected)
    if sizes.min() < least / 2:  # the free part separates these rows, so every dual is 0 there
        sizes = _orthogonal_above(0.0, np.where(sizes < _NEAR_LEAST * least, 0.0, sizes), projected)
    return sizes


def _orthogonal_above(least: float, sizes: Array, projected: Callable[[Array], Array]) -> Array:
    for _ in range(_PASSES):
        sizes = np.maximum(sizes, least)
        sizes = projected(sizes)
    return np.maximum(sizes, 0.0)
