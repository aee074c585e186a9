"""The distribution of each new number's score, given all that was settled before it."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from diffusion.stepwise.config import Config
from diffusion.stepwise.model.heads import INTERCEPT_PRIOR, Head

_HALF = torch.tensor([0.45, 0.95, 1.5, 2.1, 2.8, math.inf])
EDGES = torch.special.ndtr(torch.cat([-_HALF.flip(0), torch.zeros(1), _HALF]))  # of the bins, as ranks
_WIDTHS = EDGES.diff()
_EARLIER = torch.ones(len(_WIDTHS), len(_WIDTHS)).triu(1)
_RAREST = 1e-5
BINS = len(_WIDTHS)


def normal_cdf(scores: Tensor) -> Tensor:
    return 0.5 + 0.5 * (scores * 0.5**0.5).erf()


def normal_quantile(ranks: Tensor) -> Tensor:
    """The inverse of `normal_cdf` to 0.2%, since ONNX has none: Winitzki's approximation, with a = 0.147."""
    ranks = ranks.clamp(_RAREST, 1 - _RAREST)
    log = (4 * ranks * (1 - ranks)).log()
    middle = 2 / (math.pi * 0.147) + log / 2
    return (ranks - 0.5).sign() * (2 * ((middle * middle - log / 0.147).sqrt() - middle).relu()).sqrt()


def reweighted(ranks: Tensor, bins: Tensor) -> Tensor:
    """Moves even ranks, in order, so that each bin gets exp(`bins`) times its share. (rows, numbers), (..., BINS)"""
    masses = (bins + _WIDTHS.to(bins).log()).softmax(bins.ndim - 1)
    filled = ((ranks.unsqueeze(2) - masses @ _EARLIER.to(ranks)) / masses).clamp(0, 1)
    return (filled @ _WIDTHS.to(ranks)[:, None]).squeeze(2)  # ONNX Runtime is far slower at a product with a vector


class Marginal(NamedTuple):
    """score = location + scale * sinh(tails * (asinh(z) + skew)) / tails, after Jones and Pewsey. (rows, numbers)

    z is standard normal, reweighted by a histogram: that adds what one smooth peak cannot have, such as a second one.
    """

    location: Tensor
    log_scale: Tensor
    skew: Tensor
    tails: Tensor  # 1 is normal, and more is heavier
    bins: Tensor  # (rows, numbers, BINS) the log of a factor on each bin's mass

    def quantile(self, normal: Tensor) -> Tensor:
        """Scores, from standard normal numbers."""
        z = normal_quantile(reweighted(normal_cdf(normal), self.bins))
        growth = (((z + (z * z + 1).sqrt()).log() + self.skew) * self.tails).exp()  # quicker than ONNX's asinh and sinh
        return self.location + self.log_scale.exp() * (growth - 1 / growth) / (2 * self.tails)

    def peak(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The z of an interval's two ends, stacked, and its negative log probability without the histogram."""
        residuals = (torch.stack([low, high]) - self.location) * ((-self.log_scale).exp() * self.tails)
        z = (residuals.asinh() / self.tails - self.skew).clamp(-6, 6).sinh()
        # Mirrored into the lower tail, where the difference of two probabilities keeps its digits.
        below, above = torch.special.log_ndtr(torch.where(z.sum(0) > 0, -z.flip(0), z))
        return z, -above - (-(below - above).clamp(max=-1e-6).expm1()).log()

    def standardise(self, low: Tensor, high: Tensor, within: Tensor) -> tuple[Tensor, Tensor]:
        """The inverse of `quantile` at a share `within` an interval's mass, and its negative log probability."""
        z, peak = self.peak(low, high)
        rank = torch.lerp(normal_cdf(z[0]), normal_cdf(z[1]), within).detach()  # or the peak's fit would be rough
        edges, widths = EDGES.to(rank), _WIDTHS.to(rank)[:, None, None]  # with the bins first, memory is read in runs
        log_masses = (self.bins.permute(2, 0, 1).contiguous() + widths.log()).log_softmax(0)
        histogram = (widths.log() - log_masses).gather(0, torch.bucketize(rank, edges[1:-1])[None])[0]
        rank = (log_masses.detach().exp() * ((rank - edges[:-1, None, None]) / widths).clamp(0, 1)).sum(0)
        return torch.special.ndtri(rank.clamp(_RAREST, 1 - _RAREST)), peak + histogram


class Marginals(Head):
    """location = slopes on the rest + (1 + g) * (slopes on its own past) + persistence * anchor + (1 + h) * pull

    The anchor is the previous value's score, and the pull is the slopes on how the row's leading numbers came out.
    A first reading has slopes of its own in place of all but the pull. The regression alone is normal and has one
    scale, so that it keeps the associations that least squares finds.
    """

    _PARAMETERS = 12

    def __init__(self, factors: np.ndarray, leaders: int, context: int, config: Config) -> None:
        """`factors` are from `Layout.priors`: (2, features, numbers). `leaders` counts the pull's features."""
        shared, own = factors
        self.count = count = shared.shape[1]
        locations = config.location_prior * np.column_stack([shared, own, shared * own.any(axis=0)])
        by_feature = np.column_stack([locations, config.scale_prior * (shared + 3 * own)])
        priors = [by_feature, np.full((leaders, count), config.location_prior)]
        wide, tight = INTERCEPT_PRIOR, 0.1
        intercepts = np.repeat([wide, tight, wide, 0, tight, wide, 1, 1, 0, 0, 0, 0, *[0] * BINS], count)
        owners = np.append(np.tile(np.arange(count), self._PARAMETERS), np.repeat(np.arange(count), BINS))
        super().__init__(priors, intercepts, owners, context, config.width)

    def marginal(self, outputs: Tensor, anchor: Tensor, is_first: Tensor) -> Marginal:
        *parameters, bins = outputs.split([self.count] * self._PARAMETERS + [self.count * BINS], 1)
        shared, own, opening, volatility, pull, log_scale, opening_scale, persistence, g, h, skew, tails = parameters
        location = shared + (1 + g) * own + persistence * anchor
        location = location + is_first * (opening - location) + (1 + h) * pull
        log_scale = (log_scale + volatility + is_first * opening_scale).clamp(-5, 1.5)
        tails = (1.3 * tails.tanh()).exp()
        return Marginal(location, log_scale, skew.tanh(), tails, bins.reshape(-1, self.count, BINS))

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        anchor, is_first, low, high, within, drawn = targets
        return self.marginal(outputs, anchor, is_first).standardise(low, high, within)[1] * drawn

    def smooth_loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        anchor, is_first, low, high, _, drawn = targets
        return self.marginal(outputs, anchor, is_first).peak(low, high)[1] * drawn
