"""Fits to draw, and ways to read back what a figure shows."""

import itertools
from functools import cache

import numpy as np
from matplotlib.text import Text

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


def assert_is_legible(figure, monkeypatch):
    """No text that is drawn touches another, or leaves the page."""
    boxes, draw = {}, Text.draw

    def record(text, renderer):
        # The box of slanted text is far larger than its letters.
        if text.get_visible() and text.get_text().strip() and not text.get_rotation() % 90:
            boxes[text] = text.get_window_extent(renderer).padded(-0.5)
        draw(text, renderer)

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.draw_without_rendering()
    assert len(boxes) > 5
    for text, box in boxes.items():
        assert figure.bbox.count_contains(box.corners()) == 4, text
    for (first, box), (second, other) in itertools.combinations(boxes.items(), 2):
        assert not box.overlaps(other), (first, second)
