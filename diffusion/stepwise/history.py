"""Sums up a stay so far: running tallies of each column's habits, and an LSTM for the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.layers import Dropout, MaskedLinear
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.tallies import Tallies


class History(nn.Module):
    """Gives a summary of the stay, and hints: linear terms from each column's own features to its own draw."""

    def __init__(
        self, codebook: Codebook, longest: int, hinted: list[Column], settings: Settings, dropout: Dropout
    ) -> None:
        super().__init__()
        self.tallies, self.dropout = Tallies(codebook, longest), dropout
        self.embed = nn.Linear(self.tallies.width, settings.width)
        self.lstm = nn.LSTM(settings.width, settings.memory)
        self.blend = nn.Linear(settings.width + settings.memory, settings.width)
        mask = np.ones((self.tallies.width, len(hinted)))
        for place, own in enumerate(self.tallies.owners):
            mask[place] = [
                own is column or own.group == "static" or own.variable.name == column.gate for column in hinted
            ]
        self.hints = MaskedLinear(mask)
        self.blank = np.concatenate([self.tallies.blank, np.zeros(2 * settings.memory, dtype=np.float32)])

    def of_stays(self, tokens: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """(steps, stays, columns), (rows,) places in steps x stays -> summaries (rows, width), hints (rows, hinted)"""
        features = self.tallies.of_stays(tokens)
        embedded = self.dropout(self.embed(features).relu())
        both = torch.cat([embedded, self.dropout(self.lstm(embedded)[0])], -1).flatten(0, 1).index_select(0, wanted)
        return self.blend(both).relu(), self.hints(features.flatten(0, 1).index_select(0, wanted))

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
