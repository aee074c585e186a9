"""Sums up a stay so far: running tallies of each column's habits, and an LSTM for the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.layers import Dropout, Hidden, MaskedLinear, rough
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.tallies import Tallies


class History(nn.Module):
    """Gives a summary of the stay, and hints: linear terms from each column's own features to its own draw.

    A first reading and an outcome have no past of their own, and get theirs from where every column stands.
    """

    def __init__(
        self, codebook: Codebook, longest: int, hinted: list[Column | None], settings: Settings, dropout: Dropout
    ) -> None:
        super().__init__()
        self.tallies, self.dropout = Tallies(codebook, longest), dropout
        self.embed = Hidden(self.tallies.width, settings.width)
        self.lstm = nn.LSTM(settings.width, settings.memory)
        self.blend = Hidden(settings.width + settings.memory, settings.width)
        mask = np.ones((self.tallies.width, len(hinted)))
        for place, own in enumerate(self.tallies.owners):
            stands = self.tallies.is_standing[place]
            mask[place] = own.group == "static" or [
                stands if column is None else own is column or own.variable.name == column.gate for column in hinted
            ]
        self.hints = MaskedLinear(mask)
        self.blank = np.concatenate([self.tallies.blank, np.zeros(2 * settings.memory, dtype=np.float32)])

    @property
    def opening_hints(self) -> Tensor:
        """What the admission, which the clock's first feature marks, adds to the first row's hints. (hinted,)"""
        return self.hints.weight[len(self.tallies.owners)]

    def of_stays(self, tokens: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """(steps, stays, columns), (rows,) places in steps x stays -> summaries (rows, width), hints (rows, hinted)"""
        features = self.tallies.of_stays(tokens)
        embedded = self.dropout(self.embed(features).relu())
        with rough(self, embedded):
            remembered = self.lstm(embedded)[0].float()
        both = torch.cat([embedded, self.dropout(remembered)], -1).flatten(0, 1).index_select(0, wanted)
        return self.blend(both).relu(), self.hints(features.flatten(0, 1)).index_select(0, wanted)

    def forward(self, tokens: Tensor, previous: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One more row. (patients, columns) twice, (patients, blank) -> summaries, hints, the new memory"""
        *tallies, hidden, cell = memory.split([*self.tallies.sizes, self.lstm.hidden_size, self.lstm.hidden_size], 1)
        row = self.tallies.row(tokens, previous)
        tallies = self.tallies.add(tallies, row)
        features = self.tallies.features(tallies, row)
        embedded = self.embed(features).relu()
        hidden, cell = (part.squeeze(0) for part in self.lstm(embedded[None], (hidden[None], cell[None]))[1])
        summary = self.blend(torch.cat([embedded, hidden], 1)).relu()
        return summary, self.hints(features), torch.cat([*tallies, hidden, cell], 1)
