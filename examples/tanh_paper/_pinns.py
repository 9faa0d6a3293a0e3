"""The PINNs behind the tanh paper's Table 3 and Figure 4."""

import torch

import nn as snn
from nn import experiments as ex


def solve(equation, hidden, scheme, seed, points, steps, noise=0.085):
    """One run of a sweep: a PINN, with `steps` of Adam and as many of L-BFGS."""
    problem = {"Burgers": ex.Burgers, "Allen–Cahn": ex.AllenCahn}[equation]()
    model = snn.mlp([2, *hidden, 1], scheme, noise=noise, generator=torch.Generator().manual_seed(seed))
    return ex.solve_pde(
        problem, model, points=points, adam_steps=steps, lbfgs_steps=steps, seed=seed, progress=False
    )
