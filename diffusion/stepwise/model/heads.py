"""A conditional distribution's parameters: a regression, plus as much of the network as held-out people confirm."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.model.layers import Hidden, Pick, join, low_precision, table

INTERCEPT_PRIOR = 5.0
_LARGEST_TILE, _TILE_OUTPUTS = 200_000, 48  # a head with more slopes is cut into tiles of so many outputs
_LOOK_UP_COST = 200  # of picking out a feature, in products


class Part(nn.Module, ABC):
    """Something that learns. Each of its outputs belongs to one of the columns that it draws."""

    def __init__(self, owners: np.ndarray) -> None:
        super().__init__()
        self.owners, self.has_network = table(owners, torch.int64), True
        self.trust = nn.Buffer(torch.ones(owners.max() + 1))  # for each column, the factor on what the network adds

    def regression(self, inputs: Sequence[Tensor]) -> Tensor | float:
        """The outputs without the network."""
        return 0.0

    @abstractmethod
    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        """(rows, outputs) -> (rows, columns)"""


class Example(NamedTuple):
    """What a part saw and predicted on a batch."""

    part: Part
    inputs: Sequence[Tensor]
    outputs: Tensor
    targets: Sequence[Tensor]
    loss: Tensor


class Tile(nn.Module):
    """The slopes of a run of outputs, in units of their prior. In a wide table, it takes only the features they use."""

    def __init__(self, prior: np.ndarray, source: int, start: int) -> None:
        super().__init__()
        used = np.flatnonzero(prior.any(axis=1))
        if (len(prior) - len(used)) * prior.shape[1] < _LOOK_UP_COST * len(used):
            used = np.arange(len(prior))
        self.source, self.outputs = source, slice(start, start + prior.shape[1])
        self.pick, self.prior = Pick(used, len(prior)), table(prior[used])
        self.fitted = nn.Buffer(torch.zeros_like(self.prior))  # by regression
        self.learned = nn.Parameter(torch.zeros_like(self.prior))  # along with the network

    def forward(self, inputs: Tensor, trust: Tensor) -> Tensor:
        return self.pick(inputs) @ (self.prior * (self.fitted + self.learned * trust[self.outputs]))


class Head(Part):
    """outputs = intercept + inputs @ fitted + trust * (inputs @ learned + readout(relu(hidden(context))))"""

    def __init__(
        self, priors: Sequence[np.ndarray], intercept_prior: np.ndarray, owners: np.ndarray, context: int, width: int
    ) -> None:
        """`priors` are (features, outputs) scales, 0 where there is no slope: for the first outputs on the first input,
        for the next on the second, and so on. The regression leaves alone an output whose intercept's prior is 0.
        """
        super().__init__(owners)
        self.tiles: list[Tile] = []
        start = 0
        for source, prior in enumerate(priors):
            count = prior.shape[1]
            edges = [*range(0, count, count if prior.size < _LARGEST_TILE else _TILE_OUTPUTS), count]
            self.tiles += [Tile(prior[:, low:high], source, start + low) for low, high in pairwise(edges)]
            start += count
        self.registered_tiles, self.no_slopes = nn.ModuleList(self.tiles), table(np.zeros((1, len(owners) - start)))
        self.intercept_prior, self.intercept = table(intercept_prior), nn.Buffer(torch.zeros(len(owners)))
        self.hidden, self.readout = Hidden(context, width), nn.Linear(width, len(owners))

    def predict(self, inputs: Sequence[Tensor], context: Sequence[Tensor]) -> Tensor:
        """(rows, features) for each prior, and parts of (rows, context) -> (rows, outputs)"""
        if not self.has_network:
            return self.regression(inputs)
        trust = self.trust[self.owners]
        with low_precision(trust, self.training):
            linear = self.widen(tile(inputs[tile.source], trust) for tile in self.tiles)
            outputs = torch.addmm(linear, self.hidden(join(*context)).relu(), self.readout.weight.T * trust)
        return outputs + (self.intercept + self.readout.bias * trust)

    def regression(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.widen(tile(inputs[tile.source], 0 * self.intercept) for tile in self.tiles) + self.intercept

    def example(self, inputs: Sequence[Tensor], context: Sequence[Tensor], *targets: Tensor) -> Example:
        outputs = self.predict(inputs, context)
        return Example(self, inputs, outputs, targets, self.loss(outputs, *targets))

    def smooth_loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        """The part of the loss that the regression is fitted to."""
        return self.loss(outputs, *targets)

    def widen(self, by_tile: Iterable[Tensor]) -> Tensor:
        """The tiles' outputs side by side, then 0 for the outputs that have no slopes."""
        first, *rest = by_tile
        return join(first, *rest, first[:, :1] @ self.no_slopes)
