"""The loss and the accuracy of many networks at once.

Outputs are (network, output, sample), and so are targets. Integer targets are classes, and have one row.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from statmech._core.checks import Array


def targets_of(y: Tensor, batch: Tensor) -> Tensor:
    """The targets for `batch`, which holds a row of sample numbers per network."""
    return y.reshape(len(y), -1)[batch].mT


def losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """Each sample's cross-entropy, or its mean squared error, as (network, 1, sample)."""
    if targets.is_floating_point():
        return (outputs - targets).square().mean(1, keepdim=True)
    return -outputs.log_softmax(1).gather(1, targets)


def mean_scores(batches: Iterable[tuple[Tensor, Tensor]]) -> Array:
    """The accuracy and the loss over pairs of outputs and targets, as (2, network).

    A regression has no accuracy, and neither has a network whose outputs are NaN.
    """
    parts = []
    for outputs, targets in batches:
        loss = losses(outputs, targets)
        if targets.is_floating_point():
            correct = torch.full_like(loss, torch.nan)
        else:
            correct = (outputs.max(1, keepdim=True).indices == targets).to(loss.dtype)
        parts.append(torch.cat([correct, loss], 1))
    scores = torch.cat(parts, 2).cpu().double().mean(2).T.numpy()
    scores[0, np.isnan(scores[1])] = np.nan
    return scores
