"""Speed and memory of learning curves, phase diagrams and the command."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
from _timing import best_times, peak_bytes, report
from scipy import optimize

import statmech as sm

K = 5


def gelu_kernel(c: float) -> float:
    """k(c) at γ = 1, where r = ½."""
    return c / 4 + (c * math.asin(c / 2) + 0.5 / math.sqrt(1 - c * c / 4)) / (2 * math.pi)


def free_energy(x: list[float], alpha: float) -> float:
    (R, S, C), k = x, gelu_kernel
    a, b = 1 + (K - 1) * C - (R + (K - 1) * S) ** 2, 1 - C - (R - S) ** 2
    if a <= 0 or b <= 0:
        return 1e10
    eps = k(1) - k(R) + (K - 1) / 2 * (k(C) + k(0) - 2 * k(S))
    return alpha * K * eps - (math.log(a) + (K - 1) * math.log(b)) / 2


def nelder_mead(alpha: float) -> float:
    """The baseline: βf/K as the lower of two minimizations."""
    options = {"xatol": 1e-8, "maxiter": 5000, "maxfev": 5000}
    starts = [0.1, 0.1, 0.01], [0.8, 0.02, 0.01]
    return (
        min(optimize.minimize(free_energy, x, (alpha,), "Nelder-Mead", options=options).fun for x in starts)
        / K
    )


def curve(width: float, alpha: np.ndarray) -> sm.LearningCurve:
    return sm.SoftCommittee(sm.GELU(), width).learning_curve(alpha)


def mish(x: np.ndarray) -> np.ndarray:
    return x * np.tanh(np.logaddexp(0, x))


def elu(x: np.ndarray, a: float = 1.0) -> np.ndarray:
    return np.where(x > 0, x, a * np.expm1(np.minimum(x, 0)))


def own_family(a: float) -> sm.Activation:
    return sm.Activation.from_function(partial(elu, a=a))


def searches(alpha: np.ndarray, sample: np.ndarray) -> None:
    """What needs a search of the ansatz. Each call starts from a new function and a new machine."""
    curves = {
        "Mish": lambda: sm.SoftCommittee(sm.Activation.from_function(partial(mish)), K).learning_curve(alpha),
        "ELU": lambda: sm.SoftCommittee(own_family(1.0), K).learning_curve(alpha),
        "GELU, R < S": lambda: sm.SoftCommittee(sm.GELU(), K).learning_curve(alpha, "antispecialized"),
    }
    cells = np.linspace(0.2, 2, 10)
    baseline, diagram, *times = best_times(
        lambda: [nelder_mead(x) for x in sample],
        lambda: sm.phase_diagram(own_family, K=K, a=cells, progress=False),
        *curves.values(),
        repeats=9,
    )
    baseline, cell = baseline / sample.size, diagram / cells.size
    for name, time in zip(curves, times, strict=True):
        speed_up = baseline * alpha.size / time
        report(f"{name}: speed-up over Nelder-Mead", speed_up, f"{time * 1e3:.1f} ms", at_least=200)
    name = "a cell of a user's own family, in Nelder-Mead alphas"
    report(name, cell / baseline, f"{cell * 1e3:.1f} ms", at_most=4)


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main() -> None:
    alpha = np.linspace(0.02, 20, 1000)
    sample = alpha[25::50]
    np.testing.assert_allclose([nelder_mead(x) for x in sample], curve(K, sample).free_energy, rtol=1e-7)

    baseline, narrow, wide, with_jump = best_times(
        lambda: [nelder_mead(x) for x in sample],
        lambda: curve(K, alpha),
        lambda: curve(1e5, alpha),
        lambda: curve(K, alpha).machine.transition(),
        repeats=25,
    )
    baseline /= sample.size
    detail = f"{narrow * 1e3:.1f} ms; Nelder-Mead {baseline * 1e3:.1f} ms an alpha"
    report(
        "1,000-point curve, speed-up over Nelder-Mead", baseline * alpha.size / narrow, detail, at_least=3000
    )
    detail = f"{with_jump * 1e3:.1f} ms"
    report("the same with its transition", baseline * alpha.size / with_jump, detail, at_least=1000)
    report("curve at K = 1e5, time over K = 5", wide / narrow, f"{wide * 1e3:.1f} ms", at_most=2)
    searches(alpha, sample)

    million = np.linspace(0, 20, 10**6)
    tenth, whole = best_times(lambda: curve(K, million[::10]), lambda: curve(K, million), repeats=3)
    report("a million alpha, time per alpha over 100,000", whole / tenth / 10, f"{whole:.2f} s", at_most=1.3)
    peak = peak_bytes(lambda: curve(K, million))
    report("a million alpha, peak memory in GB", peak / 1e9, "traced", at_most=1)

    grid = {"gamma": np.geomspace(0.05, 1000, 100), "delta": np.linspace(0, 1, 100)}
    (diagram,) = best_times(lambda: sm.phase_diagram(sm.ErfGELU, K=K, progress=False, **grid), repeats=3)
    detail = f"100 x 100 cells in {diagram:.2f} s"
    report("phase diagram, cells per Nelder-Mead alpha", baseline / (diagram / 1e4), detail, at_least=30)

    jobs = lambda: python("-m", "statmech", "transition"), lambda: python("-c", "import numpy, scipy.special")
    command, imports = best_times(*jobs)
    report("statmech transition, time over the imports", command / imports, f"{command:.2f} s", at_most=3)


if __name__ == "__main__":
    main()
