"""The whole network: its examples from logged stays, and the functions that the simulator runs."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.block import Block, Given
from diffusion.stepwise.model.choices import Clinician, Ending
from diffusion.stepwise.model.heads import Example, Part
from diffusion.stepwise.model.history import History
from diffusion.stepwise.model.layers import Pick, join, table
from diffusion.stepwise.model.layout import CLOCK, STANDING, Layout, Values
from diffusion.stepwise.model.returns import Returns

ONCE = ("static", "first", "outcome")  # these read no summary, or it would learn each stay by heart for their sake


@dataclass(frozen=True)
class Batch:
    """A stay of T rows is T + 2 charts: its admission, its rows, and one more for the last row's treatment."""

    stays: int
    tokens: Tensor  # (longest + 2, stays, token columns), padded
    places: Tensor  # (rows,) in steps x stays: all admissions, the rows that a stay goes on from, all last rows
    current: Tensor  # (rows, token columns)
    following: Tensor  # (rows, token columns)

    def rows(self, name: str) -> slice:
        """The rows after which a block, the action or the end is drawn."""
        first, last = slice(0, self.stays), slice(-self.stays, None)
        spans = {"static": first, "first": first, "observed": slice(first.stop, last.start), "outcome": last}
        return spans.get(name, slice(self.stays, None))


