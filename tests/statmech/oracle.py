"""Independent routes to the solver's numbers: the equations as printed, in mpmath, and brute force."""

import copy
import itertools
import json
import math
from pathlib import Path

import mpmath
import numpy as np
from scipy import interpolate, optimize

import statmech as sm

mp = mpmath.mp.clone()
mp.dps = 90
REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())
_FAMILIES = {
    "gelu": sm.GELU,
    "erf": sm.Erf,
    "erfgelu": sm.ErfGELU,
    "relu": sm.ReLU,
    "tanh": sm.Tanh,
    "silu": sm.Swish,
    "softplus": sm.Softplus,
}


def activation_of(row):
    return _FAMILIES[row["activation"]](**{key: float(row[key]) for key in ("gamma", "delta") if key in row})


def machine_of(row):
    """The machine that a row of the reference file describes."""
    g = activation_of(row)
    temperature = {"beta": float(row["beta"]), "approximation": "replica"} if "beta" in row else {}
    return sm.SoftCommittee(g, float(row["K"]), label_noise=row.get("label_noise", 0), **temperature)


def printed_kernel(g):
    """k(c) of a closed-form activation, in the textbook form."""
    if isinstance(g, sm.ReLU | sm.LeakyReLU):
        leak = mp.mpf(getattr(g, "negative_slope", 0))
        return lambda c: (
            leak * c + (1 - leak) ** 2 * (c / 4 + (c * mp.asin(c) + mp.sqrt(1 - c * c)) / (2 * mp.pi))
        )
    r = 1 / (1 + mp.mpf(g.gamma) ** -2)
    delta = mp.mpf(getattr(g, "delta", isinstance(g, sm.Erf)))

    def k(c):
        angle = mp.asin(r * c)
        gelu = c / 4 + (c * angle + r * (1 + (1 - 2 * r) * c * c) / mp.sqrt(1 - (r * c) ** 2)) / (2 * mp.pi)
        cross = 2 * delta * (1 - delta) * c * mp.sqrt(r / (2 * mp.pi))
        return (1 - delta) ** 2 * gelu + delta**2 * 2 / mp.pi * angle + cross

    return k


def slope(f, x):
    """A central difference, which at 90 digits is good to 55."""
    step = mp.mpf(10) ** -30
    return (f(x + step) - f(x - step)) / (2 * step)


class Exact:
    """A machine's free energy in 90 digits, for a kernel `k`."""

    def __init__(self, machine, k=None):
        self.k = k or printed_kernel(machine.g)
        self.K, self.beta = machine.K, mp.mpf(machine.beta)
        self.s2 = mp.mpf(machine.label_noise) ** 2
        self.replica = machine.approximation == "replica"
        self.linear = slope(self.k, mp.mpf(0))

    def eps(self, R, S=0, C=0):
        k, K = self.k, self.K
        if K == math.inf:
            return k(mp.mpf(1)) - k(R) - self.linear * (1 - R)
        return k(mp.mpf(1)) - k(R) + (K - 1) * (k(C) + k(mp.mpf(0)) - 2 * k(S)) / 2

    def free_energy(self, alpha, R, S=0, C=0, q=None):
        K, beta, eps = self.K, self.beta, self.eps(R, S, C) + self.s2 / 2
        if self.replica:
            v = self.eps(q)
            energy = (mp.log(1 + beta * v) + beta * (2 * eps - v) / (1 + beta * v)) / (2 * beta)
            return alpha * energy - (mp.log(1 - q) + (q - R * R) / (1 - q)) / 2
        energy = mp.log(1 + 2 * beta * eps) / (2 * beta) if beta else eps
        if K in (1, math.inf):
            return alpha * energy - mp.log(1 - R * R) / 2
        a, b = 1 + (K - 1) * C - (R + (K - 1) * S) ** 2, 1 - C - (R - S) ** 2
        return alpha * energy - (mp.log(a) + (K - 1) * mp.log(b)) / (2 * K)

    def training_error(self, alpha, R, S=0, C=0, q=None):
        """The derivative of βf/K in β at a fixed P, per example."""
        load, other = mp.mpf(float(alpha)) / self.beta, copy.copy(self)

        def free_energy(beta):
            other.beta = beta
            return other.free_energy(beta * load, R, S, C, q)

        return slope(free_energy, self.beta) / load

    def _conditions(self, alpha, R, S=0, C=0, q=None):
        """Zero at a stationary state. The last is that of Δ, which holds trivially at Δ = 0."""
        k, K, beta = self.k, self.K, self.beta
        if self.replica:
            v, pull = self.eps(q), slope(k, q) - self.linear
            w = 2 * self.eps(R) - v + self.s2
            by_q = alpha * beta * w * pull * (1 - q) ** 2 - (q - R * R) * (1 + beta * v) ** 2
            return [by_q, alpha * (slope(k, R) - self.linear) * (1 - q) - R * (1 + beta * v)]
        alpha = alpha / (1 + beta * (2 * self.eps(R, S, C) + self.s2))
        if K in (1, math.inf):
            return [alpha * (1 - R * R) * (slope(k, R) - (K > 1) * self.linear) - R]
        Delta, u = R - S, R + (K - 1) * S
        a, b = 1 + (K - 1) * C - u * u, 1 - C - Delta**2
        return [
            alpha * K * slope(k, S) * a * b - u * b + Delta * a,
            alpha * K * slope(k, C) * a * b - b + a,
            alpha * b * (slope(k, R) - slope(k, S)) - Delta,
        ]

    def refine(self, alpha, R, S, C, q=None):
        """The stationary state next to the given one, as a dict."""
        alpha, state = mp.mpf(float(alpha)), {"R": R, "S": S, "C": C, "q": q}
        state = {name: mp.mpf(float(x)) for name, x in state.items() if x is not None}
        names = ["q", "R"] if self.replica else ["R"] if self.K in (1, math.inf) else ["S", "C", "R"]
        symmetric = R == S and self.K > 1

        def complete(x):
            values = state | dict(zip(names, x, strict=False))
            return values | {"R": values["S"]} if symmetric else values

        start = [state[name] for name in names[: len(names) - symmetric]]
        if start:
            state = complete(newton(lambda x: self._conditions(alpha, **complete(x))[: len(start)], start))
        eps = self.eps(state["R"], state["S"], state["C"])
        return state | {"eps_g": eps, "free_energy": self.free_energy(alpha, **state)}

    def alpha_at(self, Delta, alpha, S, C):
        """The α at which Δ is stationary, for a high-temperature or annealed machine, from a guess."""
        Delta = mp.mpf(float(Delta))
        start = [alpha] if self.K == math.inf else [alpha, S, C]
        return newton(lambda x: self._conditions(x[0], Delta + sum(x[1:2]), *x[1:]), start)[0]


