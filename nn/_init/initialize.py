"""Initialize a whole model."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from fixedpoint._schemes.registry import DEFAULT_NOISE, SCHEMES
from nn._arguments import check_generator, check_model, check_noise_fits
from nn._graph.chains import registered_chains, traced_chains
from nn._graph.layers import Slot
from nn._graph.modules import walk
from nn._init.draw import draw
from nn._init.exclude import Entry, resolve
from nn._init.report import Report
from nn._init.survey import Survey
from statmech._core import checks


def initialize(
    model: nn.Module,
    scheme: str = "fixed_point",
    *,
    noise: float = DEFAULT_NOISE,
    inputs: Tensor | tuple[Any, ...] | None = None,
    exclude: Entry | Iterable[Entry] = (),
    generator: torch.Generator | None = None,
) -> Report:
    """Draw the weights of a model's linear, convolutional and tanh RNN layers, and zero their biases.

    Embeddings, normalization layers and frozen parameters are left alone. Whatever cannot be initialized
    correctly keeps its values, and is reported with the reason. An error leaves the whole model as it was.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may be compiled, or wrapped in `DataParallel`.
    scheme : {"fixed_point", "isometric", "xavier", "orthogonal"}
        The paper's D + Z (see `fixed_point_`), chained rotations (see Notes), or a baseline of gain 1.
    noise : float
        The paper's α for "fixed_point", and the excess gain for "isometric". The baselines ignore it.
    inputs : Tensor or tuple, optional
        Arguments for one forward pass, from which the isometric scheme learns how data flows; the other
        schemes do not need them. By default it chains the layers in the order of their registration.
    exclude : iterable of str, Module, Module class or Parameter, or one of them
        What to leave alone. A string is the name of a module or parameter, or a pattern such as "*.bias".
    generator : torch.Generator, optional
        The source of randomness. It need not be on the model's device.

    Returns
    -------
    Report
        What became of each parameter, and the chains that the isometric scheme took.

    Warns
    -----
    UserWarning
        If nothing is initialized, or an entry of `exclude` matches nothing.

    Notes
    -----
    The isometric scheme gives the output of layer ℓ a Haar-random frame O_ℓ, and sets

        W_ℓ = g_ℓ O_ℓ E O_{ℓ−1}ᵀ,    g_ℓ² = (1 + noise²) (n_ℓ / n_{ℓ−1}) (d_{ℓ−1} / d_ℓ),

    where E is the rectangular identity, n_ℓ the width and d_ℓ the smallest width so far. A chain ends
    where shapes do not join, at a fork or a merge, and at a grouped, recurrent or reused layer.

    The old values are kept until the last new one is written, which takes the memory of one more copy.

    Examples
    --------
    >>> from torch import nn
    >>> import nn as snn
    >>> model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
    >>> snn.initialize(model, "isometric")
    isometric, noise 0.085: 4 parameters initialized, 0 skipped, 0 left alone
    initialized: 0.weight, 0.bias, 2.weight, 2.bias
    chain: 0 -> 2
    """
    check_model(model)
    checks.choice("scheme", scheme, SCHEMES)
    noise = checks.scalar("noise", noise, checks.NON_NEGATIVE)
    check_generator(generator)
    if inputs is not None and not isinstance(inputs, Tensor | tuple):
        raise TypeError(
            f"inputs must be a tensor or a tuple of the model's arguments, got {type(inputs).__name__}"
        )
    places = list(walk(model))
    excluded, unmatched = resolve(exclude, places)
    survey = Survey(model, places, excluded)
    for dtype in {slot.stored.dtype for layer in survey.layers for slot in layer.weights}:
        check_noise_fits(noise, dtype)

    chained = SCHEMES[scheme].chained
    if not chained:
        chains = [[layer] for layer in survey.layers]
    elif inputs is None:
        chains = registered_chains(survey.sequence)
    else:
        layers = [layer for layer in survey.layers if layer.weights]
        chains = traced_chains(model, layers, _as_arguments(inputs))
    weights = draw(scheme, chains, noise, generator)
    verdicts = {name: survey.verdict(parameter) for name, parameter in model.named_parameters()}
    report = Report(
        scheme,
        noise,
        initialized=tuple(name for name, verdict in verdicts.items() if verdict is None),
        skipped={name: v.reason for name, v in verdicts.items() if v is not None and not v.intended},
        left_alone={name: v.reason for name, v in verdicts.items() if v is not None and v.intended},
        chains=tuple(tuple(layer.name for layer in chain) for chain in chains) if chained else (),
    )

    # Warn before writing: a filter may turn the warning into an error.
    if unmatched:
        warnings.warn(f"exclude matches nothing in the model for {', '.join(unmatched)}", stacklevel=2)
    if not report.initialized:
        warnings.warn(f"nothing was initialized\n{report}", stacklevel=2)
    biases = ((slot, torch.zeros_like(slot.stored)) for layer in survey.layers for slot in layer.biases)
    _write_all(itertools.chain(weights, biases))
    return report


def _as_arguments(inputs: Tensor | tuple[Any, ...]) -> tuple[Any, ...]:
    return (inputs,) if isinstance(inputs, Tensor | nn.utils.rnn.PackedSequence) else inputs


@torch.no_grad()
def _write_all(assignments: Iterable[tuple[Slot, Tensor]]) -> None:
    """Write every slot, or after any error or interrupt, none."""
    written, previous = [], []
    try:
        for slot, values in assignments:
            written.append(slot)
            for parameter, new in zip(slot.parameters, slot.encode(values), strict=True):
                if not all(map(math.isfinite, new.aminmax())):
                    raise ValueError(f"noise must be small enough for the weights to fit in {new.dtype}")
                previous.append((parameter, parameter.clone()))
                parameter.copy_(new)
    except BaseException:
        for parameter, old in previous:
            parameter.copy_(old)
        raise
    for slot in written:
        slot.refresh()
