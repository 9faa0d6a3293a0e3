"""Speed of the Bayes-optimal learner, against the replica curve of the same activation."""

import math
from functools import partial

import numpy as np
from _timing import best_times, report

import statmech as sm

LOAD, NOISE, BETA = np.linspace(0.01, 20, 1000), 0.2, 10


def bayes(g: sm.Activation) -> None:
    sm.BayesOptimal(g, NOISE).learning_curve(LOAD)


def replica(g: sm.Activation) -> None:
    sm.SoftCommittee(g, math.inf, beta=BETA, approximation="replica").learning_curve(BETA * LOAD)


def main() -> None:
    for g in sm.GELU(), sm.Erf(), sm.Tanh():
        ours, baseline = best_times(partial(bayes, g), partial(replica, g), repeats=15)
        detail = f"{ours * 1e3:.1f} ms; replica {baseline * 1e3:.1f} ms"
        report(f"Bayes-optimal curve of {g.label}, time over replica", ours / baseline, detail, at_most=1)


if __name__ == "__main__":
    main()
