"""The conditions on a dual: it is orthogonal to the free part, and keeps to the misfit's limits."""

import math

import numpy as np

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON
from varspace.model.free.base import without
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
        conditions = misfit.free_conditions(free_basis)
        # Rows that must sum to 0 do so only up to rounding, so they need room as well.
        if len(conditions) or dual.ndim > 1:
            errors = _keeping_signs(errors.ravel(), conditions).reshape(errors.shape)
        return misfit.dual_with(errors)
    signs = misfit.dual_signs
    if signs is not None:
        if not free_basis.shape[1]:
            return np.maximum(dual * signs, 0.0) * signs
        return _keeping_signs(np.maximum(dual * signs, 0.0), free_basis.T * signs) * signs
    if limits is not None:  # a light row would leave its limits if it moved as far as the others
        dual = _moved_in_proportion(dual, misfit.shares, free_basis.T)
    return without(free_basis, dual)


def _moved_in_proportion(entries: Array, freedom: Array, functions: Array) -> Array:
    """Orthogonal to the rows of `functions`, by the least Σ change²/freedom."""
    root = np.sqrt(freedom)
    return entries - root * np.linalg.lstsq(functions * root, functions @ entries)[0]


def _keeping_signs(sizes: Array, functions: Array) -> Array:
    """Entries change in proportion to their size, so that they stay positive."""
    if not sizes.any():
        return sizes
    least = _LEAST_ENTRY * float(np.linalg.norm(sizes))
    sizes = _orthogonal_above(least, sizes, functions)
    if sizes.min() < least / 2:  # the free part separates these rows, so every dual is 0 there
        sizes = _orthogonal_above(0.0, np.where(sizes < _NEAR_LEAST * least, 0.0, sizes), functions)
    return sizes


def _orthogonal_above(least: float, sizes: Array, functions: Array) -> Array:
    for _ in range(_PASSES):
        sizes = np.maximum(sizes, least)
        sizes = _moved_in_proportion(sizes, sizes, functions)
    return np.maximum(sizes, 0.0)
