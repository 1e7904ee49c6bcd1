"""The best rules for given clusters: the programme takes in the highest atoms, round by round."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from varspace.bounds.base import ROOM_FOR_A_SEARCH, Certificate, Progress
from varspace.bounds.rounding import of_order_one
from varspace.bounds.rules import effort, tree
from varspace.bounds.rules.atoms import Atoms, Landscape
from varspace.bounds.rules.clusters import Clusters
from varspace.bounds.rules.evidence import RuleSet, SideRules, is_listable, levels_of
from varspace.bounds.rules.majorant import SIGNS, Path
from varspace.bounds.rules.polytope import Polytope
from varspace.bounds.rules.programme import Programme, Scaled
from varspace.bounds.rules.prover import Rules
from varspace.bounds.rules.side import Side
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.master.form import SolverFailure

# Accuracies are shares of the objective.
_FIRST_ACCURACY = 0.1
_ROUGHEST = 0.005  # at the end of a stage
_FINEST_FOR_A_TREE = 0.002
_OF_THE_GAP = 0.1  # a stage need be no more accurate than this share of the gap that it leaves
_OF_THE_LOSS = 0.3  # nor a round than this share of what the atoms outside the programme cost
_OWN_EXCESS = 0.5  # of the excess height: if the programme's atoms have that, it needs steps

_MOST_ROUNDS = 40
_MOST_STEPS = 60  # of a round, which usually takes 15
_WAY_BACK = 1.3  # towards the start, as a multiple of the way that the new atoms force
_MOST_WAY_BACK = 0.9
_IDLE_DEPTH = 0.1  # an atom with little mass leaves once it is this far below the height
_IDLE_MASS = 0.3  # of the mean
_FEWEST_ATOMS = 100  # so few cost nothing, and without them the rounds can cycle
_FIRST_EXCESS = 1.0  # of a tree's goal over the highest atom
_TREE_GROWTH = 1.25


@dataclass
class Workbench:
    """What the stages of a search share, and what each hands on to the next."""

    prover: Rules
    scaled: Scaled
    rows: Indices  # one for each distinct input, in their order
    landscape: Landscape
    atoms: dict[Path, Atoms]  # for each whole path
    polytope: Polytope | None  # or else a tree proves the height
    objective: float
    wanted: float = 1.0  # the share of the objective that would close the gap
    proven: float = 0.0  # the share that any bound has proven


class _Look(NamedTuple):
    """Rules, with the highest atoms that were found for them. Heights are the programme's."""

    rules: RuleSet
    unit: float  # the rules' dual over the programme's
    atoms: dict[Path, Atoms]
    heights: dict[Path, Array]
    highest: float
    estimate: float  # the share of the objective that is proven if no atom is higher


