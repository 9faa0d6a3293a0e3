"""Students wider than their teacher, on noisy labels: what spare units add to the final error."""

import matplotlib.pyplot as plt
import numpy as np

import statmech as sm
from examples._script import arguments, save
from nn import experiments as ex

options = arguments(__doc__)
N, repeats, last = (40, 2, 300) if options.quick else (150, 4, 2000)
RATE, M = 0.4, 2


def pair(g: sm.Activation, K: int) -> sm.TeacherStudent:
    return sm.TeacherStudent(g, K, M=M, readout=1, teacher_readout=1, label_noise=0.1)


# Every unit starts differently. Equal ones would part in a real run, but never in the theory.
R = np.array([[0.3, 0], [0, 0.25], [0.1, 0.05], [-0.2, -0.1]])
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for color, K in (("C0", 2), ("C1", 3), ("C2", 4)):
    start = {"Q": 0.2 * np.eye(K), "R": R[:K]}
    theory = pair(sm.Erf(), K).online(np.geomspace(1, 1e5, 300), RATE, **start)
    theory.plot(ax=left, color=color)
    real = ex.simulate_online(theory.pair, np.geomspace(1, last, 12), RATE, N=N, repeats=repeats, **start)
    real.plot(ax=left, color=color, **({} if K == 2 else {"label": None}))

widths = [2, 3] if options.quick else [2, 3, 4, 5, 6]
print(f"| eps_g at t = 1e6 | {' | '.join(f'K = {K}' for K in widths)} |\n|---|{'--:|' * len(widths)}")
for color, g in (("C3", sm.Erf()), ("C4", sm.GELU()), ("C5", sm.ReLU())):
    floors = [pair(g, K).online(1e6, RATE, rng=0).eps_g for K in widths]
    print(f"| {g} | {' | '.join(f'{floor:.2e}' for floor in floors)} |")
    right.plot(widths, floors, "s-", color=color, label=g.label)
right.set(
    xlabel="student's width $K$", ylabel=r"$\varepsilon_g$ at $t = 10^6$", xticks=widths, ylim=(0, None)
)
right.legend()
save(figure, options, "online_overparametrized")
