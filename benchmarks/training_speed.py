"""How much faster `compare` and a PINN's gradient are than the plain torch that they replace."""

import numpy as np
import torch
from _timing import best_times, report

import nn as snn
from nn import experiments as ex
from nn.experiments._pinn.loss import PINNLoss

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


def nested_autograd(model, interior, edges):
    """The gradient of the loss for Burgers' equation, as PINNs are usually written."""
    model.zero_grad()
    x, t = (column.clone().requires_grad_() for column in interior.T)
    u = model(torch.stack([x, t], 1))[:, 0]
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    start, ends = edges.chunk(2)
    loss = (u_t + u * u_x - 0.01 * u_xx).square().mean()
    loss += (model(start)[:, 0] + torch.sin(np.pi * start[:, 0])).square().mean()
    loss += model(ends).square().mean()
    loss.backward(inputs=list(model.parameters()))


def gradient_of(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def pinn_gradient():
    model = snn.mlp([2, *[16] * 50, 1])
    loss = PINNLoss(ex.Burgers(nu=0.01), model, points=20_000, edge_points=256, seed=0)
    nested, carried = best_times(lambda: nested_autograd(model, loss.interior, loss.edges), loss.backward)
    name = "PINN gradient, 50 × 16, 20,000 points, against autograd"
    report(name, nested / carried, f"{1e3 * carried:.0f} ms against {1e3 * nested:.0f} ms", at_least=2)

    ours = gradient_of(model)
    nested_autograd(model, loss.interior, loss.edges)
    difference = (ours - gradient_of(model)).norm() / ours.norm()
    report("PINN gradient, relative difference from autograd", difference.item(), "float32", at_most=1e-5)


def main():
    torch.manual_seed(0)
    ensemble()
    pinn_gradient()


if __name__ == "__main__":
    main()
