"""Activations, their Gaussian kernels, and the statistical mechanics of soft committee machines."""

from statmech._activation import Activation
from statmech._activations import GELU, Erf, ErfGELU, LeakyReLU, ReLU, Softplus, Swish, Tanh
from statmech._committee import SoftCommittee, gelu_alpha_c
from statmech._committee_results import LearningCurve, Transition
from statmech._diagram import PhaseDiagram
from statmech._overlaps import error_from_overlaps
from statmech._phase_diagram import phase_diagram
from statmech._roots import ConvergenceError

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
