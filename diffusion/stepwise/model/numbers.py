"""Draws a row's new numbers: a marginal for each, and a copula that ties them together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.denoiser import Denoiser
from diffusion.stepwise.model.heads import Example
from diffusion.stepwise.model.layers import Pick, join, table
from diffusion.stepwise.model.marginals import Marginals
from diffusion.stepwise.model.quantiles import Quantiles


class Settled(NamedTuple):
    """What is known before a row's numbers are drawn."""

    features: Tensor  # (rows, features and options)
    context: list[Tensor]
    is_first: Tensor  # (rows, numbers) 1 where there has been no reading yet
    previous: Tensor  # (rows, numbers) tokens
    classes: Tensor  # (rows, numbers)
    drawn: Tensor  # (rows, numbers) 1 where there is a new value


class Numbers(nn.Module):
    """The leading numbers come first. Those that mostly follow from them have marginals that see how they came out."""

    def __init__(self, schema: Schema, places: list[int], factors: np.ndarray, context: int, config: Config) -> None:
        super().__init__()
        count, follows = len(places), schema.is_follower[places]
        self.quantiles, self.scores = Quantiles(schema, places), table(schema.scores)
        stages = [np.flatnonzero(~follows), np.flatnonzero(follows)][: 1 + follows.any()]
        self.picks, self.order = [Pick(stage, count) for stage in stages], Pick(np.concatenate(stages).argsort(), count)
        context, leaders = context + 2 * count, 2 * len(stages[0])
        self.stages = [
            Marginals(factors[..., stage], pulls, context + pulls, config)
            for stage, pulls in zip(stages, (0, leaders), strict=False)
        ]
        self.registered = nn.ModuleList([*self.picks, *self.stages])
        self.denoiser = Denoiser(count, context + leaders, config.denoiser_width, config.passes)

    def examples(self, settled: Settled, tokens: Tensor, generator: torch.Generator | None) -> Iterator[Example]:
        """A token stands for an interval of scores. The copula gets a random point of it, or else its middle."""
        entries, anchors, context = self._start(settled)
        low, high, has_others = self.quantiles.encode(entries, tokens - settled.previous)
        drawn, within = settled.drawn * has_others, torch.full_like(low, 0.5)
        within = within if generator is None else within.uniform_(generator=generator)
        marginals, normals = [], list[Tensor]()
        for stage, pick in zip(self.stages, self.picks, strict=True):
            inputs = [settled.features, self._pulls(settled, tokens) if normals else anchors[:, :0]]
            outputs = stage.predict(inputs, [*context, inputs[1]])
            targets = [pick(part) for part in (anchors, settled.is_first, low, high, within, drawn)]
            marginals.append(stage.marginal(outputs, *targets[:2]))
            normal, losses = marginals[-1].standardise(*targets[2:5])
            normals.append(normal)
            yield Example(stage, inputs, outputs, targets, losses * pick(drawn))
        context += [marginals[0].location.detach(), marginals[0].log_scale.detach()]
        yield self.denoiser.example(context, self.order(join(*normals)) * drawn, drawn, generator)

    def forward(self, settled: Settled, noise: Tensor) -> Tensor:
        """The drawn tokens, as floats. (rows, numbers)"""
        (entries, anchors, context), pulls = self._start(settled), noise[:, :0]
        for place, (stage, pick) in enumerate(zip(self.stages, self.picks, strict=True)):
            outputs = stage.predict([settled.features, pulls], [*context, pulls])
            marginal = stage.marginal(outputs, pick(anchors), pick(settled.is_first))
            if not place:
                normal = self.denoiser([*context, marginal.location, marginal.log_scale], noise, settled.drawn)
                scores = [own(normal) for own in self.picks]
            scores[place] = marginal.quantile(scores[place])
            tokens = self.quantiles.decode(entries, settled.classes, self.order(join(*scores)))
            pulls = self._pulls(settled, tokens.long())
        return tokens

    def _start(self, settled: Settled) -> tuple[Tensor, Tensor, list[Tensor]]:
        entries = self.quantiles.first_entries[settled.classes] + settled.previous
        anchors = self.quantiles.anchors[entries]
        return entries, anchors, [join(*settled.context, anchors, settled.is_first)]

    def _pulls(self, settled: Settled, tokens: Tensor) -> Tensor:
        """Where each leading number now stands, and how far it came. (rows, 2 * leaders)"""
        before = self.scores[settled.previous]
        moves = (self.scores[tokens] - before) * settled.drawn
        return join(self.picks[0](before + moves), self.picks[0](moves))
