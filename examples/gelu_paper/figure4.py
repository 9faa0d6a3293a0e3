"""Figure 4 of the GELU paper: the wide limit, where the transition is continuous for every slope."""

import math

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
Delta = np.linspace(0, 0.95, 200)
for gamma, style in (0.5, ":"), (1, "-"), (10, "--"):
    machine = sm.SoftCommittee(sm.GELU(gamma), math.inf)
    left.plot(Delta, machine.alpha_at(Delta), style, label=rf"$\gamma = {gamma}$")
left.set(xlabel=r"$\Delta = R - S$", ylabel=r"$\alpha(\gamma, \Delta)$", ylim=(0, 30))
left.legend()

gamma = np.linspace(0.4, 10, 961)
alpha_c = sm.gelu_alpha_c(gamma)
right.plot(gamma, alpha_c, label="GELU")
right.axhline(2 * math.pi, color="gray", linestyle="--", label=r"ReLU: $2\pi$")
right.plot(math.sqrt(2), sm.gelu_alpha_c(math.sqrt(2)), "o", label=r"$\gamma = \sqrt{2}$")
right.set(xlabel=r"$\gamma$", ylabel=r"$\alpha_c$")
right.legend()
save(figure, options, "gelu_figure4")
print(f"the least alpha_c on the grid is {alpha_c.min():.4f}, at gamma = {gamma[alpha_c.argmin()]:.2f}")
