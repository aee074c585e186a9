import numpy as np
import pytest
import torch

from diffusion.budget import Budget
from diffusion.stepwise.batches import Stays
from diffusion.stepwise.calibration import _TraitMatching, calibrate
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.knobs import Knobs
from diffusion.stepwise.layers import initialise
from diffusion.stepwise.lengths import end_log_odds, length_shares
from diffusion.stepwise.network import Network
from diffusion.stepwise.rollouts import roll_out
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.traits import Traits


def untrained(cohort):
    codebook, settings = Codebook(cohort, follows=0.5), Settings(width=16, memory=8, denoiser_width=8, passes=1)
    network = Network(codebook, end_log_odds(length_shares(cohort)), settings, torch.Generator())
    initialise(network, torch.Generator().manual_seed(0))
    return network.eval().requires_grad_(False), codebook, Stays(codebook, codebook.encode(cohort), cohort.lengths)


def test_a_knob_s_slope_is_the_change_in_a_stay_s_log_likelihood(cohort):
    network, _, stays = untrained(cohort)
    knobs, device = Knobs(network), torch.device("cpu")
    chosen = np.array([3, 4, 5])
    slopes = knobs.slopes(stays.batch(chosen, device))[1]

    def log_likelihood(stays_of_batch):
        losses = network.losses(stays.batch(stays_of_batch, device))
        return -float(losses["action"] + losses["outcome"])

    # The discrete parts alone, whose losses hold no noise.
    change = torch.zeros(knobs.count)
    for own in (knobs.groups[0], knobs.groups[-1]):
        change[own] = 1e-3 * slopes[own]
    before = log_likelihood(chosen[1:2])
    knobs.turn(change)
    assert log_likelihood(chosen[1:2]) - before == pytest.approx(float(change @ slopes), rel=0.05)


def test_shares_bring_a_network_s_patients_near_to_the_cohort_and_traits_nearer_still(cohort):
    network, codebook, real = untrained(cohort)
    traits, budget = Traits(codebook, real), Budget()

    def gap_after(rounds, updates):
        budget.reached = updates
        assert calibrate(network, codebook, real, rounds, budget) == rounds
        synthetic = roll_out(network, codebook, 4000, torch.Generator().manual_seed(0))
        return np.linalg.norm(traits(synthetic).mean(axis=0) - traits(real).mean(axis=0))

    untouched, by_shares, by_traits = gap_after(0, 0), gap_after(8, 100), gap_after(4, 1000)
    assert by_shares < 0.6 * untouched
    assert by_traits < 0.9 * by_shares


def test_a_column_that_overshoots_is_brought_back_and_no_other_is_slowed(cohort):
    network, codebook, real = untrained(cohort)
    knobs = Knobs(network)
    matching = _TraitMatching(knobs, codebook, real, torch.device("cpu"))
    curvature, error = torch.full((knobs.count,), 0.5), torch.ones(knobs.count)
    curvature[knobs.groups[0]] = 4  # a whole step goes three times as far beyond the goal
    for _ in range(2):
        gradient, change = curvature * error, curvature * error
        matching._slow_overshooters(gradient, change)
        matching._last, error = (gradient, change), error - change
    np.testing.assert_allclose(error[knobs.groups[0]], 0, atol=1e-6)
    np.testing.assert_allclose(error[knobs.groups[1]], 0.25)
