"""Many tanh classifiers of one shape, trained at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from nn.experiments._runtime import layer_ops
from statmech._core.checks import Array


class Ensemble:
    """A `groups` × `members` grid of networks. The members of a group see the same batches.

    All parameters lie in one vector, so that Adam is a single fused call. Adam acts entry by entry, and
    each network therefore takes the steps that it would take alone. A layer is an (out, in + 1) matrix
    whose last column is the bias.
    """

    def __init__(
        self, x: Tensor, y: Tensor, widths: Sequence[int], groups: int, members: int, learning_rate: float
    ) -> None:
        self.x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        self.y = y
        self.groups, self.members = groups, members
        shapes = [(groups * members, fan_out, fan_in + 1) for fan_in, fan_out in pairwise(widths)]
        sizes = [count * rows * columns for count, rows, columns in shapes]
        parameters = x.new_zeros(sum(sizes))
        parameters.grad = torch.zeros_like(parameters)
        self.layers, self.gradients = (
            [part.view(shape) for part, shape in zip(vector.split(sizes), shapes, strict=True)]
            for vector in (parameters, parameters.grad)
        )
        self._adam = torch.optim.Adam([parameters], lr=learning_rate, fused=True)
        self._passes: dict[int, _Pass] = {}

    def set_weights(self, group: int, member: int, weights: Iterable[Array]) -> None:
        """Give one network its (out, in) matrices."""
        for layer, matrix in zip(self.layers, weights, strict=True):
            layer[group * self.members + member, :, :-1] = torch.from_numpy(matrix)

    def step(self, batch: Tensor) -> None:
        """One step of Adam on the mean cross-entropy. `batch` holds a row of sample numbers per group."""
        sweep, labels = self._forward(batch)
        torch.softmax(sweep.logits, 1, out=sweep.error)
        sweep.error.scatter_add_(1, labels, sweep.minus_one).div_(batch.shape[1])
        layer_ops.run(sweep.backward)
        self._adam.step()

    def evaluate(self, samples: Tensor, batch_size: int) -> tuple[Array, Array]:
        """The accuracy and the mean cross-entropy on `samples`, each of shape (groups, members)."""
        correct, losses = [], []
        for batch in samples.expand(self.groups, -1).split(batch_size, dim=1):
            sweep, labels = self._forward(batch)
            correct.append(sweep.logits.max(1, keepdim=True).indices == labels)
            losses.append(-sweep.logits.log_softmax(1).gather(1, labels))
        accuracy, loss = (
            torch.cat(parts, 2).cpu().double().mean(2).view(self.groups, self.members).numpy()
            for parts in (correct, losses)
        )
        return accuracy, loss

    def _forward(self, batch: Tensor) -> tuple[_Pass, Tensor]:
        size = batch.shape[1]
        if size not in self._passes:
            self._passes[size] = _Pass(self.layers, self.gradients, self.groups, size)
        sweep = self._passes[size]
        torch.index_select(self.x, 0, batch.flatten(), out=sweep.inputs.flatten(0, 1))
        layer_ops.run(sweep.forward)
        return sweep, self.y[batch].repeat_interleave(self.members, 0).unsqueeze(1)


class _Pass:
    """The buffers and steps of backpropagation for one batch size.

    Activations are (network, unit, sample), so that even a layer of two units fills the vector registers,
    and end in a row of ones that meets the bias.
    """

    def __init__(self, layers: list[Tensor], gradients: list[Tensor], groups: int, size: int) -> None:
        first = layers[0]
        networks = len(first)
        # Sums going forward and errors going back are needed for one layer only: two buffers take turns.
        scratch = first.new_empty(2, networks * max(layer.shape[1] for layer in layers) * size)
        sums = [
            scratch[k % 2, : networks * layer.shape[1] * size].view(networks, -1, size)
            for k, layer in enumerate(layers)
        ]

        def stacked(tensor: Tensor) -> Tensor:
            # A group shares its inputs, so its first layers are one tall matrix.
            return tensor.view(groups, -1, tensor.shape[-1])

        self.inputs = first.new_empty(groups, size, first.shape[-1])
        self.logits = sums[-1]
        self.error = torch.empty_like(self.logits)
        self.minus_one = first.new_full((networks, 1, size), -1.0)
        errors = [*sums[:-1], self.error]

        self.forward = [layer_ops.product(stacked(first), self.inputs.mT, stacked(sums[0]))]
        backward = [layer_ops.product(stacked(errors[0]), self.inputs, stacked(gradients[0]))]
        for k in range(1, len(layers)):
            padded = first.new_ones(networks, layers[k].shape[2], size)
            activations = padded[:, :-1]
            self.forward += [
                layer_ops.tanh(sums[k - 1], activations),
                layer_ops.product(layers[k], padded, sums[k]),
            ]
            backward += [
                layer_ops.times_slope(errors[k - 1], activations, errors[k - 1]),
                layer_ops.product(layers[k][:, :, :-1].mT, errors[k], errors[k - 1]),
                layer_ops.product(errors[k], padded.mT, gradients[k]),
            ]
        self.backward = backward[::-1]
