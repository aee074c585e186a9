import numpy as np
import pytest
import torch

from diffusion.baselines.gan.training import correlations, gradient_penalty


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