class Stage:
    def __init__(self, bench: Workbench, clusters: list[Clusters], clock: Clock) -> None:
        self._bench = bench
        self._clock = clock
        self._problem = bench.prover.problem
        of_side = dict(zip(SIGNS, clusters, strict=True))
        levels = levels_of(self._problem)
        self._shapes = {path: effort.Shape(*of_side[path[0]].shape, levels) for path in bench.atoms}
        columns = {path: self._columns(atoms) for path, atoms in bench.atoms.items()}
        self.programme = Programme(bench.scaled, clusters, columns)
        self.ceiling = math.inf  # the share that these clusters would prove with no further atom
        self.is_settled = False
        self._best: _Look | None = None
        self._spent = 0.0
        self._reported = 0.0

    @property
    def estimate(self) -> float:
        """The share that its best rules prove, if the highest atom for them has been found."""
        return 0.0 if self._best is None else self._best.estimate

    def rounds(self, seconds: float) -> Iterator[Progress]:
        """Until little is left to gain, or these seconds are spent."""
        bench = self._bench
        accuracy = _FIRST_ACCURACY
        for _ in range(_MOST_ROUNDS):
            is_solved = self._solve(accuracy, seconds)
            if (look := self._look()) is None:
                break
            proven = look.estimate
            if bench.polytope is not None:
                proven = self._share(look.rules.dual, look.rules.height_at_vertices)
                yield self._certified(look.rules, look.rules.height_at_vertices)
            if not is_solved or proven >= bench.wanted:
                break

            enough = self._enough(look.estimate)
            loss = self.ceiling - look.estimate
            if look.estimate - proven > max(enough, loss) and self._tighten(look):
                continue
            error = self.programme.error
            if loss + error <= 2 * enough or self.ceiling + error < bench.proven:
                break
            accuracy = min(accuracy, max(_OF_THE_LOSS * loss, enough))
            own = self._own_heights(look)
            excess = max(map(np.max, own.values())) + look.rules.allowance / look.unit - 1
            if loss > enough and excess > _OWN_EXCESS * (look.highest - 1):
                accuracy = _OF_THE_LOSS * min(accuracy, error)
            elif loss > enough:
                self._exchange_atoms(look, own, accuracy)
        self.is_settled = self._spent < seconds
        yield self._progress(None)

    def proof_by_tree(self, seconds: float) -> Iterator[Progress]:
        """For the best rules of the rounds, at ever lower heights."""
        if (look := self._best) is None or look.estimate <= self._bench.proven:
            return
        rules = look.rules
        d = self._problem.d
        of_box = max(effort.of_box(shape, len(rules.rows), d) for shape in self._shapes.values())
        most_boxes = min(seconds / of_box, tree.MOST_BOXES)
        forest = rules.forest(self._clock)
        counted = 0
        excess = _FIRST_EXCESS
        while excess > _FINEST_FOR_A_TREE:
            least = max(look.highest * look.unit, forest.attained)
            goal = least * (1 + excess)
            forest.lower(goal, most_boxes)
            self._spent += (forest.count - counted) * of_box
            counted = forest.count
            yield self._certified(rules, forest.height)

            best = self._share(rules.dual, least)
            is_near = best - self._share(rules.dual, goal) < _OF_THE_GAP * (1 - best) / 2
            is_cut_short = forest.attained < goal < forest.height
            if is_near or is_cut_short or best <= self._bench.proven:
                return
            # Boxes number about excess^(−d/2), so each step adds the same share of them.
            excess *= _TREE_GROWTH ** (-2 / d)

    def _columns(self, atoms: Atoms) -> Array:
        return self._bench.landscape.values(atoms) / self._bench.scaled.ranges[:, None]

    def _share(self, dual: Array, height: float) -> float:
        return self._bench.prover.lower_bound(dual, height) / self._bench.objective

    def _enough(self, estimate: float) -> float:
        """The accuracy at which to end. If these clusters can close the gap, it keeps falling."""
        finest = _FINEST_FOR_A_TREE if self._bench.polytope is None else 0.0
        gap = 1 - min(estimate, self._bench.wanted)
        return min(max(_OF_THE_GAP * gap, finest), _ROUGHEST)

    def _solve(self, accuracy: float, seconds: float) -> bool:
        """Returns whether the programme has reached the accuracy, with time to spare."""
        programme = self.programme
        of_step = effort.of_loss(len(self._problem.y)) + sum(
            effort.of_step(self._shapes[path], *atoms.shape)
            for side in programme.sides
            for path, atoms in side.atoms.items()
        )
        # An overflow means that the iterates have diverged.
        with suppress(SolverFailure, FloatingPointError), np.errstate(all="raise", under="ignore"):
            for _ in range(_MOST_STEPS):
                if programme.error <= accuracy or self._spent >= seconds:
                    break
                self._clock.check()
                self._spent += of_step
                programme.advance(accuracy / 2)
        return programme.error <= accuracy and self._spent < seconds

    def _look(self) -> _Look | None:
        """At the programme's iterate. None if that has no dual."""
        bench = self._bench
        dual = bench.prover.repaired(bench.scaled.unscaled(self.programme.dual))
        if not dual.any():
            return None
        dual, unit = of_order_one(dual, 1.0)
        sides = [self._unscaled(side, unit) for side in self.programme.sides]
        rules = RuleSet(self._problem, dual, bench.rows, sides, bench.polytope)
        atoms, heights = self._climbed(rules) if bench.polytope is None else self._listed(rules)
        highest = max(float(each.max(initial=0.0)) for each in heights.values())
        highest += rules.allowance
        heights = {path: each / unit for path, each in heights.items()}
        look = _Look(rules, unit, atoms, heights, highest / unit, self._share(dual, highest))
        self.ceiling = self._share(dual, unit)
        if self._best is None or look.estimate > self._best.estimate - self._doubt(self._best):
            self._best = look
        return look

    def _unscaled(self, side: Side, unit: float) -> SideRules:
        factors = unit / self._bench.scaled.ranges[side.clusters.places][:, None]
        gains = {path: factors * own for path, own in side.gains().items()}
        return SideRules(side.clusters, gains)

    def _doubt(self, look: _Look) -> float:
        """Rules that were fitted to fewer atoms are the likelier to have one that was not found."""
        return _OF_THE_LOSS * max(look.highest - 1, 0.0)

    def _listed(self, rules: RuleSet) -> tuple[dict[Path, Atoms], dict[Path, Array]]:
        """The vertices, drawn back into W×B."""
        assert rules.polytope is not None
        parameters = self._problem.parameters
        vertices = rules.polytope.vertices
        gauge = np.maximum(parameters.gauges(vertices)[0], 1.0)
        atoms = Atoms.of_both_signs(vertices / gauge[:, None] / parameters.extent)
        heights = {}
        for (path, shape), values in zip(self._shapes.items(), rules.at_vertices, strict=True):
            heights[path] = (values / gauge).ravel()
            self._spent += len(gauge) * effort.of_value(shape, len(rules.rows))
        return dict.fromkeys(heights, atoms), heights

    def _climbed(self, rules: RuleSet) -> tuple[dict[Path, Atoms], dict[Path, Array]]:
        """From the programme's atoms, and from new ones."""
        bench = self._bench
        atoms = {}
        heights = {}
        for path, majorant in rules.majorants.items():
            drawn = bench.landscape.drawn(effort.new_atoms(len(bench.rows), self._problem.d))
            starts = bench.atoms[path].joined(drawn)
            atoms[path], heights[path] = bench.landscape.climbed(majorant, starts, self._clock)
            self._spent += len(starts.signs) * effort.of_ascent(self._shapes[path], len(bench.rows))
        return atoms, heights

    def _tighten(self, look: _Look) -> bool:
        """Cuts off the vertices that lie above every true atom. Returns whether there were any."""
        polytope = look.rules.polytope
        assert polytope is not None
        highest = look.highest * look.unit - look.rules.allowance
        tighter = polytope.tightened(np.max(look.rules.at_vertices, axis=(0, 1)) - highest)
        if tighter is None or not is_listable(tighter):
            return False
        self._bench.polytope = tighter
        self._spent += effort.of_vertices(tighter.lines, len(tighter.tangents))
        return True

    def _own_heights(self, look: _Look) -> dict[Path, Array]:
        """Of each path's atoms. They pass 1 only as far as the iterate is still infeasible."""
        bench = self._bench
        return {
            path: majorant.at(bench.landscape.values(bench.atoms[path]))[0] / look.unit
            for path, majorant in look.rules.majorants.items()
        }

    def _exchange_atoms(self, look: _Look, own_heights: dict[Path, Array], accuracy: float) -> None:
        """The highest come in, and idle ones leave."""
        bench = self._bench
        count = effort.new_atoms(len(bench.rows), self._problem.d)
        masses = {path: own for side in self.programme.sides for path, own in side.masses().items()}
        kept = {}
        new = {}
        for path, heights in own_heights.items():
            is_high = heights > 2 - look.highest - _IDLE_DEPTH
            is_high[np.argsort(-heights)[:_FEWEST_ATOMS]] = True
            kept[path] = np.flatnonzero(is_high | (masses[path] > _IDLE_MASS * masses[path].mean()))
            found = bench.landscape.spread(
                look.atoms[path], look.heights[path], float(heights.max()), count
            )
            bench.atoms[path] = bench.atoms[path].take(kept[path]).joined(found)
            new[path] = self._columns(found)
        forced = max(1 - 1 / max(look.highest, 1.0), accuracy)
        self.programme.resume(kept, new, min(_WAY_BACK * forced, _MOST_WAY_BACK))

    def _certified(self, rules: RuleSet, height: float) -> Progress:
        bench = self._bench
        height *= 1 + ROOM_FOR_A_SEARCH
        share = self._share(rules.dual, height)
        if not share > bench.proven:
            return self._progress(None)
        bench.proven = share
        return self._progress(Certificate(Rules.method, rules.dual, height, rules.evidence()))

    def _progress(self, certificate: Certificate | None) -> Progress:
        spent = self._spent - self._reported
        self._reported = self._spent
        return Progress(certificate, spent=spent)
