"""Fixed points of tanh(ax), and signals in very deep tanh networks.

The theory of "Robust Weight Initialization for Tanh Neural Networks with Fixed Point Analysis", which the
docstrings call "the paper". Its α is `noise` here.
"""

from fixedpoint._gains.one_layer import gain_distribution, sample_gains
from fixedpoint._gains.trace import GainTrace, trace_gains
from fixedpoint._map.orbits import FixedPoints, fixed_points, iterate
from fixedpoint._map.xi import gain_for, xi, xi_derivative
from fixedpoint._schemes.weights import weights
from fixedpoint._signals.critical import CriticalPoint, critical_point
from fixedpoint._signals.predictions import lyapunov_exponent, stationary_variance
from fixedpoint._signals.propagate import Propagation, propagate
from statmech._core.stored import publish as _publish

__all__ = [
    "CriticalPoint",
    "FixedPoints",
    "GainTrace",
    "Propagation",
    "critical_point",
    "fixed_points",
    "gain_distribution",
    "gain_for",
    "iterate",
    "lyapunov_exponent",
    "propagate",
    "sample_gains",
    "stationary_variance",
    "trace_gains",
    "weights",
    "xi",
    "xi_derivative",
]

_publish(__name__)
