"""Match the frequencies of the model's own stays to the cohort's.

Training fits one step, given a real history. Small errors then add up over a stay, so that levels and lengths drift.
Each round here plays out stays in the simulator, and moves each parameter by the one frequency that rises with it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from diffusion.schema import Schema, TokenColumn
from diffusion.stepwise.export import torch_simulator
from diffusion.stepwise.model.marginals import BINS, EDGES
from diffusion.stepwise.model.network import Batch, Network
from diffusion.stepwise.training.batches import Stays
from healthgym_env.cohort import Cohort
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.recording import record

_UNSEEN, _RARE = -30.0, 2e-3  # the log-odds of what never happens; a share that hardly counts
_LARGEST_STEP, _FIRST_GAIN = 0.5, 0.5
_LENGTH_SPANS, _RETURN_ROWS, _BATCH_CELLS = 12, 24, 2**16

_Key = tuple[str, str]  # what is drawn, and the kind of frequency


class Frequencies:
    """The cohort's shares of lengths, actions, options, ranks and returns, and the parameters that they rise with."""

    def __init__(self, network: Network, schema: Schema, real: Stays) -> None:
        self._network, self._schema, self._device = network, schema, network.end_log_odds.device
        # Lengths are matched in spans that many stays end in, so that no one person's length is learned.
        ending = 1 - np.cumprod(1 - network.end_log_odds.sigmoid().cpu().numpy())
        self._spans = np.unique((ending * _LENGTH_SPANS - 1e-6).astype(int).clip(0), return_inverse=True)[1]
        self._bins = torch.tensor(np.concatenate(list(map(_bin_shares, schema.columns)))).to(network.end_log_odds)
        self._targets = self._shares(real)

    def prime(self) -> None:
        """Start each choice from its share, and rule out the ones that no real row takes."""
        heads = {name: block.choices for name, block in self._network.blocks.items()}
        for name, head in {**heads, "action": self._network.clinician}.items():
            if head is not None:
                head.unseen.copy_(_UNSEEN * (self._targets[name, "options"] == 0))
                self._parameter(name, "options").copy_((self._targets[name, "options"] + _RARE).log())

    def calibrate(self, rounds: int, patients: int, seed: int, has_time: Callable[[], bool]) -> int:
        """Gives the number of rounds made. They grow to `patients`, and a gain falls after each overshoot."""
        gains = {key: torch.full_like(target, _FIRST_GAIN) for key, target in self._targets.items()}
        errors = {key: torch.zeros_like(target) for key, target in self._targets.items()}
        for made in range(rounds):
            if not has_time():
                return made
            keys = patient_keys(seed, np.arange(patients * (made + 2) // (rounds + 1) + 1), episodes=made + 1)
            for key, found in self._shares(self._play(keys)).items():
                error = ((self._targets[key] + _RARE) / (found + _RARE)).log()
                gains[key] *= torch.where(error * errors[key] < 0, 0.6, 1.15)
                errors[key], step = error, (gains[key] * error).clamp(-_LARGEST_STEP, _LARGEST_STEP)
                self._parameter(*key).add_(step[self._spans] if key[0] == "end" else step)
        return rounds

    def _parameter(self, name: str, kind: str) -> Tensor:
        network = self._network
        if name == "action" and network.clinician:
            return network.clinician.intercept[-self._schema.task.action_count :]
        if kind == "returns" and network.returns:
            return network.returns.reach
        if kind == "ranks" and (numbers := network.blocks[name].numbers):
            return numbers.quantiles.bends
        if name == "end":
            return network.end_log_odds
        return network.blocks[name].choices.intercept[: network.blocks[name].options.count]

    def _play(self, keys: np.ndarray) -> Stays:
        simulator, schema = torch_simulator(self._network, self._schema).with_raw_doses(), self._schema
        batches = np.array_split(keys, 1 + len(keys) * len(schema.columns) // _BATCH_CELLS)
        cohort = Cohort.concat([record(simulator, simulator.start(own), "calibration") for own in batches])
        return Stays(schema, schema.vocabulary.encode(cohort.values), cohort.lengths, self._device)

    def _shares(self, stays: Stays) -> dict[_Key, Tensor]:
        sums: dict[_Key, Tensor] = {}
        for batch in stays.once():
            for key, counts in self._counts(batch).items():
                sums[key] = torch.stack(torch.broadcast_tensors(*counts)) + sums.get(key, 0)
        shares = {key: own[0] / own[1].clamp(min=1) for key, own in sums.items()}
        # In each span of lengths, the odds that a stay which has reached it ends in it.
        ends = np.bincount(self._spans[stays.lengths.clip(max=len(self._spans)) - 1], minlength=self._spans[-1] + 1)
        odds = (ends / ends.sum() + _RARE) / (1 - ends.cumsum() / ends.sum() + _RARE)
        shares["end", "lengths"] = torch.tensor(odds).to(self._bins)
        return {key: own.mean(0) if key[1] == "ranks" else own for key, own in shares.items()}

    def _counts(self, batch: Batch) -> dict[_Key, tuple[Tensor, Tensor]]:
        """For each frequency, how often it happened and how often it could have."""
        network, counts = self._network, {}
        if network.clinician is not None:
            actions = network.clinician.one_hot(batch.following[batch.rows("action"), network.spans["action"]]).sum(0)
            counts["action", "options"] = actions, actions.sum()
        for name, block in network.blocks.items():
            rows, options = batch.rows(name), block.options
            tokens = batch.following[rows, block.span]
            chosen = options.between(batch.current[rows, block.span], tokens)
            recorded = chosen.sum(0).index_fill(0, options.lasts[options.is_gated], 0)
            counts[name, "options"] = recorded, options.spread(recorded @ options.members)
            if block.numbers is None:
                continue
            # New readings, and all rows that hold a reading: a table shows one or the other.
            drawn, held = chosen @ block.option_draws, block.pick(tokens != block.initial).float()
            bins = torch.einsum("wrn,rnb->wnb", torch.stack([drawn, held]), self._bins[block.pick(tokens)])
            counts[name, "ranks"] = bins, bins.sum(2, keepdim=True)
            if name == "observed" and network.returns is not None:
                before = batch.places[rows, None] - batch.stays * torch.arange(1, _RETURN_ROWS, device=self._device)
                readings = block.pick(batch.tokens[..., block.span]).flatten(0, 1)[before.clamp(min=0)]
                is_back = (readings == block.pick(tokens)[:, None]).any(1)
                counts[name, "returns"] = ((is_back + 0.1) * drawn).sum(0), drawn.sum(0)
        return counts


def _bin_shares(column: TokenColumn) -> np.ndarray:
    """How each token's ranks in its class fall among the histogram's bins. (tokens, BINS)"""
    counts = np.zeros((len(column.values), BINS))
    for slots in column.slots:
        if slots[0] != slots[-1]:
            np.add.at(counts, (slots, EDGES[1:-1].numpy().searchsorted((np.arange(len(slots)) + 0.5) / len(slots))), 1)
    return counts / counts.sum(axis=1, keepdims=True).clip(min=1)
