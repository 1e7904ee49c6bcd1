"""Greedy choices among vectors or neurons that are alike."""

import numpy as np

from varspace.kernels.arrays import Indices, MaskMatrix, SingleMatrix
from varspace.kernels.compiler import kernel


@kernel
def unlike(directions: SingleMatrix, alike: float, most: int) -> Indices:
    """In order, the rows whose |cosine| with each one chosen before is below `alike`."""
    count = 0
    size = directions.shape[1]
    chosen = np.empty(most, np.int64)
    columns = np.empty((size, most), np.float32)
    cosines = np.empty(most, np.float32)
    for row in range(len(directions)):
        if count == most:
            break
        for j in range(count):
            cosines[j] = 0.0
        for k in range(size):
            component = columns[k, count] = directions[row, k]
            for j in range(count):
                cosines[j] += component * columns[k, j]
        rivals = 0
        for j in range(count):
            rivals += abs(cosines[j]) >= alike
        if not rivals:
            chosen[count] = row
            count += 1
    return chosen[:count]


@kernel
def cliques(compatible: MaskMatrix, order: Indices) -> Indices:
    """Each one's group, named after its first member in `order`."""
    groups = np.full(len(order), -1)
    members = np.empty(len(order), np.int64)
    for place, seed in enumerate(order):
        if groups[seed] >= 0:
            continue
        groups[seed] = seed
        members[0] = seed
        count = 1
        for other in order[place + 1 :]:
            fitting = 0
            while groups[other] < 0 and fitting < count and compatible[members[fitting], other]:
                fitting += 1
            if fitting == count:
                groups[other] = seed
                members[count] = other
                count += 1
    return groups
