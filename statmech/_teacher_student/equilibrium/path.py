"""The equilibrium from α = 0 upwards: where it moves smoothly, where it jumps, and where it bends.

The minima are searched for on a fixed ladder of α. Between two rungs the lowest is followed in steps, each
of which must be smooth. A step that is not, or that a rival could undercut, is halved. That ends in two
branches that cross, which is a jump, or at a point where a symmetry breaks or returns.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from statmech._core.display import progress_bar
from statmech._core.errors import ConvergenceError
from statmech._teacher_student.equilibrium.landscape import Landscape, Minimum
from statmech._teacher_student.equilibrium.search import distinct, search

_RUNGS_PER_OCTAVE = 2
_STRIDE = 0.05
"""The equilibrium is proved stable at least this often in ln α."""
_NARROW = 1e-3
"""Within a step this short, only the lowest minima at its ends compete."""
_FINEST = 1e-9
"""The least step in ln α."""
_SLACK = 1e-4
"""Next to an instability, rounding can move a minimum by almost this much."""
_MAX_STEPS = 20_000


class Node(NamedTuple):
    """The minima at one α, lowest first."""

    states: list[Minimum]
    onset: str = ""
    """"jump" or "continuous" if a new phase starts here, at the α of the node before."""

    @property
    def best(self) -> Minimum:
        """The equilibrium."""
        return self.states[0]


def step(landscape: Landscape, state: Minimum, alpha: float) -> tuple[Minimum, bool]:
    """What a state turns into at another α, and whether it gets there along one smooth branch."""
    there, h = landscape.carry(state, alpha), math.log(alpha / state.alpha)
    change = there.W - state.W
    miss = max(np.abs(change - h * end.motion).max() for end in (state, there))
    smooth = not there.left_saddle and miss <= 0.3 * np.abs(change).max() + _SLACK
    return there, smooth and _keeps_its_symmetry(landscape, state, there)


def _keeps_its_symmetry(landscape: Landscape, state: Minimum, there: Minimum) -> bool:
    """Whether no symmetry breaks or returns between two states, however little that moves them.

    A descent keeps the symmetry of its start until it meets a saddle. One that returns shows on the way back.
    """
    W, stops = state.W, math.ceil(abs(math.log(there.alpha / state.alpha)) / _STRIDE)
    for alpha in np.geomspace(state.alpha, there.alpha, stops + 1)[1:].tolist():
        if (stop := landscape.relax(W, alpha)).left_saddle:
            return False
        W = stop.W
    return not landscape.relax(there.W, state.alpha).left_saddle


def follow(landscape: Landscape, state: Minimum, alpha: float, finest: float) -> list[Minimum]:
    """The smooth branch from a state towards `alpha`, as far as it goes in steps of at least `finest`."""
    branch, h = [state], 0.2
    while (state := branch[-1]).alpha != alpha and h >= finest:
        rest = math.log(alpha / state.alpha)
        h = min(h, abs(rest))
        there, smooth = step(
            landscape, state, alpha if h == abs(rest) else state.alpha * math.exp(math.copysign(h, rest))
        )
        if smooth:
            branch.append(there)
        h = min(1.5 * h, 0.3) if smooth else h / 2
    return branch


class Ladder:
    """The equilibrium of one landscape. How it stood at each rung is kept, so no call depends on another."""

    def __init__(self, landscape: Landscape, effort: int) -> None:
        self.landscape = landscape
        # Among unequal units, each way of matching students to teachers is a minimum of its own.
        pair = landscape.pair
        kinds = np.unique(pair.readout).size + np.unique(pair.teacher_readout * landscape.norms).size
        self.patience, self.keep = effort * (pair.K + pair.M + 5 * kinds), 4 + 2 * effort
        self._foot = 2.0 ** math.floor(math.log2(0.5 / (landscape.strength or 1)))
        self._walks: dict[int, list[Node]] = {}

    def walk(self, alpha: float, progress: bool) -> list[Node]:
        """The path from near 0 to beyond `alpha`: a rung further, whose minima can correct it."""
        top = math.ceil(_RUNGS_PER_OCTAVE * math.log2(max(alpha / self._foot, 1))) + 1
        for rung in progress_bar(range(len(self._walks), top + 1), "Searching for minima", show=progress):
            here, path = self._foot * 2 ** (rung / _RUNGS_PER_OCTAVE), list(self._walks.get(rung - 1, []))
            known = [self.landscape.carry(state, here) for state in path[-1].states] if path else []
            self._extend(path, [self._search(here, known)])
            self._walks[rung] = path
        return self._walks[top]

    def _search(self, alpha: float, known: list[Minimum]) -> Node:
        return Node(search(self.landscape, alpha, known, self.patience, self.keep))

    def _extend(self, path: list[Node], ahead: list[Node]) -> None:
        """Lengthen the path until it has passed the nodes `ahead`, of which the last is the nearest."""
        for _ in range(_MAX_STEPS):
            if not ahead:
                return
            if path:
                self._advance(path, ahead)
            else:
                path.append(ahead.pop())
        pair, alpha = self.landscape.pair, path[-1].best.alpha
        raise ConvergenceError(f"the equilibrium of {pair} cannot be followed past alpha = {alpha:g}")

    def _advance(self, path: list[Node], ahead: list[Node]) -> None:
        """Take one step towards the nearest node, or put a nearer one in its way."""
        landscape, left, right = self.landscape, path[-1], ahead[-1]
        a, b = left.best, right.best
        width = math.log(b.alpha / a.alpha)
        a_there, a_is_smooth = step(landscape, a, b.alpha)
        rivals = [*_rivals(left, b.alpha), *_rivals(right, a.alpha)] if width > _NARROW else []
        if not landscape.lower(b, a_there):
            b = a_there
            if a_is_smooth and not rivals:
                path.append(Node(distinct(landscape, [b, *ahead.pop().states])))
                return
            if width <= _NARROW and (merger := _merger(landscape, a, b)):
                path += [*merger, Node(distinct(landscape, [b, *ahead.pop().states]))]
                return
        else:
            b_here, b_is_smooth = step(landscape, b, a.alpha)
            if landscape.lower(b_here, a):  # the search had missed it here: go back
                ahead.append(Node(distinct(landscape, [b_here, *left.states])))
                del path[-2 if left.onset else -1 :]
                return
            if a_is_smooth and b_is_smooth:
                self._cross(path, ahead, (a, a_there), (b_here, b))
                return
        if width > _FINEST:
            middle = math.sqrt(a.alpha * b.alpha)
            ahead.append(Node(distinct(landscape, [landscape.carry(x, middle) for x in (a, b, *rivals)])))
        elif b is a_there or landscape.same(landscape.carry(b, a.alpha), a):
            self._turn(path, ahead)
        else:
            path += [Node([a]), Node([landscape.carry(b, a.alpha)], "jump")]

    def _cross(self, path: list[Node], ahead: list[Node], *branches: tuple[Minimum, Minimum]) -> None:
        """Jump where two branches, each given by its ends, cross. Unless a third is lower there."""
        landscape, (low, high) = self.landscape, (end.alpha for end in branches[0])

        def states(alpha: float) -> list[Minimum]:
            share = (alpha - low) / (high - low)
            return [landscape.relax(start.W + share * (end.W - start.W), alpha) for start, end in branches]

        def gap(alpha: float) -> float:
            old, new = states(alpha)
            return old.f - new.f

        alpha = (
            scipy.optimize.brentq(gap, low, high, xtol=1e-300, rtol=1e-14)
            if gap(low) < 0 < gap(high)
            else low
        )
        old, new = states(alpha)
        others = [landscape.carry(x, alpha) for node in (path[-1], ahead[-1]) for x in node.states[1:]]
        found = self._search(alpha, [old, new, *others])
        if landscape.lower(found.best, min(old, new, key=lambda x: x.f)):
            ahead.append(found)
        else:
            path += [Node([old]), Node([new], "jump")]

    def _turn(self, path: list[Node], ahead: list[Node]) -> None:
        """Pass the point where the last state of the path turns unstable, or meets a more symmetric one.

        So close to it, rounding would decide how a symmetry breaks. So the new phase is chosen further on,
        and followed back: either into the old one, or past it, which makes the transition a weak jump.
        """
        landscape, old, rng = self.landscape, path[-1].best, np.random.default_rng(0)
        for distance in (1e-3, 1e-5, 1e-7):
            alpha, target = old.alpha * (1 + distance), old.alpha * (1 - 10 * _FINEST)
            kicks = math.sqrt(distance / landscape.M) * rng.standard_normal((self.patience, *old.W.shape))
            best = distinct(landscape, (landscape.relax(old.W + kick, alpha) for kick in kicks))[0]
            branch = follow(landscape, best, target, _FINEST)[::-1]
            gap, whole = (np.abs(state.W - old.W).max() for state in (branch[0], best))
            jumps = branch[0].alpha == target and gap > _SLACK
            if jumps or gap <= 0.1 * whole + _SLACK:
                break
        if jumps:
            self._weak_jump(path, branch[0])
        else:
            path += [Node([old]), Node([old], "continuous")]
        path += [Node([state]) for state in branch if state.alpha > old.alpha]
        passed = [ahead.pop() for _ in range(sum(node.best.alpha <= alpha for node in ahead))]
        if not ahead:  # the rung was among them, and its minima are carried on
            carried = [landscape.carry(state, alpha) for state in passed[-1].states]
            path[-1] = Node(distinct(landscape, [best, *carried]))

    def _weak_jump(self, path: list[Node], new: Minimum) -> None:
        """Jump to a state near the path's end, which has been lower for a while, by too little to count."""
        landscape, branch = self.landscape, [new]
        old = landscape.carry(path[-1].best, new.alpha)
        start = max((node.best.alpha for node in path if node.onset), default=0)
        for _ in range(5):  # Newton's method, on the bare difference
            alpha = old.alpha - (old.f - new.f) / (old.error - new.error) if old.error > new.error else 0
            if not max(start, old.alpha * (1 - 1e-5)) < alpha < old.alpha:
                break
            states = [follow(landscape, state, alpha, _FINEST)[-1] for state in (old, new)]
            merged = np.abs(states[0].W - states[1].W).max() <= _SLACK
            if merged or any(state.alpha != alpha for state in states):
                break
            old, new = states
            branch.insert(0, new)
        path[:] = [node for node in path if node.best.alpha < old.alpha]
        path += [Node([old]), Node([new], "jump"), *(Node([state]) for state in branch[1:])]


