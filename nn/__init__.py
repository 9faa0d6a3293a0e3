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

from nn._diagnosis.diagnose import diagnose
from nn._diagnosis.result import Diagnosis
from nn._init.fixed_point import fixed_point_
from nn._init.initialize import initialize
from nn._init.mlp import mlp
from nn._init.report import Report
from statmech._core.stored import publish as _publish

__all__ = ["Diagnosis", "Report", "diagnose", "fixed_point_", "initialize", "mlp"]

_publish(__name__)
