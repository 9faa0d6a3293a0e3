"""What `solve_pde` warns of: the ways in which a run can end on a small loss and a wrong solution."""

from __future__ import annotations

import numpy as np

from nn.experiments._pinn.ansatz.units import far_from_one
from nn.experiments._pinn.loss import PINNLoss
from nn.experiments._pinn.smoothness import missing_derivative
from nn.experiments._pinn.tanh_derivatives import TanhDerivatives


def about_setup(loss: PINNLoss, scale: bool | None, time_weight: float) -> list[str]:
    """Of units, of a weight that hides the last times, and of what will not be trained."""
    messages, (first, last) = [], loss.problem.t
    if scale is None and (ranges := far_from_one(loss.problem)):
        messages.append(
            f"{' and '.join(ranges)}, but a network learns well only where x, t and u are of order 1. Pass "
            "scale=True, or scale=False if the model does its own scaling."
        )
    if (decay := time_weight * (last - first)) > 10:
        messages.append(
            f"time_weight={time_weight:g} multiplies the last residuals by exp(-{decay:g}), so the loss says "
            f"nothing of late times. For t from {first:g} to {last:g}, try {3 / (last - first):.2g}."
        )
    if loss.strays:
        messages.append(
            "The residual reads a tensor that requires a gradient but is no parameter of the model, so it is "
            "not trained. Make it one, as in model.c = torch.nn.Parameter(...), or detach it."
        )
    if all(parameter.grad is None for parameter in loss.model.parameters()):
        messages.append("The loss depends on no parameter that requires a gradient, so nothing is trained.")
    return messages


def about_kinks(loss: PINNLoss) -> list[str]:
    """Of a derivative that the equation needs and the model, as it is now, does not have."""
    if isinstance(loss.derivatives, TanhDerivatives):
        return []
    corners = loss.ansatz.inputs(np.transpose([loss.problem.x, loss.problem.t]))
    name = missing_derivative(loss.model, loss.ansatz.sources(loss.problem._fields), corners)
    if name is None:
        return []
    return [
        f"The model has no true {name}: autograd misses a kink, a jump or a detached step in it. Training "
        "then solves another equation, however small the loss. Use a smooth activation, such as Tanh or "
        "GELU, in place of one like ReLU."
    ]


def about_divergence(steps: int, adam_steps: int) -> str:
    """Of a run that had to stop after `steps`."""
    return (
        f"{'Adam' if steps < adam_steps else 'L-BFGS'} reached NaN or infinity in step {steps + 1}. The "
        f"model and the result are those of step {steps}, the last finite one. A lower learning_rate or a "
        "float64 model may get further."
    )