def _merger(landscape: Landscape, a: Minimum, b: Minimum) -> list[Node]:
    """The nodes between two states, if the first merges into a more symmetric branch on the way.

    Close to that point, rounding hides the asymmetry, and short steps would creep past it. So it is found
    from the other side, as the α at which the symmetric branch turns stable.
    """
    symmetric = landscape.relax(b.W, b.alpha**2 / a.alpha).W

    def is_unstable(alpha: float) -> bool:
        return landscape.relax(landscape.relax(symmetric, alpha, prove=False).W, alpha).left_saddle

    if not is_unstable(a.alpha) or is_unstable(b.alpha):
        return []
    alpha = scipy.optimize.bisect(lambda x: is_unstable(x) - 0.5, a.alpha, b.alpha, xtol=1e-300, rtol=_FINEST)
    met = landscape.relax(symmetric, alpha, prove=False)
    if np.abs(landscape.carry(a, alpha).W - met.W).max() > 0.3 * np.abs(a.W - met.W).max() + _SLACK:
        return []
    approach = [state for state in follow(landscape, a, alpha, 100 * _FINEST)[1:] if state.alpha < alpha]
    return [*(Node([state]) for state in (*approach, met)), Node([met], "continuous")]


def _rivals(node: Node, alpha: float) -> Iterator[Minimum]:
    """The higher minima of a node that could be the lowest on the way to `alpha`."""
    best = node.best
    for state in node.states[1:]:
        if state.f - best.f + 2 * (state.error - best.error) * (alpha - best.alpha) < 0:
            yield state
