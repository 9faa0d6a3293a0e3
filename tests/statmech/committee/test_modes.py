"""Stability among all Q and R."""

import math

import numpy as np
import pytest

import statmech as sm


def dense_count(machine, alpha, branch):
    """The negative eigenvalues of a finite-difference Hessian of βf in every entry of R and Q."""
    K, k, state = machine.K, machine.g.kernel, machine.learning_curve(alpha, branch)
    upper = np.triu_indices(K, 1)
    x = np.append(state.S + (state.R - state.S) * np.eye(K), np.full(upper[0].size, state.C))

    def free_energy(x):
        R, Q = x[..., : K * K].reshape(*x.shape[:-1], K, K), np.zeros((*x.shape[:-1], K, K))
        Q[..., *upper] = x[..., K * K :]
        Q = Q + Q.mT + np.eye(K)
        eps = (k(Q).sum(axis=(-2, -1)) + k(np.eye(K)).sum() - 2 * k(R).sum(axis=(-2, -1))) / (2 * K)
        energy = np.log1p(2 * machine.beta * eps) / (2 * machine.beta) if machine.beta else eps
        return alpha * K * energy - np.linalg.slogdet(Q - R @ R.mT)[1] / 2

    step = 2e-5 * np.eye(x.size)
    hessian = sum(i * j * free_energy(x + i * step[:, None] + j * step) for i in (1, -1) for j in (1, -1))
    return np.count_nonzero(np.linalg.eigvalsh(hessian / 4e-5**2) < -1e-3)


@pytest.mark.parametrize("K", [1, 2, 3, 4, 6])
@pytest.mark.parametrize(
    ("g", "temperature"),
    [
        (sm.GELU(), {}),
        (sm.Erf(3), {}),
        (sm.ErfGELU(2, 0.5), {}),
        (sm.LeakyReLU(-1), {}),
        (sm.ReLU(), {"beta": 2, "approximation": "annealed"}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::statmech.ApproximationWarning")
def test_against_a_dense_hessian(g, temperature, K):
    machine = sm.SoftCommittee(g, K, **temperature)
    scale = sm.SoftCommittee(g, max(K, 2), **temperature).transition().alpha_d
    for alpha in scale * np.array([0.5, 1.1, 1.5, 3]):
        for branch in ("unspecialized", "specialized", "antispecialized"):
            count = machine.unstable_modes(alpha, branch)
            if np.isnan(count):
                assert branch != "unspecialized"
                assert K == 1 or alpha < scale
            else:
                assert count == dense_count(machine, alpha, branch), (alpha, branch)


@pytest.mark.parametrize(("K", "expected"), [(3, 1), (5, 6), (10, 0)])
def test_the_antispecialized_state_of_gelu(K, expected):
    machine = sm.SoftCommittee(sm.GELU(), K)
    assert (
        machine.unstable_modes(8, "antispecialized") == expected == dense_count(machine, 8, "antispecialized")
    )


def test_a_million_units():
    K = 10**6
    machine = sm.SoftCommittee(sm.GELU(), K)
    assert machine.unstable_modes([0, 3, 8, 1e6]).tolist() == [0, 0, 0, 0]
    # Past α_d the plateau gives way in every direction of R that keeps its row and column sums.
    assert machine.unstable_modes(8, "unspecialized") == (K - 1) ** 2


def test_types_and_refusals():
    machine = sm.SoftCommittee(sm.GELU(), 5)
    assert machine.unstable_modes([[8, 9]], "specialized").dtype.kind == "i"
    assert machine.unstable_modes([1, 8], "specialized") == pytest.approx([math.nan, 0], nan_ok=True)
    with pytest.raises(ValueError, match="finite K"):
        sm.SoftCommittee(sm.GELU(), math.inf).unstable_modes(8, "specialized")
    with pytest.raises(ValueError, match="branch must be one of"):
        machine.unstable_modes(8, "anti")
