"""The training loop: it stops on held-out people, shares work under torchrun, and resumes from a checkpoint."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from diffusion.budget import Budget
from diffusion.stepwise.batches import Stays
from diffusion.stepwise.network import Network
from diffusion.stepwise.optimizer import Optimizer
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.workers import Workers
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.files import atomic_path

_WARM_UP = 30
_EPOCHS, _FEWEST_UPDATES, _MOST_UPDATES = 45, 1500, 20_000
_COOLING_EPOCHS, _COOLING_SHARE = 12, 0.4
_TOLERANCE = 0.01  # nats a column: later weights are kept while their held-out loss is this near the best
_AVERAGED = 30  # weights are averaged over about the last 1/30 of the updates
_PATIENCE = 0.5  # cool down once the lowest loss is older than this share of the updates before them
_CHECKPOINT_SECONDS = 15
_NO_PROGRESS = {"updates": 0.0, "spent": 0, "lowest_at": 0, "cooling": 1}
_NO_PROGRESS |= dict.fromkeys(("lowest_loss", "kept_loss", "ends_at"), np.inf)
_TREATMENT_LOSSES = ("action", "treatment", "dose", "end")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str  # of the data and settings: another fit's state is never taken up

    def save(self, state: dict[str, Tensor]) -> None:
        with atomic_path(self.path) as partial:
            safetensors.torch.save_file(state, partial, {"fingerprint": self.fingerprint})

    def restore(self, state: dict[str, Tensor]) -> bool:
        if not self.path.exists():
            return False
        try:
            with safetensors.safe_open(self.path, "pt") as saved:
                if (saved.metadata() or {}).get("fingerprint") != self.fingerprint:
                    notify(f"{self.path} is from other data or settings, so training starts afresh.")
                    return False
                for name, tensor in state.items():
                    tensor.copy_(saved.get_tensor(name))
        except safetensors.SafetensorError:
            raise HealthGymError(f"{self.path}: this checkpoint is damaged; delete it to start afresh.") from None
        return True


class Trainer:
    def __init__(self, network: Network, settings: Settings, workers: Workers, seed: int) -> None:
        self.network, self.settings, self.workers, self.seed = network, settings, workers, seed

    def train(
        self,
        stays: Stays,
        held_out: np.ndarray,
        budget: Budget,
        checkpoint: Checkpoint | None = None,
        treatments: bool = True,
    ) -> float:
        """Train at a steady rate, then cool it to 0. Gives the kept weights' loss a row on the `held_out` stays.

        Cooling raises that loss a little, but only cooled weights get the cohort's frequencies right.
        """
        settings, workers = self.settings, self.workers
        training, validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        total_rows = int(stays.lengths[training].sum()) + len(training)
        rows = min(settings.batch_rows, max(total_rows // 8, 64))
        epoch = max(1, total_rows // (rows * workers.count))
        optimizer = self.optimizer = Optimizer(self.network, settings.weight_decay, total_rows)
        check_every = int(np.clip(2 * epoch, 25, 500))
        tolerance, cooling = _TOLERANCE * stays.rows.shape[1], _COOLING_EPOCHS * epoch
        enough = int(np.clip(_EPOCHS * epoch, _FEWEST_UPDATES, _MOST_UPDATES))

        average, kept = optimizer.weights.clone(), optimizer.weights.clone()
        progress = {name: torch.tensor(value, dtype=torch.float64) for name, value in _NO_PROGRESS.items()}
        state = {"weights": optimizer.weights, "momentum": optimizer.momentum, "squares": optimizer.squares}
        state |= {"average": average, "kept": kept, **progress}
        if checkpoint and checkpoint.restore(state):
            budget.resume(int(progress["updates"]), float(progress["spent"]))
            notify(f"Resuming from update {budget.reached:,} of {checkpoint.path}.")

        def note(**values: float) -> None:
            for name, value in values.items():
                progress[name].fill_(value)

        def check(update: int) -> None:
            loss = self._validate(stays, validation, average, treatments)
            if loss < progress["lowest_loss"]:
                note(lowest_loss=loss, lowest_at=update)
            if is_near := loss <= progress["lowest_loss"] + tolerance:
                kept.copy_(average)
                note(kept_loss=loss)
            has_stalled = update > (1 + _PATIENCE) * progress["lowest_at"] + 4 * check_every
            if (has_stalled or not is_near) and progress["ends_at"].isinf():
                optimizer.weights.copy_(kept)
                length = min(cooling, _COOLING_SHARE * update)
                note(ends_at=update + length, cooling=length)

        groups = stays.endless(training, rows, np.random.default_rng(self.seed))
        own_groups = itertools.islice(groups, budget.reached * workers.count + workers.rank, None, workers.count)
        saved_at = time.monotonic()
        for spent in budget.steps(enough, workers.agree, enough):
            update = budget.reached
            if update >= progress["ends_at"]:
                break
            self._seed_noise(update, workers.rank)
            batch = stays.batch(next(own_groups), workers.device)
            loss = self._loss(self.network.train().losses(batch), treatments) / rows
            planned = (1 - spent) / min(_COOLING_SHARE, cooling * (spent + 1e-9) / (update + 1))
            early = float((progress["ends_at"] - update) / progress["cooling"])
            rate = settings.learning_rate * min((update + 1) / _WARM_UP, 1, planned, early)
            optimizer.step(workers.average(optimizer.gradient(loss)), rate, update)
            average.lerp_(optimizer.weights, min(1, _AVERAGED / (update + 1)))
            if (update + 1) % check_every == 0:
                check(update + 1)
            if checkpoint and workers.rank == 0 and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                note(updates=update + 1, spent=spent)
                checkpoint.save(state)
                saved_at = time.monotonic()
        check(budget.reached)
        optimizer.weights.copy_(kept)
        return float(progress["kept_loss"])

    @torch.no_grad()
    def _validate(self, stays: Stays, validation: np.ndarray, weights: Tensor, treatments: bool) -> float:
        live = self.optimizer.weights.clone()
        self.optimizer.weights.copy_(weights)
        self._seed_noise()
        total = 0.0
        for group in stays.groups(validation, 4 * self.settings.batch_rows, np.random.default_rng(0)):
            total += float(self._loss(self.network.eval().losses(stays.batch(group, self.workers.device)), treatments))
        self.optimizer.weights.copy_(live)
        return self.workers.agree(total / stays.lengths[validation].sum())

    def _seed_noise(self, *counters: int) -> None:
        """Noise depends on the update alone, so a resumed fit is the one that was never stopped."""
        self.network.dropout.generator.manual_seed(int(np.random.default_rng([self.seed, *counters]).integers(2**62)))

    @staticmethod
    def _loss(losses: dict[str, Tensor], treatments: bool) -> Tensor:
        return torch.stack(
            [loss * (treatments or name not in _TREATMENT_LOSSES) for name, loss in losses.items()]
        ).sum()
