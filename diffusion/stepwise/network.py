"""The whole network: its loss on logged stays, and the five functions that are exported to run it."""

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.batches import Batch
from diffusion.stepwise.block import Block
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.history import History
from diffusion.stepwise.layers import Dropout, Readout, selection, table
from diffusion.stepwise.settings import Settings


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
        hinted = self.blocks["observed"].hint_owners if "observed" in self.blocks else []
        self.history = History(codebook, len(end_log_odds), hinted, settings, self.dropout)
        self.act = nn.Linear(acted, width // 2)
        self.respond = nn.Linear(treated, width)

        self.end = Readout(width, 1)
        self.action_count, self.action_variables = task.action_count, len(task.actions)
        self.clinician = Readout(width + 1, task.action_count + len(task.actions))
        # Each action's level of each action variable, and how action ids follow from levels.
        self.action_tokens = table(vocabulary.action_tokens.T)
        strides = np.cumprod([1, *task.action_shape[:0:-1]])[::-1][: len(task.actions)]
        self.action_strides = table(strides, torch.int64)
        self.action_firsts = table(vocabulary.firsts[self.spans["action"]], torch.int64)

    def losses(self, batch: Batch, weights: Tensor | None = None) -> dict[str, Tensor]:
        """Each part's loss, summed over the batch; `weights` (stays,) scales each stay's share."""
        summary, hints = self.history.of_stays(batch.tokens[:-1, :, self.read_span], batch.places)
        current, following = batch.current, batch.following
        # The first `batch.stays` rows are admissions, and the last as many end a stay.
        logged, continuing, ending = slice(batch.stays, None), slice(0, -batch.stays), slice(-batch.stays, None)
        losses = {}

        def add(name: str, rows: slice, loss: Tensor) -> None:
            losses[name] = loss.sum() if weights is None else loss @ weights[batch.places[rows] % batch.stays]

        def add_block(group: str, rows: slice, context: Tensor, hints: Tensor | None = None) -> None:
            if block := self.blocks.get(group):
                once = group in ("static", "outcome")
                previous = block.initial.expand(len(context), -1) if once else current[rows, block.span]
                add(group, rows, block.loss(context, previous, following[rows, block.span], hints))

        last = torch.zeros_like(summary[logged, :1])
        last[ending] = 1
        end = (
            self.end(summary[logged])
            + self.end_log_odds[batch.steps[logged].clamp(max=len(self.end_log_odds) - 1), None]
        )
        add("end", logged, nn.functional.binary_cross_entropy_with_logits(end, last, reduction="none")[:, 0])
        actions = following[logged, self.spans["action"]]
        if self.action_variables:
            logits = self._clinician_logits(summary[logged], last, current[logged])
            ids = ((actions - self.action_firsts) * self.action_strides).sum(1)
            add("action", logged, nn.functional.cross_entropy(logits, ids, reduction="none"))
        if "treatment" in self.blocks:
            add_block("treatment", logged, self._acted(summary[logged], actions, current[logged]))
        treated = self.given_treatment(summary, following[:, self.given_treatment.span], current)
        add_block("static", ending, summary.new_zeros(batch.stays, 1))
        add_block("dose", logged, treated[logged])
        add_block("observed", continuing, self._respond(summary[continuing], treated[continuing]), hints[continuing])
        add_block("outcome", ending, summary[ending])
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
        summary, hints, ticks = context.split([self.width, self.history.hints.weight.shape[1], 1], 1)
        parts, used = [previous[:, self.spans["static"]], actions], 0
        if "treatment" in self.blocks:
            block = self.blocks["treatment"]
            used, before = len(block.noise_kinds), previous[:, block.span]
            drawn = block(self._acted(summary, actions, previous), before, noise[:, :used])
            parts.append(torch.where(ticks == 0, before, drawn))  # nothing is given before the first row
        if "observed" in self.blocks:
            block = self.blocks["observed"]
            context = self._respond(summary, self.given_treatment(summary, torch.cat(parts[1:], 1), previous))
            parts.append(block(context, previous[:, block.span], noise[:, used : used + len(block.noise_kinds)], hints))
        return torch.cat(parts, 1)

    def dose(self, doses: Tensor, context: Tensor, previous: Tensor, tokens: Tensor, noise: Tensor) -> Tensor:
        treated = self.given_treatment(context[:, : self.width], tokens[:, self.given_treatment.span], previous)
        return self.blocks["dose"](treated, doses, noise)

    def outcome(self, context: Tensor, noise: Tensor) -> Tensor:
        return self.blocks["outcome"](context[:, : self.width], self._initial("outcome", noise), noise)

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
        self.classes = table(np.concatenate([column.classes for column in codebook.columns]))
        self.scores = table(np.concatenate([0 * c.values if c.scores is None else c.scores for c in codebook.columns]))
        self.class_columns = selection([index for index, _ in classes], len(columns))
        self.class_ids = table([kind for _, kind in classes])

    def forward(self, summary: Tensor, tokens: Tensor, previous: Tensor) -> Tensor:
        if not self.width:
            return summary
        one_hot = (self.classes[tokens] @ self.class_columns == self.class_ids).float()
        parts = [summary, one_hot, (tokens == previous[:, self.span]).float()]
        return torch.cat([*parts, self.scores[tokens]] if self.has_scores else parts, 1)