def newton(f, start):
    x, step = mp.matrix([mp.mpf(float(value)) for value in start]), mp.mpf(10) ** -28
    for _ in range(60):
        value, size = mp.matrix(f(list(x))), len(start)
        columns = [
            list((mp.matrix(f(list(x + step * mp.eye(size)[:, j]))) - value) / step) for j in range(size)
        ]
        change = mp.lu_solve(mp.matrix(columns).T, value)
        x -= change
        if all(abs(change[j]) < 1e-26 * (1 + abs(x[j])) for j in range(size)):
            return list(x)
    raise AssertionError("the independent solver did not converge")


def tabulated_kernel(g):
    angle = np.linspace(0, math.pi, 3001)
    spline = interpolate.make_interp_spline(angle, g.kernel(np.cos(angle)), k=5)
    return lambda c: spline(np.arccos(np.clip(c, -1, 1)))


def wide_error(g):
    """ε_g at K = ∞ as a function of R."""
    k = tabulated_kernel(g)
    linear = (k(1e-4) - k(-1e-4)) / 2e-4
    return lambda R: k(1.0) - k(R) - linear * (1 - R)


def replica_on_a_grid(machine, alphas):
    """The R that minimizes the replica free energy's maximum in q, at each α."""
    eps, beta = wide_error(machine.g), machine.beta
    R = np.tanh(np.linspace(0, 5, 501))[:, None]
    q = 1 - (1 - R * R) * np.exp(-np.r_[0, np.geomspace(1e-3, 10, 900)])
    v, w = eps(q), 2 * eps(R) - eps(q) + machine.label_noise**2
    energy = (np.log1p(beta * v) + beta * w / (1 + beta * v)) / (2 * beta)
    entropy = (np.log(1 - q) + (q - R * R) / (1 - q)) / 2
    return np.array([R[(alpha * energy - entropy).max(axis=1).argmin(), 0] for alpha in alphas])


def brute_force(machine, alpha, k=None, side=None):
    """The least βf/K over the whole ansatz, and R − S there, by a dense grid and Nelder–Mead.

    `side=0` keeps to R = S.
    """
    K, beta = machine.K, machine.beta
    if k is None:
        k = tabulated_kernel(machine.g)

    def overlaps(x):
        """Every x is a network: the length and direction of (R, S), and the share of a in what is left."""
        length, share = np.tanh(x[0]), 1 / (1 + np.exp(-x[2]))
        direction = math.atan(math.sqrt(K - 1)) if side == 0 else x[1]
        R, S = length * np.cos(direction), length * np.sin(direction) / math.sqrt(max(K - 1, 1))
        left = K * (1 - length**2)
        a, b = left * share, left * (1 - share) / max(K - 1, 1)
        return R, S, 1 - b - (R - S) ** 2, a, b

    def free_energy(x):
        R, S, C, a, b = overlaps(x)
        if K == 1:
            R = np.tanh(x[0])
            a = 1 - R * R
        eps = k(1.0) - k(R) + (K - 1) / 2 * (k(C) + k(0.0) - 2 * k(S)) + machine.label_noise**2 / 2
        energy = np.log1p(2 * beta * eps) / (2 * beta) if beta else eps
        return alpha * energy - (np.log(a) + (K - 1) * np.log(b)) / (2 * K)

    ranges = (
        np.linspace(-1, 4.5, 45),
        np.linspace(-math.pi, math.pi, 48, endpoint=False),
        np.linspace(-9, 5, 22),
    )
    grid = np.array(np.meshgrid(*ranges, indexing="ij"))
    values = free_energy(grid)
    starts = []
    for radii, angles in itertools.product(
        (slice(0, 16), slice(16, None)), (slice(0, 24), slice(24, 27), slice(27, None))
    ):
        starts.append(grid[:, radii, angles].reshape(3, -1)[:, values[radii, angles].argmin()])
    with np.errstate(all="ignore"):
        results = [
            optimize.minimize(free_energy, x, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-13})
            for x in starts
        ]
    best = min(results, key=lambda result: result.fun if np.isfinite(result.fun) else math.inf)
    R, S, *_ = overlaps(best.x)
    found = best.fun, R - S
    return found if side == 0 else min(found, brute_force(machine, alpha, k, side=0))