class Network(nn.Module):
    """p(statics) p(first row), then for each row p(end) p(action) p(co-treatments) p(next row), then p(outcomes)"""

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__()
        self.spans, self.read_span = spans, read_span = schema.vocabulary.spans, schema.vocabulary.history
        self.history = History(schema, config)
        layout, admission = self.history.layout, self.history.admission_layout
        one = Layout.of(schema, [CLOCK], STANDING)
        self.end_log_odds, self.is_on = table(schema.end_log_odds), table(schema.is_on, torch.bool)
        self.unread = slice(len(layout) - len(schema.ordered), len(layout))
        self.ending = Ending(layout, config)
        self.clinician = Clinician(schema, layout + one, config) if schema.task.actions else None
        self.acted = _Treatments(schema, spans["action"])
        self.treated = _Treatments(schema, slice(spans["action"].start, spans["treatment"].stop))
        # With one row a patient, the last row's treatments are the only ones that an outcome can follow from.
        self.is_flat = len(schema.end_log_odds) == 1
        before_outcome = layout + self.treated.layout if self.is_flat else layout
        plans = {  # each block's group of columns, its regressions' features, and the width of its network's context
            "static": ("static", one, 1),
            "first": ("observed", admission, len(admission)),
            "treatment": ("treatment", layout + self.acted.layout, config.width + len(self.acted.layout)),
            "observed": ("observed", layout + self.treated.layout, config.width + len(self.treated.layout)),
            "dose": ("dose", layout + self.treated.layout, config.width + len(self.treated.layout)),
            "outcome": ("outcome", before_outcome, len(before_outcome)),
        }
        self.blocks = {name: Block(schema, *plan, config) for name, plan in plans.items() if schema.places(plan[0])}
        self.registered_blocks = nn.ModuleDict(self.blocks)
        self.returns = Returns(schema, config.earlier) if config.earlier and schema.numbers("observed") else None
        self.memory_sizes = [config.earlier * len(schema.numbers("observed")), *self.history.sizes]
        doses = schema.columns[spans["dose"]]
        self.dose_is_gated = table([dose.gate is not None for dose in doses], torch.bool)
        self.dose_carries = table([dose.variable.carries for dose in doses], torch.bool)
        self.dose_gates = Pick(schema.gates[spans["dose"]].clip(max=read_span.stop - 1), read_span.stop)

    def parts(self) -> list[Part]:
        return [module for module in self.modules() if isinstance(module, Part)]

    def freeze(self) -> None:
        """Get ready to draw. The history is summed up only if some part still reads that."""
        once = {module for name in ONCE if name in self.blocks for module in self.blocks[name].modules()}
        self.eval().history.has_network = any(part.has_network for part in self.parts() if part not in once)
        for block in self.blocks.values():
            block.choices.freeze()

    def examples(self, batch: Batch, generator: torch.Generator | None) -> Iterator[tuple[str, Example]]:
        """Each part's example, with the name of what it draws."""
        features, summary = self.history.of_stays(batch.tokens[:-1, :, self.read_span], batch.places)
        rows = batch.rows("end")
        steps = (batch.places[rows, None] // batch.stays - 1).clamp(max=len(self.end_log_odds) - 1)
        last = torch.zeros_like(steps, dtype=torch.float32)
        last[-batch.stays :] = 1
        yield "end", self.ending.example([features[rows]], [summary[rows]], self.end_log_odds[steps], last)
        if self.clinician is not None:
            actions = (part[rows, self.spans["action"]] for part in (batch.current, batch.following))
            yield "action", self.clinician.example([join(features[rows], last)], [summary[rows], last], *actions)
        for name, block in self.blocks.items():
            rows = batch.rows(name)
            following = batch.following[rows]
            given = self._given(name, features[rows], summary[rows], batch.current[rows], following)
            yield from ((name, example) for example in block.examples(given, following[:, block.span], generator))

    def read(self, tokens: Tensor, previous: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        """Take in a row. Gives the memory, the context for what follows, whether the stay ends, and the clinician."""
        earlier, *parts = memory.split(self.memory_sizes, 1)
        earlier = self.returns.remember(earlier, tokens, previous) if self.returns else earlier
        features, summary, parts = self.history(tokens, previous, parts)
        last, probs = self.ending.predict([features], [summary]) + noise > 0, 0 * noise + 1
        if self.clinician is not None:
            outputs = self.clinician.predict([join(features, last)], [summary, last])
            probs = self.clinician.logits(outputs, tokens[:, self.spans["action"]]).softmax(1)
        return join(earlier, *parts), join(features, summary), last.squeeze(1), probs

    def static(self, noise: Tensor) -> Tensor:
        return self._draw("static", noise, noise)

    def first(self, previous: Tensor, context: Tensor, noise: Tensor) -> Tensor:
        """The tokens of the first chart. Nothing has been given yet."""
        observed = [self._draw("first", context, noise)] if "first" in self.blocks else []
        return join(previous[:, : self.spans["observed"].start], *observed)

    def step(self, previous: Tensor, context: Tensor, memory: Tensor, actions: Tensor, noise: Tensor) -> Tensor:
        """The tokens of the next chart: this row's co-treatments, then the next row's observed variables."""
        tokens = join(previous[:, self.spans["static"]], actions)
        for name in ("treatment", "observed"):
            if name in self.blocks:
                tokens = join(tokens, self._draw(name, context, noise, previous, tokens))
                noise = noise[:, len(self.blocks[name].noise_kinds) :]
        earlier = memory[:, : self.memory_sizes[0]]
        return self.returns(earlier, tokens, previous, noise[:, :-1]) if self.returns else tokens

    def dose(self, doses: Tensor, context: Tensor, previous: Tensor, tokens: Tensor, noise: Tensor) -> Tensor:
        """Amounts within the chosen bins. One that its flag calls unrecorded is the previous one, or the default."""
        drawn = self._draw("dose", context, noise, join(previous, doses), tokens)
        is_unrecorded = self.dose_is_gated & ~self.is_on[self.dose_gates(tokens)]
        return torch.where(is_unrecorded, torch.where(self.dose_carries, doses, self.blocks["dose"].initial), drawn)

    def outcome(self, context: Tensor, previous: Tensor, tokens: Tensor, noise: Tensor) -> Tensor:
        return self._draw("outcome", context, noise, previous, tokens)

    def _draw(self, name: str, context: Tensor, noise: Tensor, *charts: Tensor) -> Tensor:
        features, summary = context[:, : self.unread.stop], context[:, self.unread.stop :]
        return self.blocks[name](self._given(name, features, summary, *charts), noise)

    def _given(self, name: str, features: Tensor, summary: Tensor, *charts: Tensor) -> Given:
        """`charts` are the tokens of the previous chart, and of the next as far as it is known."""
        block, nothing = self.blocks[name], 0 * features[:, :1]
        if name in ONCE:
            seen = {"static": nothing, "first": features[:, : len(self.history.admission_layout)]}.get(name, features)
            seen = join(seen, *self.treated(*charts)) if name == "outcome" and self.is_flat else seen
            return Given(seen, [seen], nothing.long() + block.initial)
        treated = (self.acted if name == "treatment" else self.treated)(*charts)
        is_unread = None if name == "dose" else features[:, self.unread]
        return Given(join(features, *treated), [summary, *treated], charts[0][:, block.span], is_unread)


class _Treatments(nn.Module):
    """A row's treatments as features: their values, and whether each is unchanged."""

    def __init__(self, schema: Schema, span: slice) -> None:
        super().__init__()
        self.span, places = span, list(range(span.start, span.stop))
        self.values = Values(schema, places, span)
        self.layout = self.values.layout + Layout.of(schema, places, STANDING)

    def forward(self, previous: Tensor, tokens: Tensor) -> list[Tensor]:
        now = tokens[:, self.span]
        return [*self.values(now), (now == previous[:, self.span]).float()] if len(self.layout) else []
