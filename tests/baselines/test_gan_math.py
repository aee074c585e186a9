from types import SimpleNamespace

import numpy as np
import pytest
import torch

from diffusion.baselines.gan.networks import Critic
from diffusion.baselines.gan.settings import Settings
from diffusion.baselines.gan.training import correlations, critic_loss, gradient_penalty, scaler
from diffusion.baselines.weights import initialised


def test_correlations_are_pearsons_and_a_constant_has_none():
    rows = np.random.default_rng(0).normal(size=(60, 3)) @ np.triu(np.ones((3, 3)))
    found = correlations(torch.from_numpy(np.c_[rows, np.ones(60)]).view(6, 10, 4))
    assert np.allclose(found[:3, :3], np.corrcoef(rows.T))
    assert not found[3].any()


def test_the_penalty_of_a_linear_critic():
    slope = torch.tensor([[3.0, 0.0], [0.0, 4.0]])
    real, fake = torch.ones(5, 2, 2), torch.zeros(5, 2, 2)
    penalty = gradient_penalty(lambda stays: (stays * slope).sum((1, 2)), real, fake, torch.Generator())
    assert penalty == pytest.approx((5 - 1) ** 2)


@pytest.mark.parametrize("rows", [1, 4, 48])
def test_a_critic_that_averages_rows_has_the_same_loss_at_every_length(rows):
    real, fake = torch.ones(5, rows, 1), torch.zeros(5, rows, 1)
    loss = critic_loss(lambda stays: 3 * stays.mean((1, 2)), real, fake, Settings(), torch.Generator())
    assert loss == pytest.approx(-3 + 10 * (3 - 1) ** 2, rel=1e-5)


def test_the_critic_sees_the_middle_of_a_long_stay():
    grid, rng = SimpleNamespace(numerics=[None], sizes=[]), torch.Generator().manual_seed(0)
    stays = torch.rand((8, 60, 1), generator=rng, requires_grad=True)
    initialised(lambda: Critic(grid, Settings()), rng)(stays).sum().backward()
    slopes = stays.grad.abs().mean((0, 2))
    assert slopes[30] > 0.5 * slopes.max()


def test_numerics_are_standardised_and_levels_are_not():
    examples = torch.tensor([[0.3, 0.5, 1.0], [0.5, 0.5, 0.0], [0.7, 0.5, 0.0]])[:, None]
    assert np.allclose(scaler(examples, 2)(examples)[:, 0], [[-1, 0, 1], [0, 0, 0], [1, 0, 0]], atol=1e-6)
