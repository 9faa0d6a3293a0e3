"""Where a learning curve lingers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from statmech._core.checks import Array
from statmech._core.result import Result

_BAND = 0.9
"""A plateau lasts while ε_g is within this factor of its height."""
_PROMINENCE = 2.0
"""It lasts at least this many times as long as such a stretch does above it, and as one below it."""
_LEVELS_PER_BAND = 10


@dataclass(frozen=True)
class Plateau(Result):
    r"""A stretch of time over which the generalization error hardly falls.

    Attributes
    ----------
    height : float
        $\varepsilon_g$ in the middle of it.
    start, end : float
        When $\varepsilon_g$ came down to `height`/0.9, and to 0.9 `height`. If the run stops before that, as
        it does on a floor that noise sets, `end` is infinite.
    """

    height: float
    start: float
    end: float


def find_plateaus(t: Array, eps_g: Array, resolution: float) -> tuple[Plateau, ...]:
    """The plateaus of a finely sampled curve that starts at t = 0. Errors below `resolution` count as 0."""
    from scipy.signal import find_peaks  # It takes half a second to load.

    if len(t) < 2 or eps_g.max() <= resolution:
        return ()
    ceiling = np.log(np.maximum.accumulate(np.maximum(eps_g, resolution)[::-1]))
    falls = np.append(np.diff(ceiling) > 0, True)

    band, step = -math.log(_BAND), -math.log(_BAND) / _LEVELS_PER_BAND
    heights, times = ceiling[falls], t[::-1][falls]
    # Past its end, let the curve go on at its last rate. A sudden drop would make a plateau of a power law.
    pace = (t[-1] - np.interp(ceiling[0] + step, heights, times, right=0)) / step
    heights, times = np.append(ceiling[0] - 1, heights), np.append(t[-1] + pace, times)

    def passes(levels: Array | float) -> Array:
        """When ln ε_g last fell through each level: at t = 0 if it never was so high."""
        return np.asarray(np.interp(levels, heights, times, right=0))

    levels = np.arange(ceiling[-1], ceiling[0] - band, -step)
    before, after = passes(levels + band), passes(levels - band)
    stays = np.log(after - before + 1e-300)
    # Nothing precedes a plateau on which the run starts, so it must stand out further from what follows.
    fastest = stays[: max(len(stays) - 2 * _LEVELS_PER_BAND, 1)].min()
    peaks = find_peaks(np.append(fastest + math.log(5), stays), prominence=math.log(_PROMINENCE))[0] - 1

    plateaus = []
    for peak in peaks[levels[peaks] - band > ceiling[0]]:
        height = float(np.interp((before[peak] + after[peak]) / 2, t, eps_g))
        if height > resolution and math.log(height) - band > ceiling[0]:
            plateaus.append(Plateau(height, *passes(math.log(height) + np.array([band, -band])).tolist()))
    start = float(passes(ceiling[0] + band))
    height, settled = (
        float(np.interp((start + t[-1]) / 2, t, eps_g)),
        np.interp(t[-1] / 2, t, eps_g) > _BAND * eps_g[-1],
    )
    if eps_g[-1] > resolution and settled and 0 < start < t[-1] / 2:
        plateaus.append(Plateau(height, start, math.inf))
    return tuple(plateaus)
