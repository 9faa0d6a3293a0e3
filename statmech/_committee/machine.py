"""The soft committee machine: what users call, and the checks on what they pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statmech._activations.base import Activation, check_activation
from statmech._committee.equations import ansatz
from statmech._committee.equations.modes import count_unstable
from statmech._committee.results import LearningCurve, Transition
from statmech._committee.solver.branches import BRANCHES, Branches, make_model
from statmech._committee.solver.transition import Landmarks, polish
from statmech._core import checks
from statmech._core.checks import Array
from statmech._numerics.arithmetic import FLOATS, Digits, may_underflow

APPROXIMATIONS = ("annealed", "replica")
WIDTH: checks.Rule = (
    "an integer from 1 to 1e9, or inf",
    lambda K: (K == math.inf) | ((K >= 1) & (K <= 1e9) & (K == np.floor(K))),
)
BETA = checks.between(0, 1000)
MAX_POINTS = 50_000_000
_CHUNK = 4096  # α at a time: the solver's arrays then stay in the cache
_ROUNDING = 1e-12  # how far outside the possible overlaps rounding may put a real network


def check_temperature(K: Any, beta: Any, approximation: str | None) -> None:
    """Refuse combinations for which there is no theory."""
    if approximation is not None:
        checks.choice("approximation", approximation, APPROXIMATIONS)
    elif np.any(beta > 0):
        raise ValueError("beta > 0 needs an approximation: 'annealed' (any K) or 'replica' (K = inf)")
    if approximation == "replica" and np.any(K != math.inf):
        raise ValueError("approximation 'replica' needs K = inf; at finite K choose 'annealed'")


@dataclass(frozen=True)
class SoftCommittee:
    """A student with K hidden units that learns from a teacher of the same shape.

    Both compute Σ g(wᵢ · ξ/√N)/√K, with normalized weight vectors; the teacher's are orthogonal.

    Parameters
    ----------
    g : Activation
        Of the student and of the teacher.
    K : int or math.inf
        The number of hidden units, at most 10⁹. `math.inf` is the wide limit, with K ≪ N.
    beta : float
        The inverse temperature, at most 1000. The default, 0, is the limit of high temperature.
    approximation : str, optional
        "annealed", or "replica" (replica symmetric, for K = ∞). One is needed if `beta` > 0.

    Notes
    -----
    The size of the data set is α = βP/(KN). A state has three overlaps: R of a student's unit with
    its own teacher's unit, S with the others, and C among the student's units. It minimizes
    βf = αK ε_g − s. See Richert, Straat, Oostwal and Biehl, "Layered Neural Networks with GELU
    Activation, a Statistical Mechanics Analysis".

    Examples
    --------
    >>> import statmech as sm
    >>> machine = sm.SoftCommittee(sm.GELU(), K=5)
    >>> print(f"{machine.transition().alpha_c:.10f}")
    5.6326113834
    >>> machine.learning_curve([3, 8]).eps_g.round(6)
    array([0.109248, 0.06449 ])
    """

    g: Activation
    K: float
    _: KW_ONLY
    beta: float = 0.0
    approximation: str | None = None

    def __post_init__(self) -> None:
        check_activation("g", self.g)._check_solvable()
        K, beta = checks.scalar("K", self.K, WIDTH), checks.scalar("beta", self.beta, BETA)
        check_temperature(K, beta, self.approximation)
        vars(self).update(K=K if K == math.inf else int(K), beta=beta)

    def __str__(self) -> str:
        temperature = f", β = {self.beta:g} ({self.approximation})" if self.beta else ""
        return f"{self.g}, K = {'∞' if self.K == math.inf else self.K}{temperature}"

    def __getstate__(self) -> dict[str, Any]:
        """Pickle without the solver's tables."""
        return {key: value for key, value in vars(self).items() if key != "_branches"}

    @cached_property
    def _branches(self) -> Branches:
        return Branches(make_model(self.g._kernel(), float(self.K), self.beta, self.approximation))

    def transition(self, *, dps: int | None = None) -> Transition:
        """The specialization transition.

        Parameters
        ----------
        dps : int, optional
            Return mpmath numbers with this many correct digits, at most 1000. The activation must
            have a closed-form kernel; its parameters count as the doubles that they are.
        """
        if dps is not None:
            return Transition(*self._precise_transition(checks.integer("dps", dps, 1, 1000))[:6], self, dps)
        with np.errstate(all="ignore"):
            return Transition(*self._branches.transition[:6], self)

    def _jump_fades(self) -> bool:
        """Whether K is finite, and the transition turns continuous as it grows."""
        with np.errstate(all="ignore"):
            return self.K < math.inf and self._branches.jump_fades

    def _precise_transition(self, dps: int) -> Landmarks:
        import mpmath

        xp = Digits(2 * dps + 160)  # the free energies at a jump of 1e-17 agree to 68 digits
        kernel = self.g._kernel(xp)
        with np.errstate(all="ignore"):
            marks, floats = self._branches.transition, self._branches.model
            if math.isfinite(marks.alpha_c):
                model = make_model(kernel, xp.number(self.K), xp.number(self.beta), self.approximation)
                marks = polish(marks, floats, model)
        with mpmath.workdps(dps + 3):
            return Landmarks(*(mpmath.mpf(field) for field in marks))._replace(continuous=marks.continuous)

    def learning_curve(self, alpha: ArrayLike, branch: str = "equilibrium") -> LearningCurve:
        """The overlaps, error and free energy against the size of the data set.

        Parameters
        ----------
        alpha : array_like
            Non-negative, in any order and shape. α times the variance of g may be at most 10¹².
        branch : {"equilibrium", "unspecialized", "specialized", "antispecialized"}
            The global minimum of the free energy; the state with R = S that continues from α = 0,
            stable or not; the lowest minimum with R > S; the lowest with R < S.

        Returns
        -------
        LearningCurve
            NaN where the branch has no state.
        """
        checks.choice("branch", branch, BRANCHES)
        alpha = self._check_alpha(alpha).copy()

        def columns(alpha: Array) -> Array:
            state = self._branches.solve(branch, alpha)
            q = state.q if self.beta else state.Delta**2
            R = state.Delta + state.S
            return np.array(
                [R, state.S, state.C, state.eps, state.free_energy, q, state.unstable, state.Delta]
            )

        R, S, C, eps, free_energy, q, unstable, Delta = _in_chunks(columns, alpha)
        name = (
            np.where((Delta > 0) & (self.K > 1), "specialized", "unspecialized")
            if branch == "equilibrium"
            else branch
        )
        phase = np.where(np.isnan(R), "none", name)[()]
        q = q if self.approximation == "replica" else None
        return LearningCurve(alpha[()], R, S, C, eps, free_energy, unstable == 0, phase, q, self, branch)

    def alpha_at(self, Delta: ArrayLike) -> Any:
        """The α at which a state with R − S = `Delta` is stationary, whether stable or not.

        At 0 this is where that curve of states meets the unspecialized one, and at 1 it is inf. Of
        several states the lowest in free energy counts, with minima at fixed Δ before saddles. Where there
        is none the result is NaN.
        """
        if self.K == 1:
            raise ValueError("alpha_at needs K >= 2: a single unit has no R - S")
        bound = 1 / math.sqrt(1 - 1 / self.K)
        Delta = checks.array("Delta", Delta, checks.between(-bound, bound), max_size=MAX_POINTS)
        return _in_chunks(self._branches.alpha_at, Delta)[()]

    def unstable_modes(self, alpha: ArrayLike, branch: str = "equilibrium") -> Any:
        """How many directions lower the free energy, among all Q and R with Q_ii = 1.

        A state that is `stable` within the ansatz may have some. The counts are integers, unless the
        branch has no state at some α: then they are floats, with NaN there. K must be finite.

        Examples
        --------
        >>> import statmech as sm
        >>> print(sm.SoftCommittee(sm.GELU(), K=5).unstable_modes(8, "antispecialized"))
        6
        """
        checks.choice("branch", branch, BRANCHES)
        if self.K == math.inf:
            raise ValueError("unstable_modes needs a finite K: at K = inf the counts are 0 or infinite")

        def count(alpha: Array) -> Any:
            state = self._branches.solve(branch, alpha)
            exists, counts = np.isfinite(state.alpha), np.full(alpha.size, -1)
            counts[exists] = count_unstable(self._branches.model, state.take(exists))
            return counts

        counts = _in_chunks(count, self._check_alpha(alpha))
        return (np.where(counts < 0, math.nan, counts) if np.any(counts < 0) else counts)[()]

    @may_underflow
    def generalization_error(self, R: ArrayLike, S: ArrayLike = 0, C: ArrayLike = 0) -> Any:
        """ε_g = k(1) − k(R) + (K−1)/2 · [k(C) + k(0) − 2k(S)], with k the kernel of g.

        At K = ∞, S and C must be 0, and ε_g = k(1) − k(R) − k′(0)(1 − R): the overlaps of order 1/K
        have learned the linear part of g.
        """
        R, S, C, a, _, e_u = self._overlaps(R, S, C)
        kernel = self._branches.kernel
        eps = (
            kernel.drop(R, 1 - R) if self.K == math.inf else ansatz.error(kernel, self.K, 1 - R, S, C, a, e_u)
        )
        return np.maximum(eps, 0)[()]

    @may_underflow
    def entropy(self, R: ArrayLike, S: ArrayLike = 0, C: ArrayLike = 0) -> Any:
        """s/K = ln det(Q − RRᵀ)/2K, which is −inf where the student lies in the teacher's span."""
        R, S, C, a, b, _ = self._overlaps(R, S, C)
        with np.errstate(all="ignore"):
            if self.K in (1, math.inf):
                return (ansatz.log_near_one(FLOATS, b, -R * R) / 2)[()]
            return ansatz.entropy(FLOATS, self.K, R - S, R + (self.K - 1) * S, C, a, b)[()]

    @may_underflow
    def free_energy(self, alpha: ArrayLike, R: ArrayLike, S: ArrayLike = 0, C: ArrayLike = 0) -> Any:
        """βf/K, which at high temperature is α ε_g − s/K. For a replica it is the maximum over q."""
        alpha, R, S, C = checks.broadcast(
            alpha=self._check_alpha(alpha),
            R=checks.array("R", R),
            S=checks.array("S", S),
            C=checks.array("C", C),
        )
        eps, s = self.generalization_error(R, S, C), self.entropy(R, S, C)
        return _in_chunks(self._branches.model.free_energy, alpha, R, eps, s)[()]

    def _check_alpha(self, alpha: ArrayLike) -> Array:
        alpha = checks.array("alpha", alpha, checks.NON_NEGATIVE, max_size=MAX_POINTS)
        limit = 1e12 / self._branches.kernel.variance
        return checks.array(
            "alpha", alpha, (f"at most {limit:.3g} for this activation", lambda x: x <= limit)
        )

    def _overlaps(self, R: ArrayLike, S: ArrayLike, C: ArrayLike) -> tuple[Array, ...]:
        """R, S, C, a, b and 1 − u, if some network has these overlaps."""
        unit: checks.Rule = ("an overlap, in [-1, 1]", lambda x: np.abs(x) <= 1 + _ROUNDING)
        given = {name: checks.array(name, x, unit) for name, x in (("R", R), ("S", S), ("C", C))}
        R, S, C = (np.clip(x, -1, 1) for x in checks.broadcast(**given))
        if self.K == math.inf:
            for name in "SC":
                checks.array(name, given[name], ("0 at K = inf", lambda x: x == 0))
        others = self.K - 1 if self.K < math.inf else 0
        if not others:
            S, C = 0 * S, 0 * C
        e_u = 1 - R - others * S
        a, b = others * C + e_u * (2 - e_u), (1 - R + S) * (1 + R - S) - C
        impossible = np.minimum(a / (1 + others * np.abs(C)), b) < -_ROUNDING
        if impossible.any():
            worst = ", ".join(
                f"{name} = {x[impossible][0]:g}" for name, x in zip("RSC", (R, S, C), strict=True)
            )
            raise ValueError(
                "R, S and C must be the overlaps of a network, with C <= 1 - (R - S)^2 and "
                f"1 + (K-1) C >= (R + (K-1) S)^2, got {worst} at K = {self.K}"
            )
        return R, S, C, np.maximum(a, 0), np.maximum(b, 0), e_u


