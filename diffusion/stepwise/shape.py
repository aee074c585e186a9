"""The distribution of one number, before diffusion ties it to the others."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from diffusion.stepwise.layers import asinh, sinh

_HALF = torch.tensor([0.55, 1.15, 1.9, 2.8, 3.9, 5.3, math.inf])
EDGES = torch.cat([-_HALF.flip(0), torch.zeros(1), _HALF]).sigmoid()  # of the bins, as ranks: finest in the tails
_WIDTHS = EDGES.diff()
_EARLIER = torch.ones(len(_WIDTHS), len(_WIDTHS)).triu(1)
_SLOPE = 1.8  # gives the logistic distribution about unit variance
_RAREST = 1e-5
BINS = len(_WIDTHS)


class Shape(NamedTuple):
    """A logistic distribution, skewed and given heavy tails by Jones and Pewsey's sinh-arcsinh. (rows, numbers)

    A histogram over its quantiles adds what one smooth peak cannot have, such as a second peak or rare artefacts.
    """

    location: Tensor
    log_scale: Tensor
    skew: Tensor
    tails: Tensor  # 1 is logistic, and more is heavier
    bins: Tensor  # (rows, numbers, BINS) the log of a factor on each bin's mass

    def restore(self, normal: Tensor) -> Tensor:
        """Scores, from standard normal numbers."""
        rank = reweighted(0.5 + 0.5 * (normal * 0.5**0.5).erf(), self.bins).clamp(_RAREST, 1 - _RAREST)
        plain = (rank / (1 - rank)).log() / _SLOPE
        return self.location + self.log_scale.exp() * sinh((asinh(plain) + self.skew) * self.tails)

    def standardise(self, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inverse of `restore`; the smooth peak's negative log density; and what the histogram adds to that."""
        bent = (scores - self.location) * (-self.log_scale).exp()
        plain = (bent.asinh() / self.tails - self.skew).clamp(-4, 4).sinh()
        slope = (plain.square().log1p() - bent.square().log1p()) / 2 - (self.tails / _SLOPE).log() - self.log_scale
        surprise = 2 * torch.nn.functional.softplus(_SLOPE * plain) - _SLOPE * plain - slope

        masses, edges, widths = _masses(self.bins), EDGES.to(scores), _WIDTHS.to(scores)
        rank = (_SLOPE * plain.detach()).sigmoid()
        own = torch.bucketize(rank, edges[1:-1])
        mass = masses.gather(2, own.unsqueeze(2)).squeeze(2)
        share = (masses.detach() * ((rank.unsqueeze(2) - edges[:-1]) / widths).clamp(0, 1)).sum(2)
        return torch.special.ndtri(share.clamp(_RAREST, 1 - _RAREST)), surprise, (widths[own] / mass).log()


def reweighted(ranks: Tensor, bins: Tensor) -> Tensor:
    """Moves even ranks, in order, so that each bin gets exp(`bins`) times its share. (rows, numbers), (..., BINS)"""
    masses = _masses(bins)
    filled = ((ranks.unsqueeze(2) - masses @ _EARLIER.to(ranks)) / masses).clamp(0, 1)
    return (filled @ _WIDTHS.to(ranks)[:, None]).squeeze(2)  # ONNX Runtime is far slower at a product with a vector


def _masses(bins: Tensor) -> Tensor:
    return (bins + _WIDTHS.to(bins).log()).softmax(bins.ndim - 1)
