"""The initializers against those of torch.nn.init: time, memory and growth with depth."""

import torch
from _timing import best_times, report
from torch import nn
from torch.profiler import ProfilerActivity, profile

import nn as snn


def largest_allocation(job):
    """The most bytes that one torch operation allocates while `job` runs."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        job()
    return max(event.cpu_memory_usage for event in recording.events())


def one_weight():
    weight = torch.empty(4096, 4096)
    ours, theirs = best_times(lambda: snn.fixed_point_(weight), lambda: nn.init.normal_(weight), repeats=9)
    report("fixed_point_ / normal_, 4096 x 4096", ours / theirs, f"{ours:.3f} s, {theirs:.3f} s", at_most=1.2)
    size = largest_allocation(lambda: snn.fixed_point_(weight))
    report("fixed_point_: largest allocation / weight", size / weight.nbytes, f"{size:,} B", at_most=0.01)


def isometric():
    model = snn.mlp([256] * 101)
    weights = [layer.weight for layer in model[::2]]
    ours, theirs = best_times(
        lambda: snn.initialize(model, "isometric"), lambda: [nn.init.orthogonal_(w) for w in weights]
    )
    report("isometric / orthogonal_, 100 x 256", ours / theirs, f"{ours:.3f} s, {theirs:.3f} s", at_most=1.5)

    wide = snn.mlp([100_000, 32, 10])
    size = largest_allocation(lambda: snn.initialize(wide, "isometric"))
    ratio = size / wide[0].weight.nbytes  # a square frame would make it 3,125
    report("isometric, 1e5 inputs: largest allocation / weight", ratio, f"{size:,} B", at_most=3)


def depth():
    shallow, deep = snn.mlp([8] * 1001), snn.mlp([8] * 10_001)
    for label, options in {
        "fixed_point": {},
        "isometric": {"scheme": "isometric"},
        "isometric, traced": {"scheme": "isometric", "inputs": torch.ones(1, 8)},
    }.items():
        # Equal work on both sides: the best of a short job would flatter it on a busy machine.
        short, long = best_times(
            lambda options=options: [snn.initialize(shallow, **options) for _ in range(10)],
            lambda options=options: snn.initialize(deep, **options),
            repeats=2,
        )
        detail = f"{long:.2f} s, {short:.2f} s"
        report(f"{label}: 10,000 layers / 10 x 1,000 layers", long / short, detail, at_most=1.5)


def main():
    one_weight()
    isometric()
    depth()


if __name__ == "__main__":
    main()
