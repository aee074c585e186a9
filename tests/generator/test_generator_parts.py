import math

import numpy as np
import pytest
import torch
from scipy import stats

from diffusion.schema.dependence import find_followers, find_lags, find_pairs
from diffusion.schema.lengths import end_log_odds
from diffusion.stepwise.model.heads import Head
from diffusion.stepwise.model.marginals import BINS, Marginal, normal_quantile, reweighted
from diffusion.stepwise.training.optimizer import orthogonalise


def marginal_of(location, log_scale, skew, tails, bins):
    return Marginal(*(torch.tensor([[value]]).double() for value in (location, log_scale, skew, tails)), bins.double())


def test_an_unbent_marginal_gives_an_interval_its_normal_probability():
    edges, plain = torch.linspace(-9, 12, 22).double()[:, None], stats.norm(1.0, math.exp(0.3))
    low, high = edges[:-1], edges[1:]
    _, loss = marginal_of(1.0, 0.3, 0.0, 1.0, torch.zeros(21, 1, BINS)).standardise(low, high, 0 * low + 0.5)
    expected = np.where(low > 1, plain.sf(low) - plain.sf(high), plain.cdf(high) - plain.cdf(low))
    np.testing.assert_allclose(loss, -np.log(expected), atol=1e-5)


@pytest.mark.parametrize(("skew", "tails"), [(0.0, 0.8), (0.6, 1.5), (-0.9, 2.0)])
def test_a_marginal_inverts_and_its_probabilities_are_those_of_its_draws(skew, tails):
    normal = torch.linspace(-2.5, 2.5, 2001).double()[:, None]
    bins = torch.randn(BINS, generator=torch.Generator().manual_seed(0)).expand(len(normal), 1, BINS)
    scores = marginal_of(0.5, -0.4, skew, tails, bins).quantile(normal)
    back, loss = marginal_of(0.5, -0.4, skew, tails, bins[1:]).standardise(scores[:-1], scores[1:], 0 * scores[1:])
    np.testing.assert_allclose(back, normal[:-1], atol=0.03)
    assert float((-loss).exp().sum()) == pytest.approx(1 - 2 * stats.norm.cdf(-2.5), abs=5e-3)


def test_the_normal_quantile_is_scipy_s():
    ranks = np.linspace(1e-4, 1 - 1e-4, 2001)
    np.testing.assert_allclose(normal_quantile(torch.tensor(ranks).float()), stats.norm.ppf(ranks), 2e-3, 1e-3)


def test_reweighting_gives_each_bin_its_share():
    bins = torch.zeros(1, BINS)
    bins[:, : BINS // 2] = math.log(3)  # the lower half becomes three times as likely as the upper
    moved = reweighted(torch.tensor([[0.375], [0.75], [0.875]]), bins)
    np.testing.assert_allclose(moved[:, 0], [0.25, 0.5, 0.75], atol=1e-6)


def test_orthogonalising_keeps_the_directions_and_evens_their_sizes():
    matrix = torch.randn(40, 16, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, 16)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalise(matrix) @ right.T
    np.testing.assert_allclose(sizes, sizes.diag().diag(), atol=0.03)  # bfloat16's rounding, where that is used
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.25


def test_hazards_give_back_the_shares_of_each_length():
    hazards = 1 / (1 + np.exp(-end_log_odds(np.array([0, 0.5, 0.25, 0.25])).astype(float)))
    np.testing.assert_allclose(hazards, [0, 0.5, 0.5, 1], atol=1e-9)


def test_a_number_that_others_determine_follows_them():
    first, second, lone, noise = np.random.default_rng(0).normal(size=(4, 5000))
    moves = np.column_stack([first, (first + second) / 2 + 0.1 * noise, second, lone])
    assert find_followers(moves, follows=0.5).tolist() == [False, True, False, False]
    assert not find_followers(moves, follows=1).any()
    assert not find_followers(np.random.default_rng(1).normal(size=(60, 30)), follows=0.7).any()


def test_pairs_are_found_only_beyond_chance():
    rows = np.random.default_rng(0).normal(size=(400, 8))
    rows[:, 5] -= rows[:, 2]
    assert find_pairs(rows, rows, np.tri(8, k=-1).T, count=5).T.tolist() == [[2, 5]]


def test_each_column_s_lag_is_its_own_period():
    steps, phases = np.tile(np.arange(40), 200), np.random.default_rng(0).integers(0, 99, 200).repeat(40)
    events = np.column_stack([(steps + phases) % period == 0 for period in (24, 17)])
    assert find_lags(events, steps, count=1).tolist() == [[24], [17]]


def test_a_wide_head_keeps_only_the_slopes_that_it_has_and_computes_the_same():
    class Plain(Head):
        loss = None

    prior = np.kron(np.eye(300), np.ones((12, 2)))
    head = Plain([prior], np.ones(600), np.zeros(600, dtype=int), context=1, width=4)
    for tile in head.tiles:
        tile.fitted.fill_(1)
    inputs = torch.randn(5, len(prior), generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(head.regression([inputs]).detach(), inputs.numpy() @ prior, atol=1e-4)
    assert sum(tile.fitted.numel() for tile in head.tiles) < prior.size / 5


def test_reading_row_by_row_is_what_training_saw(untrained, cohort):
    network, _, stays = untrained(cohort)
    history, tokens = network.eval().history, stays.batch(np.array([3])).tokens[:-1, :, network.read_span]
    with torch.no_grad():
        all_features, summaries = history.of_stays(tokens, torch.arange(len(tokens)))
        memory, previous = [torch.zeros(1, size) for size in history.sizes], tokens[0]
        for step, row in enumerate(tokens):
            features, summary, memory = history(row, previous, memory)
            previous = row
            np.testing.assert_allclose(features[0], all_features[step], atol=1e-4)
            np.testing.assert_allclose(summary[0], summaries[step], atol=1e-4)
