"""Figure 1 of the GELU paper: GELU beside swish, and ErfGELU between GELU and erf."""

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
x = np.linspace(-4, 3, 400)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
families = (
    {"-": sm.GELU(1), "--": sm.GELU(10), ":": sm.Swish(1)},
    {"-": sm.GELU(1), ":": sm.ErfGELU(1, 0.75), "--": sm.Erf(1)},
)
for ax, family in zip(panels, families, strict=True):
    for style, g in family.items():
        ax.plot(x, g(x), style, label=g.label)
    ax.set(xlabel="$x$", ylabel="$g(x)$")
    ax.legend()
save(figure, options, "gelu_figure1")

for gamma in (1, 1.702):
    print(f"GELU(1) and Swish({gamma}) differ by up to {np.abs(sm.GELU()(x) - sm.Swish(gamma)(x)).max():.3f}")
