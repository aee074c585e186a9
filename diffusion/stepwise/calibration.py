"""Nudge the network until its own patients have the cohort's traits and lengths.

Training fits one step given a real history. Small errors then add up over a stay: levels drift, and patients become
too alike. Each round here plays out stays, scores them by the traits that they lack, and takes a natural-gradient step
towards the ones that score well. Where that cannot work, it matches frequencies alone.
"""

import time

import numpy as np
import torch
from torch import Tensor

from diffusion.budget import Budget
from diffusion.stepwise.batches import Stays
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.knobs import Knobs
from diffusion.stepwise.network import Network
from diffusion.stepwise.rollouts import roll_out
from diffusion.stepwise.shares import ShareMatching
from diffusion.stepwise.traits import Traits

_ROUND_ROWS, _ROWS_PER_UPDATE, _BATCH_ROWS = 240_000, 150, 4096
_FEWEST_PATIENTS, _MOST_PATIENTS = 300, 10_000
_FIRST_GAIN, _LAST_GAIN, _OVERSHOOT = 1.5, 0.6, 0.4
_DOUBT = 300  # divided by the number of stays, so that what a small cohort has by chance is not learned
_DAMPING, _LEAST_INFORMATION = 0.03, 0.02
_MOST_NATS = 0.03  # that one round may move a stay's distribution, for each column
_FEWEST_FOR_TRAITS, _MOST_KNOBS_A_STAY = 1000, 3  # the first counts both stays and updates


@torch.no_grad()
def calibrate(network: Network, codebook: Codebook, real: Stays, rounds: int, budget: Budget) -> int:
    """Gives the number of rounds made. A short fit gets smaller rounds, and none where they would be mostly noise."""
    patients = min(int(min(_ROUND_ROWS, _ROWS_PER_UPDATE * budget.reached) / real.lengths.mean()), _MOST_PATIENTS)
    if patients < _FEWEST_PATIENTS or not rounds:
        return 0
    network.eval().requires_grad_(False)
    real, knobs = real.thinned(), Knobs(network)
    # A small cohort's traits would give its patients away, a short fit is too far off for small steps, and with few
    # stays for each knob a step is mostly noise.
    is_ample = min(len(real.lengths), budget.reached) >= _FEWEST_FOR_TRAITS
    by_traits = is_ample and knobs.count <= _MOST_KNOBS_A_STAY * patients
    traits = _TraitMatching(knobs, codebook, real, network.end_log_odds.device) if by_traits else None
    shares = ShareMatching(network, codebook, real, lengths_only=by_traits)
    seconds, made = 1e-9, 0
    while (left := min(rounds - made, budget.seconds_left / seconds)) >= 1:
        started = time.monotonic()
        synthetic = roll_out(network, codebook, patients, network.dropout.generator)
        if traits is not None:
            traits.adjust(synthetic, _LAST_GAIN + (_FIRST_GAIN - _LAST_GAIN) * (left - 1) / max(made + left - 1, 1))
        shares.adjust(synthetic)
        seconds, made = time.monotonic() - started, made + 1
    return made


class _TraitMatching:
    def __init__(self, knobs: Knobs, codebook: Codebook, real: Stays, device: torch.device) -> None:
        self._knobs, self._device = knobs, device
        self._traits = Traits(codebook, real)
        traits = torch.from_numpy(self._traits(real))
        self._target, self._real_stays = traits.mean(0), len(traits)
        self._trust = [1.0] * len(knobs.groups)
        self._last: tuple[Tensor, Tensor] | None = None  # the gradient, and the step that it led to

    def adjust(self, synthetic: Stays, gain: float) -> None:
        merits, count = self._merits(synthetic).to(self._device), len(synthetic.lengths)
        gradient = torch.zeros(self._knobs.count, device=self._device)
        informations = [gradient.new_zeros(len(own), len(own)) for own in self._knobs.groups]
        for stays in synthetic.groups(np.arange(count), _BATCH_ROWS, np.random.default_rng(0)):
            slopes = self._knobs.slopes(synthetic.batch(stays, self._device))
            gradient += merits[stays] @ slopes / count
            for own, information in zip(self._knobs.groups, informations, strict=True):
                information.addmm_(slopes[:, own].T, slopes[:, own], alpha=1 / count)

        change = torch.zeros_like(gradient)
        for own, information in zip(self._knobs.groups, informations, strict=True):
            damped = information + (_DAMPING * information.diag() + _LEAST_INFORMATION).diag()
            change[own] = torch.linalg.solve(damped, gradient[own])
        self._slow_overshooters(gradient, change)
        divergence = float(change @ gradient) / 2
        change *= min(gain, (_MOST_NATS * synthetic.rows.shape[1] / max(divergence, 1e-9)) ** 0.5)
        self._knobs.turn(change)
        self._last = gradient, change

    def _slow_overshooters(self, gradient: Tensor, change: Tensor) -> None:
        """A column whose last step went well past its goal takes shorter ones from now on, by the secant rule."""
        for place, own in enumerate(self._knobs.groups):
            if self._last is not None:
                before, now = (float(slope[own] @ self._last[1][own]) for slope in (self._last[0], gradient))
                if now < -_OVERSHOOT * before:
                    self._trust[place] *= before / (before - now)
            change[own] *= self._trust[place]

    def _merits(self, synthetic: Stays) -> Tensor:
        """How much more like a real stay than its fellows each one is: a linear discriminant, in log-odds. (stays,)"""
        traits = torch.from_numpy(self._traits(synthetic))
        means = traits.mean(0)
        traits -= means
        doubt = _DOUBT / min(self._real_stays, len(traits)) * torch.eye(len(means))
        return traits @ torch.linalg.solve(traits.T @ traits / len(traits) + doubt, self._target - means)
