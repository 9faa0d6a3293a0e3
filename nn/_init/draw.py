"""Draw the weights of the four schemes, one tensor at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fixedpoint._schemes.registry import isometric_gain
from nn._graph.layers import Layer, Slot
from nn._init.fixed_point import centre_tap, fill_fixed_point


def independent_weights(
    layers: list[Layer], scheme: str, noise: float, generator: torch.Generator | None
) -> Iterator[tuple[Slot, Tensor]]:
    """The weights of a scheme in which no layer depends on another."""
    for layer in layers:
        for slot in layer.weights:
            values = _scratch([slot], generator).new_empty(slot.shape)
            blocks = layer.blocks(values)
            groups, outputs, inputs, *window = blocks.shape
            taps = math.prod(window)
            if scheme == "fixed_point":
                fill_fixed_point(blocks, noise, generator)
            elif scheme == "xavier":
                values.normal_(0, math.sqrt(2 / ((inputs + outputs) * taps)), generator=generator)
            else:
                blocks.copy_(_haar(groups, outputs, inputs * taps, values, generator).reshape(blocks.shape))
            yield slot, values


def isometric_weights(
    chains: list[list[Layer]], noise: float, generator: torch.Generator | None
) -> Iterator[tuple[Slot, Tensor]]:
    """The weights of the isometric scheme."""
    for chain in chains:
        steps = [(layer, slot) for layer in chain for slot in layer.weights]
        # Only a recurrent layer has several weights, and it is a chain by itself.
        for run in [steps] if len(chain) > 1 else [[step] for step in steps]:
            yield from _chained(run, noise, generator)


def _chained(
    steps: list[tuple[Layer, Slot]], noise: float, generator: torch.Generator | None
) -> Iterator[tuple[Slot, Tensor]]:
    """W = g O E O′ᵀ for each step, where O′ is the O of the step before.

    E keeps min(in, out) columns of both frames, so only the columns that some layer keeps are drawn.
    """
    like = _scratch([slot for _, slot in steps], generator)
    groups = steps[0][0].groups
    widths = [layer.widths(slot) for layer, slot in steps]
    kept = [*map(min, widths), 0]
    narrowest = widths[0][0]
    before = _haar(groups, narrowest, kept[0], like, generator)
    for index, (layer, slot) in enumerate(steps):
        inputs, outputs = widths[index]
        after = _haar(groups, outputs, max(kept[index : index + 2]), like, generator)
        with torch.autocast(like.device.type, enabled=False):  # or the product keeps three digits
            matrix = after[..., : kept[index]] @ before[..., : kept[index]].mT
        values = like.new_zeros(slot.shape)
        centre_tap(layer.blocks(values)).add_(matrix, alpha=isometric_gain(inputs, outputs, narrowest, noise))
        yield slot, values
        before, narrowest = after, min(narrowest, outputs)


def _haar(count: int, rows: int, columns: int, like: Tensor, generator: torch.Generator | None) -> Tensor:
    """`count` uniformly random matrices with orthonormal columns, or orthonormal rows if they are wide.

    This is the Q of a Gaussian matrix, without the cost of factorizing one: the columns that Householder's
    QR reflects in turn are independent Gaussians, so they can be drawn directly (Stewart's method).
    """
    if rows < columns:
        return _haar(count, columns, rows, like, generator).mT
    vectors = like.new_empty(count, columns, rows).normal_(generator=generator).triu_().mT
    heads = vectors.diagonal(dim1=1, dim2=2)
    heads.masked_fill_(heads == 0, 1e-10)  # a last column of one entry may be drawn as exactly 0
    # Each vector is reflected onto its first axis, on the side where nothing cancels. That is R's diagonal.
    images = -heads.sign() * vectors.square().sum(1).sqrt()
    steps = heads - images
    q = torch.linalg.householder_product(vectors.div_(steps.unsqueeze(1)), -steps / images)
    return q.mul_(images.sign().unsqueeze(1))  # Q is uniform only once R's diagonal is positive


def _scratch(slots: list[Slot], generator: torch.Generator | None) -> Tensor:
    """An empty tensor of the dtype and device to draw in: at least float32, and where the generator is."""
    double = any(slot.stored.dtype == torch.float64 for slot in slots)
    device = slots[0].stored.device if generator is None else generator.device
    return torch.empty(0, dtype=torch.float64 if double else torch.float32, device=device)
