"""Rank against depth for the four schemes: which of them keeps both the signal and its information."""

import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
depth = 1000 if options.quick else 10_000
networks = {"width 32": [32] * depth, "widths 64, 32, 64, ...": [64, 32] * (depth // 2)}
inputs = np.random.default_rng(0).standard_normal((200, 32))
layers = np.geomspace(1, depth, 200).round()

figure, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, sharey="row", layout="constrained")
for (top, bottom), (title, widths) in zip(axes.T, networks.items(), strict=True):
    for scheme in tqdm(["fixed_point", "isometric", "xavier", "orthogonal"], desc=title, leave=False):
        run = fp.propagate(inputs, widths, scheme, rng=1, record=layers)
        style = "--" if scheme == "orthogonal" else "-"
        run.plot("rank", ax=top, linestyle=style)
        run.plot("range", ax=bottom, linestyle=style, label=scheme)
        tqdm.write(
            f"{title}, {scheme}: rank {run.rank[0]:.1f} -> {run.rank[-1]:.1f}, last range {run.range[-1]:.2g}"
        )
    top.set(title=title, xlabel="", xscale="log")
    bottom.set(yscale="log", ylim=(1e-4, 4))
axes[1, 0].legend()
save(figure, options, "tanh_rank")
