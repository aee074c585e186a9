"""A number's score: the log-odds of its rank, stretched in the tails so that outliers lie as far out as in charts."""

import math

from torch import Tensor

from diffusion.stepwise.layers import asinh

_UNIT = math.sqrt(3) / math.pi  # gives the log-odds of a rank unit variance
_STRETCH = 3.0


def score_of(ranks: Tensor, rarest: float) -> Tensor:
    return _STRETCH * (ranks.logit(rarest) * (_UNIT / _STRETCH)).sinh()


def rank_of(scores: Tensor) -> Tensor:
    return (asinh(scores / _STRETCH) * (_STRETCH / _UNIT)).sigmoid()
