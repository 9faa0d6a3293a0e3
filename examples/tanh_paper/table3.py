"""The tanh paper's Table 3: the final loss of PINNs by depth, and also their error, which it omits.

By default width 16, depths 5, 20 and 50, 3 seeds and 2,500 points; the paper has 5 seeds and 20,000 points.
"""

from itertools import product

import matplotlib.pyplot as plt

from examples._script import save
from examples.tanh_paper._pinns import solve, spread
from examples.tanh_paper._runs import SCHEMES
from examples.tanh_paper._study import pick, print_table, run_all, study_arguments

EQUATIONS = ("Burgers", "Allen–Cahn")
DEPTHS = (5, 10, 20, 30, 40, 50, 60, 80)
# By equation and width: the median loss at each depth for Xavier, and then for D + Z.
PAPER = {
    ("Burgers", 16): (
        (6.97e-3, 1.11e-2, 7.9e-3, 9.71e-3, 2.45e-2, 2.65e-2, 6.5e-2, 5.71e-2),
        (6.19e-3, 5.08e-3, 5.28e-3, 9.31e-4, 3.56e-3, 8.27e-4, 3.43e-4, 2.05e-3),
    ),
    ("Allen–Cahn", 16): (
        (9.58e-4, 8.16e-4, 7.61e-4, 1.06e-3, 1.1e-3, 1.24e-3, 3.55e-3, 1.81e-3),
        (9.21e-4, 7.29e-4, 5.76e-4, 5.29e-4, 5.37e-4, 4.03e-4, 4.73e-4, 5.77e-4),
    ),
    ("Burgers", 32): (
        (1.12e-2, 3.53e-3, 2.72e-3, 1.81e-3, 7.60e-3, 8.56e-3, 9.86e-3, 1.66e-1),
        (4.14e-3, 4.11e-3, 1.58e-3, 1.29e-3, 7.96e-4, 5.85e-4, 9.80e-4, 1.47e-3),
    ),
    ("Allen–Cahn", 32): (
        (3.13e-1, 5.03e-2, 3.64e-3, 2.37e-3, 4.03e-3, 5.27e-3, 1.73e-2, 6.94e-1),
        (1.04e-3, 6.92e-4, 5.34e-4, 4.26e-4, 3.31e-4, 3.52e-4, 3.85e-4, 5.96e-4),
    ),
}

if __name__ == "__main__":
    options = study_arguments(__doc__)
    widths, depths, seeds, points, steps = pick(
        options,
        quick=([16], [5], 1, 200, 25),
        default=([16], [5, 20, 50], 3, 2500, 300),
        full=([16, 32], DEPTHS, 5, 20_000, 300),
    )
    cells = list(product(EQUATIONS, widths, depths))
    settings = [
        {
            "equation": equation,
            "hidden": [width] * depth,
            "scheme": scheme,
            "seed": seed,
            "points": points,
            "steps": steps,
        }
        for (equation, width, depth), scheme, seed in product(cells, SCHEMES, range(seeds))
    ]
    results = iter(run_all(options, solve, settings))
    runs = {cell: {scheme: [next(results) for _ in range(seeds)] for scheme in SCHEMES} for cell in cells}

    header = ["equation", "width", "depth", "Xavier", "D + Z", "isometric"]
    losses, errors = [], []
    for cell, by_scheme in runs.items():
        paper = [f"{row[DEPTHS.index(cell[2])]:.1e}" for row in PAPER[cell[:2]]]
        losses.append([*cell, *(spread([r.loss for r in rs], ".1e") for rs in by_scheme.values()), *paper])
        errors.append([*cell, *(spread([r.error for r in rs], ".3f") for rs in by_scheme.values())])
    print("\nFinal loss, median (least to most) over seeds\n")
    print_table([*header, "paper: Xavier", "paper: D + Z"], losses)
    print("\nRelative L2 error, likewise\n")
    print_table(header, errors)
    for cell, scheme in product(cells, SCHEMES):
        for seed, run in enumerate(runs[cell][scheme]):
            if run.status != "finished":
                print(f"{cell}, {scheme}, seed {seed}: {run.status} after {len(run.history) - 1} steps")

    figure, panels = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
    for equation, row in zip(EQUATIONS, panels, strict=True):
        for scheme, by_seed in runs[equation, widths[0], depths[-1]].items():
            median = sorted(by_seed, key=lambda run: run.loss)[seeds // 2]
            median.plot("history", ax=row[0], label=scheme)
            median.plot("solution", t=1, ax=row[1]).get_legend().remove()
            median.plot("error", ax=row[2])
        row[0].set_title(f"{equation}, {depths[-1]} × {widths[0]}, run of median loss")
        row[1].set_title("t = 1, with the reference dotted")
    save(figure, options, "tanh_table3")
