"""Calibration of frequencies alone: each bias follows the one statistic that rises with it."""

import numpy as np
import torch

from diffusion.stepwise.batches import Stays
from diffusion.stepwise.block import Block
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.network import Network
from diffusion.stepwise.options import Options
from diffusion.stepwise.shape import EDGES

_LARGEST_STEP, _CERTAIN = 0.5, 30
_LENGTH_SPANS = 12


class ShareMatching:
    """Matches stay lengths and, unless `lengths_only`, the shares of actions and options and the quantiles of numbers.

    Each bias has its own gain, which falls after an overshoot.
    """

    def __init__(self, network: Network, codebook: Codebook, real: Stays, lengths_only: bool = False) -> None:
        self.network, self.codebook, self.lengths_only = network, codebook, lengths_only
        # Lengths are matched in spans that many stays end in, so that no one person's length is learned.
        ending = 1 - np.cumprod(1 - network.end_log_odds.sigmoid().cpu().numpy())
        self._length_spans = np.unique((ending * _LENGTH_SPANS - 1e-6).astype(int).clip(0), return_inverse=True)[1]
        self._targets = self._statistics(real)
        self._gains = {key: np.full_like(own, 0.3 if "quantiles" in key else 0.5) for key, own in self._targets.items()}
        self._errors = {key: np.zeros_like(own) for key, own in self._targets.items()}

    @torch.no_grad()
    def prime(self) -> None:
        """Start an untrained network from the shares themselves. A short fit would not reach the rare ones."""
        for group, block in self.network.blocks.items():
            if (shares := self._targets.get(f"{group} options")) is not None:
                block.logits.bias.copy_(torch.from_numpy(shares))
        self.network.clinician.bias.copy_(torch.from_numpy(self._targets["actions"]))

    @torch.no_grad()
    def rule_out_openings(self, real: Stays) -> None:
        """A number that no first row leaves at its default never starts there; one that all do, always does."""
        if block := self.network.blocks.get("observed"):
            opening = self.network.history.opening_hints[self.network.hint_sizes[0] :]
            at_default = real.rows[real.starts, block.span] == self.codebook.vocabulary.initial[block.span]
            for index in block.numeric:
                if at_default[:, index].all() or not at_default[:, index].any():
                    opening[block.options.same[index]] += _CERTAIN if at_default[0, index] else -_CERTAIN

    def adjust(self, synthetic: Stays) -> None:
        network = self.network
        for name, statistic in self._statistics(synthetic).items():
            error, gain = self._targets[name] - statistic, self._gains[name]
            gain *= np.where(error * self._errors[name] < 0, 0.6, 1.15)
            self._errors[name] = error
            step = torch.tensor((gain * error).clip(-_LARGEST_STEP, _LARGEST_STEP)).to(network.end_log_odds)
            group, _, knob = name.partition(" ")
            if name == "ends":
                network.end_log_odds += step[self._length_spans]
            elif name == "actions":
                network.clinician.bias.add_(step)
            elif knob == "options":
                network.blocks[group].logits.bias.add_(step)
            elif numbers := network.blocks[group].numbers:
                numbers.bends.add_(step)
                numbers.is_bent = True

    def _statistics(self, stays: Stays) -> dict[str, np.ndarray]:
        statistics = {"ends": self._ends(stays.lengths)}
        if self.lengths_only:
            return statistics
        initial = self.codebook.vocabulary.initial
        previous = np.roll(stays.rows, 1, axis=0)
        previous[stays.starts] = initial
        statistics["actions"] = self._actions(previous, stays.rows)
        for group, block in self.network.blocks.items():
            if group != "dose":
                rows = slice(None) if block.changes else stays.starts
                before, tokens = previous[rows, block.span], stays.rows[rows, block.span]
                earlier, now = (torch.from_numpy(part).to(block.initial) for part in (before, tokens))
                choices = block.options.choices(earlier, now).cpu().numpy()
                statistics[f"{group} options"] = _option_shares(block.options, choices)
                if block.numeric:
                    statistics[f"{group} quantiles"] = self._quantiles(block, tokens, before, initial[block.span])
        return statistics

    def _ends(self, lengths: np.ndarray) -> np.ndarray:
        """In each span, the log-odds that a stay which has reached it ends in it."""
        spans = self._length_spans
        shares = np.bincount(spans[lengths.clip(max=len(spans)) - 1], minlength=spans[-1] + 1) / len(lengths)
        return np.log(shares + 1e-3) - np.log(1 - np.cumsum(shares) + 1e-3)

    def _actions(self, previous: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The log share of each action, then the log-odds that each part of it is continued."""
        task, span = self.codebook.task, self.network.spans["action"]
        ids = (tokens[:, span] - self.codebook.vocabulary.firsts[span]) @ self.network.action_strides.cpu().numpy()
        shares = np.bincount(ids, minlength=task.action_count) / len(ids)
        kept = (tokens[:, span] == previous[:, span]).mean(axis=0)
        return np.concatenate([np.log(shares + 1e-3), np.log((kept + 1e-3) / (1 - kept + 1e-3))])

    def _quantiles(self, block: Block, tokens: np.ndarray, before: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """Each number's log share in each bin of ranks. New readings and all rows that hold one count half each."""
        shares, firsts = [], self.codebook.vocabulary.firsts[block.span]
        for index in block.numeric:
            column, slots = tokens[:, index], np.asarray(block.columns[index].slots)
            held = column != initial[index]
            new = held & (column != before[:, index])
            weights = (new / (new.sum() + 1) + held / (held.sum() + 1)) / 2
            # A token's weight is spread over its slots.
            own = np.bincount(column - firsts[index], weights, len(block.columns[index].values))
            by_slot = (own / np.bincount(slots.ravel(), minlength=len(own)).clip(min=1))[slots].sum(0)
            shares.append(np.diff(np.interp(EDGES, np.linspace(0, 1, len(by_slot) + 1), np.r_[0, by_slot.cumsum()])))
        return np.log(np.array(shares) + 3e-3)


def _option_shares(options: Options, choices: np.ndarray) -> np.ndarray:
    """Each option's log share of its column's measured rows."""
    counts = np.bincount(choices.ravel(), minlength=options.count).astype(float)
    counts[options.skip[options.is_gated]] = 0
    return np.log(counts / np.bincount(options.owners, counts).clip(min=1)[options.owners] + 1e-3)
