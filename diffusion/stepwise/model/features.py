"""Running features of each column's habits, and of pairs of columns."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.model.layers import Pick, join, table
from diffusion.stepwise.model.layout import AVERAGE, HABIT, Layout, Values

_RECENT = 0.3  # the newest reading's weight in a recent average
_SMALL_MOVE = 0.1  # in scores; far smaller moves all count alike


class RunningFeatures(nn.Module):
    """Each thing that a row shows, with its recent average and its mean so far; then last moves, waits and lags.

    Habits that last a whole stay, such as rounding, test intervals and volatility, show in these at once, where a
    recurrent network would need many patients to learn to count. The state follows state = keep * state + add.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        span, moving, ordered, timed = schema.vocabulary.history, schema.moving, schema.ordered, schema.timed
        count = span.stop
        self.values = Values(schema, moving, span)
        self.ordered, self.moving, self.timed = (Pick(places, count) for places in (ordered, moving, timed))
        self.is_on, self.initial = table(schema.is_on), table(schema.vocabulary.initial[span], torch.int64)
        self.is_not_flag = table([not column.is_flag for column in schema.columns[span]])
        self.move_pairs = nn.ModuleList(Pick(side, len(ordered)) for side in schema.move_pairs)
        self.event_pairs = nn.ModuleList(Pick(side, 2 * len(timed)) for side in schema.event_pairs)

        # A value counts on the rows where it was measured, and a move on those where there was one.
        shown = [*moving, *self.values.indicated, *ordered]
        moves = ordered + 2 * [ordered[place] for place in schema.move_pairs[0]]
        measured = [2 * count if schema.gates[place] == place else schema.gates[place] for place in shown]
        self.weights = Pick([*measured, *(count + place for place in moves)], 2 * count + 1)
        self.readings = Pick(schema.gates[ordered], count)
        self.lags, self.longest_lag = table(schema.lags, torch.int64), int(schema.lags.max(initial=0))
        lagged = (schema.lags - 1) * len(timed) + np.arange(len(timed))[:, None]
        self.lagged = Pick(lagged.ravel(), self.longest_lag * len(timed))

        joint = Layout.of(schema, 2 * [timed[place] for place in schema.event_pairs[1]], HABIT)
        row = Layout.of(schema, moving, HABIT) + self.values.layout + Layout.of(schema, moves, HABIT)
        averages = joint + Layout(row.families, np.maximum(row.kinds, AVERAGE))
        rest = [*ordered, *ordered, *timed, *ordered, *np.repeat(timed, schema.lags.shape[1]), *ordered]
        self.layout = row + averages + averages + Layout.of(schema, rest, HABIT)
        self.share_count = len(joint) + len(shown) - len(ordered)
        self.sizes = [*[len(averages)] * 3, len(ordered), len(timed) + len(ordered)]
        self.state_sizes = [sum(self.sizes), self.longest_lag * len(timed)]

    def forward(self, tokens: Tensor, previous: Tensor, state: Tensor, past: Tensor) -> tuple[list[Tensor], ...]:
        """One more row. (patients, columns) twice, and the two states -> parts of the features, and the new states"""
        row, events, keep, add = self._row(tokens, previous)
        state, past = keep * state + add, join(events, past)[:, : self.state_sizes[1]]
        return self._features(row, state, self.lagged(past)), [state, past]

    @torch.no_grad()
    def of_stays(self, tokens: Tensor) -> list[Tensor]:
        """All rows at once. (steps, stays, columns), from admission on -> parts of (steps, stays, features)"""
        row, events, keep, state = self._row(tokens, torch.cat([tokens[:1], tokens[:-1]]))
        for step in range(1, len(state)):
            state[step].addcmul_(keep[step], state[step - 1])
        padded = nn.functional.pad(events, (0, 0, 0, 0, self.longest_lag, 0))
        steps = torch.arange(len(events), device=events.device)[:, None, None] + self.longest_lag + 1 - self.lags
        columns = torch.arange(events.shape[2], device=events.device)[:, None]
        return self._features(row, state, padded[steps, :, columns].flatten(1, 2).transpose(1, 2))

    def _row(self, tokens: Tensor, previous: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What a row shows, its events, and the `keep` and `add` by which it changes the state."""
        changed, (indicators, scores) = (tokens != previous).float(), self.values(tokens)
        all_events = self.is_on[tokens] + changed * self.is_not_flag
        events, moves = self.timed(all_events), scores - self.ordered(self.values.scores[previous])
        one, other = (side(moves) for side in self.move_pairs)
        # A move's size enters as a logarithm, or one wild row would make the next wilder still.
        sizes = (join(moves, one - other).abs() + _SMALL_MOVE).log() + 1
        agreement = 2 * one * other / (one * one + other * other + _SMALL_MOVE)
        row = join(self.moving(changed), indicators, scores, sizes, agreement)

        # A pair of events gives the share of each among the rows that have the other.
        cause, effect = (side(join(events, self.timed(self.is_on[previous]))) for side in self.event_pairs)
        moved = changed * (previous != self.initial).float()
        weights = join(cause, effect, self.weights(join(all_events, moved, 0 * moved[..., :1] + 1)))
        weighted, ones, quiet = join(effect, cause, row) * weights, 0 * weights + 1, 1 - events
        keep = join(ones, ones, 1 - _RECENT * weights, 1 - self.ordered(changed), quiet, 0 * moves + 1)
        add = join(weighted, weights, _RECENT * weighted, moves, quiet, self.readings(all_events))
        return row, events, keep, add

    def _features(self, row: Tensor, state: Tensor, lagged: Tensor) -> list[Tensor]:
        """The last part is 1 for each ordered column that has had no reading yet."""
        sums, counts, recent, last_move, waits_and_readings = state.split(self.sizes, -1)
        shares, means = ((sums + 0.25) / (counts + 0.5)).split([self.share_count, self.sizes[0] - self.share_count], -1)
        odds, logs = 0.4 * (shares / (1 - shares)).log(), 0.5 * (waits_and_readings + 1).log()
        is_unread = (1 - waits_and_readings[..., self.sizes[4] - self.sizes[3] :]).relu()
        direction, size = (2 * last_move).tanh(), last_move * last_move.abs() / 4
        return [row, recent, odds, means, direction, size, logs, lagged, is_unread]
