import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from diffusion.stepwise.batches import Stays
from diffusion.stepwise.codebook import Codebook
from diffusion.stepwise.denoiser import solve
from diffusion.stepwise.formulas import find_formula
from diffusion.stepwise.layers import initialise
from diffusion.stepwise.lengths import end_log_odds, length_shares
from diffusion.stepwise.links import find_links
from diffusion.stepwise.network import Network
from diffusion.stepwise.optimizer import orthogonalise
from diffusion.stepwise.scores import rank_of, score_of
from diffusion.stepwise.settings import Settings
from diffusion.stepwise.shape import BINS, Shape, reweighted
from healthgym_env.disclosure.blurring import blur, recording_grid


def gaussian_error(passes, spread=0.5):
    """On the cosine path, data N(0, spread^2) has a linear velocity, and noise 1 must arrive at `spread`."""

    def velocity(x, t):
        variance = (spread * math.cos(t)) ** 2 + math.sin(t) ** 2
        return x * math.sin(t) * math.cos(t) * (1 - spread**2) / variance

    return abs(float(solve(velocity, torch.ones(1, dtype=torch.float64), passes)) - spread)


def test_the_solver_reaches_a_gaussian_at_second_order():
    assert gaussian_error(64) < 1e-3
    assert gaussian_error(64) < gaussian_error(32) / 3.5


def shape_of(location, log_scale, skew, tails, bins=None):
    moments = (torch.tensor([[value]], dtype=torch.float64) for value in (location, log_scale, skew, tails))
    return Shape(*moments, torch.zeros(1, 1, BINS).double() if bins is None else bins)


def test_an_unbent_shape_is_a_logistic():
    x, plain = torch.linspace(-2, 4, 9, dtype=torch.float64)[:, None], stats.logistic(1.0, math.exp(0.3) / 1.8)
    normal, surprise, correction = shape_of(1.0, 0.3, 0.0, 1.0, torch.zeros(9, 1, BINS).double()).standardise(x)
    np.testing.assert_allclose(surprise + correction, -plain.logpdf(x), atol=1e-6)
    np.testing.assert_allclose(normal, stats.norm.ppf(plain.cdf(x)), atol=1e-5)


@pytest.mark.parametrize(("skew", "tails"), [(0.0, 0.8), (0.6, 1.5), (-0.9, 2.0)])
def test_a_shape_inverts_and_its_density_is_that_of_its_draws(skew, tails):
    normal = torch.linspace(-3, 3, 20_001, dtype=torch.float64)[:, None]
    bins = torch.randn(BINS, generator=torch.Generator().manual_seed(0)).double().expand(len(normal), 1, BINS)
    shape = shape_of(0.5, -0.4, skew, tails, bins)
    scores = shape.restore(normal)
    back, surprise, correction = shape.standardise(scores)
    np.testing.assert_allclose(back, normal, atol=1e-4)
    mass = torch.trapezoid((-surprise - correction).exp()[:, 0], scores[:, 0])
    assert float(mass) == pytest.approx(stats.norm.cdf(3) - stats.norm.cdf(-3), abs=2e-3)


