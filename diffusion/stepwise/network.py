"""The whole network: its loss on logged stays, and the five functions that are exported to run it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.batches import Batch
from diffusion.stepwise.block import Block
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.history import History
from diffusion.stepwise.layers import Dropout, Hidden, MaskedLinear, Readout, selection, table
from diffusion.stepwise.settings import Settings

_HINTED = ("treatment", "observed", "outcome")


class Network(nn.Module):
    def __init__(
        self, codebook: Codebook, end_log_odds: np.ndarray, settings: Settings, generator: torch.Generator
    ) -> None:
        super().__init__()
        task, vocabulary, width = codebook.task, codebook.vocabulary, settings.width
        self.spans, self.read_span, self.width = vocabulary.spans, vocabulary.history, width
        self.dropout = Dropout(settings.dropout, generator)
        self.end_log_odds = table(end_log_odds)

        self.given_action = _Treatments(codebook, self.spans["action"])
        self.given_treatment = _Treatments(codebook, slice(self.spans["action"].start, self.spans["treatment"].stop))
        acted, treated = width + self.given_action.width, width + self.given_treatment.width
        contexts = {"static": 1, "treatment": width // 2, "observed": width, "dose": treated, "outcome": width}
        self.blocks: dict[str, Block] = {
            group: Block(codebook, group, context, settings, self.dropout)
            for group, context in contexts.items()
            if codebook.columns[self.spans[group]]
        }
        self.registered_blocks = nn.ModuleDict(self.blocks)
        hinted = [self.blocks[group] for group in _HINTED if group in self.blocks]
        self.hint_sizes = [len(self.blocks[group].hinted) if group in self.blocks else 0 for group in _HINTED]
        self.hint_columns = np.array([block.span.start + index for block in hinted for index in block.hinted], int)
        sources = [source for block in hinted for source in block.hint_sources]
        self.history = History(codebook, len(end_log_odds), sources, settings, self.dropout)
        self.act = Hidden(acted, width // 2)
        self.respond = Hidden(treated, width)

        # Weight decay would shrink an effect that had only the hidden layers to pass through.
        self.effects = MaskedLinear(np.ones((self.given_treatment.width, self.hint_sizes[1])))

        self.end = Readout(width, 1)
        self.action_count, self.action_variables = task.action_count, len(task.actions)
        self.clinician = Readout(width + 1, task.action_count + len(task.actions))
        # Each action's level of each action variable, and how action ids follow from levels.
        self.action_tokens = table(vocabulary.action_tokens.T)
        strides = np.cumprod([1, *task.action_shape[:0:-1]])[::-1][: len(task.actions)]
        self.action_strides = table(strides, torch.int64)
        self.action_firsts = table(vocabulary.firsts[self.spans["action"]], torch.int64)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each part's loss, summed over the batch."""
        summary, all_hints = self.history.of_stays(batch.tokens[:-1, :, self.read_span], batch.places)
        hints = dict(zip(_HINTED, all_hints.split(self.hint_sizes, 1), strict=True))
        current, following, logged = batch.current, batch.following, batch.rows("action")

        last = torch.zeros_like(summary[logged, :1])
        last[-batch.stays :] = 1
        log_odds = self.end_log_odds[batch.steps[logged].clamp(max=len(self.end_log_odds) - 1), None]
        end = self.end(summary[logged]) + log_odds
        losses = {"end": nn.functional.binary_cross_entropy_with_logits(end, last, reduction="sum")}
        actions = following[logged, self.spans["action"]]
        if self.action_variables:
            logits = self._clinician_logits(summary[logged], last, current[logged])
            ids = ((actions - self.action_firsts) * self.action_strides).sum(1)
            losses["action"] = nn.functional.cross_entropy(logits, ids, reduction="sum")

        treated = self.given_treatment(summary, following[:, self.given_treatment.span], current)
        hints["observed"] = self._affected(hints["observed"], treated)
        contexts: dict[str, Callable[[slice], Tensor]] = {
            "static": lambda rows: 0 * summary[rows, :1],
            "treatment": lambda rows: self._acted(summary[rows], actions, current[rows]),
            "observed": lambda rows: self._respond(summary[rows], treated[rows]),
            "dose": lambda rows: treated[rows],
            "outcome": lambda rows: summary[rows].detach(),  # or the history would learn each outcome by heart
        }
        for group, block in self.blocks.items():
            rows = batch.rows(group)
            previous = current[rows, block.span] if block.changes else block.initial.expand(batch.stays, -1)
            own_hints = hints[group][rows] if group in hints else None
            losses[group] = block.loss(contexts[group](rows), previous, following[rows, block.span], own_hints).sum()
        return losses

    def read(self, tokens: Tensor, previous: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        """Take in a row. Gives the memory, the context for what follows, whether the stay ends, and the clinician."""
        summary, hints, new_memory = self.history(tokens, previous, memory)
        last = self.end(summary) + noise > 0
        probs = self._clinician_logits(summary, last.float(), tokens).softmax(1)
        ticks = sum(self.history.tallies.sizes) - 1
        return new_memory, torch.cat([summary, hints, new_memory[:, ticks : ticks + 1]], 1), last.squeeze(1), probs

    def static(self, noise: Tensor) -> Tensor:
        return self.blocks["static"](0 * noise[:, :1], self._initial("static", noise), noise)

    def step(self, previous: Tensor, context: Tensor, actions: Tensor, noise: Tensor) -> Tensor:
        """The tokens of the next chart: this row's co-treatments, then the next row's observed variables."""
        summary, treatment_hints, hints, _, ticks = self._parts(context)
        parts, used = [previous[:, self.spans["static"]], actions], 0
        if "treatment" in self.blocks:
            block = self.blocks["treatment"]
            used, before = len(block.noise_kinds), previous[:, block.span]
            drawn = block(self._acted(summary, actions, previous), before, noise[:, :used], treatment_hints)
            parts.append(torch.where(ticks == 0, before, drawn))  # nothing is given before the first row
        if "observed" in self.blocks:
            block = self.blocks["observed"]
            treated = self.given_treatment(summary, torch.cat(parts[1:], 1), previous)
            context, hints = self._respond(summary, treated), self._affected(hints, treated)
            parts.append(block(context, previous[:, block.span], noise[:, used : used + len(block.noise_kinds)], hints))
        return torch.cat(parts, 1)

    def dose(self, doses: Tensor, context: Tensor, previous: Tensor, tokens: Tensor, noise: Tensor) -> Tensor:
        treated = self.given_treatment(context[:, : self.width], tokens[:, self.given_treatment.span], previous)
        return self.blocks["dose"](treated, doses, noise)

    def outcome(self, context: Tensor, noise: Tensor) -> Tensor:
        summary, _, _, hints, _ = self._parts(context)
        return self.blocks["outcome"](summary, self._initial("outcome", noise), noise, hints)

    def _parts(self, context: Tensor) -> list[Tensor]:
        """The summary, the hints of each group that has them, and the number of rows read."""
        return list(context.split([self.width, *self.hint_sizes, 1], 1))

    def _initial(self, group: str, noise: Tensor) -> Tensor:
        return (0 * noise[:, :1]).long() + self.blocks[group].initial

    def _clinician_logits(self, summary: Tensor, last: Tensor, tokens: Tensor) -> Tensor:
        """Each action's own term, and a bonus for each of its parts that continues the current treatment."""
        logits, count = self.clinician(torch.cat([summary, last], 1)), self.action_count
        total, current = logits[:, :count], tokens[:, self.spans["action"]].float()
        for part in range(self.action_variables):
            continues = (current[:, part : part + 1] == self.action_tokens[part]).float()
            total = total + continues * logits[:, count + part : count + part + 1]
        return total

    def _acted(self, summary: Tensor, actions: Tensor, previous: Tensor) -> Tensor:
        return self.act(self.given_action(summary, actions, previous)).relu()

    def _affected(self, hints: Tensor, treated: Tensor) -> Tensor:
        return hints + self.effects(treated[:, self.width :]) if self.given_treatment.width else hints

    def _respond(self, summary: Tensor, treated: Tensor) -> Tensor:
        return summary + self.dropout(self.respond(treated).relu())


class _Treatments(nn.Module):
    """Appends to a summary each treatment's class, its score where it has an order, and whether it is unchanged."""

    def __init__(self, codebook: Codebook, span: slice) -> None:
        super().__init__()
        self.span, columns = span, codebook.columns[span]
        classes = [(index, kind) for index, column in enumerate(columns) for kind in range(column.class_count)]
        self.has_scores = any(column.scores is not None for column in columns)
        self.width = len(classes) + len(columns) * (1 + self.has_scores)
        self.classes = table(codebook.classes)
        self.scores = table(codebook.scores)
        self.class_columns = selection([index for index, _ in classes], len(columns))
        self.class_ids = table([kind for _, kind in classes])

    def forward(self, summary: Tensor, tokens: Tensor, previous: Tensor) -> Tensor:
        if not self.width:
            return summary
        one_hot = (self.classes[tokens] @ self.class_columns == self.class_ids).float()
        parts = [summary, one_hot, (tokens == previous[:, self.span]).float()]
        return torch.cat([*parts, self.scores[tokens]] if self.has_scores else parts, 1)
