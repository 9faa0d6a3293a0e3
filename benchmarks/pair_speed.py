"""Speed of a pair's equilibrium, its growth with the widths, and the error at any overlaps."""

import math
from functools import partial

import numpy as np
from _timing import best_times, report
from scipy import optimize

import statmech as sm

K, M = 4, 5


def gelu_kernel(c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """k(c) and its derivative at γ = 1."""
    angle, w = np.arcsin(c / 2), np.sqrt(1 - c * c / 4)
    k = c / 4 + (c * angle + 0.5 / w) / (2 * math.pi)
    return k, 1 / 4 + (angle + c / (2 * w) + c / (8 * w**3)) / (2 * math.pi)


TEACHER = gelu_kernel(np.eye(M))[0].mean() * M / 2


def free_energy(x: np.ndarray, alpha: float) -> tuple[float, np.ndarray]:
    """βf/K and its gradient. Each row of x is a student's vector, and the teacher's lie on the first axes."""
    X = x.reshape(K, M + K)
    norms = np.linalg.norm(X, axis=1, keepdims=True)
    W = X / norms
    (k_Q, dk_Q), (k_R, dk_R) = gelu_kernel(W @ W.T), gelu_kernel(W[:, :M])
    eps_g = k_Q.sum() / (2 * K) - k_R.sum() / math.sqrt(K * M) + TEACHER
    gradient = alpha / K * dk_Q @ W
    gradient[:, :M] -= alpha / math.sqrt(K * M) * dk_R
    gradient[:, M:] -= np.linalg.inv(W[:, M:]).T / K
    gradient -= W * (gradient * W).sum(axis=1, keepdims=True)
    return alpha * eps_g - np.linalg.slogdet(W[:, M:])[1] / K, (gradient / norms).ravel()


def lbfgs(alpha: float) -> float:
    """The baseline: the lowest βf/K of ten random starts, at SciPy's default tolerances."""
    starts = np.random.default_rng(0).standard_normal((10, K * (M + K)))
    return min(optimize.minimize(free_energy, x, (alpha,), "L-BFGS-B", jac=True).fun for x in starts)


def curve(K: int, M: int, alpha: np.ndarray) -> sm.PairCurve:
    return sm.TeacherStudent(sm.GELU(), K, M=M).learning_curve(alpha, progress=False)


def main() -> None:
    alpha = np.linspace(0.05, 50, 1000)
    sample = alpha[50::100]
    np.testing.assert_allclose([lbfgs(x) for x in sample], curve(K, M, sample).free_energy, rtol=1e-6)

    baseline, ours = best_times(lambda: [lbfgs(x) for x in sample], partial(curve, K, M, alpha))
    baseline /= sample.size
    detail = f"{ours:.2f} s; L-BFGS-B {baseline * 1e3:.0f} ms an alpha"
    report("1,000-point curve, speed-up over L-BFGS-B", baseline * alpha.size / ours, detail, at_least=30)

    for widths in (2, 2), (5, 5), (10, 10), (20, 20), (10, 20), (20, 10):
        (time,) = best_times(partial(curve, *widths, alpha), repeats=1)
        print(f"  at (K, M) = {widths}: {time / ours:.1f} times as long ({time:.2f} s)", flush=True)

    w, b = np.random.default_rng(0).standard_normal((2, 20, 100)) / 10
    for name, student in ("random", w), ("trained", b + 0.1 * w):
        error = partial(sm.error_from_overlaps, Q=student @ student.T, R=student @ b.T, T=b @ b.T)
        tanh, erf = best_times(*(partial(error, student=g) for g in (sm.Tanh(), sm.Erf())), repeats=20)
        detail = f"{tanh * 1e3:.1f} ms"
        report(f"error of a {name} student at K = M = 20, tanh over erf", tanh / erf, detail, at_most=30)


if __name__ == "__main__":
    main()
