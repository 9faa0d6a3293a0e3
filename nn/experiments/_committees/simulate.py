"""Sample real committee machines at a finite temperature: what users call, and the checks on it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nn.experiments._committees.energy import TrainingError, data_bytes
from nn.experiments._committees.overlaps import Observer
from nn.experiments._committees.result import MEASURED, Simulation
from nn.experiments._committees.sampler import onto_spheres, sample
from nn.experiments._committees.statistics import is_drifting, pooled
from nn.experiments._runtime.threads import limited
from statmech import ConvergenceError, SoftCommittee
from statmech._core import checks, display
from statmech._core.checks import Array

MAX_BYTES = 2**31
MAX_WEIGHTS = 1_000_000
MAX_SAMPLES = 5_000_000
_BETA: checks.Rule = ("positive and at most 1000", lambda beta: (beta > 0) & (beta <= 1000))
_LEAST_ACCEPTANCE = 0.05


def simulate(
    machine: SoftCommittee,
    alpha: ArrayLike,
    *,
    N: int = 50,
    beta: float | None = None,
    start: str = "teacher",
    seed: int = 0,
    repeats: int = 1,
    samples: int = 500,
    burn_in: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Measure the learning curve of a real network, to set beside that of the theory.

    Draws an orthonormal teacher and P = αKN/β standard normal examples, and samples the student from
    exp(−βE), with E = ½ Σ (σ − τ)² over those examples and each weight vector on its sphere.

    Parameters
    ----------
    machine : statmech.SoftCommittee
        Only its g, K and β count; nothing of the free energy is used. K is finite and g has no jump.
    alpha : array_like
        Non-negative, in any shape. Each entry has its own chains. A data set takes (4N + 12) P bytes, and
        may take 2 GiB.
    N : int
        The number of inputs, at least 2 and at least K. KN is at most 10⁶.
    beta : float, optional
        The inverse temperature, in (0, 1000]. By default the machine's if that is positive, else 0.25.
    start : {"teacher", "random"}
        The student's first weights. Near a first-order transition the result depends on it.
    seed : int
        A point does not depend on the other entries of `alpha`, and both starts see the same data.
    repeats : int
        The number of teachers and data sets for each α. With one, the error bars are those of that data
        set's averages, and leave out how far another's would lie.
    samples : int
        The states averaged in each chain, at least 50. At most 5·10⁶ are kept in all, with the burn-in.
    burn_in : int, optional
        The states discarded first, while the step adapts: at least 25, and by default half of `samples`.
    progress : bool
        Show a bar once the run has taken two seconds.

    Returns
    -------
    Simulation
        R, S, C and ε_g with their errors. Units are matched to the teacher's by best assignment, which
        alone gives R − S ≈ 0.16 at N = 50 and K = 5, and more as the transition nears (0.22 for GELU at
        α = 3). That is not specialization.

    Warns
    -----
    RuntimeWarning
        If a chain is still drifting, or if rounding P to an integer changes α by more than 1%.

    Raises
    ------
    statmech.ConvergenceError
        If a chain diverges, or rejects nearly every move.

    Notes
    -----
    The sampler is Langevin dynamics with inertia. A Metropolis test after each trajectory of about 3√K
    steps removes the step's bias, and gives one sample. It runs on one thread; `sweep` spreads points
    over more.

    Examples
    --------
    >>> import statmech as sm
    >>> from nn import experiments as ex
    >>> machine = sm.SoftCommittee(sm.GELU(), K=5)
    >>> run = ex.simulate(machine, 3)
    >>> print(run.P, abs(run.eps_g / machine.learning_curve(3).eps_g - 1) < 0.1)
    3000 True
    """
    K, N = _check_network(machine, N)
    beta = _check_beta(machine, beta)
    checks.choice("start", start, ("teacher", "random"))
    seed, repeats = checks.integer("seed", seed, 0), checks.integer("repeats", repeats)
    samples = checks.integer("samples", samples, 50)
    burn_in = checks.integer("burn_in", samples // 2 if burn_in is None else burn_in, 25)
    alpha = checks.array("alpha", alpha, checks.NON_NEGATIVE, max_size=MAX_SAMPLES).copy()
    if not alpha.size:
        raise ValueError("alpha must have at least one entry")
    total = alpha.size * repeats * (burn_in + samples)
    checks.size("alpha.size * repeats * (burn_in + samples)", total, MAX_SAMPLES)
    P = _count_examples(alpha, K, N, beta)

    observer = Observer(machine.g, K, N)
    history = np.empty((len(MEASURED), *alpha.shape, repeats, burn_in + samples))
    accepted = np.empty((*alpha.shape, repeats))
    with limited(1), display.progress_bar(None, "simulate", show=progress, total=total) as bar:
        for index in np.ndindex(accepted.shape):
            rng = np.random.default_rng([seed, index[-1], P[index[:-1]]])
            chain = _chain(observer, int(P[index[:-1]]), beta, start, burn_in, rng)
            rows = np.empty((burn_in + samples, len(MEASURED) + 1))
            for row in rows:
                row[:] = next(chain)
                bar.update()
            history[:, *index], accepted[index] = rows[:, :-1].T, rows[burn_in:, -1].mean()
            if accepted[index] < _LEAST_ACCEPTANCE:
                raise ConvergenceError(
                    f"the chain at alpha = {alpha[index[:-1]]:g} diverged on {1 - accepted[index]:.0%} "
                    "of its trajectories; raise burn_in, so that the step can adapt"
                )

    drifting = is_drifting(history[..., burn_in:]).any(axis=(0, -1))
    if drifting.any():
        places = ", ".join(f"{value:g}" for value in np.unique(alpha[drifting]))
        message = (
            f"the chain is still drifting at alpha = {places}, so its error bars are too small; "
            f"raise samples (now {samples}), and look at the result's history"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    averages: dict[str, Any] = {}
    for name, mean, error in zip(MEASURED, *pooled(history[..., burn_in:]), strict=True):
        averages |= {name: mean, f"{name}_err": error}
    return Simulation(
        alpha=alpha[()],
        P=P[()],
        **averages,
        drifting=drifting,
        acceptance=accepted.mean(-1),
        matching_bias=observer.matching_bias(),
        history=dict(zip(MEASURED, history, strict=True)),
        machine=machine,
        N=N,
        beta=beta,
        start=start,
        repeats=repeats,
        burn_in=burn_in,
    )


def _chain(
    observer: Observer, P: int, beta: float, start: str, burn_in: int, rng: np.random.Generator
) -> Iterator[tuple[float, ...]]:
    """Draw a teacher and its examples, and yield `MEASURED` and the Metropolis verdict for each sample."""
    K, N = observer.K, observer.N
    teacher = math.sqrt(N) * np.linalg.qr(rng.standard_normal((N, K))).Q.T
    energy = TrainingError(observer.g, teacher, P, rng)
    first = teacher
    if start == "random":
        (rng,) = rng.spawn(1)  # shared noise could pull the two starts together, and hide hysteresis
        first = onto_spheres(rng.standard_normal((K, N)))
    for w, E, accepted in sample(energy, beta, np.ascontiguousarray(first), burn_in, rng):
        yield *observer(w, teacher), E / max(P, 1), accepted


def _check_network(machine: SoftCommittee, N: int) -> tuple[int, int]:
    if not isinstance(machine, SoftCommittee):
        raise TypeError(f"machine must be a statmech.SoftCommittee, got {machine!r:.60}")
    if machine.K == math.inf:
        raise ValueError("machine must have a finite K to be simulated, got K = inf")
    if not machine.g.continuous:
        raise ValueError(
            f"machine must have a continuous activation, but {machine.g} has a jump: no gradient can guide it"
        )
    K, N = int(machine.K), checks.integer("N", N, 2)
    if K > N:
        raise ValueError(f"N must be at least K for an orthonormal teacher, got N = {N} and K = {K}")
    checks.size("K * N", K * N, MAX_WEIGHTS)
    return K, N


def _check_beta(machine: SoftCommittee, beta: float | None) -> float:
    if beta is None:
        return machine.beta or 0.25
    beta = checks.scalar("beta", beta, _BETA)
    if machine.beta and not math.isclose(beta, machine.beta, rel_tol=1e-12):
        raise ValueError(f"beta must be None or the machine's own, {machine.beta:g}, got {beta}")
    return beta


def _count_examples(alpha: Array, K: int, N: int, beta: float) -> Any:
    most = float(alpha.max()) * K * N / beta
    if (size := data_bytes(most, N)) > MAX_BYTES:
        raise ValueError(
            f"the data set must fit in the memory limit of {MAX_BYTES / 2**30:g} GiB, but its {most:.3g} "
            f"examples (alpha K N / beta) take {size / 2**30:.3g} GiB; lower alpha or N, or raise beta"
        )
    exact = alpha * K * N / beta
    P = np.rint(exact)
    if np.any(rough := np.abs(P - exact) > 0.01 * exact):
        value, count = alpha[rough][0], P[rough][0]
        message = (
            f"alpha = {value:g} rounds to P = {count:g} examples, "
            f"which is alpha = {count * beta / (K * N):.3g}; raise N or lower beta"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return np.asarray(P, dtype=np.int64)
