"""Sums up a stay so far: running tallies of each column's habits, and an LSTM for the rest."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook, Column
from diffusion.stepwise.layers import Dropout, MaskedLinear, selection, table
from diffusion.stepwise.settings import Settings


class Tallies(nn.Module):
    """Fixed features of a row and of the rows before it.

    Habits that last a whole stay (rounding, test intervals, volatility) show in these at once, where a recurrent
    network would need many patients to learn to count.
    """

    def __init__(self, codebook: Codebook, longest: int) -> None:
        super().__init__()
        columns = codebook.columns[codebook.vocabulary.history]
        count, names = len(columns), [column.variable.name for column in columns]
        indices = range(count)
        classes = [(i, kind) for i in indices for kind in range(columns[i].class_count <= 2, columns[i].class_count)]
        ordered = [i for i in indices if columns[i].scores is not None]
        moving = [i for i in indices if columns[i].group != "static" and not columns[i].is_flag]
        timed = [i for i in indices if columns[i].group != "static" and (columns[i].is_flag or not columns[i].gate)]
        row_owners = [*(i for i, _ in classes), *ordered, *ordered, *moving]
        self.owners = [columns[i] for i in (*row_owners, *ordered, *row_owners, *ordered, *ordered, *timed * 3)]

        def per_token(parts: list[np.ndarray]) -> Tensor:
            return table(np.concatenate([np.zeros(0), *parts]))

        self.classes = per_token([column.classes for column in columns])
        self.scores = per_token([0 * column.values if column.scores is None else column.scores for column in columns])
        self.class_columns = selection([i for i, _ in classes], count)
        self.class_ids = table([kind for _, kind in classes])
        self.ordered, self.moving = selection(ordered, count), selection(moving, count)
        # An event is a flag's 1, or any other column's change.
        self.is_flag = table([column.is_flag for column in columns], torch.bool)
        self.on_classes = table([np.argmax(column.values) for column in columns])
        self.timed = selection(timed, count)
        # A gated column's features count only on the rows where it was measured.
        gates = [names.index(columns[i].gate) if columns[i].gate in names else -1 for i in row_owners]
        self.gated = selection(gates, count)
        self.ungated = table(np.array(gates) < 0)

        steps = np.arange(-1.0, longest + 1)
        ramp, since = steps / longest, np.maximum(steps, 0)
        waves = [np.cos(np.pi * ramp * turns) for turns in (1, 2, 3)]
        clock = [steps == -1, steps == 0, steps == 1, np.exp(-since / 3), np.log1p(since) / np.log1p(longest), *waves]
        self.clock, self.last_tick = table(np.column_stack(clock)), float(len(steps) - 1)
        self.sizes = [len(row_owners), len(row_owners), len(ordered), len(ordered), len(timed), len(timed), 1]
        self.blank = np.repeat([0, 0.5, 4, -4, 0, 0, -1], self.sizes).astype(np.float32)
        self.width = len(self.owners) + len(clock)

    def row(self, tokens: Tensor, previous: Tensor) -> list[Tensor]:
        """What one row adds. (..., columns) twice -> features, their weights, scores, moves, 1 where no event."""
        classes, same = self.classes[tokens], tokens == previous
        scores = self.scores[tokens] @ self.ordered
        moves = scores - self.scores[previous] @ self.ordered
        one_hot = (classes @ self.class_columns == self.class_ids).float()
        features = torch.cat([one_hot, scores, moves.abs(), same.float() @ self.moving], -1)
        on = (classes == self.on_classes).float()
        quiet = torch.where(self.is_flag, 1 - on, same.float()) @ self.timed
        return [features, on @ self.gated + self.ungated, scores, moves, quiet]

    @staticmethod
    def add(tallies: list[Tensor], row: list[Tensor]) -> list[Tensor]:
        sums, counts, lowest, highest, waited, interval, ticks = tallies
        features, weights, scores, _, quiet = row
        waited = waited + 1
        return [
            sums + features * weights,
            counts + weights,
            torch.minimum(lowest, scores),
            torch.maximum(highest, scores),
            waited * quiet,
            waited + (interval - waited) * quiet,
            ticks + 1,
        ]

    def features(self, tallies: list[Tensor], row: list[Tensor]) -> Tensor:
        """(..., width): those of `owners`, then the clock."""
        sums, counts, lowest, highest, waited, interval, ticks = tallies
        next_wait = waited + 1
        due = 1 / (1 + (next_wait - interval).abs())
        timing = [0.5 * next_wait.log(), 0.5 * (interval + 1).log(), due]
        clock = self.clock[ticks.squeeze(-1).clamp(max=self.last_tick).long()]
        return torch.cat([row[0], row[3], sums / counts, 0.5 * lowest, 0.5 * highest, *timing, clock], -1)

    @torch.no_grad()
    def of_stays(self, tokens: Tensor) -> Tensor:
        """(steps, stays, columns), from admission on -> (steps, stays, width)"""
        rows = self.row(tokens, torch.cat([tokens[:1], tokens[:-1]]))
        tallies = list(torch.tensor(self.blank, device=tokens.device).expand(tokens.shape[1], -1).split(self.sizes, 1))
        steps = []
        for row in zip(*rows, strict=True):
            tallies = self.add(tallies, list(row))
            steps.append(tallies)
        return self.features([torch.stack(part) for part in zip(*steps, strict=True)], rows)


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
            mask[place] = [own is column or own.variable.name == column.gate for column in hinted]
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
