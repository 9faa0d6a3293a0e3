"""The gains a_i: sampled at one input against Eq. 2, and met along a real propagation against the noise."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from tqdm import tqdm

import fixedpoint as fp
from examples._script import arguments, save

options = arguments(__doc__)
samples, count, depth = (20_000, 10, 600) if options.quick else (10**6, 200, 10_000)
figure, ((fixed, tails), (runs, shares)) = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")

x = np.array([0.1, 0.25, -0.6, 0.8])
gains, law = fp.sample_gains(x, samples, rng=0), fp.gain_distribution(x)
grid = np.linspace(-0.5, 2.5, 600)
for i in range(3):
    fixed.hist(gains[:, i], bins=100, density=True, alpha=0.6, label=f"$x_i$ = {x[i]}")
fixed.plot(grid, law.pdf(grid[:, None])[:, :3], color="black", linewidth=0.8)
fixed.set(xlabel="gain $a_i$", ylabel="density", xlim=(-0.5, 2.5), title="One input: Eq. 1 and Eq. 2 (lines)")
fixed.legend()
print(
    f"Kolmogorov-Smirnov distance from Eq. 2: {stats.kstest(law.cdf(gains), 'uniform').statistic.max():.4f}"
)

inputs = np.random.default_rng(0).standard_normal((count, 32))
noises = [0.04, 0.085, 0.15, 0.3, 0.5, 0.7, 1, 2, 4]
traces = []
for noise in tqdm(noises, desc="noises", leave=False):
    trace = fp.trace_gains(inputs, [32] * depth, noise=noise, rng=1, burn_in=depth // 2)
    traces.append(trace)
    tqdm.write(
        f"noise {noise:g}: a > 1 {trace.above_one:.4f}, a < 0 {trace.negative:.3f}, "
        f"longest run {trace.longest_run}, saturated {trace.saturation:.2g}"
    )
    if noise in (0.04, 0.085, 0.5, 2):
        trace.plot("tail", ax=tails, label=f"noise {noise:g}")
        trace.plot("run_count", ax=runs, marker=".", linestyle="")

tails.set(xlim=(1e-3, 1e3), ylim=(1e-5, 2), title="Along a propagation: tails")
tails.legend()
lengths = traces[0].run_length
runs.plot(lengths, traces[0].run_count.sum() * 0.5**lengths, "k", linewidth=0.8, label="a fair coin")
runs.set_title("Condition (ii): runs end")
runs.legend()
for name, label in [("above_one", "$a_i > 1$"), ("negative", "$a_i < 0$"), ("saturation", "$|x_i| > 0.9$")]:
    shares.semilogx(noises, [getattr(trace, name) for trace in traces], "o-", label=label)
shares.set(xlabel="noise", ylabel="share", title="Saturation against noise")
shares.legend()
save(figure, options, "tanh_gains")
