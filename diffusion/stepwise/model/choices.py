"""The discrete draws: a choice for each column of a row, the clinician's action, and the end of the stay."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.heads import INTERCEPT_PRIOR, Head
from diffusion.stepwise.model.layers import Hardmax, Indicators, Pick, join, table
from diffusion.stepwise.model.layout import CLOCK, OTHERS, Layout
from diffusion.stepwise.model.options import Options


class Choices(Head):
    """A sequence of multinomial regressions, flags first. An option's log-odds are

    base + persistence * [it is the current level] + coupling * (slopes on the row's earlier choices).
    """

    def __init__(self, options: Options, factors: np.ndarray, context: int, width: int, prior: float) -> None:
        """`factors` are on the `prior`, from `Layout.priors`. (2, features, columns)"""
        columns, is_earlier = np.arange(len(options.sizes)), options.owners[:, None] < options.owners
        self.sizes = [options.count, len(columns), len(columns), options.count]
        by_feature = np.column_stack([factors.sum(0)[:, options.owners], 0 * factors[1], factors[1]])
        priors = [prior * by_feature, np.float32(2 * prior * min(1, 8 / len(columns) ** 0.5)) * is_earlier]
        intercepts = np.repeat([INTERCEPT_PRIOR, INTERCEPT_PRIOR, 0, 1e-3], self.sizes)
        owners = np.concatenate([options.owners, columns, columns, options.owners])
        super().__init__(priors, intercepts, owners, context, width)
        self.options, self.influence = options, table(0 * is_earlier)
        self.unseen = nn.Buffer(torch.zeros(options.count))  # rules out the options that no real row takes

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        current, chosen, ruled_out = targets
        base, earlier, coupling = self._terms(outputs, current)
        logits, members = base + coupling * earlier + ruled_out, self.options.members
        odds = (logits - self.options.spread((logits * chosen) @ members)).clamp(-50, 50).exp()  # against the chosen
        return (odds @ members).log()

    def freeze(self) -> None:
        """Work out what each option adds to the later ones, for drawing."""
        each, trust = torch.eye(self.options.count, device=self.trust.device), self.trust[self.owners]
        self.influence.copy_(join(*(tile(each, trust) for tile in self.tiles if tile.source)) + self.options.rules)

    def forward(self, features: Tensor, context: list[Tensor], previous: Tensor, gumbel: Tensor) -> Tensor:
        """Draws one column after another, by the Gumbel-max trick. (rows, options) one-hot"""
        options, outputs = self.options, self.predict([features, 0 * gumbel], context)
        base, offset, coupling = self._terms(outputs, options.is_current(previous))
        first, *rest = ((base + gumbel) / coupling + offset).split(options.sizes, 1)
        chosen = Hardmax.apply(first)
        for start, size, own in zip(options.starts[1:].tolist(), options.sizes[1:], rest, strict=True):
            chosen = join(chosen, Hardmax.apply(torch.addmm(own, chosen, self.influence[:start, start : start + size])))
        return chosen

    def _terms(self, outputs: Tensor, current: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (base, persistence, coupling, earlier), spread = outputs.split(self.sizes, 1), self.options.spread
        return base + self.unseen + current * spread(persistence), earlier, spread((2 * (coupling / 2).tanh()).exp())


class Clinician(Head):
    """An action's log-odds: a term of its own, one for each of its parts, and a bonus for each part that goes on."""

    def __init__(self, schema: Schema, layout: Layout, config: Config) -> None:
        task, span = schema.task, schema.vocabulary.spans["action"]
        parts, families = np.repeat(np.arange(len(task.actions)), task.action_shape), schema.gates[span]
        factors = np.dstack([layout.priors(families[parts], OTHERS), layout.priors(families, (0.3, 0, 0))]).sum(0)
        self.sizes = [len(parts), len(task.actions), task.action_count]
        owners, width = np.zeros(sum(self.sizes), dtype=int), config.width
        super().__init__([config.choice_prior * factors], owners + INTERCEPT_PRIOR, owners, width + 1, width // 2)
        tokens = schema.vocabulary.firsts[span.start] + np.arange(len(parts))
        self.is_given, self.spread = Indicators(parts, tokens, len(task.actions)), Pick(parts, len(task.actions))
        self.has_level = table(schema.vocabulary.action_tokens.T[parts] == tokens[:, None])  # (levels, actions)
        self.unseen = nn.Buffer(torch.zeros(task.action_count))  # rules out the actions that no real row takes

    def one_hot(self, tokens: Tensor) -> Tensor:
        """(rows, action variables) -> (rows, actions)"""
        return (self.is_given(tokens) @ self.has_level == self.sizes[1]).float()

    def logits(self, outputs: Tensor, previous: Tensor) -> Tensor:
        by_level, persistence, own = outputs.split(self.sizes, 1)
        return own + self.unseen + (by_level + self.is_given(previous) * self.spread(persistence)) @ self.has_level

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        previous, taken = targets
        return -(self.logits(outputs, previous).log_softmax(1) * self.one_hot(taken)).sum(1, keepdim=True)


class Ending(Head):
    """A discrete-time hazard: the log-odds of ending on a row, added to those of all stays that reach that row."""

    def __init__(self, layout: Layout, config: Config) -> None:
        prior = config.choice_prior * layout.priors(np.array([CLOCK]), (1.0, 0.1, 0.0)).sum(0)
        super().__init__([prior], np.full(1, INTERCEPT_PRIOR), np.zeros(1, int), config.width, config.width // 4)

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        baseline, last = targets
        return nn.functional.binary_cross_entropy_with_logits(outputs + baseline, last, reduction="none")
