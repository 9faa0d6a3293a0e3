"""Activations, their Gaussian kernels, and the statistical mechanics of soft committee machines."""

from ._activation import Activation
from ._activations import GELU, Erf, ErfGELU, LeakyReLU, ReLU, Softplus, Swish, Tanh
from ._committee import SoftCommittee, gelu_alpha_c
from ._diagram import PhaseDiagram
from ._overlaps import error_from_overlaps
from ._phase_diagram import phase_diagram
from ._results import LearningCurve, Transition
from ._roots import ConvergenceError

__all__ = [
    "GELU",
    "Activation",
    "ConvergenceError",
    "Erf",
    "ErfGELU",
    "LeakyReLU",
    "LearningCurve",
    "PhaseDiagram",
    "ReLU",
    "SoftCommittee",
    "Softplus",
    "Swish",
    "Tanh",
    "Transition",
    "error_from_overlaps",
    "gelu_alpha_c",
    "phase_diagram",
]
