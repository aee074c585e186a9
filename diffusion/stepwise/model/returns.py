"""Numbers that come back to an earlier reading of the stay, as those that are read off a scale by eye do."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.model.layers import Pick, join, table

_FAR, _UNIT = 1e3, 0.25  # in scores


class Returns(nn.Module):
    """A new value moves onto the nearest of the stay's last readings, if that is within a random reach of it."""

    def __init__(self, schema: Schema, count: int) -> None:
        super().__init__()
        places, columns = schema.numbers("observed"), schema.vocabulary.history.stop
        self.count, self.numbers = count, len(places)
        self.pick, self.put = Pick(places, columns), table(np.array(places)[:, None] == np.arange(columns))
        self.initial = table(schema.vocabulary.initial[places])
        self.scores = table([_FAR, *schema.scores])  # by token + 1, since 0 is an empty place in the memory
        self.reach = nn.Buffer(torch.zeros(len(places)))  # set by calibration

    def remember(self, memory: Tensor, tokens: Tensor, previous: Tensor) -> Tensor:
        """Put each reading that was just replaced first. (patients, count * numbers), (patients, columns) twice"""
        now, before = self.pick(tokens.float()), self.pick(previous.float())
        is_replaced = (now != before).float() * (before != self.initial).float()
        return memory + join(*[is_replaced] * self.count) * (join(before + 1, memory[:, : -self.numbers]) - memory)

    def forward(self, memory: Tensor, tokens: Tensor, previous: Tensor, normal: Tensor) -> Tensor:
        """The tokens, with some of the new numbers moved. `normal` is (patients, numbers) noise."""
        now, before = self.pick(tokens.float()), self.pick(previous.float())
        earlier = memory.reshape(-1, self.count, self.numbers)
        distances = (self.scores[earlier.long()] - self.scores[(now + 1).long()].unsqueeze(1)).abs()
        distances = distances + _FAR * (earlier == (before + 1).unsqueeze(1)).float()
        # The drawn value is a candidate too, as far away as the reach.
        reach = _UNIT * self.reach * normal.abs() * (now != before).float() * (now != self.initial).float()
        nearest = (-torch.cat([reach.unsqueeze(1), distances], 1)).argmax(1, keepdim=True)
        chosen = torch.cat([now.unsqueeze(1), earlier - 1], 1).gather(1, nearest).squeeze(1)
        return tokens + ((chosen - now) @ self.put).long()
