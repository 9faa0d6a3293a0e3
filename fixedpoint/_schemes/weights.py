"""The weight matrices of the four schemes, one layer at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fixedpoint._schemes.registry import DEFAULT_NOISE, SCHEMES, copied_inputs, isometric_gain, way_to_draw
from statmech._core import checks
from statmech._core.checks import Array

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None

_WIDTH: checks.Rule = (
    f"integers from 1 to {checks.MAX_ENTRIES:,}",
    lambda n: (n >= 1) & (n <= checks.MAX_ENTRIES) & (n == np.floor(n)),
)
_MAX_NOISE = 1e100  # keeps every weight, and its product with an activation, finite


def check_noise(noise: object) -> float:
    """Return `noise` as a float."""
    value = checks.scalar("noise", noise, checks.NON_NEGATIVE)
    if value > _MAX_NOISE:
        raise ValueError(f"noise must be at most {_MAX_NOISE:g}, got {value:g}")
    return value


def check_widths(widths: ArrayLike) -> list[int]:
    """Return `widths` as a list of at least one int."""
    values = checks.array("widths", widths, _WIDTH)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"widths must be a non-empty sequence such as [32] * 100, got {widths!r:.60}")
    return values.astype(np.int64).tolist()


def generator(rng: Seed) -> np.random.Generator:
    """`numpy.random.default_rng`, with an error that names the argument."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        words = "a non-negative integer, a numpy.random.Generator or None"
        raise type(error)(f"rng must be {words}, got {rng!r:.60}") from None


def weights(
    widths: ArrayLike, scheme: str = "fixed_point", *, noise: float = DEFAULT_NOISE, rng: Seed = None
) -> Iterator[Array]:
    """Draw the weight matrices of a deep network, one layer at a time.

    Parameters
    ----------
    widths : sequence of int
        The width of the input, and then of each layer's output. A matrix may have up to 10⁸ entries.
    scheme : {"fixed_point", "isometric", "xavier", "orthogonal"}
        See Notes.
    noise : float
        The paper's α. The last two schemes ignore it.
    rng : int or numpy.random.Generator, optional
        The source of randomness. It is drawn from as the matrices are asked for.

    Returns
    -------
    iterator of ndarray
        ``len(widths) - 1`` matrices of shape (out, in).

    Notes
    -----
    ``"fixed_point"``
        The paper's D + Z, with D[i, i mod fan_in] = 1 and Z ~ N(0, noise²/fan_in).
    ``"isometric"``
        g_ℓ O_ℓ E O_{ℓ−1}ᵀ, where each O is a Haar-random frame that two neighbouring layers share, and E is
        the rectangular identity. With widths n_ℓ, the smallest so far d_ℓ,
        g_ℓ² = (1 + noise²) (n_ℓ / n_{ℓ−1}) (d_{ℓ−1} / d_ℓ).
    ``"xavier"``
        N(0, 2/(fan_in + fan_out)).
    ``"orthogonal"``
        Independent Haar-random matrices with orthonormal rows or columns.

    Examples
    --------
    >>> import fixedpoint as fp
    >>> [W.shape for W in fp.weights([784, 32, 10], rng=0)]
    [(32, 784), (10, 32)]
    >>> next(fp.weights([2, 3], noise=0))
    array([[1., 0.],
           [0., 1.],
           [1., 0.]])
    """
    sizes = check_widths(widths)
    if len(sizes) < 2:
        raise ValueError(f"widths must hold the input's width and at least one layer's, got {sizes}")
    checks.size("the product of two neighbouring widths", max(m * n for m, n in pairwise(sizes)))
    scheme = checks.choice("scheme", scheme, SCHEMES)
    return way_to_draw(scheme, _WAYS, "NumPy")(sizes, check_noise(noise), generator(rng))


def _fixed_point(widths: list[int], noise: float, rng: np.random.Generator) -> Iterator[Array]:
    for fan_in, fan_out in pairwise(widths):
        W = rng.normal(0, noise / math.sqrt(fan_in), (fan_out, fan_in))
        W[np.arange(fan_out), copied_inputs(fan_out, fan_in)] += 1
        yield W


def _xavier(widths: list[int], noise: float, rng: np.random.Generator) -> Iterator[Array]:
    for fan_in, fan_out in pairwise(widths):
        yield rng.normal(0, math.sqrt(2 / (fan_in + fan_out)), (fan_out, fan_in))


def _orthogonal(widths: list[int], noise: float, rng: np.random.Generator) -> Iterator[Array]:
    for fan_in, fan_out in pairwise(widths):
        yield _frame(fan_out, fan_in, rng) if fan_out >= fan_in else _frame(fan_in, fan_out, rng).T


def _isometric(widths: list[int], noise: float, rng: np.random.Generator) -> Iterator[Array]:
    # E passes no more columns of a frame than the wider neighbour has units, so the rest are never drawn.
    frames = (_frame(n, min(n, max(_neighbours(widths, k))), rng) for k, n in enumerate(widths))
    narrowest = widths[0]
    for before, after in pairwise(frames):
        fan_in, fan_out = len(before), len(after)
        shared = min(fan_in, fan_out)
        yield isometric_gain(fan_in, fan_out, narrowest, noise) * (after[:, :shared] @ before[:, :shared].T)
        narrowest = min(narrowest, fan_out)


def _neighbours(widths: list[int], k: int) -> list[int]:
    return widths[max(k - 1, 0) : k] + widths[k + 1 : k + 2]


def _frame(n: int, columns: int, rng: np.random.Generator) -> Array:
    """The first columns of a Haar-random orthogonal n × n matrix."""
    Q, R = np.linalg.qr(rng.standard_normal((columns, n)).T)
    return Q * np.copysign(1, R.diagonal())  # LAPACK's own choice of signs is not uniform


_WAYS = {"fixed_point": _fixed_point, "isometric": _isometric, "xavier": _xavier, "orthogonal": _orthogonal}
