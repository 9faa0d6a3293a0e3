"""Saad and Solla's plateau: two erf units learn from two, in theory and by real gradient descent."""

import math

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save
from nn import experiments as ex

options = arguments(__doc__)
N, repeats = (100, 2) if options.quick else (1000, 4)
pair = sm.TeacherStudent(sm.Erf(), K=2, readout=1, teacher_readout=1)
# Real vectors break the symmetry by about 1/√N on their own, so the start must break it by more.
start = {"learning_rate": 0.5, "Q": np.diag([0.2, 0.3]), "R": np.diag([0.04, 0.03])}

theory = pair.online(np.geomspace(0.3, 250, 300), **start)
real = ex.simulate_online(pair, np.geomspace(0.3, 250, 24), N=N, repeats=repeats, **start)
print(theory.plateaus[0])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.axhline(1 / 3 - 4 / math.pi * math.asin(1 / 4), color="gray", ls=":", label=r"plateau as $\eta \to 0$")
real.plot(ax=theory.plot(ax=left), color="black")
real.plot("overlaps", ax=theory.plot("overlaps", ax=right))
save(figure, options, "online_plateau")
