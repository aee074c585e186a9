"""Gradient descent: at a steady rate while held-out people gain, then on everyone at a rate that falls to 0."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from diffusion.budget import Budget
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.network import Network
from diffusion.stepwise.training.batches import Stays
from diffusion.stepwise.training.checkpoint import Checkpoint
from diffusion.stepwise.training.optimizer import Optimizer
from diffusion.stepwise.training.validation import judge, set_trust
from diffusion.stepwise.training.workers import Workers
from healthgym_env.errors import notify

_WARM_UP = 30
_SHORTEST_EPOCH, _MOST_UPDATES = 30, 20_000
_MOST_OVERTIME = 5  # a time budget allows this many times the usual updates
_FIRST_CHECK, _CHECK_GROWTH = 30, 1.4
_PATIENCE = 2.0  # the steady rate ends once the updates are this many times those of the lowest held-out loss
_AVERAGED = 30  # weights are averaged over about the last 1/30 of the updates
_TREATMENTS = ("action", "treatment", "dose", "end")
# "spent" and "spent_steady" are shares of the budget, "loss" is the best held-out one, and the rest count updates.
_NO_PROGRESS = {"updates": 0, "spent": 0, "next_check": _FIRST_CHECK, "best_at": 0, "loss": np.inf}
_NO_PROGRESS |= {"cools_at": np.inf, "spent_steady": 0, "ends_at": np.inf}


class Trainer:
    def __init__(self, network: Network, stays: Stays, config: Config, workers: Workers, seed: int) -> None:
        self.network, self.stays, self.config, self.workers, self.seed = network, stays, config, workers, seed
        total_rows = int((stays.lengths + 1).sum())
        self.rows = min(config.batch_rows, max(total_rows // 8, 64))
        epoch = max(1, total_rows // (self.rows * workers.count))
        self.usual = int(min(config.epochs * max(epoch, _SHORTEST_EPOCH), _MOST_UPDATES))
        self.optimizer = Optimizer(network, config, total_rows)
        self.average, self.best = self.optimizer.weights.clone(), self.optimizer.weights.clone()
        self.trusts = torch.cat([0 * part.trust for part in network.parts()])
        self.progress = dict(_NO_PROGRESS)

    def pretrain(self, budget: Budget) -> None:
        """Learn how patients move, but not how they were treated or how long they stayed."""
        groups = self._groups(np.arange(len(self.stays.lengths)), 0)
        for spent in budget.steps(self.usual // 2, self.workers.agree, self.usual // 2):
            self._update(next(groups), budget.reached, (1 - spent) / self.config.cooling, without=_TREATMENTS)

    def train(self, held_out: np.ndarray, budget: Budget, checkpoint: Checkpoint | None) -> dict[str, float | str]:
        """`held_out` is (stays,) bool. Gives, for the card, their loss a row before they joined, and why it stopped."""
        progress, cooling = self.progress, self.config.cooling
        if checkpoint and checkpoint.restore(state := self._state()):
            progress.update(zip(progress, state["progress"].tolist(), strict=True))
            budget.resume(int(progress["updates"]), progress["spent"])
            notify(f"Resuming from update {budget.reached:,} of {checkpoint.path}.")
        groups = None
        for spent in budget.steps(self.usual, self.workers.agree, _MOST_OVERTIME * self.usual):
            update = budget.reached
            if update < progress["cools_at"] and (update >= progress["next_check"] or spent >= 1 - cooling):
                self._check(held_out, update)
                if spent >= 1 - cooling or update >= _PATIENCE * max(progress["best_at"], _FIRST_CHECK):
                    self.optimizer.weights.copy_(self.average.copy_(self.best))
                    length = progress["best_at"] * cooling / (1 - cooling) * bool(self.trusts.any())
                    progress.update(cools_at=update, spent_steady=spent, ends_at=update + length)
                    groups = None
            if update >= progress["ends_at"]:
                break
            is_cooling, rate = update >= progress["cools_at"], 1.0
            if is_cooling:
                left = (progress["ends_at"] - update) / (progress["ends_at"] - progress["cools_at"])
                rate = min(left, (1 - spent) / cooling)
            groups = groups or self._groups(np.flatnonzero(~held_out | is_cooling), update)
            self._update(next(groups), update, rate)
            if checkpoint and checkpoint.is_due and self.workers.rank == 0:
                progress.update(updates=update + 1, spent=spent)
                checkpoint.save(self._state())
        if budget.reached < progress["cools_at"]:
            self._check(held_out, budget.reached)
        self.optimizer.weights.copy_(self.average)
        set_trust(self.network.requires_grad_(False), self.trusts)
        return {"held_out_loss": round(progress["loss"], 4), "stopped": self._reason(budget)}

    def _update(self, group: np.ndarray, update: int, rate: float, without: tuple[str, ...] = ()) -> None:
        # Noise depends on the update alone, so a resumed fit is the one that was never stopped.
        seed = int(np.random.default_rng([self.seed, update, self.workers.rank]).integers(2**62))
        generator = torch.Generator(self.workers.device).manual_seed(seed)
        examples = self.network.train().examples(self.stays.batch(group), generator)
        loss = torch.stack([example.loss.sum() for name, example in examples if name not in without]).sum() / self.rows
        rate = self.config.learning_rate * min((update + 1) / _WARM_UP, 1, rate)
        self.optimizer.step(self.workers.average(self.optimizer.gradient(loss)), rate, update)
        self.average.lerp_(self.optimizer.weights, min(1, _AVERAGED / (update + 1)))

    def _check(self, held_out: np.ndarray, update: int) -> None:
        """Judge the averaged weights, and keep them if they are the best so far."""
        live = self.optimizer.weights.clone()
        self.optimizer.weights.copy_(self.average)
        loss, trusts = judge(self.network, self.stays, np.flatnonzero(held_out), self.config.doubt)
        self.optimizer.weights.copy_(live)
        self.progress["next_check"] = _CHECK_GROWTH * update
        if (loss := self.workers.agree(loss)) < self.progress["loss"]:
            self.progress.update(loss=loss, best_at=update)
            self.best.copy_(self.average)
            self.trusts.copy_(self.workers.average(trusts))

    def _groups(self, stays: np.ndarray, update: int) -> Iterator[np.ndarray]:
        """This worker's batches, from the given update on."""
        rng, workers = np.random.default_rng(self.seed), self.workers
        groups = (group for _ in itertools.count() for group in self.stays.groups(stays, self.rows, rng))
        return itertools.islice(groups, update * workers.count + workers.rank, None, workers.count)

    def _state(self) -> dict[str, Tensor]:
        optimizer = self.optimizer
        state = {"weights": optimizer.weights, "momentum": optimizer.momentum, "squares": optimizer.squares}
        state |= {"average": self.average, "best": self.best, "trusts": self.trusts}
        state["progress"] = torch.tensor(list(self.progress.values()), dtype=torch.float64)
        saved = self.network.state_dict()
        return state | {name: buffer for name, buffer in self.network.named_buffers() if name in saved}

    def _reason(self, budget: Budget) -> str:
        if not self.trusts.any():
            return "held-out people confirmed nothing beyond the regressions"
        if self.progress["spent_steady"] < 1 - self.config.cooling:
            return "held-out people gained no more"
        return "it made the usual passes" if budget.updates is budget.minutes is None else "the budget was used up"
