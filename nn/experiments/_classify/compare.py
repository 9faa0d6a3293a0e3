"""Compare initialization schemes on a classification task."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fixedpoint import weights
from fixedpoint._schemes.registry import DEFAULT_NOISE, SCHEMES
from nn._arguments import check_integers, check_noise_fits
from nn.experiments._classify.ensemble import Ensemble
from nn.experiments._classify.result import Comparison
from nn.experiments._classify.samples import samples
from nn.experiments._runtime.device import Device, check_device
from statmech._core import checks, display

_MAX_NUMBERS = 2 * 10**9
_MAX_SEEDS = 100_000
_FRACTION: checks.Rule = ("a fraction between 0 and 1, both excluded", lambda x: (x > 0) & (x < 1))
_SPLIT, _WEIGHTS, _BATCHES = range(3)


def compare(
    x: ArrayLike | Tensor,
    y: ArrayLike | Tensor,
    *,
    hidden: Iterable[int],
    schemes: str | Iterable[str] = ("xavier", "fixed_point", "isometric"),
    seeds: int | Iterable[int] = 10,
    epochs: int = 20,
    noise: float = DEFAULT_NOISE,
    learning_rate: float = 1e-4,
    batch_size: int = 64,
    validation: float = 0.15,
    seed: int = 0,
    device: Device = None,
    dtype: torch.dtype = torch.float32,
    progress: bool = True,
) -> Comparison:
    """Train a tanh classifier from each scheme and seed, and score it on held-out data after each epoch.

    The defaults are the tanh paper's protocol. All the networks train together as one batched ensemble,
    and each takes the steps that `nn.mlp` with the same weights would take under `torch.optim.Adam`.

    Parameters
    ----------
    x : array_like or Tensor
        One sample per row; further axes are flattened. The values are used as they are, so scale them to
        order 1.
    y : array_like or Tensor
        One label per sample: numbers, strings or booleans.
    hidden : sequence of int
        The width of each hidden layer, such as ``[8] * 20``.
    schemes : sequence of {"fixed_point", "isometric", "xavier", "orthogonal"}
        The schemes to compare.
    seeds : int or sequence of int
        The number of runs per scheme, or which ones: ``seeds=[3]`` is the fourth run of ``seeds=10``.
    epochs : int
        The number of passes over the training part.
    noise : float
        As for `nn.initialize`.
    learning_rate, batch_size
        Of Adam, which minimizes the mean cross-entropy. An epoch's last batch may be smaller.
    validation : float
        The fraction of the samples to hold out.
    seed : int
        Fixes the split, and with `seeds` every other random choice.
    device : torch.device or str, optional
        Where to train. By default that is where `x` is.
    dtype : {torch.float32, torch.float64}
        The precision of training.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    Comparison

    Notes
    -----
    All runs share one random split. Each seed has its own weights and its own order of batches, and the
    schemes share that order. The spread over seeds therefore leaves out the luck of the split.

    The ensemble holds four numbers per parameter, and the activations of a batch. More than 2 × 10⁹ in all
    are refused: divide `seeds` among several calls, and join them with `Comparison.join`.

    Examples
    --------
    >>> import numpy as np
    >>> from nn import experiments as ex
    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = np.where(x[:, 0] > x[:, 1], "below", "above")
    >>> result = ex.compare(x, y, hidden=[8] * 5, seeds=3, epochs=10, learning_rate=0.01)
    >>> result.accuracy["fixed_point"].shape
    (3, 10)
    >>> bool(result.best("accuracy")["fixed_point"].mean() > 0.9)
    True
    """
    hidden = check_integers("hidden", hidden, 1, "[8] * 20")
    schemes = _schemes(schemes)
    runs = _seeds(seeds)
    epochs = checks.integer("epochs", epochs, maximum=_MAX_NUMBERS // (2 * len(runs) * len(schemes)))
    noise = checks.scalar("noise", noise, checks.NON_NEGATIVE)
    learning_rate = checks.scalar("learning_rate", learning_rate, checks.POSITIVE)
    batch_size = checks.integer("batch_size", batch_size)
    validation = checks.scalar("validation", validation, _FRACTION)
    seed = checks.integer("seed", seed, 0)
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype must be torch.float32 or torch.float64, got {dtype!r:.60}")
    check_noise_fits(noise, dtype)
    features, labels, classes = samples(x, y, dtype)
    device = check_device(device, features.device)
    held_out, training = split(len(labels), validation, seed)
    batch_size = min(batch_size, len(training))
    widths = [features.shape[1], *hidden, classes]
    _check_size(widths, len(runs) * len(schemes), batch_size)

    ensemble = Ensemble(
        features.to(device), labels.to(device), widths, len(runs), len(schemes), learning_rate
    )
    del features  # the ensemble has its own copy
    for group, run in enumerate(runs):
        for member, scheme in enumerate(schemes):
            rng = stream(seed, _WEIGHTS, run)
            ensemble.set_weights(group, member, weights(widths, scheme, noise=noise, rng=rng))
    shufflers = [stream(seed, _BATCHES, run) for run in runs]

    scores = np.empty((2, len(runs), len(schemes), epochs))
    total = epochs * -(-len(training) // batch_size)
    with display.progress_bar(None, "compare", show=progress, total=total) as bar:
        for epoch in range(epochs):
            order = torch.as_tensor(np.stack([rng.permutation(training) for rng in shufflers]), device=device)
            for batch in order.split(batch_size, dim=1):
                ensemble.step(batch)
                bar.update()
            scores[..., epoch] = ensemble.evaluate(torch.as_tensor(held_out, device=device), batch_size)

    scores[0][np.isnan(scores[1])] = np.nan  # the largest of NaN logits is no prediction
    accuracy, loss = ({name: score[:, k].copy() for k, name in enumerate(schemes)} for score in scores)
    return Comparison(accuracy, loss, hidden, runs)


def stream(seed: int, purpose: int, run: int = 0) -> np.random.Generator:
    """Random numbers that do not depend on which other runs or schemes are in the ensemble."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, run)))


def split(count: int, validation: float, seed: int) -> list[np.ndarray]:
    """The numbers of the held-out samples, and of the training samples."""
    held_out = round(count * validation)
    if not 0 < held_out < count:
        raise ValueError(
            f"validation must leave at least one of the {count} samples on each side, got {validation}"
        )
    return np.split(stream(seed, _SPLIT).permutation(count), [held_out])


def _seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable):
        return tuple(range(checks.integer("seeds", seeds, maximum=_MAX_SEEDS)))
    return _distinct("seeds", check_integers("seeds", seeds, 0, "[0, 1, 2]"))


def _schemes(schemes: str | Iterable[str]) -> tuple[str, ...]:
    names = schemes if isinstance(schemes, Iterable) and not isinstance(schemes, str) else [schemes]
    return _distinct("schemes", tuple(str(checks.choice("schemes", name, SCHEMES)) for name in names))


def _distinct(name: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must hold at least one entry and none twice, got {list(values)!r:.80}")
    return values


def _check_size(widths: list[int], networks: int, batch_size: int) -> None:
    parameters = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
    # Up to three batch sizes have buffers: the usual one, and the last of training and of validation.
    numbers = networks * (4 * parameters + 3 * batch_size * (sum(widths) + 2 * max(widths[1:])))
    if numbers > _MAX_NUMBERS:
        raise ValueError(
            f"hidden, schemes, seeds and batch_size must need at most {_MAX_NUMBERS:,} numbers in memory, "
            f"got {numbers:,}: pass fewer seeds at a time"
        )
