"""The predicted growth rate and stationary variance under D + Z, against propagations."""

import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
depth = 1000 if options.quick else 10_000
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")


def growth(width, noise, seed):
    tiny = 1e-150 * np.outer([1, -1], np.ones(width))
    first, last = fp.propagate(tiny, [width] * 1001, noise=noise, rng=seed, record=2).range
    return np.log(last / first) / 1000


def variance(width, noise, seed):
    inputs = np.random.default_rng(100 + seed).standard_normal((16, width))
    late = np.linspace(depth / 2, depth, 100).round()
    return fp.propagate(inputs, [width] * depth, noise=noise, rng=seed, record=late).variance.mean()


def measure(quantity, width, noises):
    """The mean over seeds at each noise, and its standard error."""
    seeds = 2 if options.quick else min(40, 512 // width)  # Narrow networks vary more, and cost less.
    values = np.array([[quantity(width, noise, seed) for noise in noises] for seed in range(seeds)])
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(seeds)


noises, grid = np.array([0.085, 0.15, 0.3, 0.5]), np.linspace(0, 0.5, 50)
for width in [1, 2, 4, 32]:
    (line,) = left.plot(grid, fp.lyapunov_exponent(width, grid), label=f"width {width}")
    left.errorbar(noises, *measure(growth, width, noises), fmt="o", color=line.get_color())
left.set(xlabel="noise", ylabel="log amplitude per layer", title="Growth of a small signal")
left.legend(loc="lower left")

for width in tqdm([16, 32] if options.quick else [16, 32, 128], desc="widths", leave=False):
    mean, error = measure(variance, width, noises) / noises**2
    right.errorbar(noises, mean, error, fmt="o:", label=f"width {width}")
    cells = (f"{m:.3f} +- {e:.3f} at {noise}" for m, e, noise in zip(mean, error, noises, strict=True))
    tqdm.write(f"variance / noise^2, width {width}: " + ", ".join(cells))
right.axhline(fp.stationary_variance(0.1) / 0.1**2, color="black", label="wide, small-noise limit")
right.set(xlabel="noise", ylabel="variance / noise²", title="Stationary variance", ylim=(0, 0.8))
right.legend()
save(figure, options, "tanh_predictions")
