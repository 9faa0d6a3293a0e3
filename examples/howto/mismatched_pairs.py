"""How the transition moves and changes its order when student and teacher differ in width or activation."""

import itertools

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
activations = {"GELU": sm.GELU(), "ReLU": sm.ReLU(), "erf": sm.Erf()}
M, alpha_max = (2, 60) if options.quick else (4, 300)


def summary(pair):
    """The first transition, and how many follow."""
    if not (found := pair.transitions(alpha_max)):
        return "none"
    order = "continuous" if found[0].continuous else f"jumps by {found[0].jump:.3f}"
    return f"α_c = {found[0].alpha_c:.3f}, {order}, then {len(found) - 1} more"


pair = sm.TeacherStudent(sm.Erf(), K=3, M=5)
curve = pair.learning_curve(np.linspace(45, 70, 200))
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
curve.plot(ax=left)
curve.plot("overlaps", ax=middle)
pair.minima(56.5)[0].plot(ax=right)
save(figure, options, "pair_curve")

print(f"Transitions up to α = {alpha_max}, for a teacher with M = {M}")
figure, panels = plt.subplots(2, 3, figsize=(10, 5.6), layout="constrained", sharex=True, sharey="row")
for (name, g), (top, bottom) in zip(activations.items(), panels.T, strict=True):
    widths, first = np.arange(M // 2, 2 * M + 1), []
    for K in widths:
        pair = sm.TeacherStudent(g, K, M=M)
        print(f"{name}, K = {K}: {summary(pair)}", flush=True)
        found = pair.transitions(alpha_max)
        first.append((found[0].alpha_c, found[0].jump) if found else (np.nan, np.nan))
        for n, transition in enumerate(found):
            color = "C1" if n else "C0"
            style = {
                "color": color,
                "mfc": "white" if transition.continuous else color,
                "zorder": 3 + (not n),
            }
            top.plot(K / M, transition.alpha_c, "o", markersize=4 if n else 6, **style)
            if not n:
                bottom.plot(K / M, transition.jump, "o", **style)
    for ax, values in zip((top, bottom), np.transpose(first), strict=True):
        ax.plot(widths / M, values, "C0")
    top.set(title=f"{name}, $M={M}$", yscale="log")
    bottom.set(xlabel="$K/M$", xticks=[0.5, 1, 1.5, 2])
panels[0, 0].set_ylabel(r"transitions $\alpha_c$")
panels[1, 0].set_ylabel("jump of the overlaps at the first")
legend = panels[1, 0]
legend.plot([], [], "o-", color="C0", label="the first transition")
legend.plot([], [], "o", color="C1", markersize=4, label="later ones")
legend.plot([], [], "o", color="0.4", label="first order")
legend.plot([], [], "o", color="0.4", mfc="white", label="continuous")
legend.legend()
save(figure, options, "pair_widths")

figure, panels = plt.subplots(3, 3, figsize=(10, 7.5), layout="constrained", sharex=True)
for (student, teacher), ax in zip(itertools.product(activations, repeat=2), panels.flat, strict=True):
    pair = sm.TeacherStudent(activations[student], M, teacher=activations[teacher])
    print(f"{student} learns {teacher}, floor {pair.floor:.4f}: {summary(pair)}", flush=True)
    pair.learning_curve(np.geomspace(1, alpha_max, 200)).plot(ax=ax, label="equilibrium")
    ax.set(title=f"{student} learns {teacher}", xscale="log")
    ax.set(xlabel=ax.get_xlabel() * (ax in panels[-1]), ylabel=ax.get_ylabel() * (ax in panels[:, 0]))
figure.suptitle(f"$K=M={M}$")
save(figure, options, "pair_activations")
