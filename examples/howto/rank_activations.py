"""Common activations at unit output variance, ranked by the data that they need to specialize."""

import math

import numpy as np

import statmech as sm
from examples._script import arguments

options = arguments(__doc__)
function = sm.Activation.from_function
activations = {
    "ReLU": sm.ReLU(),
    "leaky ReLU (0.2)": sm.LeakyReLU(0.2),
    "GELU": sm.GELU(),
    "SiLU": sm.Swish(),
    "softplus": sm.Softplus(),
    "tanh": sm.Tanh(),
    "erf": sm.Erf(),
    "Mish": function(lambda x: x * np.tanh(np.logaddexp(0, x))),
}
if not options.quick:
    activations |= {
        "ELU": function(lambda x: np.where(x > 0, x, np.expm1(x)), kinks=[0]),
        "squared ReLU": function(lambda x: np.maximum(x, 0) ** 2, kinks=[0]),
        "hard tanh": function(lambda x: np.clip(x, -1, 1), kinks=[-1, 1]),
        "softsign": function(lambda x: x / (1 + np.abs(x)), kinks=[0]),
        "logistic": function(lambda x: 1 / (1 + np.exp(-x))),
        "sine": function(np.sin),
    }

rows = {
    name: [sm.SoftCommittee(g.normalized(), K).transition() for K in (5, math.inf)]
    for name, g in activations.items()
}
print("| activation | α_c, K = 5 | order | α_c, K = ∞ | order |\n|---|--:|---|--:|---|")
for name in sorted(rows, key=lambda name: rows[name][0].alpha_c):
    cells = [
        f"{t.alpha_c:.3f} | {'continuous' if t.continuous else f'first, jump {t.jump:.3f}'}"
        for t in rows[name]
    ]
    print(f"| {name} | {' | '.join(cells)} |")
