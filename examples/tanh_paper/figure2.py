"""Figure 2 of the tanh paper: 3,000 inputs through 10,000 layers of D + Z, at five noises; and their rank."""

import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
count, depth = (100, 1000) if options.quick else (3000, 10_000)
networks = {"width 32": [32] * depth, "widths 64, 32, 64, ...": [64, 32] * (depth // 2)}
noises = [1e-5, 0.04, 0.085, 0.15, 0.5]  # the caption's four, and the tiny one of the paper's section 3.3
inputs = np.random.default_rng(0).standard_normal((count, 32))

figure, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, sharey="row", layout="constrained")
for (top, bottom), (title, widths) in zip(axes.T, networks.items(), strict=True):
    for noise in tqdm(noises, desc=title, leave=False):
        run = fp.propagate(inputs, widths, noise=noise, rng=1)
        run.plot("range", ax=top, linewidth=1)
        run.plot("rank", ax=bottom, label=f"noise {noise:g}", linewidth=1)
        late = run.layer > depth / 2
        tqdm.write(
            f"{title}, noise {noise:g}: late range {run.range[late].mean():.3f}, "
            f"late saturation {run.saturation[late].mean():.2g}, last rank {run.rank[-1]:.1f}"
        )
    top.set(title=title, xlabel="", ylim=(0, 2.05))
axes[1, 1].legend(loc="center right")
save(figure, options, "tanh_figure2")
