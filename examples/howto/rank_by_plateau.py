"""Activations ranked by the time that they take to leave the plateau, beside their ranking by α_c."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import statmech as sm
from examples._script import arguments, save

options = arguments(__doc__)
K, RATE, BREAK = 3, 0.2, 1e-3
activations = [sm.ReLU(), sm.LeakyReLU(0.2), sm.GELU(), sm.Erf()]
if not options.quick:
    activations += [sm.Swish(), sm.Mish(), sm.Softplus(), sm.ELU(), sm.Tanh(), sm.Sigmoid()]


def time_to_specialize(pair: sm.TeacherStudent, rate: float) -> float:
    """When a unit's overlap with its own teacher is 1/2 above the others: at any height of the plateau."""
    t = np.geomspace(10, 1e4, 3000)
    R = pair.online(t, rate, Q=0.1 * np.eye(K), R=BREAK * np.eye(K)).R
    return float(t[R[:, 0, 0] - R[:, 0, 1] > 0.5][0])


rows = []
for g in activations:
    pair = sm.TeacherStudent(g.normalized(), K)
    alpha_c = sm.SoftCommittee(pair.student, K).transition().alpha_c
    rates = RATE, pair.max_learning_rate() / 2
    rows.append((g, alpha_c, *(time_to_specialize(pair, rate) for rate in rates)))
rows.sort(key=lambda row: row[2])
_, alpha_c, *times = zip(*rows, strict=True)

print(f"| activation | time, η = {RATE} | time, η = η_max/2 | α_c | rank by α_c |\n|---|--:|--:|--:|--:|")
for (g, alpha, fixed, scaled), rank in zip(rows, stats.rankdata(alpha_c), strict=True):
    print(f"| {g} | {fixed:.0f} | {scaled:.0f} | {alpha:.1f} | {rank:.0f} |")
print("Spearman's correlations with α_c:", *(f"{stats.spearmanr(alpha_c, t).statistic:.2f}" for t in times))

figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
for index, (g, alpha, fixed, scaled) in enumerate(rows):
    ax.loglog(alpha, fixed, "o", color=f"C{index}", label=g.label)
    ax.loglog(alpha, scaled, "o", color=f"C{index}", markerfacecolor="white")
ax.plot([], "ko", label=rf"$\eta = {RATE}$")
ax.plot([], "ko", markerfacecolor="white", label=r"$\eta = \eta_\mathrm{max}/2$")
ax.set(xlabel=r"equilibrium's $\alpha_c$", ylabel="time to leave the plateau")
ax.set_xticks([2, 5, 10, 20], ["2", "5", "10", "20"])
ax.xaxis.set_minor_formatter("")
figure.legend(loc="outside right center")
save(figure, options, "rank_by_plateau")
