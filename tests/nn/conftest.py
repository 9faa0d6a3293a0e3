import pytest
import torch


@pytest.fixture(autouse=True)
def _seed_torch():
    """Layers draw their first values from the global generator."""
    torch.default_generator.manual_seed(0)
