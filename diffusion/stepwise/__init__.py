"""The default generator: regressions, a network and diffusion for one time step, given the stay so far."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from diffusion.budget import Budget
from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.export import export
from diffusion.stepwise.model.layers import initialise
from diffusion.stepwise.model.network import Network
from diffusion.stepwise.training.batches import Stays
from diffusion.stepwise.training.calibration import Frequencies
from diffusion.stepwise.training.checkpoint import Checkpoint
from diffusion.stepwise.training.loop import Trainer
from diffusion.stepwise.training.regression import fit_regressions
from diffusion.stepwise.training.workers import Workers
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.models.stepwise import StepwiseModel
from healthgym_env.tasks import format_task

restore = StepwiseModel

_MOST_VALIDATION_ROWS = 30_000
_ROWS_PER_UPDATE, _USUAL_COLUMNS, _FEWEST_PATIENTS, _USUAL_PATIENTS = 500, 24, 500, 8000  # for calibration
# Shares of the time that is left, under a time budget.
_STARTING, _PRETRAINING, _FINISHING, _REFITTING = 0.2, 0.5, 0.35, 0.4
_EXPORT_SECONDS = 3


def fit(
    cohort: Cohort,
    budget: Budget,
    seed: int,
    pretrain: Cohort | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> StepwiseModel:
    """`pretrain` is learned first, without its treatments and lengths. `checkpoint` lets a killed fit resume."""
    try:
        config = msgspec.convert(settings, Config, strict=False)
    except msgspec.ValidationError as error:
        raise HealthGymError(f"Settings of the stepwise generator: {error}") from None
    if pretrain is not None and pretrain.task.columns != cohort.task.columns:
        raise HealthGymError("The cohort for pre-training must have the same variables as the main one.")
    schema = Schema(cohort, config.follows, config.lags, config.pairs)
    held_out, everyone = _held_out(cohort, config, seed), np.arange(len(cohort))
    steps = config.regression_steps if budget.updates is None else min(config.regression_steps, budget.updates)

    with Workers() as workers:
        budget.progress &= workers.rank == 0
        stays = Stays(schema, schema.encode(cohort), cohort.lengths, workers.device)
        with torch.random.fork_rng(devices=[]):  # layers draw their first weights from the global generator
            network = Network(schema, config)
        initialise(network, torch.Generator().manual_seed(seed))
        frequencies = Frequencies(network.to(workers.device), schema, stays)
        frequencies.prime()
        fit_regressions(network, stays, everyone[~held_out], steps, budget.timer(_STARTING), is_start=True)
        workers.share(network)
        finishing = budget.reserve(_FINISHING)
        if pretrain is not None:
            earlier = Stays(schema, schema.encode(pretrain), pretrain.lengths, workers.device)
            Trainer(network, earlier, config, workers, seed).pretrain(budget.part(_PRETRAINING))
        fingerprint = _fingerprint(cohort, pretrain, budget, seed, config)
        resumable = None if checkpoint is None else Checkpoint(Path(checkpoint), fingerprint)
        card = Trainer(network, stays, config, workers, seed).train(held_out, budget, resumable)

    budget.extend(max(finishing - _EXPORT_SECONDS, finishing / 2))
    fit_regressions(network, stays, everyone, steps, budget.timer(_REFITTING), is_start=False)
    fewest_rows = (_FEWEST_PATIENTS + 1) * cohort.lengths.mean()  # a wide table gets smaller rounds, down to this
    rows = min(
        config.calibration_rows, max(config.calibration_rows * _USUAL_COLUMNS / len(schema.columns), fewest_rows)
    )
    rows = rows if budget.updates is None else min(rows, _ROWS_PER_UPDATE * budget.updates)
    patients = int(min(rows / cohort.lengths.mean(), _USUAL_PATIENTS + 2 * len(cohort)))
    rounds = config.calibration_rounds if patients >= _FEWEST_PATIENTS else 0
    card["calibration_rounds"] = frequencies.calibrate(rounds, patients, seed, budget.timer(1))
    card["dynamics"] = "learned, with declared effects" if cohort.task.effects else "learned: associations, not effects"
    return StepwiseModel(export(network, schema, config, card))


def _held_out(cohort: Cohort, config: Config, seed: int) -> np.ndarray:
    """The stays of the people who judge the network. (stays,) bool"""
    people = int(cohort.people.max()) + 1
    share = min(config.validation, _MOST_VALIDATION_ROWS / len(cohort.values))
    return np.random.default_rng(seed).permutation(people)[cohort.people] < max(2, round(share * people))


def _fingerprint(cohort: Cohort, pretrain: Cohort | None, budget: Budget, seed: int, config: Config) -> str:
    digest = hashlib.sha256(repr((format_task(cohort.task), budget.minutes, budget.updates, seed, config)).encode())
    for own in [cohort] if pretrain is None else [cohort, pretrain]:
        for array in (own.values, own.lengths, own.people):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
