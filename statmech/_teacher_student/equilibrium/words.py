"""A state in words: who learned what, and how much of the error no learning removes. Units count from 1."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from statmech._core.checks import Array
from statmech._teacher_student.networks import Networks

_MINOR = 1 / 3
"""A teacher's unit is not named if its share in a student's is less than this fraction of the largest."""
_TAKEN = 0.5
_NOTHING = 1e-4


def _listed(noun: str, indices: Sequence[int]) -> str:
    """Such as "unit 2", "units 1, 2 and 4" or "units 1 to 8"."""
    parts: list[str] = []
    for _, group in itertools.groupby(enumerate(indices), lambda item: item[1] - item[0]):
        run = [str(index + 1) for _, index in group]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 4 else run
    names = parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
    return f"{noun}{'s' * (len(indices) > 1)} {names}"


def _teachers(shares: Array, chosen: Array) -> str:
    along, against = (np.flatnonzero(chosen & (sign * shares > 0)).tolist() for sign in (1, -1))
    parts = [_listed("teacher", along)] if along else []
    return " and ".join(parts + ([f"the opposite of {_listed('teacher', against)}"] if against else []))


def _role(shares: Array) -> tuple[str, str, str]:
    """The verb for one unit and for several, and its object."""
    size = np.abs(shares)
    if size.max() < _NOTHING:
        return "has", "have", "no overlap with the teacher"
    named, leading = size >= _MINOR * size.max(), size >= (1 - 1e-3) * size.max()
    if named.sum() == 1:
        verbs = ("took", "took") if size.max() > _TAKEN else ("leans to", "lean to")
        return *verbs, _teachers(shares, named)
    most = f" (most of all {_teachers(shares, leading)})" if leading.sum() < named.sum() else ""
    return "averages", "average", _teachers(shares, named) + most


def who_learned_what(pair: Networks, R: Array) -> str:
    """Such as "unit 1 took teacher 3; unit 2 averages teachers 1, 2 and 4"."""
    # The parts of each student's vector along the teacher's, which differ from R where those overlap.
    shares = np.linalg.solve(pair.T, R.T).T * np.sqrt(np.diag(pair.T))
    roles: dict[tuple[str, str, str], list[int]] = {}
    for i, row in enumerate(shares):
        roles.setdefault(_role(row), []).append(i)
    own = [
        units[0]
        for role, units in roles.items()
        if role == ("took", "took", f"teacher {units[0] + 1}") and len(units) == 1
    ]
    own = own if len(own) > 4 else []
    parts = [f"{_listed('unit', own)} took {_listed('teacher', own)}, one each"] if own else []
    for (one, several, what), units in roles.items():
        if units[0] not in own:
            parts.append(f"{_listed('unit', units)} {one if len(units) == 1 else several} {what}")
    return "; ".join(parts)


def parting(Q_before: Array, R_before: Array, Q: Array, R: Array) -> str:
    """A clause on the units that were interchangeable in one state, and are not in the next."""

    def twins(Q: Array, R: Array) -> Array:
        profile = np.hstack([R, np.sort(Q, axis=1)])
        return np.asarray(np.abs(profile[:, None] - profile).max(axis=2) < 1e-4)

    units = np.flatnonzero((twins(Q_before, R_before) & ~twins(Q, R)).any(axis=1)).tolist()
    return f"{_listed('unit', units)} are no longer interchangeable" if units else ""


def floor_and_remedy(pair: Networks, eps_g: float) -> list[str]:
    """The lines on the floor under an error, if there is one."""
    if pair.floor <= 1e-12 * eps_g:
        return []
    ours, theirs = pair._mean_outputs
    mean = pair.student._mean(1.0)
    # Centering is for unit variances, so it leaves a mean to a teacher's unit of another norm.
    remedies = ["use centered activations, as in g.centered()"] if np.all(np.diag(pair.T) == 1) else []
    if abs(mean) > 1e-12:
        remedies.append(f"give the student a readout that sums to {theirs / mean:.6g}")
    remedy = ", or ".join(remedies) or "add a constant to an activation, so that the two are equal"
    return [
        f"Of ε_g = {eps_g:.6g}, {pair.floor:.6g} ({pair.floor / eps_g:.0%}) is a floor that no data lower: "
        f"the student's mean output is {ours:.4g}, and the teacher's {theirs:.4g}.",
        f"To remove it, {remedy}.",
    ]
