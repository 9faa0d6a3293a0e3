"""What several of the test files share."""

import torch
from torch import nn
from torch.nn.parameter import is_lazy


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def randn(*shape, seed=99, **options):
    return torch.randn(*shape, generator=seeded(seed), **options)


def stack(*widths, activation=nn.Tanh, **options):
    """Linear layers with torch's own initialization, each followed by the activation."""
    pairs = [(nn.Linear(widths[i], widths[i + 1], **options), activation()) for i in range(len(widths) - 1)]
    return nn.Sequential(*(module for pair in pairs for module in pair))


class Wired(nn.Module):
    """Named parts, registered in the order given, and a function of them as the forward pass."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def values(model):
    """Copies of the parameters and buffers that have values."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return {name: t.detach().clone() for name, t in tensors if not is_lazy(t) and not t.is_meta}


def changed(model, before):
    now = values(model)
    return {name for name in before if not torch.equal(now[name], before[name])}


def state(model):
    """Everything about a model that a trial run could disturb, in a form that `==` compares."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return (
        [(name, id(t), t._version, t.requires_grad, t.tolist()) for name, t in tensors],
        [None if p.grad is None else p.grad.tolist() for p in model.parameters()],
        [
            (type(m), m.training, sorted(vars(m)), dict(m._forward_hooks), dict(m._forward_pre_hooks))
            for m in model.modules()
        ],
    )
