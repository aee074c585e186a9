"""The default generator: diffusion of one time step, given the stay so far."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from diffusion.budget import Budget
from diffusion.stepwise.batches import Stays
from diffusion.stepwise.calibration import calibrate
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.export import export
from diffusion.stepwise.layers import initialise
from diffusion.stepwise.lengths import end_log_odds, length_shares
from diffusion.stepwise.network import Network
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.shares import ShareMatching
from diffusion.stepwise.training import Checkpoint, Trainer
from diffusion.stepwise.workers import Workers
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.models.stepwise import StepwiseModel
from healthgym_env.tasks import format_task

restore = StepwiseModel

_MAX_VALIDATION_ROWS = 40_000
_PRETRAINING_SHARE = 0.5
_FINISHING_SHARE = 0.35  # of a time budget, for calibration and export
_EXPORT_SECONDS = 3


def fit(
    cohort: Cohort,
    budget: Budget,
    seed: int,
    pretrain: Cohort | None = None,
    checkpoint: PathLike | None = None,
    **chosen: Any,
) -> StepwiseModel:
    """`pretrain` is learned first, without its treatments and lengths. `checkpoint` lets a killed fit resume."""
    try:
        settings = msgspec.convert(chosen, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise HealthGymError(f"Settings of the stepwise generator: {error}") from None
    if pretrain is not None and pretrain.task.columns != cohort.task.columns:
        raise HealthGymError("The cohort for pre-training must have the same variables as the main one.")
    codebook = Codebook(cohort, settings.follows)
    stays = Stays(codebook, codebook.encode(cohort), cohort.lengths)
    resumable = (
        None
        if checkpoint is None
        else Checkpoint(Path(checkpoint), _fingerprint(cohort, stays, budget, seed, settings))
    )

    with Workers() as workers:
        budget.progress &= workers.rank == 0
        with torch.random.fork_rng(devices=[]):  # layers draw their first weights from the global generator
            network = Network(codebook, end_log_odds(length_shares(cohort)), settings, torch.Generator(workers.device))
        initialise(network, torch.Generator().manual_seed(seed))
        shares = ShareMatching(network, codebook, stays.thinned())
        shares.prime()
        trainer = Trainer(network.to(workers.device), settings, workers, seed)
        finishing = budget.reserve(_FINISHING_SHARE)
        if pretrain is not None:
            held_out = _held_out(pretrain, settings, seed)
            earlier = Stays(codebook, codebook.encode(pretrain), pretrain.lengths)
            trainer.train(earlier, held_out, budget.part(_PRETRAINING_SHARE), treatments=False)
        loss = trainer.train(stays, _held_out(cohort, settings, seed), budget, resumable)

    shares.rule_out_openings(stays)
    budget.extend(finishing - _EXPORT_SECONDS)
    rounds = calibrate(network, codebook, stays, settings.calibration_rounds, budget)
    file = export(network, codebook, settings)
    file.card |= {"held_out_loss": round(loss, 4), "calibration_rounds": rounds}
    file.card["dynamics"] = (
        "learned, with declared effects" if cohort.task.effects else "learned: associations, not effects"
    )
    return StepwiseModel(file)


def _held_out(cohort: Cohort, settings: Settings, seed: int) -> np.ndarray:
    """The stays of the people who decide when to stop. (stays,) bool"""
    people = int(cohort.people.max()) + 1
    share = min(settings.validation, _MAX_VALIDATION_ROWS / len(cohort.values))
    return np.random.default_rng(seed).permutation(people)[cohort.people] < max(2, round(share * people))


def _fingerprint(cohort: Cohort, stays: Stays, budget: Budget, seed: int, settings: Settings) -> str:
    digest = hashlib.sha256(repr((format_task(cohort.task), budget.minutes, budget.updates, seed, settings)).encode())
    digest.update(stays.rows.data)
    return digest.hexdigest()