def test_reweighting_gives_each_bin_its_share():
    bins = torch.zeros(1, BINS)
    bins[:, : BINS // 2] = math.log(3)  # the lower half becomes three times as likely as the upper
    moved = reweighted(torch.tensor([[0.375], [0.75], [0.875]]), bins)
    np.testing.assert_allclose(moved[:, 0], [0.25, 0.5, 0.75], atol=1e-6)


def test_a_score_gives_back_its_rank():
    ranks = torch.linspace(0.001, 0.999, 99)
    np.testing.assert_allclose(rank_of(score_of(ranks, 1e-6)), ranks, atol=1e-6)


def test_orthogonalising_keeps_the_directions_and_evens_their_sizes():
    matrix = torch.randn(40, 16, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, 16)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalise(matrix) @ right.T
    np.testing.assert_allclose(sizes, sizes.diag().diag(), atol=1e-3)
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.25


def test_hazards_give_back_the_shares_of_each_length():
    hazards = 1 / (1 + np.exp(-end_log_odds(np.array([0, 0.5, 0.25, 0.25])).astype(float)))
    np.testing.assert_allclose(hazards, [0, 0.5, 0.5, 1], atol=1e-9)


def test_a_number_that_others_determine_follows_them():
    first, second, lone, noise = np.random.default_rng(0).normal(size=(4, 5000))
    changes = np.column_stack([first, (first + second) / 2 + 0.1 * noise, second, lone])
    leaders, followers = find_links(changes, follows=0.5)
    assert (leaders.members.tolist(), followers.members.tolist()) == ([0, 2, 3], [1])
    np.testing.assert_allclose(leaders.mixing.T @ leaders.mixing, np.eye(3), atol=0.05)
    (together,) = find_links(changes, follows=1)
    np.testing.assert_allclose(together.mixing.T @ together.mixing, np.corrcoef(changes.T), atol=0.03)


def test_a_formula_is_found_only_where_it_is_exact_more_often_than_chance():
    rng = np.random.default_rng(0)
    terms, people = rng.integers(40, 160, (3000, 2)).astype(float), np.arange(3000) // 10
    computed = (terms @ [2 / 3, 1 / 3]).round(2)
    measured = (computed + rng.normal(0, 4, 3000)).round()
    formula = find_formula(np.where(people % 3 == 0, computed, measured), terms, people)
    np.testing.assert_allclose(formula.weights, [2 / 3, 1 / 3])
    assert find_formula(measured, terms, people) is None
    assert find_formula(computed, terms, people % 5) is None


@pytest.mark.parametrize(("values", "grid"), [([10, 25, 31], 1), ([0.5, 1.2, 3.0], 0.1), ([7.35, 7.4, 7.41], 0.01)])
def test_the_recording_grid(values, grid):
    assert recording_grid(np.array(values, dtype=float)) == pytest.approx(grid)


def test_blurring_keeps_the_distribution_and_common_values():
    values = np.round(np.random.default_rng(0).lognormal(3, 1, 5000), 1)
    values[:500] = 20.0
    blurred = blur(values, np.arange(5000), (0, 1e5), 0.1)
    assert (blurred[:500] == 20).all()
    assert stats.ks_2samp(values, blurred).statistic < 0.01


@given(people=st.integers(1, 200), rows=st.integers(1, 30), seed=st.integers(0, 100))
def test_how_extreme_one_person_is_changes_nothing_that_is_stored(people, rows, seed):
    values = np.random.default_rng(seed).normal(100, 10, people * rows).round(1)
    owners = np.repeat(np.arange(people), rows)
    results = [blur(np.where(owners == 0, extreme, values), owners, (0, 1e6), 0.1) for extreme in (900.0, 777_777.7)]
    np.testing.assert_array_equal(*results)
    assert 0 <= results[0].min() <= results[0].max() <= 1e6


def test_reading_row_by_row_is_what_training_saw(cohort):
    codebook = Codebook(cohort, follows=0.5)
    network = Network(codebook, end_log_odds(length_shares(cohort)), Settings(width=16, memory=8), torch.Generator())
    initialise(network, torch.Generator().manual_seed(0))
    torch.nn.init.ones_(network.history.hints.weight)
    stays = Stays(codebook, codebook.encode(cohort), cohort.lengths)
    tokens = stays.batch(np.array([3]), torch.device("cpu")).tokens[:-1, :, network.read_span]
    history = network.eval().history
    with torch.no_grad():
        summaries, hints = history.of_stays(tokens, torch.arange(len(tokens)))
        memory, previous = torch.tensor(history.blank)[None], tokens[0]
        for step, row in enumerate(tokens):
            summary, hint, memory = history(row, previous, memory)
            previous = row
            np.testing.assert_allclose(summary[0], summaries[step], atol=1e-4)
            np.testing.assert_allclose(hint[0], hints[step], atol=1e-4)
