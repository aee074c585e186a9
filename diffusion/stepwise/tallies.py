"""Running tallies of each column's habits."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.layers import selection, table

_RECENT = 0.3  # the newest reading's weight in a recent average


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
        moving = [i for i in indices if columns[i].group != "static"]
        timed = [i for i in indices if columns[i].group != "static" and (columns[i].is_flag or not columns[i].gate)]
        row_owners = [*(i for i, _ in classes), *moving, *ordered, *ordered]
        self.owners = [columns[i] for i in (*row_owners * 3, *ordered * 3, *timed * 3)]
        is_score = np.repeat([False, True, False], [len(classes) + len(moving), len(ordered), len(ordered)])
        is_level = np.arange(len(row_owners)) < len(classes)
        # Features that say where a column stands: its score now, and its mean score and levels so far.
        self.is_standing = np.r_[is_score, 0 * is_score, is_score | is_level, np.zeros(len(self.owners))] > 0
        self.shares = len(classes) + len(moving)

        self.classes = table(codebook.classes)
        self.scores = table(codebook.scores)
        self.class_columns = selection([i for i, _ in classes], count)
        self.class_ids = table([kind for _, kind in classes])
        self.ordered, self.moving = selection(ordered, count), selection(moving, count)
        # An event is a flag's 1, or any other column's change.
        self.is_flag = table([column.is_flag for column in columns], torch.bool)
        self.on_classes = table([np.argmax(column.values) for column in columns])
        self.timed = selection(timed, count)
        # A gated column's features count only on the rows where it was measured.
        gates = [names.index(gate) if (gate := columns[i].gate) in names else -1 for i in row_owners]
        self.gated = selection(gates, count)
        self.ungated = table(np.array(gates) < 0)

        steps = np.arange(-1.0, longest + 1)
        ramp, since = steps / longest, np.maximum(steps, 0)
        waves = [np.cos(np.pi * ramp * turns) for turns in (1, 2, 3)]
        clock = [steps == -1, steps == 0, steps == 1, np.exp(-since / 3), np.log1p(since) / np.log1p(longest), *waves]
        self.clock, self.last_tick = table(np.column_stack(clock)), float(len(steps) - 1)
        self.sizes = [*[len(row_owners)] * 3, len(ordered), len(ordered), len(timed), len(timed), 1]
        self.blank = np.repeat([0, 0.5, 0, 4, -4, 0, 0, -1], self.sizes).astype(np.float32)
        self.width = len(self.owners) + len(clock)

    def row(self, tokens: Tensor, previous: Tensor) -> list[Tensor]:
        """What one row adds. (..., columns) twice -> features, their weights, scores, moves, 1 where no event."""
        classes, same = self.classes[tokens], tokens == previous
        scores = self.scores[tokens] @ self.ordered
        moves = scores - self.scores[previous] @ self.ordered
        one_hot = (classes @ self.class_columns == self.class_ids).float()
        # A move's size enters as a logarithm, or one wild row would make the next wilder still.
        features = torch.cat([one_hot, same.float() @ self.moving, scores, (moves.abs() + 0.3).log()], -1)
        on = (classes == self.on_classes).float()
        quiet = torch.where(self.is_flag, 1 - on, same.float()) @ self.timed
        return [features, on @ self.gated + self.ungated, scores, moves, quiet]

    def add(self, tallies: list[Tensor], row: list[Tensor]) -> list[Tensor]:
        sums, counts, recent, lowest, highest, waited, interval, ticks = tallies
        features, weights, scores, _, quiet = row
        waited = waited + 1
        return [
            sums + features * weights,
            counts + weights,
            recent + (features - recent) * weights * _RECENT,
            torch.minimum(lowest, scores),
            torch.maximum(highest, scores),
            waited * quiet,
            waited + (interval - waited) * quiet,
            ticks + 1,
        ]

    def features(self, tallies: list[Tensor], row: list[Tensor]) -> Tensor:
        """(..., width): those of `owners`, then the clock."""
        sums, counts, recent, lowest, highest, waited, interval, ticks = tallies
        next_wait = waited + 1
        due = 1 / (1 + (next_wait - interval).abs())
        timing = [0.5 * next_wait.log(), 0.5 * (interval + 1).log(), due]
        clock = self.clock[ticks.squeeze(-1).clamp(max=self.last_tick).long()]
        shares, means = ((sums + 0.25) / counts).split([self.shares, self.sizes[0] - self.shares], -1)
        odds = 0.4 * (shares / (1 - shares)).log()
        return torch.cat([row[0], recent, odds, means, row[3].tanh(), 0.5 * lowest, 0.5 * highest, *timing, clock], -1)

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
