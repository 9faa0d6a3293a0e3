"""The transition of wide GELU and erf networks against β, annealed and replica symmetric."""

import math
import warnings

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
warnings.simplefilter("ignore", sm.ApproximationWarning)  # the picture shows how far it is off
beta = np.geomspace(0.1, 100, 7 if options.quick else 31)
figure, panels = plt.subplots(2, 2, figsize=(9, 6), layout="constrained", sharex=True)
for g, (top, bottom) in zip((sm.GELU(), sm.Erf()), panels.T, strict=True):
    for approximation in ("annealed", "replica"):
        diagram = sm.phase_diagram(g, K=math.inf, beta=beta, approximation=approximation)
        diagram.plot("alpha_c", ax=top, label=approximation)
        diagram.plot("jump", ax=bottom, label=approximation)
        print(sm.phase_diagram(g, K=math.inf, beta=[0, 1, 10, 100], approximation=approximation))
    top.set_title(rf"{g.label}, $K = \infty$")
save(figure, options, "transition_against_beta")
