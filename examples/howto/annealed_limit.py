"""How far the annealed approximation is from the replica result and from real networks, as β grows."""

import math
import warnings

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save
from nn import experiments as ex

options = arguments(__doc__)
warnings.simplefilter("ignore", sm.ApproximationWarning)
K, betas = 8, [1, 10] if options.quick else [0.5, 1, 3, 10, 30, 100]
size = {"N": 16, "samples": 100} if options.quick else {"N": 100, "samples": 300}
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")

for g in sm.GELU(), sm.ReLU(), sm.Erf(), sm.Tanh():
    for noise, style in (0, "-"), (0.3, "--"):
        depths, errors = [], []
        for beta in np.geomspace(0.1, 10, 4 if options.quick else 25):
            annealed, replica = (
                sm.SoftCommittee(g, math.inf, beta=beta, approximation=name, label_noise=noise)
                for name in ("annealed", "replica")
            )
            depths.append(beta * (annealed.generalization_error(0) + noise**2 / 2))
            errors.append(100 * (annealed.transition().alpha_c / replica.transition().alpha_c - 1))
        colour = left.lines[-1].get_color() if noise else None
        left.plot(depths, errors, style, color=colour, label=f"{g.label}, $s = {noise}$")
        print(f"{g}, noise {noise}: α_c is {np.interp(0.1, depths, errors):.1f}% too large at the limit")

rows = []
for beta in betas:
    annealed, wide = (
        sm.SoftCommittee(sm.GELU(), k, beta=beta, approximation="annealed") for k in (K, math.inf)
    )
    replica = sm.SoftCommittee(sm.GELU(), math.inf, beta=beta, approximation="replica")
    alpha = 2 * replica.transition().alpha_c
    repeats = 1 if options.quick else 3 if beta < 2 else 12  # a cold run has few examples, and is cheap
    run = ex.simulate(annealed, alpha, measure_q=False, repeats=repeats, **size)
    eps = annealed.learning_curve(alpha).eps_g
    to_replica = 100 * (wide.learning_curve(alpha).eps_g / replica.learning_curve(alpha).eps_g - 1)
    rows.append(
        [beta * eps, to_replica, 100 * (eps / run.eps_g - 1), 100 * eps * run.eps_g_err / run.eps_g**2]
    )
    print(
        "β = {:<4} βε_g = {:.3f}: {:+.1f}% from replica, {:+.1f}% ± {:.1f}% from the networks".format(
            beta, *rows[-1]
        )
    )

depth, to_replica, to_networks, error = np.transpose(rows)
right.plot(depth, to_replica, "s-", color="black", markersize=4, label=r"against replica, $K = \infty$")
right.errorbar(
    depth, to_networks, error, fmt="o", capsize=2, label=f"against networks, $K = {K}$, $N = {size['N']}$"
)
for ax, title in (
    (left, r"$\alpha_c$ against replica, $K = \infty$"),
    (right, r"$\varepsilon_g$ of GELU at $2\alpha_c$"),
):
    ax.axvline(0.1, color="gray", linewidth=0.8, label="warning" if ax is right else None)
    ax.set(xscale="log", xlabel=r"$\beta\,(\varepsilon_g + s^2/2)$", title=title)
    ax.legend(fontsize="small")
left.set_ylabel("error of the annealed result, %")
save(figure, options, "annealed_limit")
