"""Draws one group of columns: a choice for each in turn, then the new numbers together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.choices import Choices
from diffusion.stepwise.model.heads import Example
from diffusion.stepwise.model.layers import Pick, join, table
from diffusion.stepwise.model.layout import CLOCK, OTHERS, STANDING, WHOLE_STAY, Layout
from diffusion.stepwise.model.numbers import Numbers, Settled
from diffusion.stepwise.model.options import Options
from healthgym_env.models.network_noise import GUMBEL, NORMAL


class Given(NamedTuple):
    """What a block's columns are conditional on."""

    features: Tensor  # (rows, layout) for the regressions
    context: list[Tensor]  # parts of (rows, context) for the network
    previous: Tensor  # (rows, columns) tokens
    is_unread: Tensor | None = None  # (rows, schema.ordered) 1 where a column has had no reading yet


class Block(nn.Module):
    def __init__(self, schema: Schema, group: str, layout: Layout, context: int, config: Config) -> None:
        super().__init__()
        self.span = span = schema.vocabulary.spans[group]
        self.initial = table(schema.vocabulary.initial[None, span], torch.int64)
        self.options = options = Options(schema, span)
        others, places = WHOLE_STAY if group == "outcome" else OTHERS, schema.numbers(group)
        width = config.width if group == "observed" else config.width // 2
        self.choices = Choices(options, layout.priors(schema.gates[span], others), context, width, config.choice_prior)
        self.noise_kinds = np.repeat([GUMBEL, NORMAL], [options.count, len(places)])
        self.numbers = None
        if places:
            layout += Layout.of(schema, [CLOCK] * options.count, STANDING)
            factors = layout.priors(schema.gates[places], others)
            self.numbers = Numbers(schema, places, factors, context + options.count, config)
            numeric, count = np.array(places) - span.start, len(options.sizes)
            self.pick, self.put = Pick(numeric, count), table(numeric[:, None] == np.arange(count))
            ordered = len(schema.ordered)
            self.pick_unread = Pick(np.searchsorted(schema.ordered, places).clip(max=ordered - 1), ordered)
            # Classes are counted over the block's numbers. An option that draws nothing borrows its column's last.
            is_own = options.owners[:, None] == numeric
            self.option_classes = table(is_own * (np.cumsum(options.draws) - 1)[:, None])
            self.option_draws = table(is_own * options.draws[:, None])

    def examples(self, given: Given, tokens: Tensor, generator: torch.Generator | None) -> Iterator[Example]:
        """`tokens` is (rows, columns)."""
        chosen = self.options.between(given.previous, tokens)
        targets = self.options.is_current(given.previous), chosen, chosen @ self.options.rules
        yield self.choices.example([given.features, chosen], given.context, *targets)
        if self.numbers is not None:
            yield from self.numbers.examples(self._settled(given, chosen), self.pick(tokens), generator)

    def forward(self, given: Given, noise: Tensor) -> Tensor:
        """The drawn tokens. Noise starts with (rows, noise_kinds)."""
        gumbel, normal = noise[:, : self.options.count], noise[:, self.options.count : len(self.noise_kinds)]
        chosen = self.choices(given.features, given.context, given.previous, gumbel)
        tokens = self.options.settled(chosen, given.previous)
        if self.numbers is not None:
            settled = self._settled(given, chosen)
            tokens = torch.addmm(tokens, self.numbers(settled, normal) * settled.drawn, self.put)
        return tokens.long()

    def _settled(self, given: Given, chosen: Tensor) -> Settled:
        classes, drawn = (chosen @ self.option_classes).long(), chosen @ self.option_draws
        is_first = 0 * drawn if given.is_unread is None else self.pick_unread(given.is_unread).float()
        features, context = join(given.features, chosen), [*given.context, chosen]
        return Settled(features, context, is_first, self.pick(given.previous), classes, drawn)