def _in_chunks(f: Callable[..., Any], *arrays: Array) -> Any:
    """Apply f, whose last axis is elementwise, to arrays of one shape in pieces."""
    flat, shape = [x.ravel() for x in arrays], arrays[0].shape
    with np.errstate(all="ignore"):  # the solvers step through NaN and inf on purpose
        head = f(*(x[:_CHUNK] for x in flat))
        result = np.empty((*head.shape[:-1], flat[0].size), head.dtype)
        result[..., :_CHUNK] = head
        for start in range(_CHUNK, flat[0].size, _CHUNK):
            result[..., start : start + _CHUNK] = f(*(x[start : start + _CHUNK] for x in flat))
    return result.reshape((*head.shape[:-1], *shape))


def gelu_alpha_c(gamma: ArrayLike) -> Any:
    """α_c of GELU at K = ∞, which is 2π (1 + γ²)³/[γ² (2 + γ²)²].

    It is least at γ = √2, and tends to ReLU's 2π as γ grows.

    Examples
    --------
    >>> import statmech as sm
    >>> print(f"{sm.gelu_alpha_c(1):.6f}")
    5.585054
    """
    gamma = checks.array("gamma", gamma, ("positive", lambda x: x > 0))
    with np.errstate(over="ignore", divide="ignore"):
        return 2 * math.pi * (1 + 1 / gamma**2) / (1 + 1 / (1 + gamma**2)) ** 2
