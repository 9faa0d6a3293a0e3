"""Activations, their Gaussian kernels, and the statistical mechanics of soft committee machines."""

from ._activation import Activation
from ._activations import GELU, Erf, ErfGELU, LeakyReLU, ReLU, Softplus, Swish, Tanh
from ._roots import ConvergenceError

__all__ = ["GELU", "Activation", "ConvergenceError", "Erf", "ErfGELU", "LeakyReLU", "ReLU", "Softplus", "Swish", "Tanh"]
