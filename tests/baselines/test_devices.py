"""The networks train and sample on a device other than the CPU. Torch's `meta` device stands in for a GPU."""

import numpy as np
import pytest
import torch

import diffusion
from diffusion.baselines import weights
from healthgym_env.simulation.hiv_reference import reference_cohort

META = torch.device("meta")


class MetaGenerator(torch.Generator):
    device = META


@pytest.fixture
def gpu(monkeypatch, like_a_gpu):
    adam = torch.optim.Adam
    monkeypatch.setattr(weights, "device", lambda: META)
    monkeypatch.setattr(weights, "torch_rng", lambda rng: MetaGenerator())
    monkeypatch.setattr(torch.optim, "Adam", lambda *args, fused, **kwargs: adam(*args, **kwargs))  # meta has no fused
    return like_a_gpu


@pytest.mark.parametrize(
    ("kind", "layer", "settings"),
    [
        ("unet", "conv2d", {"passes": 2}),
        ("gan", "lstm", {}),
        ("gan", "lstm", {"preset": "sepsis", "critic_updates": 1}),
    ],
)
def test_a_network_trains_and_samples_on_another_device(gpu, kind, layer, settings):
    cohort = reference_cohort(30, seed=0).cut(3)
    with gpu:
        model = diffusion.fit(cohort, generator=kind, updates=2, progress=False, width=8, **settings)
        assert {layer, "backward"} <= gpu.on_device
        gpu.on_device.clear()
        sample = model.sample(5)
        assert layer in gpu.on_device
    assert len(sample) == 5 and np.isfinite(sample.values).all()


def test_the_stand_in_refuses_a_tensor_left_on_the_cpu(gpu):
    with gpu, pytest.raises(AssertionError, match="mixes"):
        torch.ones(2, 2, device=META) @ torch.ones(2, 2)
