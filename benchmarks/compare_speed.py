"""How much faster `compare` is than the plain torch that it replaces."""

import torch
from _timing import best_times, report

import nn as snn
from nn import experiments as ex

SCHEMES = ("xavier", "fixed_point", "isometric")


def train_plain_models(x, y, hidden, seeds):
    """One epoch of the paper's protocol, and its validation, for one model after another."""
    held_out = round(0.15 * len(y))
    for scheme in SCHEMES:
        for _ in range(seeds):
            model = snn.mlp([x.shape[1], *hidden, 10], scheme)
            adam = torch.optim.Adam(model.parameters(), lr=1e-4)
            for batch in (held_out + torch.randperm(len(y) - held_out)).split(64):
                adam.zero_grad()
                torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                adam.step()
            with torch.no_grad():
                torch.nn.functional.cross_entropy(model(x[:held_out]), y[:held_out])


def ensemble():
    # A tenth of an epoch of MNIST, so the setup that a real run pays once weighs more here.
    x, y, hidden = torch.rand(6000, 784), torch.randint(10, (6000,)), [8] * 20
    plain, batched = best_times(
        lambda: train_plain_models(x, y, hidden, seeds=10),
        lambda: ex.compare(x, y, hidden=hidden, schemes=SCHEMES, seeds=10, epochs=1, progress=False),
        repeats=3,
    )
    name = "compare, 20 × 8, 3 schemes × 10 seeds, against a loop"
    report(name, plain / batched, f"{batched:.2f} s against {plain:.2f} s", at_least=10)


def main():
    torch.manual_seed(0)
    ensemble()


if __name__ == "__main__":
    main()
