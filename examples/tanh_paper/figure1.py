"""Figure 1 of the tanh paper: 3,000 inputs through 10,000 layers, under Xavier and D + Z; and their rank."""

import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
count, depth = (100, 1000) if options.quick else (3000, 10_000)

figure, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
for (top, bottom), scheme, title in zip(axes.T, ["xavier", "fixed_point"], ["Xavier", "D + Z"], strict=True):
    for width in tqdm([16, 32, 64, 128], desc=title, leave=False):
        inputs = np.random.default_rng(0).standard_normal((count, width))
        run = fp.propagate(inputs, [width] * depth, scheme, rng=1)
        run.plot("range", ax=top, label=f"width {width}", linewidth=1)
        run.plot("rank", ax=bottom, linewidth=1)
        tqdm.write(
            f"{title}, width {width}: range {run.range[-1]:.2g} at the last layer, "
            f"rank {run.rank[0]:.1f} -> {run.rank[-1]:.1f}, "
            f"cosine {run.cosine[-1]:.3f} (RMS {run.rms_cosine[-1]:.2f})"
        )
    top.set(title=title, xlabel="")
    bottom.set(yscale="log", ylim=(0.8, 150))
axes[0, 0].set_yscale("log")
axes[0, 1].set_ylim(bottom=0)
axes[0, 1].legend()
save(figure, options, "tanh_figure1")
