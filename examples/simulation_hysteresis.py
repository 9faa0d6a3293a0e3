"""Erf at K = 5 from both starts, against the two branches: how much hysteresis does a real network show?"""

import matplotlib.pyplot as plt
import numpy as np
from _script import arguments, save

import statmech as sm
from nn import experiments as ex

options = arguments(__doc__)
alpha = [20, 46, 80] if options.quick else [30, 38, 42, 46, 50, 55, 62, 70]
size = {"N": 10, "beta": 1} if options.quick else {"N": 50, "samples": 1500, "burn_in": 200}

machine = sm.SoftCommittee(sm.Erf(), K=5)
print(machine.transition())
runs = [ex.simulate(machine, alpha, start=start, **size) for start in ("teacher", "random")]
for run in runs:
    print(run)
    run.to_csv(options.out / f"simulation_hysteresis_{run.start}.csv")
gap = (runs[0].R - runs[1].R) / np.hypot(runs[0].R_err, runs[1].R_err)
print("R from the teacher minus R from random weights, in standard errors:", gap.round(1))

figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
curve = machine.learning_curve(np.linspace(min(alpha) - 2, max(alpha) + 2, 300))
for ax, y in zip(axes[:2], ("eps_g", "R"), strict=True):
    curve.plot(y, ax=ax, color="black", label="theory (dashed: metastable)")
    for run, marker in zip(runs, "os", strict=True):
        run.plot(y, ax=ax, marker=marker)
for run in runs:
    axes[2].plot((run.history["R"] - run.history["S"])[alpha.index(46), 0], linewidth=0.6)
axes[2].axhline(machine.learning_curve(46).R - machine.learning_curve(46).S, color="black")
axes[0].set(title="erf, K = 5")
axes[2].set(title="α = 46; black: the specialized state", xlabel="sample", ylabel="$R - S$", ylim=(0, 1))
save(figure, options, "simulation_hysteresis")
