"""Algorithm 1 of the paper."""

import math
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from diffusion.baselines import weights
from diffusion.baselines.columns import Schema
from diffusion.baselines.stored import read_settings
from diffusion.baselines.unet.model import UNetModel, lay_out
from diffusion.baselines.unet.process import NoiseEstimator, alpha_bars, diffuse, reconstruct
from diffusion.baselines.unet.settings import DEFAULT_UPDATES, PRESETS, Settings
from diffusion.budget import Budget
from healthgym_env.cohort import Cohort
from healthgym_env.models import ModelFile

PROJECTION = 128  # the width of Equation 13's random matrices, which the paper does not state


def fit(cohort: Cohort, budget: Budget, seed: int, **given: Any) -> UNetModel:
    settings = read_settings(Settings, given, "The unet generator", PRESETS)
    schema, rng = Schema.of(cohort), np.random.default_rng(seed)
    grid, build = lay_out(schema, settings, cohort.source)
    noise = weights.torch_rng(rng)
    network = weights.initialised(build, noise)
    schedule = alpha_bars(settings.levels).float().to(noise.device)
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    updates = settings.epochs * math.ceil(len(cohort) / settings.batch) if settings.epochs else DEFAULT_UPDATES
    for spent in budget.steps(updates):
        x_0 = grid.encode(cohort, rng.integers(len(cohort), size=settings.batch), network.length)
        parts = losses(network, torch.from_numpy(x_0).to(noise.device), schedule, noise)
        optimiser.zero_grad()
        (parts @ parts.new_tensor(settings.loss_weights)).backward()
        optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - spent * settings.decay)
        optimiser.step()
    arrays = schema.arrays() | weights.to_arrays(network)
    return UNetModel(ModelFile(cohort.task, "unet", msgspec.to_builtins(settings) | {"width": network.width}, arrays))


def losses(estimate: NoiseEstimator, x_0: Tensor, schedule: Tensor, rng: torch.Generator) -> Tensor:
    """Equations 8, 10 and 12, as means over the cells. (batch, time, features) -> (3,)"""

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=rng, device=rng.device)

    places = torch.randint(len(schedule), x_0.shape[:1], generator=rng, device=rng.device)
    alpha_bar, epsilon = schedule[places, None, None], normal(*x_0.shape)
    x_t = diffuse(x_0, alpha_bar, epsilon)
    estimated = estimate(x_t, places)
    rebuilt = reconstruct(x_t, alpha_bar, estimated)
    u_1, u_2 = (normal(inputs, PROJECTION) / inputs**0.5 for inputs in (x_0.shape[2], PROJECTION))
    projected = mse_loss((rebuilt @ u_1).relu() @ u_2, (x_0 @ u_1).relu() @ u_2)
    return torch.stack([mse_loss(estimated, epsilon), mse_loss(rebuilt, x_0), projected])
