"""SCS, in warm-started slices of iterations."""

import math
import signal
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from varspace.bounds.semidefinite.layers import Matrix
from varspace.bounds.semidefinite.moments import KINDS, Rule
from varspace.common.checks import Array
from varspace.common.clock import Clock

# A large `scale` moves the multipliers quickly but leaves them infeasible, and a small one does the
# opposite. So each pass goes from large to small, giving each this share of its iterations.
STAGES = ((8.0, 0.45), (1.0, 0.3), (0.06, 0.25))
_RELAXATION = 1.8  # SCS's over-relaxation: a tenth fewer iterations than its default
_ACCURACY = 1e-7  # at which a stage ends early; certification loses about a hundred times this
_GLANCE = 0.002  # seconds: the longest that SCS holds Ctrl-C


@dataclass(frozen=True)
class Schedule:
    """Counts of iterations, and the estimated seconds of a factorisation, which cannot be cut."""

    passes: Iterable[int]
    slice: int
    setup: float


@dataclass(frozen=True)
class Iterate:
    """None of it is proven."""

    duals: dict[Hashable, Array]  # by rule, with cost = Σ matrixᵀ·dual
    ends_pass: bool


def iterates(
    cost: Array, squares: Array, rules: dict[Hashable, Rule], schedule: Schedule, clock: Clock
) -> Iterator[Iterate]:
    """Minimise cost·x + ½·squares·x² under the rules. It ends early if SCS finds no solution."""
    import scs  # with its own BLAS, it is slow to load

    names = sorted(rules, key=lambda name: KINDS.index(rules[name].kind))
    ordered = [rules[name] for name in names]
    data, cones = _in_the_form_of_scs(cost, squares, ordered)
    ends = np.cumsum([rule.matrix.shape[0] for rule in ordered])[:-1]
    start: dict[str, Array] = {}
    for length in schedule.passes:
        for scale, share in STAGES:
            slices = math.ceil(share * length / schedule.slice)
            steps = math.ceil(share * length / slices)
            clock.check_before(schedule.setup)
            solver = _interruptibly(
                scs.SCS,
                data,
                cones,
                verbose=False,
                max_iters=steps,
                eps_abs=_ACCURACY,
                eps_rel=_ACCURACY,
                scale=scale,
                adaptive_scale=False,
                alpha=_RELAXATION,
                acceleration_lookback=0,
            )
            for done in range(1, slices + 1):
                clock.check()
                answer = _interruptibly(solver.solve, **start)
                if answer["info"]["status_val"] == scs.SIGINT:
                    raise KeyboardInterrupt
                start = {name: answer[name] for name in "xys"}
                if not all(np.isfinite(part).all() for part in start.values()):
                    return
                duals = dict(zip(names, np.split(answer["y"], ends), strict=True))
                is_last = done == slices or answer["info"]["iter"] < steps
                yield Iterate(duals, is_last and scale == STAGES[-1][0])
                if is_last:
                    break


def _in_the_form_of_scs(
    cost: Array, squares: Array, rules: list[Rule]
) -> tuple[dict[str, Matrix], dict[str, int | list[int]]]:
    """Minimise c·x + ½·xᵀPx, where b − Ax lies in the cones. The rules are in its order."""
    cones: dict[str, int | list[int]] = {}
    for kind in KINDS:
        own = [rule for rule in rules if rule.kind == kind]
        if kind in "qs":
            cones[kind] = [size for rule in own for size in rule.sizes]
        else:
            cones[kind] = sum(rule.matrix.shape[0] for rule in own)
    data = {
        "A": sparse.csc_matrix(-sparse.vstack([rule.matrix for rule in rules])),
        "b": np.concatenate([np.zeros(rule.matrix.shape[0]) + rule.offset for rule in rules]),
        "c": cost,
        "P": sparse.csc_matrix(sparse.diags_array(squares)) if squares.any() else None,
    }
    return data, cones


def _interruptibly(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """SCS puts in its own handler of Ctrl-C, and loses the signal while it factorises and in the
    last iterations of a slice. So it runs in a thread, while this one puts Python's back."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return call(*arguments, **options)
    with ThreadPoolExecutor(1) as pool:  # after Ctrl-C this waits for one slice or factorisation
        running = pool.submit(call, *arguments, **options)
        while wait([running], _GLANCE).not_done:
            signal.signal(signal.SIGINT, handler)
        return running.result()
