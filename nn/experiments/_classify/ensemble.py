"""Many perceptrons of one shape, trained at once by backpropagation into fixed buffers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nn.experiments._classify.scores import mean_scores, targets_of
from nn.experiments._runtime import layer_ops
from nn.experiments._runtime.device import moved
from statmech._core.checks import Array


def numbers_held(widths: Sequence[int], batch_size: int, rows: int = 1) -> int:
    """The memory that an `Ensemble` takes for each of its networks, in numbers."""
    parameters = sum(fan_out * columns for fan_out, columns in _shapes(widths, rows))
    # Up to three batch sizes have buffers: the usual one, and the last of training and of validation.
    return 4 * parameters + 3 * batch_size * rows * (sum(widths) + 2 * max(widths[1:]))


def _shapes(widths: Sequence[int], rows: int) -> list[tuple[int, int]]:
    return [(n, m + 1) for m, n in pairwise(widths[:-1])] + [(widths[-1], rows * widths[-2] + 1)]


class Ensemble:
    """A `groups` × `members` grid of networks. The members of a group see the same batches.

    All parameters lie in one vector, so that Adam is a single fused call. Adam acts entry by entry, and
    each network therefore takes the steps that it would take alone. A layer is an (out, in + 1) matrix
    whose last column is the bias. `activations` and `rows` are those of a `Perceptron`; the default is tanh.
    """

    def __init__(
        self,
        x: Tensor,
        y: Tensor,
        widths: Sequence[int],
        groups: int,
        members: int,
        learning_rate: float,
        activations: Sequence[nn.Module] = (),
        rows: int = 1,
    ) -> None:
        self.x = torch.nn.functional.pad(x.reshape(-1, widths[0]), (0, 1), value=1.0)
        self.y = y
        self.groups, self.members, self.rows = groups, members, rows
        self.activations = activations or [nn.Tanh()] * (len(widths) - 2)
        shapes = [(groups * members, *shape) for shape in _shapes(widths, rows)]
        sizes = [count * fan_out * columns for count, fan_out, columns in shapes]
        parameters = x.new_zeros(sum(sizes))
        parameters.grad = torch.zeros_like(parameters)
        self.layers, self.gradients = (
            [part.view(shape) for part, shape in zip(vector.split(sizes), shapes, strict=True)]
            for vector in (parameters, parameters.grad)
        )
        self._adam = torch.optim.Adam([parameters], lr=learning_rate, fused=True)
        self._row_numbers = torch.arange(rows, device=x.device).unsqueeze(1)
        self._passes: dict[int, _Pass] = {}

    def set_weights(
        self, group: int, member: int, weights: Iterable[Array | Tensor], biases: Iterable[Tensor] = ()
    ) -> None:
        """Give one network its (out, in) matrices, and its biases unless they are zero."""
        own = [layer[group * self.members + member] for layer in self.layers]
        for layer, matrix in zip(own, weights, strict=True):
            values = matrix.detach() if isinstance(matrix, Tensor) else torch.from_numpy(matrix)
            if layer is own[-1]:  # torch flattens row by row, and the buffers here run unit by unit
                values = values.unflatten(1, (self.rows, -1)).mT.flatten(1)
            layer[:, :-1] = moved(values, layer.device, layer.dtype)
        for layer, bias in zip(own, biases, strict=False):
            layer[:, -1] = bias.detach()

    def step(self, batch: Tensor) -> None:
        """One step of Adam on the mean loss. `batch` holds a row of sample numbers per group."""
        outputs, targets = self._forward(batch)
        sweep = self._passes[batch.shape[1]]
        if targets.is_floating_point():
            torch.sub(outputs, targets, out=sweep.error).div_(outputs[0].numel() / 2)
        else:
            torch.softmax(outputs, 1, out=sweep.error)
            sweep.error.scatter_add_(1, targets, sweep.minus_one).div_(batch.shape[1])
        layer_ops.run(sweep.backward)
        self._adam.step()

    def evaluate(self, samples: Tensor, batch_size: int) -> Array:
        """The `mean_scores` on `samples`."""
        return mean_scores(map(self._forward, samples.expand(self.groups, -1).split(batch_size, dim=1)))

    def _forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        size = batch.shape[1]
        if size not in self._passes:
            self._passes[size] = _Pass(self, size)
        sweep = self._passes[size]
        picked = self._row_numbers.add(batch.unsqueeze(1), alpha=self.rows)
        torch.index_select(self.x, 0, picked.flatten(), out=sweep.inputs.flatten(0, 1))
        layer_ops.run(sweep.forward)
        return sweep.outputs, targets_of(self.y, batch.repeat_interleave(self.members, 0))


class _Pass:
    """The buffers and steps of backpropagation for one batch size.

    Activations are (network, unit, row × sample), so that even a layer of two units fills the vector
    registers, and end in a row of ones that meets the bias. Flattening them is then only a view.
    """

    def __init__(self, ensemble: Ensemble, size: int) -> None:
        layers, gradients, first = ensemble.layers, ensemble.gradients, ensemble.layers[0]
        networks = len(first)
        points = [ensemble.rows * size] * (len(layers) - 1) + [size]
        counts = [networks * layer.shape[1] * n for layer, n in zip(layers, points, strict=True)]
        # Sums going forward and errors going back are needed for one layer only: two buffers take turns.
        scratch = first.new_empty(2, max(counts))
        sums = [scratch[k % 2, :count].view(networks, -1, points[k]) for k, count in enumerate(counts)]

        def stacked(tensor: Tensor) -> Tensor:
            # A group shares its inputs, so its first layers are one tall matrix.
            return tensor.view(ensemble.groups, -1, tensor.shape[-1])

        self.inputs = first.new_empty(ensemble.groups, points[0], first.shape[-1])
        self.outputs = sums[-1]
        self.error = torch.empty_like(self.outputs)
        self.minus_one = first.new_full((networks, 1, size), -1.0)
        errors = [*sums[:-1], self.error]

        self.forward = [layer_ops.product(stacked(first), self.inputs.mT, stacked(sums[0]))]
        backward = [layer_ops.product(stacked(errors[0]), self.inputs, stacked(gradients[0]))]
        for k in range(1, len(layers)):
            padded = first.new_ones(networks, layers[k - 1].shape[1] + 1, points[k - 1])
            activate, times_slope = layer_ops.activation(
                ensemble.activations[k - 1], sums[k - 1], padded[:, :-1], errors[k - 1]
            )
            inputs = padded.view(networks, -1, points[k])[:, : layers[k].shape[2]]
            self.forward += [activate, layer_ops.product(layers[k], inputs, sums[k])]
            backward += [
                times_slope,
                layer_ops.product(
                    layers[k][:, :, :-1].mT, errors[k], errors[k - 1].view(networks, -1, points[k])
                ),
                layer_ops.product(errors[k], inputs.mT, gradients[k]),
            ]
        self.backward = backward[::-1]
