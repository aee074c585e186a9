"""What each feature is about, which sets the prior on its slopes; and a row's values as features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.model.layers import Indicators, Pick, table

STANDING, AVERAGE, HABIT = range(3)  # a value now; a value over the stay; how it is recorded and how it moves
CLOCK = -1  # stands for a column, for features that are about none

# Factors on a slope's prior, for each of those kinds.
OWN, OTHERS, WHOLE_STAY = (1.0, 0.5, 0.3), (1.0, 0.0, 0.0), (1.0, 0.3, 0.03)
_CROWD = 128  # standing features, beyond which their priors narrow


@dataclass(frozen=True)
class Layout:
    families: np.ndarray  # (features,) a flag and the columns that it covers are one family
    kinds: np.ndarray  # (features,)

    @staticmethod
    def of(schema: Schema, places: list[int], kinds: int | list[int]) -> Layout:
        return Layout(np.append(schema.gates, CLOCK)[places], np.full(len(places), kinds, dtype=int))

    def __len__(self) -> int:
        return len(self.kinds)

    def __add__(self, other: Layout) -> Layout:
        return Layout(np.append(self.families, other.families), np.append(self.kinds, other.kinds))

    def priors(self, families: np.ndarray, others: tuple[float, ...]) -> np.ndarray:
        """Factors on the priors of slopes on the other families, and on an output's own. (2, features, outputs)"""
        own_factors, factors = (np.array(by_kind, dtype=np.float32)[self.kinds, None] for by_kind in (OWN, others))
        crowding = max(1.0, np.count_nonzero(self.kinds == STANDING) / _CROWD) ** -0.5
        is_own = self.families[:, None] == families
        return np.stack([crowding * factors * ~is_own, own_factors * is_own])


class Values(nn.Module):
    """The `places` of the token columns in `span`: an indicator for each class, then a score where there is order."""

    def __init__(self, schema: Schema, places: list[int], span: slice) -> None:
        super().__init__()
        counts, width = {place: schema.columns[place].class_count for place in places}, span.stop - span.start
        pairs = [(place, kind) for place, count in counts.items() for kind in range(count <= 2, count)]
        self.indicated = [place for place, _ in pairs]
        ordered = [place for place in places if schema.columns[place].scores.any()]
        kinds = [HABIT if schema.columns[place].is_number else STANDING for place in self.indicated]
        self.layout = Layout.of(schema, self.indicated, kinds) + Layout.of(schema, ordered, STANDING)
        self.classes, self.scores = table(schema.classes), table(schema.scores)
        self.indicators = Indicators(np.subtract(self.indicated, span.start), [kind for _, kind in pairs], width)
        self.pick = Pick(np.subtract(ordered, span.start), width)

    def forward(self, tokens: Tensor) -> list[Tensor]:
        return [self.indicators(self.classes[tokens]), self.pick(self.scores[tokens])]
