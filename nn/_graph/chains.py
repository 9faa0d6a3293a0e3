"""Find the runs of layers in which each feeds the next and nothing else."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from torch import nn

from nn._graph.layers import Layer
from nn._graph.modules import own_matrices
from nn._graph.trace import Graph, Node

_ELSEWHERE: Any = object()
"""The source of a tensor that no single layer made: an input, a merge, or a product with another matrix."""


def registered_chains(sequence: list[Layer | None]) -> list[list[Layer]]:
    """Chains in the order of registration. None stands for a layer that no chain may cross."""
    links = {a: b for a, b in pairwise(sequence) if a and b and not (a.has_aliases or b.has_aliases)}
    return _connect([layer for layer in sequence if layer is not None], links)


def traced_chains(model: nn.Module, layers: list[Layer], graph: Graph) -> list[list[Layer]]:
    """Chains in the order in which the data flowed. A layer that it never reached stands alone, last."""
    by_name: dict[str | None, Layer] = {layer.name: layer for layer in layers}
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    matrices = {names[id(matrix)] for module in model.modules() for matrix in own_matrices(module)}
    calls: Counter[Layer] = Counter()
    readers: dict[Layer, set[Layer]] = defaultdict(set)
    makers: dict[Node, Layer] = {}
    for node in graph.nodes:
        sources = {makers[parent] for parent in node.parents}
        if layer := by_name.get(node.module):
            calls[layer] += names[id(layer.weights[0].stored)] in node.parameters and bool(node.weights)
            sources.discard(layer)
            for source in sources:
                readers[source].add(layer if len(sources) == 1 else _ELSEWHERE)
            makers[node] = layer
        elif len(sources) == 1 and matrices.isdisjoint(node.parameters):
            makers[node] = sources.pop()
        else:
            for source in sources:
                readers[source].add(_ELSEWHERE)
            makers[node] = _ELSEWHERE
    links = {}
    for source, (reader, *others) in readers.items():
        if not others and calls[source] == calls[reader] == 1:
            links[source] = reader
    return _connect([*calls, *(layer for layer in layers if layer not in calls)], links)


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
