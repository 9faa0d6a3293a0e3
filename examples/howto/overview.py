"""Three questions about an activation: how much data, how much time, and what is the best possible?"""

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
points = 20 if options.quick else 400

figure, (data, time, best) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
data.set(xscale="log", yscale="log", title="How much data? Equilibrium, $K = 5$")
time.set(title="How long? Online SGD, $K = 3$")
best.set(title="The best possible, at a noise of 0.1")
for g in sm.GELU(), sm.ELU(), sm.Erf():
    # At equal output variance, so that the differences come from the shape and not from the amplitude.
    equal, style = g.normalized(), {"label": g.label}
    machine = sm.SoftCommittee(equal, K=5)
    machine.learning_curve(np.geomspace(0.3, 100, points)).plot(ax=data, marks=[], **style)
    run = sm.TeacherStudent(equal, K=3).online(np.geomspace(1, 3000, points), learning_rate=0.3, rng=0)
    run.plot(ax=time, **style)
    sm.BayesOptimal(equal, label_noise=0.1).learning_curve(np.linspace(0, 2.5, points)).plot(
        ax=best, marks=[], **style
    )
    plateau = run.plateaus[0]
    print(
        f"{g}: alpha_c = {machine.transition().alpha_c:.3f}, the first plateau ends at t = {plateau.end:.0f}"
    )
time.set_ylim(1e-5, 2)
for ax in time, best:
    ax.get_legend().remove()
    ax.set_ylabel("")
save(figure, options, "overview")
