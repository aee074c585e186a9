"""Nudge the network until its own patients have the cohort's frequencies, levels and lengths.

Training fits one step given a real history. Small errors then add up over a stay, and this takes them out.
"""

import numpy as np
import torch

from diffusion.budget import Budget
from diffusion.stepwise.batches import Stays
from diffusion.stepwise.block import Block
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.network import Network
from diffusion.stepwise.numbers import TAIL
from diffusion.stepwise.rollouts import roll_out

_ROUND_ROWS, _ROWS_PER_UPDATE = 150_000, 150
_FEWEST_PATIENTS, _MOST_PATIENTS = 300, 10_000
_LARGEST_STEP = 0.5
_LENGTH_SPANS = 12


def calibrate(network: Network, codebook: Codebook, real: Stays, rounds: int, budget: Budget) -> int:
    """Gives the number of rounds made. A short fit gets smaller rounds, and none where they would be mostly noise."""
    patients = int(min(_ROUND_ROWS, _ROWS_PER_UPDATE * budget.reached) / real.lengths.mean())
    if patients < _FEWEST_PATIENTS:
        return 0
    calibration, generator, seconds = Calibration(network, codebook, real), network.dropout.generator, 0.0
    for made in range(rounds):
        started = budget.seconds_left
        if started < seconds:
            return made
        calibration.adjust(roll_out(network, codebook, min(patients, _MOST_PATIENTS), generator))
        seconds = started - budget.seconds_left
    return rounds


class Calibration:
    """Each knob has a statistic that rises with it, and moves by its own gain, which halves after an overshoot."""

    def __init__(self, network: Network, codebook: Codebook, real: Stays) -> None:
        self.network, self.codebook = network, codebook
        self._scores = np.concatenate([0 * c.values if c.scores is None else c.scores for c in codebook.columns])
        # Lengths are matched in spans that many stays end in, so that no one person's length is learned.
        ending = 1 - np.cumprod(1 - network.end_log_odds.sigmoid().cpu().numpy())
        self._length_spans = np.unique((ending * _LENGTH_SPANS - 1e-6).astype(int).clip(0), return_inverse=True)[1]
        self._targets = self._statistics(real)
        self._gains = {name: np.full_like(target, 0.5) for name, target in self._targets.items()}
        for name, gains in self._gains.items():
            if name.endswith("bends"):
                gains[:] = np.array([0.25, 0.3, 0.3, 0.3])[:, None]
        self._errors = {name: np.zeros_like(target) for name, target in self._targets.items()}

    @torch.no_grad()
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
                network.clinician.bias += step
            elif knob == "options":
                network.blocks[group].logits.bias += step
            elif numbers := network.blocks[group].numbers:
                numbers.bends += step

    def _statistics(self, stays: Stays) -> dict[str, np.ndarray]:
        initial = self.codebook.vocabulary.initial
        previous = np.roll(stays.rows, 1, axis=0)
        previous[stays.starts] = initial
        statistics = {"ends": self._ends(stays.lengths), "actions": self._actions(previous, stays.rows)}
        for group, block in self.network.blocks.items():
            if group != "dose":
                rows = stays.starts if group in ("static", "outcome") else slice(None)
                before, tokens = previous[rows, block.span], stays.rows[rows, block.span]
                as_tensors = (torch.from_numpy(part).to(block.initial) for part in (before, tokens))
                choices = block.choices(*as_tensors).cpu().numpy()
                statistics[f"{group} options"] = _option_shares(block, choices)
                if block.numeric:
                    statistics[f"{group} bends"] = self._bends(block, tokens, choices, initial[block.span])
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

    def _bends(self, block: Block, tokens: np.ndarray, choices: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """For each number: its mean, and the log of its spread and of the weight of each tail. (4, numbers)"""
        statistics = []
        for index in block.numeric:
            # Readings and the rows that carry them on count half each.
            column = tokens[:, index]
            drawn = block.draws.cpu().numpy()[choices[:, index]]
            held = (column != initial[index]).astype(float)
            weights = np.bincount(column, drawn / (drawn.sum() + 1) + held / (held.sum() + 1)) / 2
            scores = self._scores[: len(weights)]
            middle, tails = scores.clip(-TAIL, TAIL), (np.maximum(side * scores - TAIL, 0) for side in (1, -1))
            spread = np.abs(middle - weights @ middle)
            statistics.append([weights @ middle, *(np.log(weights @ part + 2e-3) for part in (spread, *tails))])
        return np.array(statistics).T


def _option_shares(block: Block, choices: np.ndarray) -> np.ndarray:
    """Each option's log share of its column's measured rows."""
    counts = np.bincount(choices.ravel(), minlength=len(block.owners)).astype(float)
    counts[block.skip_options.cpu().numpy()[block.closed_gates.cpu().numpy() >= 0]] = 0
    return np.log(counts / np.bincount(block.owners, counts).clip(min=1)[block.owners] + 1e-3)
