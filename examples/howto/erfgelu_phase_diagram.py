"""The transition of ErfGELU over its slope γ and its share δ of erf."""

import math

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
size = 12 if options.quick else 60
grid = {"gamma": np.geomspace(0.3, 30, size), "delta": np.linspace(0, 1, size)}
figure, panels = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
for K, (left, right) in zip((5, math.inf), panels, strict=True):
    diagram = sm.phase_diagram(sm.ErfGELU, K=K, **grid)
    diagram.plot("alpha_c", ax=left)
    diagram.plot("jump", ax=right, norm="linear")
    print(diagram)
save(figure, options, "erfgelu_phase_diagram")
