"""Training the GAN. An update is one step of the critic; the generator takes its own after every few."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from diffusion.baselines import weights
from diffusion.baselines.columns import Schema
from diffusion.baselines.gan.model import GANModel
from diffusion.baselines.gan.networks import Critic, Generator
from diffusion.baselines.gan.settings import DEFAULT_UPDATES, PRESETS, Settings
from diffusion.baselines.grid import MAX_CELLS, Grid
from diffusion.baselines.stored import read_settings
from diffusion.budget import Budget
from healthgym_env.cohort import Cohort
from healthgym_env.models import ModelFile

_LEAST_SPREAD = 0.05  # of a numeric in [0, 1], so that a nearly constant one does not drown the rest


def fit(cohort: Cohort, budget: Budget, seed: int, **given: Any) -> GANModel:
    settings = read_settings(Settings, given, "The gan generator", PRESETS)
    schema, rng = Schema.of(cohort), np.random.default_rng(seed)
    grid, noise = Grid(schema, settings.bin_doses, settings.grid_version), weights.torch_rng(rng)
    grid.check_size(schema.longest, settings.width, cohort.source)
    generator = weights.initialised(lambda: Generator(grid, settings), noise)
    critic = weights.initialised(lambda: Critic(grid, settings), noise)
    optimisers = {n: torch.optim.Adam(n.parameters(), betas=settings.betas, fused=True) for n in (generator, critic)}

    def descend(network: Generator | Critic, loss: Tensor, spent: float) -> None:
        optimisers[network].param_groups[0]["lr"] = settings.learning_rate * (1 - spent * settings.decay)
        optimisers[network].zero_grad()
        loss.backward(inputs=list(network.parameters()))
        optimisers[network].step()

    def windows(stays: np.ndarray, most: int) -> Tensor:
        """A run of rows from each stay, as long as the shortest of them allows."""
        lengths = np.minimum(cohort.lengths[stays], schema.longest)
        length = min(most, lengths.min())
        return torch.from_numpy(grid.encode(cohort, stays, length, rng.integers(lengths - length + 1))).to(noise.device)

    some_rows = rng.integers(len(cohort.values), size=MAX_CELLS // max(grid.features, 32))
    examples = windows(cohort.stays[some_rows], 1)
    target, scale = correlations(examples), scaler(examples, len(grid.numerics) if settings.standardise else 0)
    stages = [*(length for length in settings.curriculum if length < schema.longest), schema.longest]
    epoch = math.ceil(len(cohort) / settings.batch)
    updates = settings.epochs * epoch * len(stages) if settings.epochs else DEFAULT_UPDATES
    for spent, stays in zip(budget.steps(updates), _batches(cohort.lengths, settings.batch, rng), strict=False):
        real = windows(stays, stages[int(spent * len(stages))])
        turn = (budget.reached + 1) % settings.critic_updates == 0
        with torch.set_grad_enabled(turn):
            fake = generator(*real.shape[:2], noise)
        descend(critic, critic_loss(critic, scale(real), scale(fake.detach()), settings, noise), spent)
        if turn:
            misalignment = (correlations(fake) - target).abs().mean()
            descend(generator, settings.correlation_weight * misalignment - critic(scale(fake)).mean(), spent)
    arrays = schema.arrays() | weights.to_arrays(generator)
    return GANModel(ModelFile(cohort.task, "gan", msgspec.to_builtins(settings), arrays))


def scaler(examples: Tensor, numerics: int) -> Callable[[Tensor], Tensor]:
    """Standardises the first `numerics` features. In [0, 1] they vary so little that matching levels pays far more."""
    spreads, means = torch.std_mean(examples.flatten(0, 1), dim=0)
    means[numerics:], spreads[numerics:] = 0, 1
    return lambda stays: (stays - means) / spreads.clamp(min=_LEAST_SPREAD)


def critic_loss(
    critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, settings: Settings, rng: torch.Generator
) -> Tensor:
    """WGAN-GP's loss (Gulrajani et al., 2017). Both batches are (batch, time, features)."""
    real_score, fake_score = critic(torch.cat([real, fake])).view(2, -1).mean(dim=1)
    # Where a score is a mean over rows, so is the squared distance, and one weight suits every length.
    gain = real.shape[1] ** 0.5 if settings.every_row else 1.0
    penalty = gradient_penalty(lambda stays: gain * critic(stays), real, fake, rng)
    return fake_score - real_score + settings.penalty_weight * penalty


def correlations(stays: Tensor) -> Tensor:
    """Pearson's, over all rows, with 0 for a constant feature. (batch, time, features) -> (features, features)"""
    rows = stays.flatten(0, 1)
    unit = torch.nn.functional.normalize(rows - rows.mean(dim=0), dim=0, eps=1e-3)
    return unit.T @ unit


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, rng: torch.Generator) -> Tensor:
    """How far the critic's slope is from 1, between real and generated stays."""
    between = real.lerp(fake, torch.rand((len(real), 1, 1), generator=rng, device=rng.device)).requires_grad_()
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's LSTM has no second derivative
        (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slopes.flatten(1).norm(dim=1) - 1).square().mean()


def _batches(lengths: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Epoch after epoch of batches, each of stays that are about equally long."""
    while True:
        batches = np.array_split(np.lexsort((rng.random(len(lengths)), lengths)), math.ceil(len(lengths) / size))
        yield from (batches[place] for place in rng.permutation(len(batches)))
