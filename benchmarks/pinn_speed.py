"""How much faster a PINN's gradient is than the plain torch that it replaces."""

import numpy as np
import torch
from _timing import best_times, report

import nn as snn
from nn import experiments as ex
from nn.experiments._pinn.loss import PINNLoss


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
    pinn_gradient()


if __name__ == "__main__":
    main()
