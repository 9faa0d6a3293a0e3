"""Common activations at unit output variance, ranked by the data that they need to specialize."""

import math

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
function = sm.Activation.from_function
activations = {
    "ReLU": sm.ReLU(),
    "leaky ReLU (0.2)": sm.LeakyReLU(0.2),
    "GELU": sm.GELU(),
    "SiLU": sm.Swish(),
    "softplus": sm.Softplus(),
    "tanh": sm.Tanh(),
    "erf": sm.Erf(),
    "Mish": sm.Mish(),
}
if not options.quick:
    activations |= {
        "ELU": sm.ELU(),
        "squared ReLU": function(lambda x: np.maximum(x, 0) ** 2, kinks=[0]),
        "hard tanh": function(lambda x: np.clip(x, -1, 1), kinks=[-1, 1]),
        "softsign": function(lambda x: x / (1 + np.abs(x)), kinks=[0]),
        "logistic": sm.Sigmoid(),
        "sine": function(np.sin),
    }

rows = {
    name: [sm.SoftCommittee(g.normalized(), K).transition() for K in (5, math.inf)]
    for name, g in activations.items()
}
ranked = sorted(rows, key=lambda name: rows[name][0].alpha_c)
print("| activation | α_c, K = 5 | order | α_c, K = ∞ | order |\n|---|--:|---|--:|---|")
for name in ranked:
    cells = [
        f"{t.alpha_c:.3f} | {'continuous' if t.continuous else f'first, jump {t.jump:.3f}'}"
        for t in rows[name]
    ]
    print(f"| {name} | {' | '.join(cells)} |")

figure, ax = plt.subplots(figsize=(6.5, 4.5), layout="constrained")
for column, (K, marker, colour, shift) in enumerate([("5", "o", "C0", -0.15), (r"\infty", "s", "C1", 0.15)]):
    found = [rows[name][column] for name in ranked]
    faces = ["white" if t.continuous else colour for t in found]
    places = np.arange(len(ranked)) + shift
    ax.scatter([t.alpha_c for t in found], places, marker=marker, facecolors=faces, edgecolors=colour)
    ax.plot([], [], marker, color=colour, label=f"$K = {K}$")
ax.plot([], [], "o", color="gray", markerfacecolor="white", label="continuous")
ax.set_yticks(range(len(ranked)), ranked)
ax.set(xscale="log", xlabel=r"transition $\alpha_c$, at unit output variance", ylim=(len(ranked) - 0.5, -0.5))
ax.grid(axis="y", alpha=0.3)
ax.legend()
save(figure, options, "rank_activations")
