"""From the kernels' log of a finished tree to the named arrays of docs/witnesses.md."""

from array import array

import numpy as np

from varspace.kernels import cone_state as state
from varspace.provers.base import Witness
from varspace.provers.cone_search import ConeSearch


def witness_of(search: ConeSearch) -> Witness:
    """Empties the search's log, so that a large witness is not held twice."""
    cover, width = search.cover, search.cover.width
    nodes, split_terms, counts, terms = array("b"), array("i"), array("i"), array("i")
    blocks, alphas, planes = array("h"), array("d"), array("d")
    while search.log:
        log, at = search.log.pop(0), 0
        while at < len(log):
            kind, at = int(log[at]), at + 1
            if kind >= 0:
                nodes.append(kind)
            elif kind == state.TERM_SPLIT:
                nodes.append(kind)
                split_terms.append(int(log[at]))
                at += 1
            elif kind == state.MULTIPLIERS:
                end = at + 2 + int(log[at + 1])
                blocks.append(int(log[at]))
                alphas.frombytes(log[at + 2 : end].tobytes())
                at = end
            else:
                nodes.append(kind)
                convex, concave = int(log[at]), int(log[at + 1])
                at += 2 + convex + concave
                terms.frombytes(log[at - convex - concave : at].astype(np.intc).tobytes())
                if kind == state.CORNER_LEAF:
                    blocks.append(0)
                    alphas.frombytes(log[at : at + concave].tobytes())
                    planes.frombytes(log[at + concave : at + concave + width].tobytes())
                    at += concave + width
                counts.extend((convex + concave, len(blocks)))
    sources = cover.sources.astype(np.min_scalar_type(cover.sources.max(initial=0)))
    return {
        "frame": cover.function.frame if search.has_boxes else np.zeros((0, width)),
        "nodes": np.asarray(nodes),
        "split_terms": sources[np.asarray(split_terms)],
        "term_counts": np.asarray(counts)[::2].copy(),
        "terms": sources[np.asarray(terms)],
        "alpha_counts": np.diff(np.asarray(counts)[1::2], prepend=np.intc(0)),
        "blocks": np.asarray(blocks),
        "alphas": np.asarray(alphas),
        "planes": np.asarray(planes).reshape(-1, width),
    }
