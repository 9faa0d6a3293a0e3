"""Train the networks of one split, each in the fastest way that leaves its steps as they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nn.experiments._classify.blueprint import Perceptron, blueprint, obstacle
from nn.experiments._classify.ensemble import Ensemble, numbers_held
from nn.experiments._classify.networks import MAX_NUMBERS, Networks
from nn.experiments._classify.randomness import BATCHES, BUILDING, DROPOUT, Fold, seeded
from nn.experiments._classify.stack import Alone, Stack
from statmech._core.checks import Array

Member = tuple[int, str]
"""A run, and the name of a scheme."""

# A stack saves only the overhead of a torch call, which no longer counts past this many numbers.
_STACK_NUMBERS = {"cpu": 2**24}
_STACK_NUMBERS_ELSEWHERE = 2**28


@dataclass
class Training:
    """What all networks of a comparison share."""

    networks: Networks
    x: Tensor
    y: Tensor
    runs: Sequence[int]
    epochs: int
    batch_size: int
    learning_rate: float
    bar: Any
    unbatched: str = ""
    """Why some networks had to train one at a time."""

    def on(self, fold: Fold) -> Array:
        """The accuracy and the loss on one split, as (2, run, scheme, epoch)."""
        networks = self.networks
        members = list(product(self.runs, networks.schemes))
        # Matrices that NumPy draws need no module around them, unless the ensemble cannot take them.
        models = {m: networks.build(fold, *m) for m in members if not networks.is_drawn_by_numpy(m[1])}
        examples = list(models.values())
        if len(models) < len(members):
            examples.append(networks.blank(fold.stream(BUILDING, 0)))
        if not fold.number:
            networks.warn_of_skipped()
        shape = Perceptron.of(examples[0], self.x.shape[1:])
        if (
            shape is not None
            and len(members) * numbers_held(shape.widths, self.batch_size, shape.rows) <= MAX_NUMBERS
            and len({(blueprint(model), obstacle(model)) for model in examples}) == 1
        ):
            scores = self._as_ensemble(fold, shape, models)
        else:
            models = {m: models[m] if m in models else networks.build(fold, *m) for m in members}
            scores = self._as_stacks(fold, models)
        return scores.reshape(2, len(self.runs), len(networks.schemes), self.epochs)

    def _as_ensemble(self, fold: Fold, shape: Perceptron, models: dict[Member, nn.Module]) -> Array:
        schemes = self.networks.schemes
        grid = len(self.runs), len(schemes)
        ensemble = Ensemble(
            self.x, self.y, shape.widths, *grid, self.learning_rate, shape.activations, shape.rows
        )
        for (group, run), (member, name) in product(enumerate(self.runs), enumerate(schemes)):
            if (run, name) in models:
                linears = [m for m in models.pop((run, name)).modules() if isinstance(m, nn.Linear)]
                ensemble.set_weights(group, member, (m.weight for m in linears), (m.bias for m in linears))
            else:
                ensemble.set_weights(group, member, self.networks.matrices(fold, run, name))
        return self._fit(ensemble, fold, self.runs, len(self.runs) * len(schemes))

    def _as_stacks(self, fold: Fold, models: dict[Member, nn.Module]) -> Array:
        order = list(models)
        kinds: dict[Hashable, list[Member]] = defaultdict(list)
        for member, model in models.items():
            kinds[blueprint(model), obstacle(model)].append(member)
        if len(self.runs) > 1 and min(map(len, kinds.values())) == 1:
            self.unbatched = "the models differ in more than the values of their tensors"
        limit = _STACK_NUMBERS.get(self.x.device.type, _STACK_NUMBERS_ELSEWHERE)
        size = max(1, limit // self.networks.numbers_in_a_step)
        scores: dict[Member, Array] = {}
        for kind in kinds.values():
            for start in range(0, len(kind), size):
                team = {member: models.pop(member) for member in kind[start : start + size]}
                scores.update(zip(team, self._as_team(fold, team).swapaxes(0, 1), strict=True))
        return np.stack([scores[member] for member in order], axis=1)

    def _as_team(self, fold: Fold, team: dict[Member, nn.Module]) -> Array:
        models = list(team.values())
        if len(team) > 1:
            done, reason = self.bar.n, obstacle(models[0])
            try:
                if not reason:
                    stack = Stack(models, self.x, self.y, self.learning_rate)
                    return self._fit(stack, fold, [run for run, _ in team], len(team))
            except Exception as error:  # if the fault is the model's own, it shows again below
                reason = _in_short(error)
            self.unbatched, self.bar.n = reason, done
        return np.concatenate([self._alone(fold, *member, model) for member, model in team.items()], axis=1)

    def _alone(self, fold: Fold, run: int, name: str, model: nn.Module) -> Array:
        try:
            with seeded(fold.stream(DROPOUT, run), self.x.device):
                return self._fit(Alone(model, self.x, self.y, self.learning_rate), fold, [run], 1)
        except Exception as error:
            error.add_note(f"compare was training the scheme {name!r} from seed {run}")
            raise

    def _fit(self, trainer: Ensemble | Alone, fold: Fold, runs: Sequence[int], count: int) -> Array:
        """The scores of `count` networks, as (2, network, epoch). `runs` own the rows of a batch."""
        shufflers = [fold.stream(BATCHES, run) for run in runs]
        held_out = torch.as_tensor(fold.held_out, device=self.x.device)
        scores = []
        for _ in range(self.epochs):
            order = np.stack([rng.permutation(fold.training) for rng in shufflers])
            for batch in torch.as_tensor(order, device=self.x.device).split(self.batch_size, dim=1):
                trainer.step(batch)
                self.bar.update(count)
            scores.append(trainer.evaluate(held_out, self.batch_size))
        return np.stack(scores, axis=-1)


def _in_short(error: Exception) -> str:
    """Why a stack failed, in one sentence."""
    sentence = str(error).strip().partition("\n")[0].partition(". ")[0][:120] or repr(error)
    return "the model draws random numbers, as dropout does" if "random operation" in sentence else sentence
