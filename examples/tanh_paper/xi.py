"""The fixed points of tanh(ax) against a, and the orbits that converge to them (Lemmas 1 and 2)."""

import matplotlib.pyplot as plt
import numpy as np

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")

a = np.linspace(0.1, 3, 2000)
left.plot(a, np.column_stack([fp.xi(a), -fp.xi(a)]), color="C0", linewidth=1)
fp.fixed_points(np.arange(1, 31) / 10).plot(ax=left, color="C0")
left.set_title(r"0 and $\pm\xi_a$; unstable points are hollow")

for gain, color in [(0.8, "C1"), (1.0, "C2"), (1.2, "C3"), (2.0, "C4")]:
    from_below, _ = right.plot(fp.iterate(gain, [0.1, 1.0], 40), color=color)
    from_below.set_label(f"$a$ = {gain}")
    right.axhline(fp.xi(gain), color=color, linestyle=":")
right.set(xlabel="step $n$", ylabel="$x_n$", title=r"Orbits from 0.1 and 1; $\xi_a$ is dotted")
right.legend(loc="center right", bbox_to_anchor=(1, 0.45))
save(figure, options, "tanh_xi")
