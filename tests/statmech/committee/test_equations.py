"""The equations of docs/equations.md, as printed there, against derivatives of the oracle's free energy."""

import math

import numpy as np
import pytest

import statmech as sm
from tests.statmech.oracle import Exact, mp, printed_kernel

G = sm.ErfGELU(gamma=1.3, delta=0.4)
k = printed_kernel(G)
K, ALPHA = 5, 7
R, S, C = mp.mpf("0.6"), mp.mpf("0.05"), mp.mpf("0.08")  # no stationary state: these are identities
Delta, u = R - S, R + (K - 1) * S
a, b = 1 + (K - 1) * C - u * u, 1 - C - Delta**2


def n(c, order=0):
    return mp.diff(lambda c: k(c) - k(mp.mpf(0)) - mp.diff(k, 0) * c, c, order)


def close(x):
    return pytest.approx(np.array(x, float), rel=1e-12)


m = (n(R, 1) - n(S, 1)) / Delta
m_R, m_S = (n(R, 2) - m) / Delta, (m - n(S, 2)) / Delta


def test_gradient_and_hessian_within_the_ansatz():
    exact = Exact(sm.SoftCommittee(G, K))

    def beta_f(*order):
        def f(u, Delta, C):
            return K * exact.free_energy(ALPHA, Delta + (u - Delta) / K, (u - Delta) / K, C)

        return mp.diff(f, (u, Delta, C), [order.count(name) for name in "uDC"])

    p = mp.diff(k, S) + Delta * m / K
    by_C = (K - 1) / 2 * (ALPHA * K * mp.diff(k, C) - 1 / a + 1 / b)
    gradient = [u / a - ALPHA * K * p, (K - 1) * Delta * (1 / b - ALPHA * m), by_C]  # (8)
    assert np.array(gradient, float) == close([beta_f(name) for name in "uDC"])

    m_u, m_Delta = (m_R + m_S) / K, ((K - 1) * m_R - m_S) / K
    A_a, A_b, A_k = (K - 1) / a**2, 1 / b**2, ALPHA * K * n(C, 2)
    H_CC = A_a + A_b + A_k
    hessian = [  # (21)
        1 / a - ALPHA * (n(S, 2) + Delta * m_u) + 2 * u * u * (A_b + A_k) / (a * a * H_CC),
        Delta * (2 * u * A_a * A_b / H_CC - ALPHA * (K - 1) * m_u),
        (K - 1) * (1 / b - ALPHA * m + 2 * Delta**2 * A_b * (A_a + A_k) / H_CC - ALPHA * Delta * m_Delta),
    ]
    reduced = [
        beta_f(i, j) - beta_f(i, "C") * beta_f(j, "C") / beta_f("C", "C") for i, j in ("uu", "uD", "DD")
    ]
    assert np.array(hessian, float) == close(reduced)


def test_replica_conditions():
    beta, z, h = 3, mp.mpf("0.2"), 1 - R * R
    exact = Exact(sm.SoftCommittee(G, math.inf, beta=beta, approximation="replica"))
    q = R * R + z * h
    chi, w = 1 + beta * (n(1) - n(q)), n(1) - 2 * n(R) + n(q)
    by_q = mp.diff(lambda q: exact.free_energy(ALPHA, R, q=q), q)
    by_Delta = mp.diff(lambda R: exact.free_energy(ALPHA, R, q=q), R)
    printed = z * chi**2 - ALPHA * beta * (1 - q) * (1 - z) * w * n(q, 1)  # (27)
    assert float(printed) == close(-2 * chi**2 * (1 - q) * (1 - z) * by_q)
    assert float(R * chi - ALPHA * (1 - q) * n(R, 1)) == close(by_Delta * chi * (1 - q))  # (28)


def second_variation(X, Y):
    """Of b βf, from the free energy of general matrices."""

    def beta_f(step):
        R_ij = Delta * mp.eye(K) + S * mp.ones(K) + step * mp.matrix(X)
        Q_ij = (1 - C) * mp.eye(K) + C * mp.ones(K) + step * mp.matrix(Y - np.diag(np.diag(Y)))
        energy = sum(k(x) / 2 for x in Q_ij) - sum(k(x) for x in R_ij)
        return ALPHA * energy - mp.log(mp.det(Q_ij - R_ij * R_ij.T)) / 2

    return b * mp.diff(beta_f, 0, 2)


def test_stability_blocks():
    lam, omega, kappa = 1 - ALPHA * b * n(S, 2), ALPHA * b * Delta * (m_R + m_S), ALPHA * b * n(C, 2)
    x1, x2, x3, y = 0.3, -0.7, 0.5, 0.9
    unit = np.eye(K)

    E = np.outer(unit[0] - unit[1], unit[1] - unit[2])
    E = (E - E.T) / np.linalg.norm(E - E.T)
    assert float(lam) == close(second_variation(E, 0 * E))

    E = np.outer(unit[0] - unit[1], unit[2] - unit[3])
    E = (E + E.T) / np.linalg.norm(E + E.T)
    symmetric = lam * x1**2 + kappa / 2 * y**2 + (y - 2 * Delta * x1) ** 2 / (2 * b)  # (35)
    assert float(symmetric) == close(second_variation(x1 * E, y * E))

    o, r, eta = np.full(K, K**-0.5), np.array([3, -1, -2, 1, -1]) / 4, math.sqrt(1 - 2 / K)
    E = (unit - 1 / K) @ np.diag(r) @ (unit - 1 / K) / eta
    X = x1 * E + x2 * np.outer(r, o) + x3 * np.outer(o, r)
    Y = y * (eta * (np.outer(r, o) + np.outer(o, r)) - 2 * E / K**0.5)
    soft = lam * (x1**2 + x2**2) + (lam - 1) * x3**2 + kappa * y**2
    soft -= omega * (eta * x1 + (x2 + x3) / K**0.5) ** 2
    stiff = (2 * Delta * x1 + 2 * y / K**0.5) ** 2 / (2 * b) + (eta * y - u * x2 - Delta * x3) ** 2 / a
    assert float(soft + stiff + x3**2 * b / a) == close(second_variation(X, Y))  # (36)
