"""`simulate_online`: draw the vectors, feed them examples, and measure them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nn.experiments._committees.online.result import OnlineSimulation
from nn.experiments._runtime.threads import limited
from statmech import TeacherStudent
from statmech._core import checks, display
from statmech._core.checks import Array, Indices
from statmech._numerics.arithmetic import may_underflow
from statmech._teacher_student.error import error
from statmech._teacher_student.online.training import Training, check_training, square_root

MAX_N = 10**6
MAX_DRAWS = 10**13
"""Input components in all. This many take about a day."""
_BLOCK = 2**16
"""Input components that are drawn at a time. They stay in the cache."""


@may_underflow
def simulate_online(
    pair: TeacherStudent,
    t: ArrayLike,
    learning_rate: float,
    *,
    N: int = 1000,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    weight_decay: float = 0.0,
    readout_rate: float = 0.0,
    seed: int = 0,
    repeats: int = 1,
    progress: bool = True,
) -> OnlineSimulation:
    """Train a real student on a new Gaussian example at each step, to set beside `pair.online`.

    Parameters
    ----------
    pair : statmech.TeacherStudent
    t, learning_rate, Q, R, weight_decay, readout_rate
        As in `statmech.TeacherStudent.online`. The vectors start with exactly the overlaps Q and R.
    N : int
        The number of inputs, from K + M to a million. A run takes N t steps, so its cost goes as $N^2 t$.
    seed : int
        Draws the examples, and the default start: that of ``pair.online(rng=seed)``, whatever N is.
    repeats : int
        Runs from the same overlaps, each with examples of its own.
    progress : bool
        Whether to show a progress bar once the work has taken two seconds.

    Raises
    ------
    statmech.ConvergenceError
        If the weights diverge.

    Examples
    --------
    >>> import statmech as sm
    >>> from nn import experiments as ex
    >>> pair = sm.TeacherStudent(sm.Erf(), K=2)
    >>> run = ex.simulate_online(pair, [1, 3, 10], 1.0, N=200, repeats=4)
    >>> ax = run.plot(ax=pair.online(run.t, 1.0, rng=0).plot())
    """
    if not isinstance(pair, TeacherStudent):
        raise TypeError(f"pair must be a statmech.TeacherStudent, got {pair!r:.60}")
    seed, repeats = checks.integer("seed", seed, 0), checks.integer("repeats", repeats, 1, 10**6)
    training = check_training(pair, t, learning_rate, Q, R, weight_decay, readout_rate, seed)
    N = checks.integer("N", N, pair.K + pair.M, MAX_N)
    if (draws := repeats * N * N * float(training.t.max(initial=0))) > MAX_DRAWS:
        raise ValueError(f"repeats × N² × the last t must be at most {MAX_DRAWS:.0e}, got {draws:.3g}")
    checks.size(
        "repeats × the number of times t × (K + M)²", repeats * training.t.size * (pair.K + pair.M) ** 2
    )
    if training.weight_decay >= N:
        raise ValueError(f"weight_decay must be less than N = {N}, got {training.weight_decay}")

    from nn.experiments._committees.online.descent import tabulate

    steps, index = np.unique(np.rint(N * training.t).astype(np.intp), return_inverse=True)
    table, shape = tabulate(pair.student), (repeats, len(steps), pair.K)
    runs = {"Q": np.empty((*shape, pair.K)), "R": np.empty((*shape, pair.M)), "readout": np.empty(shape)}
    total = repeats * int(steps.max(initial=0))
    with limited(1), display.progress_bar(None, "steps", show=progress, total=total) as bar:
        for repeat, stream in enumerate(np.random.SeedSequence(seed).spawn(repeats)):
            for row, state in enumerate(_run(training, N, steps, table, np.random.default_rng(stream), bar)):
                runs["Q"][repeat, row], runs["R"][repeat, row], runs["readout"][repeat, row] = state
    runs["eps_g"] = _errors(pair, **runs)

    runs = {name: values[:, index.reshape(training.t.shape)] for name, values in runs.items()}
    spread = runs["eps_g"].std(axis=0, ddof=1) if repeats > 1 else np.full(training.t.shape, math.nan)
    return OnlineSimulation(
        t=training.t[()],
        **{name: values.mean(axis=0) for name, values in runs.items()},
        eps_g_err=spread / math.sqrt(repeats),
        pair=pair,
        learning_rate=training.learning_rate,
        weight_decay=training.weight_decay,
        readout_rate=training.readout_rate,
        runs=runs,
        N=N,
        repeats=repeats,
    )


def _run(
    training: Training, N: int, steps: Indices, table: Array, rng: np.random.Generator, bar: Any
) -> Iterator[tuple[Array, Array, Array]]:
    """Q, R and the readout after each number of steps."""
    from nn.experiments._committees.online.descent import descend

    pair, rates = training.pair, (training.learning_rate, training.weight_decay, training.readout_rate)
    w, teacher = _vectors(training, N, rng)
    v, block, done = pair.readout.copy(), np.empty((max(_BLOCK // N, 1), N)), 0
    noise_rng = rng.spawn(1)[0]  # With a stream each, the examples do not depend on the times asked for.
    for stop in steps:
        while done < stop:
            inputs = rng.standard_normal(out=block[: stop - done])
            labels = pair.teacher(inputs @ teacher.T / math.sqrt(N)) @ pair.teacher_readout
            descend(
                w,
                v,
                inputs,
                labels + pair.label_noise * noise_rng.standard_normal(len(inputs)),
                table,
                *rates,
            )
            done += len(inputs)
            bar.update(len(inputs))
            if not np.vdot(w, w) / N + np.vdot(v, v) < pair.K * training.runaway_variance:
                raise training.diverged(done / N)
        yield w @ w.T / N, w @ teacher.T / N, v


def _vectors(training: Training, N: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A student and a teacher in random directions, with the overlaps of the start."""
    M, lower = training.pair.M, np.linalg.cholesky(training.pair.T)
    frame = np.linalg.qr(rng.standard_normal((N, M + training.pair.K)))[0].T * math.sqrt(N)
    along = np.linalg.solve(lower, training.R.T).T
    w = along @ frame[:M] + square_root(training.Q - along @ along.T) @ frame[M:]
    # Rounding would part equal units, and bring a ReLU at zero to life.
    _, first, twin = np.unique(
        np.hstack([training.Q, training.R]), axis=0, return_index=True, return_inverse=True
    )
    return np.ascontiguousarray(w[first[twin.ravel()]] * (np.diag(training.Q) > 0)[:, None]), lower @ frame[
        :M
    ]


def _errors(pair: TeacherStudent, Q: Array, R: Array, readout: Array) -> Array:
    """ε_g of each student, from its overlaps and its own readout."""
    eps_g = np.empty(readout.shape[:2])
    for at in np.ndindex(eps_g.shape):
        eps_g[at] = error(pair.student, pair.teacher, readout[at], pair.teacher_readout, Q[at], R[at], pair.T)
    return eps_g
