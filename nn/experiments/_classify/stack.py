"""Any torch models: several at once through `torch.func`, or one alone."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from nn.experiments._classify.blueprint import blueprint, tensors
from nn.experiments._classify.scores import losses, mean_scores, targets_of
from statmech._core.checks import Array


class Alone:
    """One model, trained in place as a plain loop would."""

    def __init__(self, model: nn.Module, x: Tensor, y: Tensor, learning_rate: float) -> None:
        self.model, self.x, self.y = model, x, y
        self.count = 1
        self.adam = self._adam(learning_rate)
        model.train()

    def step(self, batch: Tensor) -> None:
        """One step of Adam on the mean loss. `batch` holds a row of sample numbers per model."""
        self.differentiate(batch)
        self.adam.step()

    def differentiate(self, batch: Tensor) -> None:
        """Give each trainable tensor the gradient of its own model's mean loss."""
        self.adam.zero_grad()
        losses(self._outputs(batch), targets_of(self.y, batch)).mean(2).sum().backward()

    @torch.no_grad()
    def evaluate(self, samples: Tensor, batch_size: int) -> Array:
        """The `mean_scores` on `samples`, in eval mode."""
        self.model.eval()
        batches = samples.expand(self.count, -1).split(batch_size, dim=1)
        scores = mean_scores((self._outputs(batch), targets_of(self.y, batch)) for batch in batches)
        self.model.train()
        return scores

    def _adam(self, learning_rate: float) -> torch.optim.Adam:
        return torch.optim.Adam(self.model.parameters(), lr=learning_rate, foreach=True)

    def _outputs(self, batch: Tensor) -> Tensor:
        return self.model(self.x[batch[0]]).reshape(*batch.shape, -1).mT


class Stack(Alone):
    """Models of one `blueprint`, as one model whose tensors have a further axis. They stay as they were.

    It raises for whatever it cannot do as each model would alone. `vmap` itself refuses random numbers,
    which would depend on the company, and control flow that depends on the data.
    """

    def __init__(self, models: Sequence[nn.Module], x: Tensor, y: Tensor, learning_rate: float) -> None:
        template = copy.deepcopy(models[0])
        for module in template.modules():
            if type(module) is nn.Linear and "forward" not in vars(module):
                module.forward = partial(_linear, module)  # type: ignore[method-assign]
        own = [tensors(model) for model in models]
        first_names = {id(tensor): name for name, tensor in reversed(own[0].items())}
        self._sources = {name: first_names[id(tensor)] for name, tensor in own[0].items()}
        self._state = {
            name: torch.stack([each[name].detach() for each in own]) for name in first_names.values()
        }
        self._trainable = [name for name, p in template.named_parameters() if p.requires_grad]
        self._blueprint = blueprint(template)
        super().__init__(template, x, y, learning_rate)
        self.count = len(models)
        self._witness: Alone | None = Alone(copy.deepcopy(models[-1]), x, y, learning_rate)

    def step(self, batch: Tensor) -> None:
        self.differentiate(batch)
        if self._witness is not None:
            self._check_blueprint()
            self._check_gradient(self._witness, batch)
            self._witness = None
        self.adam.step()

    def evaluate(self, samples: Tensor, batch_size: int) -> Array:
        scores = super().evaluate(samples, batch_size)
        self._check_blueprint()
        return scores

    def _adam(self, learning_rate: float) -> torch.optim.Adam:
        trainable = [self._state[name].requires_grad_() for name in self._trainable]
        return torch.optim.Adam(trainable, lr=learning_rate, fused=True)

    def _outputs(self, batch: Tensor) -> Tensor:
        inputs = self.x.index_select(0, batch.flatten()).unflatten(0, batch.shape)
        outputs, replaced = vmap(self._call, randomness="error")(self._state, inputs)
        self._state |= replaced
        return outputs.reshape(*batch.shape, -1).mT

    def _call(self, state: dict[str, Tensor], inputs: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """One model's outputs, and the buffers that it assigned anew."""
        given = {name: state[source] for name, source in self._sources.items()}
        outputs = functional_call(self.model, given, (inputs,), tie_weights=False)
        replaced = {name: t for name, t in given.items() if t is not state[self._sources[name]]}
        for name in replaced:
            if name in self._trainable or list(self._sources.values()).count(name) != 1:
                raise RuntimeError(f"the model replaces {name} as it runs")
        return outputs, replaced

    def _check_blueprint(self) -> None:
        if blueprint(self.model) != self._blueprint:
            raise RuntimeError("the model changes its own attributes as it runs")

    def _check_gradient(self, witness: Alone, batch: Tensor) -> None:
        """Code can tell that it runs under `vmap`, and a batching rule can be wrong: try one model alone."""
        witness.differentiate(batch[-1:])
        alone, stacked = [], []
        for name in self._trainable:
            own, shared = witness.model.get_parameter(name).grad, self._state[name].grad
            alone += [] if own is None else [own.flatten()]
            stacked += [] if shared is None else [shared[-1].flatten()]
        expected, found = torch.cat(alone), torch.cat(stacked)
        tolerance = torch.finfo(expected.dtype).eps ** (1 / 3)
        if found.shape != expected.shape or not (found - expected).norm() <= tolerance * expected.norm():
            raise RuntimeError("the model has another gradient under vmap")


def _linear(layer: nn.Linear, input: Tensor) -> Tensor:
    """A linear layer, in the form that is quickest under `vmap`."""
    weight, bias = layer.weight, layer.bias
    if input.ndim == 2 and weight.shape[1] > 4 * weight.shape[0]:
        # The weight's gradient then comes out as a wide matrix, several times faster than as a tall one.
        product = weight.mm(input.t()).t().contiguous()
    else:
        product = input.matmul(weight.t())
    return product if bias is None else product + bias
