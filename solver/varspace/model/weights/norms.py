"""The ℓ¹, ℓ² and ℓ∞ norms along the last axis, and their subgradients."""

import sys

import numpy as np

from varspace.common.checks import Array

_SAFE_SQUARE = 1e290  # a sum of squares between this and its inverse has lost no digits


def norm(vectors: Array, order: float) -> Array:
    if order != 2:
        return np.linalg.norm(vectors, order, axis=-1)
    squares = np.einsum("...i,...i->...", vectors, vectors)
    if not squares.size or 1 / _SAFE_SQUARE < squares.min() <= squares.max() < _SAFE_SQUARE:
        return np.sqrt(squares)
    lengths = np.array(np.sqrt(squares))
    extreme = ~((squares > 1 / _SAFE_SQUARE) & (squares < _SAFE_SQUARE))
    lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=-1, initial=0.0)  # slow, but safe
    return lengths


def norm_gradient(vectors: Array, order: float) -> Array:
    if order == 1:
        return np.sign(vectors)
    if order == 2:
        return vectors / np.maximum(norm(vectors, 2), sys.float_info.min)[..., None]
    largest = np.abs(vectors).argmax(axis=-1)[..., None]
    return np.sign(vectors) * (np.arange(vectors.shape[-1]) == largest)
