"""A pair's free energy as it is printed, with textbook kernels and general-purpose minimizers."""

import json
import math
from pathlib import Path

import numpy as np
from scipy import optimize

import statmech as sm

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())
SIGN = sm.Activation.from_function(np.sign, kinks=[0], name="sign")
KERNELS = {
    sm.GELU(): lambda c: c / 4 + (c * np.arcsin(c / 2) + 1 / np.sqrt(4 - c * c)) / (2 * math.pi),
    sm.ReLU(): lambda c: c / 4 + (c * np.arcsin(c) + np.sqrt(1 - c * c)) / (2 * math.pi),
    sm.Erf(): lambda c: 2 / math.pi * np.arcsin(c / 2),
    SIGN: lambda c: 2 / math.pi * np.arcsin(c),
}


def pair_of(row):
    """The pair that a row of the reference file describes."""
    g = {"gelu": sm.GELU(), "erf": sm.Erf(), "silu": sm.Swish()}
    options = {name: row.get(name) for name in ("M", "readout", "teacher_readout")}
    return sm.TeacherStudent(g[row["student"]], row["K"], teacher=g[row["teacher"]], **options)


class Printed:
    """For one activation and a teacher of unit norms. A state x lists Q above its diagonal, and then R."""

    def __init__(self, pair):
        self.pair, self.K, self.k = pair, pair.K, KERNELS[pair.student]
        v, u = pair.readout, pair.teacher_readout
        self.upper = np.triu_indices(pair.K, 1)
        self.weights = self.pack(np.outer(v, v), -np.outer(v, u))
        self.constant = (v @ v * self.k(1.0) + u @ self.k(pair.T) @ u) / 2

    def pack(self, Q, R):
        return np.append(Q[self.upper], R)

    def unpack(self, x):
        Q, count = np.zeros((self.K, self.K)), self.upper[0].size
        Q[self.upper] = x[:count]
        return Q + Q.T + np.eye(self.K), x[count:].reshape(self.K, -1)

    def eps_g(self, x):
        return self.weights @ self.k(x) + self.constant

    def free_energy(self, x, alpha):
        """βf/K and its gradient."""
        Q, R = self.unpack(x)
        parts = np.linalg.solve(self.pair.T, R.T).T
        inverse = np.linalg.inv(Q - parts @ R.T)
        slopes = self.weights * self.k(x + 1e-30j).imag / 1e-30
        f = alpha * self.eps_g(x) + np.linalg.slogdet(inverse)[1] / (2 * self.K)
        return f, alpha * slopes + self.pack(-inverse, inverse @ parts) / self.K

    def hessian(self, x, alpha):
        """By central differences, in steps that keep well inside the possible overlaps."""
        Q, R = self.unpack(x)
        h = 1e-5 * np.linalg.eigvalsh(Q - R @ np.linalg.solve(self.pair.T, R.T))[0]
        steps = h * np.eye(x.size)
        H = np.array([self.free_energy(x + d, alpha)[1] - self.free_energy(x - d, alpha)[1] for d in steps])
        return (H + H.T) / (4 * h)

    def least_curvature(self, state):
        return np.linalg.eigvalsh(self.hessian(self.pack(state.Q, state.R), state.alpha))[0]

    def polish(self, state):
        """βf/K and ε_g at the stationary point next to a state."""
        x = self.pack(state.Q, state.R)
        for _ in range(2):
            x = x - np.linalg.solve(self.hessian(x, state.alpha), self.free_energy(x, state.alpha)[1])
        return self.free_energy(x, state.alpha)[0], self.eps_g(x)

    def descend(self, alpha, starts):
        """βf/K at the end of L-BFGS-B from each of some random students."""
        K, M = self.K, self.pair.M
        teacher = np.hstack([np.linalg.cholesky(self.pair.T), np.zeros((M, K))])

        def objective(flat):
            norms = np.linalg.norm(flat.reshape(K, -1), axis=1, keepdims=True)
            W = flat.reshape(K, -1) / norms
            f, gradient = self.free_energy(self.pack(W @ W.T, W @ teacher.T), alpha)
            by_Q, by_R = self.unpack(gradient)
            by_W = by_Q @ W + by_R @ teacher
            return f, ((by_W - W * (by_W * W).sum(axis=1, keepdims=True)) / norms).ravel()

        students = np.random.default_rng(0).standard_normal((starts, K, K + M)) + 2 * np.eye(K, K + M, M)
        settings = {"method": "L-BFGS-B", "jac": True, "options": {"ftol": 1e-14, "gtol": 1e-8}}
        return np.array([optimize.minimize(objective, W.ravel(), **settings).fun for W in students])
