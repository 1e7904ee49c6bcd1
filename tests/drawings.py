"""Fits to draw, and ways to read back what a figure shows."""

from functools import cache

import numpy as np

import varspace
from cases import surface, wave


@cache
def solved(name):
    x, (X, y) = np.linspace(-1, 1, 9), surface(8, 2)
    return {
        "line": lambda: varspace.solve(*wave(6)),
        "open": lambda: varspace.solve(x, 2 * x + 0.1 * np.sin(5 * x), "tanh", proof="none"),
        "plane": lambda: varspace.solve(X * [100, 1] + [500, 0], y, rescale=True),
        "labels": lambda: varspace.solve(X, np.sign(y), loss=varspace.Margin()),
        "many": lambda: varspace.solve(*surface(5, 7), proof="none"),
        "deep": lambda: varspace.solve(*wave(5), depth=3),
        "empty": lambda: varspace.solve([2.0], [0.0]),
        "flat": lambda: varspace.solve(X, np.ones(8), free="constant"),
    }[name]()


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
