"""Between a number's token and the normal score of its rank in its class."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.model.layers import table
from diffusion.stepwise.model.marginals import BINS, normal_cdf, reweighted
from healthgym_env.models.vocabulary import PER_STAY

_RAREST, _RAREST_ANCHOR = 1e-6, 1e-3


class Quantiles(nn.Module):
    """The previous value is cut out of the class first, since "same" is a choice of its own.

    Classes are counted over all the numbers. An entry stands for a class and a previous token. All are (rows, numbers).
    """

    def __init__(self, schema: Schema, places: list[int]) -> None:
        super().__init__()
        columns = [schema.columns[place] for place in places]
        self.slots, self.cuts = columns[0].slots.shape[1], float(columns[0].group not in PER_STAY)
        firsts = np.repeat(schema.vocabulary.firsts[places], [column.class_count for column in columns])
        self.tokens = table((np.concatenate([column.slots for column in columns]) + firsts[:, None]).ravel())
        # For each entry: its token's first slot, its number of slots, and its score among the other slots.
        edges = [np.searchsorted(row, np.arange(len(column.values) + 1)) for column in columns for row in column.slots]
        self.first_entries = table(np.cumsum([0, *(len(own) - 1 for own in edges)])[:-1] - firsts, torch.int64)
        self.below = table(np.concatenate([own[:-1] for own in edges]))
        self.widths = table(np.concatenate([np.diff(own) for own in edges]))
        ranks = (self.below + 0.5) / (self.slots - self.widths + 1)
        self.anchors = table(torch.special.ndtri(ranks.clamp(_RAREST_ANCHOR, 1 - _RAREST_ANCHOR)))
        self.bends = nn.Buffer(torch.zeros(len(places), BINS))  # reweights the drawn ranks; set by calibration

    def encode(self, entries: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For tokens `offsets` above the previous ones: the ends of their scores, and whether the class has others."""
        cut, width = self.cuts * self.widths[entries], self.widths[entries + offsets]
        below, room = self.below[entries + offsets] - cut * (offsets > 0), (self.slots - cut).clamp(min=1)
        low, high = torch.special.ndtri((torch.stack([below, below + width]) / room).clamp(_RAREST, 1 - _RAREST))
        return low, high, (width > 0) & (width < room)

    def decode(self, entries: Tensor, classes: Tensor, scores: Tensor) -> Tensor:
        """The tokens, as floats."""
        cut = self.cuts * self.widths[entries]
        slots = reweighted(normal_cdf(scores), self.bends) * (1 - _RAREST) * (self.slots - cut)
        slots = (slots + cut * (slots >= self.below[entries]).float()).clamp(max=self.slots - 1.0)
        return self.tokens[slots.long() + classes * self.slots]
