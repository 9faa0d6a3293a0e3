"""A random data set, and the training error of a student on it."""

from __future__ import annotations

import math

import numpy as np
import torch

from nn.experiments._committees.activation import activate
from statmech import Activation
from statmech._core.checks import Array

_BLOCK = 128  # examples at a time in the gradient
_FIELDS = 2**16  # pre-activations at a time in the error
_REACH, _CELLS = 8, 256  # the table of g: its half-width, and its cells per unit of x


def data_bytes(P: float, N: int) -> float:
    """The memory that P examples take: float32 inputs, and a label in each precision."""
    return (P + _BLOCK) * (4 * N + 12) if P else 0


class TrainingError:
    """E(w) = ½ Σ (σ − τ)² over P standard normal inputs that a teacher has labelled.

    Weights have shape (K, N) and rows of length √N. Inputs are kept in blocks, the last one filled up
    with zeros, on which every student agrees with the teacher.
    """

    def __init__(self, g: Activation, teacher: Array, P: int, rng: np.random.Generator) -> None:
        self.g, self.P = g, P
        self.K, self.N = teacher.shape
        self.inputs = rng.standard_normal((-(-P // _BLOCK), self.N, _BLOCK), dtype=np.float32)
        self.inputs[-1:, :, P % _BLOCK or _BLOCK :] = 0
        step = max(_FIELDS // (self.K * _BLOCK), 1)
        self._parts = [slice(start, start + step) for start in range(0, len(self.inputs), step)]
        self._sums = np.empty((len(self.inputs), _BLOCK))
        for part in self._parts:
            self._sums[part] = self._hidden_sums(teacher, part)

        # Without g(0), a large constant in g costs float32 no digits.
        values = g(np.linspace(-_REACH, _REACH, 2 * _REACH * _CELLS + 1))
        self._table = (values - g(0)).astype(np.float32)
        self._labels = (self._sums - self.K * g(0)).astype(np.float32)

    def __call__(self, w: Array) -> float:
        squares = (np.square(self._hidden_sums(w, part) - self._sums[part]).sum() for part in self._parts)
        return float(sum(squares)) / (2 * self.K)

    def gradient(self, w: Array) -> Array:
        """∂E/∂w with g read from a table, so that every activation is equally fast.

        It only steers proposals. They are accepted on E itself, so the table biases nothing.
        """
        from nn.experiments._committees.compiled import add_gradient

        scale, total = _CELLS / math.sqrt(self.N), np.zeros(w.shape)
        add_gradient((scale * w).astype(np.float32), self.inputs, self._labels, self._table, total)
        return total * (scale / self.K)

    def _hidden_sums(self, w: Array, part: slice) -> Array:
        """√K times the outputs."""
        fields = (w / math.sqrt(self.N)).astype(np.float32) @ self.inputs[part]
        return activate(self.g, torch.from_numpy(fields).double()).numpy().sum(axis=1)
