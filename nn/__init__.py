"""Initializers that keep deep tanh networks trainable, and a diagnosis of any torch model.

Import it as ``import nn as snn``, which leaves the name ``nn`` to ``from torch import nn``.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'the nn package needs PyTorch: install it with  pip install "statmech-nn[torch]"', name="torch"
    ) from None

from nn._diagnose import diagnose
from nn._diagnosis import Diagnosis
from nn._fixed_point import fixed_point_
from nn._initialize import initialize
from nn._mlp import mlp
from nn._report import Report

__all__ = ["Diagnosis", "Report", "diagnose", "fixed_point_", "initialize", "mlp"]
