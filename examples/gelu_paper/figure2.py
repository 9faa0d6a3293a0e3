"""Figure 2 of the GELU paper: the overlaps of GELU networks with 5, 10 and 50 hidden units."""

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for K, color in (5, "C0"), (10, "C1"), (50, "C2"):
    machine = sm.SoftCommittee(sm.GELU(), K)
    curve = machine.learning_curve(np.linspace(0, 15, 601))
    curve.plot(["R", "S"], ax=left, color=color, label=f"$K = {K}$")
    curve.plot("C", ax=right, color=color, label=f"$K = {K}$")

    t, plateau, late = machine.transition(), machine.learning_curve(5), machine.learning_curve(8)
    print(
        f"K = {K:2}: alpha_c = {t.alpha_c:.4f}, jump = {t.jump:.4f};"
        f" at alpha = 5, K R = {K * plateau.R:.3f} and K^2 C = {K * K * plateau.C:.3f};"
        f" at alpha = 8, R - S = {late.R - late.S:.3f} and 1 - K S = {1 - K * late.S:.3f}"
    )
save(figure, options, "gelu_figure2")
