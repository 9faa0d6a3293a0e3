"""Figure 3 of the GELU paper: K = 5 at three slopes, and the error of the two kinds of specialization."""

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
alpha = np.linspace(0, 20, 801)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for gamma, color in (0.5, "C0"), (1, "C1"), (10, "C2"):
    curve = sm.SoftCommittee(sm.GELU(gamma), 5).learning_curve(alpha)
    curve.plot(["R", "S"], ax=left, color=color, label=rf"$\gamma = {gamma}$")
    print(curve.machine.transition())

machine = sm.SoftCommittee(sm.GELU(10), 5)
machine.learning_curve(alpha[alpha >= 2]).plot(ax=right, label=r"$\gamma = 10$, equilibrium")
machine.learning_curve(alpha[alpha >= 2], "antispecialized").plot(ax=right, label="anti-specialized, $R < S$")
save(figure, options, "gelu_figure3")

for branch in ("specialized", "antispecialized"):
    eps, modes = machine.learning_curve(10, branch).eps_g, machine.unstable_modes(10, branch)
    print(f"gamma = 10, alpha = 10, {branch}: eps_g = {eps:.4f}, {modes} unstable directions")
