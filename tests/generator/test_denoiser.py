"""The denoiser on distributions that are known in closed form, and that no Gaussian copula can give."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from diffusion.stepwise.model.denoiser import Denoiser, solve
from diffusion.stepwise.model.layers import initialise


def gaussian_error(passes, spread=0.5):
    """On the cosine path, data N(0, spread^2) has a linear velocity, and noise 1 must arrive at `spread`."""

    def velocity(x, t):
        variance = (spread * math.cos(t)) ** 2 + math.sin(t) ** 2
        return x * math.sin(t) * math.cos(t) * (1 - spread**2) / variance

    return abs(float(solve(velocity, torch.ones(1, dtype=torch.float64), passes)) - spread)


def test_the_solver_reaches_a_gaussian_at_second_order():
    assert gaussian_error(64) < 1e-3
    assert gaussian_error(64) < gaussian_error(32) / 3.5


def correlated(correlations, generator):
    first, second = torch.randn(2, len(correlations), 1, generator=generator)
    return torch.cat([first, correlations * first + (1 - correlations**2).sqrt() * second], 1)


def fitted_draws(correlation_of, updates):
    """Contexts in [-1, 1], and the draws of a denoiser that learned pairs with a correlation for each."""
    generator, denoiser, drawn = torch.Generator().manual_seed(0), Denoiser(2, 1, 32, passes=6), torch.ones(512, 2)
    initialise(denoiser, generator)
    optimizer = torch.optim.Adam(denoiser.parameters(), lr=0.01)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - update / updates)
        context = 2 * torch.rand(512, 1, generator=generator) - 1
        optimizer.zero_grad()
        x = correlated(correlation_of(context, generator), generator)
        denoiser.example([context], x, drawn, generator).loss.mean().backward()
        optimizer.step()
    context, noise = torch.linspace(-1, 1, 40_000)[:, None], torch.randn(40_000, 2, generator=generator)
    with torch.no_grad():
        return context[:, 0].numpy(), denoiser.eval()([context], noise, torch.ones_like(noise)).numpy()


def test_it_learns_a_correlation_that_differs_from_patient_to_patient():
    context, x = fitted_draws(lambda context, _: 0.9 * context, updates=400)
    for middle in (-0.9, 0, 0.5, 0.9):
        assert np.corrcoef(x[abs(context - middle) < 0.1].T)[0, 1] == pytest.approx(0.9 * middle, abs=0.06)
    assert stats.kstest(x.ravel(), "norm").statistic < 0.02


@pytest.mark.parametrize(("updates", "expected"), [(0, 1), (800, 1 + 2 * 0.9**2)])
def test_it_learns_joint_tails_without_any_correlation(updates, expected):
    """An even mixture of correlations r and -r has E[xy] = 0 and E[x^2 y^2] = 1 + 2 r^2."""
    _, x = fitted_draws(lambda context, rng: 0.9 * torch.randn(context.shape, generator=rng).sign(), updates)
    assert x.prod(axis=1).mean() == pytest.approx(0, abs=0.06)
    assert (x.prod(axis=1) ** 2).mean() == pytest.approx(expected, rel=0.2)


def test_correlations_survive_coarse_rounding_and_blanks():
    generator = torch.Generator().manual_seed(0)
    x = correlated(torch.full((20_000, 1), 0.5), generator)
    thirds = torch.bucketize(x[:, 1].contiguous(), torch.special.ndtri(torch.tensor([1 / 3, 2 / 3])))
    x[:, 1] = torch.special.ndtri((thirds + 0.5) / 3)
    drawn, denoiser = (torch.rand(x.shape, generator=generator) < 0.7).float(), Denoiser(2, 1, 4, passes=0)
    denoiser.correlate(x * drawn, drawn)
    assert float((denoiser.mixing.T @ denoiser.mixing)[0, 1]) == pytest.approx(0.5, abs=0.08)
