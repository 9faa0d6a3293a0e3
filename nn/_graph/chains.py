"""Find the runs of layers in which each feeds the next and nothing else."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from nn._graph.follow import Follower
from nn._graph.layers import Layer
from nn._graph.modules import own_matrices, tensors_in
from nn._graph.sandbox import Replica


def registered_chains(sequence: list[Layer | None]) -> list[list[Layer]]:
    """Chains in the order of registration. None stands for a layer that no chain may cross."""
    links = {a: b for a, b in pairwise(sequence) if a and b and not (a.has_aliases or b.has_aliases)}
    return _connect([layer for layer in sequence if layer is not None], links)


def traced_chains(model: nn.Module, layers: list[Layer], inputs: tuple[Any, ...]) -> list[list[Layer]]:
    """Chains in the order in which `inputs` flow. A layer that they never reach stands alone, at the end."""
    if not layers:  # nothing to learn, and a model on the meta device could not run
        return []
    replica = Replica(model, inputs, gradients=False)
    replica.model.eval()  # in training, batch normalization refuses a single input
    flow = _Flow({id(replica.of(layer.module)): layer for layer in layers})
    flow.label(tensors_in(replica.inputs), _ELSEWHERE)
    for module in replica.model.modules():
        flow.label(own_matrices(module), _ELSEWHERE)
    try:
        flow.run(replica, [replica.of(layer.module) for layer in layers])
    except Exception as error:
        error.add_note("The model failed on inputs=, so nothing was initialized.")
        raise
    once = {layer for layer, count in flow.calls.items() if count == 1}
    links = {}
    for source, (reader, *others) in flow.readers.items():
        if not others and source in once and reader in once:
            links[source] = reader
    return _connect([*flow.calls, *(layer for layer in layers if layer not in flow.calls)], links)


def _connect(layers: list[Layer], links: dict[Layer, Layer]) -> list[list[Layer]]:
    """Follow the links whose layers can share a frame."""
    links = {
        a: b
        for a, b in links.items()
        if a.can_chain and b.can_chain and a.widths(a.weights[0])[1] == b.widths(b.weights[0])[0]
    }
    continued = set(links.values())
    chains = [[layer] for layer in layers if layer not in continued]
    for chain in chains:
        while chain[-1] in links:
            chain.append(links[chain[-1]])
    return chains


_ELSEWHERE: Any = object()
"""The source of a tensor that no single layer made: an input, a merge, or a product with another matrix."""


class _Flow(Follower[Layer]):
    """Labels each tensor with the layer that made it, and records who reads each layer's output."""

    def __init__(self, layers: dict[int, Layer]) -> None:
        super().__init__()
        self._layers = layers
        self.calls: Counter[Layer] = Counter()
        self.readers: dict[Layer, set[Layer]] = defaultdict(set)

    def entering(self, layer: nn.Module, inputs: list[Tensor]) -> None:
        reader = self._layers[id(layer)]
        self.calls[reader] += 1
        sources = set(self.labels(inputs))
        for source in sources:
            self.readers[source].add(reader if len(sources) == 1 else _ELSEWHERE)

    def leaving(self, layer: nn.Module, outputs: list[Tensor]) -> Layer:
        return self._layers[id(layer)]

    def passing(self, function: str, labels: list[Layer], output: Tensor) -> Layer | None:
        if self.depth or not labels:
            return None
        if len(set(labels)) == 1:
            return labels[0]
        for source in labels:
            self.readers[source].add(_ELSEWHERE)
        return _ELSEWHERE
