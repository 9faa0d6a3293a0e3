"""What it takes to solve the tanh paper's Allen–Cahn equation, and its schemes compared on right solutions.

Width 16 and 1,000 points, with 300 steps of Adam and 1,500 of L-BFGS. By default the comparison has depths
5, 20 and 50 and 2 seeds; with --full it has 10.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator

from examples._script import save
from examples.tanh_paper._pinns import solve_allen_cahn, spread
from examples.tanh_paper._runs import SCHEMES
from examples.tanh_paper._study import HEADINGS, pick, print_table, run_all, study_arguments

BOTH = {"hard": True, "time_weight": 3.0}
REMEDIES = {"neither": {}, "time_weight=3": {"time_weight": 3.0}, "hard=True": {"hard": True}, "both": BOTH}

if __name__ == "__main__":
    options = study_arguments(__doc__)
    depths, seeds, seeds_with_both, seeds_without, budget = pick(
        options,
        quick=([5], 1, 1, 1, {"points": 100, "adam_steps": 5, "lbfgs_steps": 15}),
        default=([5, 20, 50], 2, 5, 1, {"points": 1000, "lbfgs_steps": 1500}),
        full=([5, 20, 50], 10, 10, 10, {"points": 1000, "lbfgs_steps": 1500}),
    )
    cells = {
        name: [
            {"depth": 4, "scheme": "isometric", "seed": seed, **remedy}
            for seed in range(seeds_with_both if remedy is BOTH else seeds_without)
        ]
        for name, remedy in REMEDIES.items()
    }
    for depth, scheme in product(depths, SCHEMES):
        cells[depth, scheme] = [{"depth": depth, "scheme": scheme, "seed": s, **BOTH} for s in range(seeds)]
    results = iter(run_all(options, solve_allen_cahn, [s | budget for cell in cells.values() for s in cell]))
    runs = {name: [next(results) for _ in cell] for name, cell in cells.items()}

    print("\nA 4 × 16 isometric network, median (least to most) over seeds\n")
    rows = []
    for name in REMEDIES:
        losses, errors = [run.loss for run in runs[name]], [run.error for run in runs[name]]
        rows.append([name, len(errors), spread(losses, ".1e"), spread(errors, ".3f")])
    print_table(["remedy", "seeds", "loss", "relative L2 error"], rows)
    for title, field, form in (("Relative L2 error", "error", ".3f"), ("Final loss", "loss", ".1e")):
        print(f"\n{title} with both remedies, likewise\n")
        rows = [
            [depth, *(spread([getattr(run, field) for run in runs[depth, s]], form) for s in SCHEMES)]
            for depth in depths
        ]
        print_table(["depth", *(HEADINGS[scheme] for scheme in SCHEMES)], rows)
    for name, by_seed in runs.items():
        for seed, run in enumerate(by_seed):
            if run.status != "finished":
                print(f"{name}, seed {seed}: {run.status} after {len(run.history) - 1} steps")

    median = {name: sorted(cell, key=lambda run: run.error)[len(cell) // 2] for name, cell in runs.items()}
    figure, (profiles, histories, errors) = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    for name, label in (("neither", "no remedy"), ("both", "both remedies")):
        median[name].plot("solution", t=1, ax=profiles, label=label)
    profiles.set(title="4 × 16, with and without the remedies", ylim=(-1.1, 2))
    for scheme in SCHEMES:
        median[depths[-1], scheme].plot("history", ax=histories, label=HEADINGS[scheme])
        errors_by_depth = [[run.error for run in runs[depth, scheme]] for depth in depths]
        (line,) = errors.loglog(depths, np.median(errors_by_depth, axis=1), label=HEADINGS[scheme])
        errors.plot(depths, errors_by_depth, ".", color=line.get_color())
    histories.set_title(f"{depths[-1]} × 16, run of median error")
    errors.set(xlabel="hidden layers", ylabel="relative L2 error", title="Each seed, and the median")
    errors.set_xticks(depths, depths)
    errors.set_xticks([], minor=True)
    errors.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    errors.yaxis.set_major_formatter("{x:g}")
    errors.yaxis.set_minor_formatter("")
    errors.legend()
    save(figure, options, "allen_cahn")
