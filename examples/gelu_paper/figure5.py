"""Figure 5 of the GELU paper: a share of erf makes the transition jump."""

import math

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
Delta = np.linspace(0, 0.97, 300)
for delta, color in (0, "C0"), (0.75, "C1"), (1, "C2"):
    g, line = sm.ErfGELU(1, delta), {"color": color, "label": rf"$\delta = {delta}$"}
    curve = sm.SoftCommittee(g, 3).learning_curve(np.linspace(0, 60, 601))
    curve.plot(["R", "S"], ax=left, **line)

    wide = sm.SoftCommittee(g, math.inf)
    right.plot(Delta, wide.alpha_at(Delta), **line)
    print(curve.machine.transition(), wide.transition(), sep="\n")
left.set(title="$K = 3$")
right.set(xlabel=r"$\Delta = R - S$", ylabel=r"$\alpha(\Delta)$", ylim=(0, 150), title=r"$K \to \infty$")
right.legend()
save(figure, options, "gelu_figure5")
