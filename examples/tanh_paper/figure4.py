"""The tanh paper's Figure 4: how the noise in D + Z affects a PINN of 30 layers for Burgers' equation.

The noise takes the values of the paper's Section 3.3. By default 3 seeds and 2,500 points; the paper has 10
and 20,000.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

from examples._script import save
from examples.tanh_paper._pinns import solve
from examples.tanh_paper._study import pick, print_table, run_all, study_arguments

NETWORKS = {"30 × 32": [32] * 30, "15 × (64, 32)": [64, 32] * 15}
NOISES = (0.00001, 0.04, 0.085, 0.15, 0.5)

if __name__ == "__main__":
    options = study_arguments(__doc__)
    noises, seeds, points, steps = pick(
        options,
        quick=((0.085, 0.5), 1, 100, 10),
        default=(NOISES, 3, 2500, 300),
        full=(NOISES, 10, 20_000, 300),
    )
    shared = {"equation": "Burgers", "scheme": "fixed_point", "points": points, "steps": steps}
    settings = [
        {**shared, "hidden": hidden, "noise": noise, "seed": seed}
        for hidden, noise, seed in product(NETWORKS.values(), noises, range(seeds))
    ]
    results = iter(run_all(options, solve, settings))

    rows = []
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for (network, ax), noise in product(zip(NETWORKS, panels, strict=True), noises):
        runs = sorted((next(results) for _ in range(seeds)), key=lambda run: run.loss)
        runs[seeds // 2].plot("history", ax=ax, label=f"noise {noise:g}")
        ax.set_title(f"{network}, the run of median loss")
        losses = [f"{loss:.1e}" for loss in np.quantile([run.loss for run in runs], [0.5, 0, 1])]
        rows.append([network, noise, *losses, f"{np.median([run.error for run in runs]):.3f}"])
    print_table(["hidden layers", "noise", "median loss", "least", "most", "median error"], rows)
    save(figure, options, "tanh_figure4")
