"""A random data set, and the training error of a student on it."""

from __future__ import annotations

import math

import numpy as np
import torch

from nn.experiments._committees.activation import activate
from statmech import Activation, TeacherStudent
from statmech._core.checks import Array

_BLOCK = 128  # examples at a time in the gradient
_FIELDS = 2**16  # pre-activations at a time in the error
_REACH, _CELLS = 8, 256  # the table of g: its half-width, and its cells per unit of x


def data_bytes(P: float, N: int) -> float:
    """The memory that P examples take: float32 inputs, and a label in each precision."""
    return (P + _BLOCK) * (4 * N + 12) if P else 0


class TrainingError:
    """E(w) = ½ Σ (σ − label)² over P standard normal inputs that a teacher has labelled.

    Weights have shape (K, N) and rows of length √N. Without a `pair`, the teacher has the student's
    activation g, and both have readouts of 1/√K. `noise` is added to the P labels. Inputs are kept in
    blocks, the last one filled up with zeros, whose labels are what every student gives there.
    """

    def __init__(
        self,
        g: Activation,
        teacher: Array,
        P: int,
        rng: np.random.Generator,
        pair: TeacherStudent | None = None,
        noise: Array | None = None,
    ) -> None:
        self.g, self.P = g, P
        M, self.N = teacher.shape
        self.K = pair.K if pair else M
        # Outputs, labels and readouts are all kept as √K times themselves.
        root = math.sqrt(self.K)
        self._gains = root * pair.readout if pair else np.ones(M)
        g_star, gains_star = (pair.teacher, root * pair.teacher_readout) if pair else (g, self._gains)

        self.inputs = rng.standard_normal((-(-P // _BLOCK), self.N, _BLOCK), dtype=np.float32)
        self.inputs[-1:, :, P % _BLOCK or _BLOCK :] = 0
        step = max(_FIELDS // (max(self.K, M) * _BLOCK), 1)
        self._parts = [slice(start, start + step) for start in range(0, len(self.inputs), step)]
        self._sums = np.empty((len(self.inputs), _BLOCK))
        for part in self._parts:
            self._sums[part] = self._outputs(g_star, gains_star, teacher, part)
        at_zero = self._gains.sum() * g(0)
        self._sums.ravel()[P:] = at_zero
        if noise is not None:
            self._sums.ravel()[:P] += root * noise

        # Without g(0), a large constant in g costs float32 no digits.
        values = g(np.linspace(-_REACH, _REACH, 2 * _REACH * _CELLS + 1))
        self._table = (values - g(0)).astype(np.float32)
        self._labels = (self._sums - at_zero).astype(np.float32)

    def __call__(self, w: Array) -> float:
        errors = (self._outputs(self.g, self._gains, w, part) - self._sums[part] for part in self._parts)
        return float(sum(np.square(error).sum() for error in errors)) / (2 * self.K)

    def gradient(self, w: Array) -> Array:
        """∂E/∂w with g read from a table, so that every activation is equally fast.

        It only steers proposals. They are accepted on E itself, so the table biases nothing.
        """
        from nn.experiments._committees.compiled import add_gradient

        scale, total = _CELLS / math.sqrt(self.N), np.zeros(w.shape)
        weights, gains = (scale * w).astype(np.float32), self._gains.astype(np.float32)
        add_gradient(weights, gains, self.inputs, self._labels, self._table, total)
        return total * (scale / self.K)

    def _outputs(self, g: Activation, gains: Array, w: Array, part: slice) -> Array:
        fields = (w / math.sqrt(self.N)).astype(np.float32) @ self.inputs[part]
        hidden = activate(g, torch.from_numpy(fields).double()).numpy()
        return np.einsum("k,bkp->bp", gains, hidden)
