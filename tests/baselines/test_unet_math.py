import numpy as np
import pytest
import torch
from scipy import stats

import diffusion
from diffusion.baselines.columns import Schema
from diffusion.baselines.stored import read_settings
from diffusion.baselines.unet.model import lay_out
from diffusion.baselines.unet.network import OverTime, sinusoids
from diffusion.baselines.unet.process import alpha_bars, diffuse, reverse
from diffusion.baselines.unet.settings import PRESETS, Settings
from diffusion.baselines.unet.training import losses
from healthgym_env.cohort import Cohort
from healthgym_env.filling import fill_gaps
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.tasks import Task, Variable


def complete_cohort(rows, numerics, level_counts, dose_bins):
    """A table with the kinds of variable in one of the paper's tables."""
    variables = [Variable(f"number {n}", range=(0, 1)) for n in range(numerics)]
    variables += [
        Variable(f"level {n}", "categorical", codes=tuple(range(size))) for n, size in enumerate(level_counts)
    ]
    bins = {"edges": tuple(range(1, dose_bins)), "doses": tuple(range(dose_bins))}
    variables += [Variable(name, role="action", range=(0, 5), **bins) for name in ("fluid", "vasopressor")]
    task = Task(name="paper", id="id", time="t", horizon=rows, variables=tuple(variables))
    lengths, values = np.full(20, rows), np.full((20 * rows, len(task.columns)), np.nan)
    values[:, : len(variables)] = np.random.default_rng(0).integers(2, size=(20 * rows, len(variables)))
    return Cohort(task, fill_gaps(task, values, lengths), lengths, np.arange(20), "made up")


@pytest.mark.parametrize(
    ("preset", "cohort", "shape", "shorter"),
    [
        ("hypotension", lambda: complete_cohort(48, 9, [10, 13] + [2] * 7, 4), (48, 54), (12, 3)),
        ("hiv", lambda: reference_cohort(30, 0), (100, 37), (10, 3)),
        ("sepsis", lambda: complete_cohort(20, 33, [2, 2, 2, 13] + [10] * 5, 5), (20, 104), (5, 3)),
    ],
)
def test_shapes_are_the_papers(preset, cohort, shape, shorter):
    cohort = cohort()
    grid, build = lay_out(Schema.of(cohort), read_settings(Settings, {"preset": preset}, "", PRESETS), "")
    network, seen = build(), []
    for stage in (*network.falling, network.bottleneck):
        stage.register_forward_hook(lambda _, __, output: seen.append(output.shape[1:]))
    x_0 = torch.from_numpy(grid.encode(cohort, np.arange(2), network.length))
    assert x_0.shape == network(x_0, torch.tensor([0, 7])).shape == (2, *shape)
    assert seen == [(1, shape[0], 256), (10, shorter[0], 256), (20, shorter[1], 256)]
    assert x_0.min() == 0 and x_0.max() == 1 and not x_0[:, cohort.lengths[0] :].any()


def test_a_setting_overrides_its_preset():
    model = diffusion.fit(reference_cohort(30, 0), generator="unet", updates=0, progress=False, preset="hiv", width=4)
    assert (model.settings.width, model.settings.levels, model.settings.passes) == (4, 500, None)


@pytest.mark.parametrize(("levels", "signal"), [(400, 0.36), (500, 0.28), (1000, 0.079)])
def test_the_schedule_leaves_the_known_signal(levels, signal):
    assert alpha_bars(levels)[-1].sqrt() == pytest.approx(signal, rel=0.015)


def test_small_steps_add_up_to_the_closed_form():
    rng, x_0 = np.random.default_rng(0), 0.8
    x = np.full(20_000, x_0)
    for beta in np.linspace(1e-4, 0.01, 500)[:300]:  # Equation 1
        x = np.sqrt(1 - beta) * x + np.sqrt(beta) * rng.normal(size=len(x))
    at_once = diffuse(torch.tensor(x_0), alpha_bars(500)[299], torch.from_numpy(rng.normal(size=len(x))))
    assert stats.ks_2samp(x, at_once).statistic < 0.02


def mixture_noise(schedule, weights, means, spread):
    """The exact noise estimate for a Gaussian mixture."""

    def estimate(x, places):
        left = schedule[places[0]]
        variance, gaps = left * spread**2 + 1 - left, x[:, None] - left.sqrt() * means
        return (1 - left).sqrt() * ((weights.log() - gaps**2 / (2 * variance)).softmax(1) * gaps).sum(1) / variance

    return estimate


@pytest.mark.parametrize(("passes", "tolerance"), [(None, 0.025), (100, 0.03), (20, 0.06)])
def test_the_sampler_recovers_a_gaussian_mixture(passes, tolerance):
    schedule, weights, means = alpha_bars(1000), torch.tensor([0.3, 0.7]), torch.tensor([-1.4, 0.6])
    estimate = mixture_noise(schedule, weights, means, 0.3)
    drawn = reverse(estimate, schedule, (5000,), torch.Generator().manual_seed(0), passes)

    def cdf(x):
        return stats.norm.cdf(x[:, None], means, 0.3) @ weights.numpy()

    assert stats.kstest(drawn, cdf).statistic < tolerance


def test_the_full_sampler_is_algorithm_2():
    schedule, betas, rng = alpha_bars(50), torch.linspace(1e-4, 0.01, 50), torch.Generator().manual_seed(0)
    x = torch.randn(4, generator=rng)
    for t in reversed(range(50)):
        x = (x - betas[t] / (1 - schedule[t]).sqrt() * x.sin()) / (1 - betas[t]).sqrt()
        x = x + betas[t].sqrt() * torch.randn(4, generator=rng) if t else x
    assert torch.allclose(reverse(lambda x, _: x.sin(), schedule, (4,), rng.manual_seed(0)), x, atol=1e-4)


def test_the_losses_of_an_estimate_that_is_off_by_a_constant():
    x_0, left = torch.rand(64, 5, 8, generator=torch.Generator().manual_seed(1)), 0.2

    def off_by(error):
        def estimate(x_t, _):
            return (x_t - left**0.5 * x_0) / (1 - left) ** 0.5 + error

        return losses(estimate, x_0, torch.tensor([left]), torch.Generator().manual_seed(0)).tolist()

    assert off_by(0) == pytest.approx([0, 0, 0], abs=1e-9)
    noise, rebuilt, projected = off_by(0.5)
    assert (noise, rebuilt) == pytest.approx((0.25, 0.25 * (1 - left) / left))
    assert 0.05 * rebuilt < projected < rebuilt


@pytest.mark.parametrize(("channels", "out_channels"), [(1, 10), (10, 1)])
def test_the_convolution_is_torchs(channels, out_channels):
    layer, x = OverTime(channels, out_channels), torch.randn(2, channels, 5, 3)
    expected = torch.nn.functional.conv2d(x, layer.weight[..., None], layer.bias, padding=(1, 0))
    assert torch.allclose(layer(x), expected, atol=1e-5)


def test_the_embedding_is_the_transformers():
    embedding = sinusoids(torch.tensor([7]))[0]
    assert embedding[[0, 25, 50, 75]].tolist() == pytest.approx([np.sin(7), np.sin(0.07), np.cos(7), np.cos(0.07)])
