"""The equations and the networks that these tests share."""

import numpy as np
import torch
from torch import nn

import nn as snn
from nn import experiments as ex

HEAT = ex.PDE(
    lambda u_t, u_xx: u_t - u_xx, np.sin, 0, x=(0, np.pi), solution=lambda x, t: np.exp(-t) * np.sin(x)
)
SHORT = {"points": 100, "edge_points": 32, "adam_steps": 3, "lbfgs_steps": 3}
UNTRAINED = SHORT | {"adam_steps": 0, "lbfgs_steps": 0}


class ByAutograd(nn.Sequential):
    """A subclass may compute anything, so it never takes the fast path."""


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def network(*hidden, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    model = snn.mlp([2, *hidden, 1], "xavier", generator=generator, dtype=dtype)
    for linear in model[::2]:
        linear.bias.data.normal_(0, 0.3, generator=generator)
    return model


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors if tensor is not None])
