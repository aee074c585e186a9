"""Sums up a stay so far: fixed features for the regressions, and a summary of them for the network."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.features import RunningFeatures
from diffusion.stepwise.model.layers import Hidden, join, low_precision, table
from diffusion.stepwise.model.layout import CLOCK, STANDING, Layout, Values

_HOURS = 24


class Clock(nn.Module):
    """The row's place in the stay; and where the task has them, the time since the first visit and the hour."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        task, longest = schema.task, len(schema.end_log_odds)
        rows = np.arange(longest + 2.0)  # that have been read, counting the admission as the first
        since = np.maximum(rows - 2, 0)
        waves = [np.cos(np.pi * since / longest * turns) / 2 for turns in (1, 2, 3)]
        by_row = [rows == 2, rows == 3, np.exp(-since / 3), np.log1p(since) / np.log1p(longest), *waves]
        self.by_row, self.last_row = table(np.column_stack(by_row)), float(rows[-1])
        self.values, self.hours = table(schema.vocabulary.values), table(range(_HOURS))
        self.gap, self.start = (schema.place_of[own.name] if own else None for own in (task.gap, task.start_hour))
        self.step_hours, self.longest_span = task.step_hours or 0, longest * (task.gap_range[1] / 4)
        self.state_size = 1 + bool(task.gap)
        self.width = len(by_row) + 2 * bool(task.gap) + _HOURS * bool(task.start_hour)

    def increments(self, tokens: Tensor) -> Tensor:
        """What a row adds to the count of rows, and to the time. (..., columns) -> (..., state)"""
        one = 0 * tokens[..., :1].float() + 1
        return one if self.gap is None else join(one, self.values[tokens[..., self.gap, None]] / self.longest_span)

    def forward(self, tokens: Tensor, state: Tensor) -> list[Tensor]:
        features = [self.by_row[state[..., 0].clamp(max=self.last_row).long()]]
        if self.gap is not None:
            features += [3 * state[..., 1:], (20 * state[..., 1:] + 1).log()]
        if self.start is not None:
            hour = (self.values[tokens[..., self.start, None]] + (state[..., :1] - 1) * self.step_hours + 1e-3).floor()
            features.append((hour - _HOURS * (hour / _HOURS).floor() == self.hours).float())
        return features


class History(nn.Module):
    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__()
        self.statics = Values(schema, schema.places("static"), schema.vocabulary.history)
        self.clock, self.running = Clock(schema), RunningFeatures(schema)
        self.admission_layout = self.statics.layout + Layout.of(schema, [CLOCK] * self.clock.width, STANDING)
        self.layout = self.admission_layout + self.running.layout
        self.embed, self.has_network = Hidden(len(self.layout), config.width), True
        self.lstm = nn.LSTM(config.width, config.memory) if config.memory else None
        self.blend = Hidden(config.width + config.memory, config.width)
        self.sizes = [self.clock.state_size, *self.running.state_sizes, config.memory, config.memory]

    def of_stays(self, tokens: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """(steps, stays, columns), and (rows,) places in steps x stays -> features (rows, layout), and summaries"""
        clock = self.clock(tokens, self.clock.increments(tokens).cumsum(0))
        features = join(*self.statics(tokens), *clock, *self.running.of_stays(tokens))
        with low_precision(features, self.training):
            features = features.bfloat16() if torch.is_autocast_enabled("cpu") else features
            embedded = self.embed(features).relu()
            embedded = embedded if self.lstm is None else join(embedded, self.lstm(embedded)[0])
            summaries = self.blend(embedded.flatten(0, 1).index_select(0, wanted)).relu()
        return features.flatten(0, 1).index_select(0, wanted), summaries

    def forward(self, tokens: Tensor, previous: Tensor, memory: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """One more row. (patients, columns) twice, and the memory's parts -> features, summaries, the new parts"""
        clock, state, past, hidden, cell = memory
        clock = clock + self.clock.increments(tokens)
        running, states = self.running(tokens, previous, state, past)
        features = join(*self.statics(tokens), *self.clock(tokens, clock), *running)
        summary = features[:, :0]
        if self.has_network:
            embedded = self.embed(features).relu()
            if self.lstm is not None:
                hidden, cell = (part.squeeze(0) for part in self.lstm(embedded[None], (hidden[None], cell[None]))[1])
            summary = self.blend(join(embedded, hidden)).relu()
        return features, summary, [clock, *states, hidden, cell]
