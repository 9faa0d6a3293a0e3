"""How a real GELU committee's deviation from the theory changes with N and β, beside the annealed theory."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save
from nn import experiments as ex

options = arguments(__doc__)
alpha, N0, beta0 = [3, 12], 10 if options.quick else 50, 0.25
sizes, betas = ([10, 20], [0.25, 1]) if options.quick else ([25, 50, 100, 200], [0.05, 0.1, 0.25, 0.5, 1])
machine = sm.SoftCommittee(sm.GELU(), K=5)
theory = machine.learning_curve(alpha).eps_g


@cache
def deviations(N: int, beta: float) -> np.ndarray:
    """The measured deviation of ε_g, its error and the annealed deviation, in percent, at each α."""
    repeats = 1 if options.quick else 4 if N**2 / beta > 20_000 else 12
    run = ex.simulate(machine, alpha, N=N, beta=beta, repeats=repeats)
    annealed = sm.SoftCommittee(machine.g, machine.K, beta=beta, approximation="annealed")
    rows = 100 * np.array([run.eps_g - theory, run.eps_g_err, annealed.learning_curve(alpha).eps_g - theory])
    rows /= theory
    for a, (value, error, predicted), Delta in zip(alpha, rows.T, run.R - run.S, strict=True):
        print(
            f"N = {N:<3} β = {beta:<4} α = {a:<2}: {value:+5.1f}% ± {error:.1f}%, "
            f"annealed {predicted:+5.1f}%, R − S = {Delta:.3f}"
        )
    return rows


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, x, results in (
    (left, 1 / np.array(sizes), [deviations(N, beta0) for N in sizes]),
    (right, betas, [deviations(N0, beta) for beta in betas]),
):
    for a, (value, error, predicted), color in zip(alpha, np.transpose(results), ("C0", "C1"), strict=True):
        ax.errorbar(x, value, error, fmt="o", capsize=2, color=color, label=f"α = {a}, measured")
        ax.plot(x, predicted, "--", color=color, label=f"α = {a}, annealed at N = ∞")
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_xlim(left=0)
left.set(
    title=f"GELU, K = 5, β = {beta0}", xlabel="1/N", ylabel=r"deviation of $\varepsilon_g$ from theory, %"
)
right.set(title=f"N = {N0}", xlabel="β")
right.legend()
save(figure, options, "simulation_limits")
