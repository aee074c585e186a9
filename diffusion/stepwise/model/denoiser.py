"""The copula of a row's new numbers: diffusion on the path x(t) = cos(t) x + sin(t) noise, for t in [0, pi/2]."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.model.heads import Example, Part
from diffusion.stepwise.model.layers import Hidden, join, low_precision, table

_FREQUENCIES = (1.0, 2.0, 4.0, 8.0)
_LEAST_VARIANCE, _LEAST_RELIABILITY = 0.005, 0.3


def solve(velocity: Callable[[Tensor, float], Tensor], x: Tensor, passes: int) -> Tensor:
    """Carry noise `x` from t = pi/2 to data at t = 0, by second-order Adams-Bashforth steps."""
    size = math.pi / 2 / passes
    before = None
    for step in range(passes):
        now = velocity(x, math.pi / 2 - step * size)
        x = x - size * now if before is None else x - 1.5 * size * now + 0.5 * size * before
        before = now
    return x


class Denoiser(Part):
    """Predicts the velocity dx/dt = cos(t) noise - sin(t) x.

    The noise has the numbers' own correlations, so a velocity of 0 is exact for a Gaussian copula. What is learned is
    all that this lacks: joint tails, curved ties, and correlations that differ from one patient to the next.
    """

    def __init__(self, numbers: int, context: int, width: int, passes: int) -> None:
        super().__init__(np.zeros(numbers, dtype=int))
        self.passes, self.has_network = passes, passes > 0 and numbers > 1
        self.mixing, self.frequencies = nn.Buffer(torch.eye(numbers)), table([_FREQUENCIES])
        self.given, self.time = Hidden(context, 2 * width), Hidden(2 * len(_FREQUENCIES), width)
        self.noisy, self.middle = Hidden(numbers, width, bias=False), Hidden(width, width)
        self.out = nn.Linear(width, numbers)

    def example(self, context: list[Tensor], x: Tensor, drawn: Tensor, generator: torch.Generator | None) -> Example:
        """`x` is (rows, numbers) normal scores, and `drawn` is 1 where there is one. No generator means no noise."""
        t, noise, velocity = torch.zeros_like(x[:, :1]), torch.zeros_like(x), torch.zeros_like(x)
        if generator is not None:
            t, noise = t.uniform_(0, math.pi / 2, generator=generator), noise.normal_(generator=generator) @ self.mixing
        noisy, target = t.cos() * x + t.sin() * noise, t.cos() * noise - t.sin() * x
        if self.has_network:
            with low_precision(x, self.training):
                velocity = self._velocity(self.given(join(*context)).chunk(2, 1), noisy * drawn, t).float()
        return Example(self, [x, drawn], velocity, (target, drawn), self.loss(velocity, target, drawn))

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        velocity, drawn = targets
        return ((outputs - velocity).square() * drawn).sum(1, keepdim=True)

    def forward(self, context: list[Tensor], noise: Tensor, drawn: Tensor) -> Tensor:
        """Independent standard normal `noise` -> normal scores that depend on each other. (rows, numbers)"""
        if not self.has_network:
            return noise @ self.mixing
        given = self.given(join(*context)).split(self.middle.in_features, 1)

        def velocity(x: Tensor, t: float) -> Tensor:
            return self._velocity(given, x * drawn, torch.full((1, 1), t, device=x.device))

        return solve(velocity, noise @ self.mixing, self.passes)

    def correlate(self, x: Tensor, drawn: Tensor) -> None:
        """Give the noise the correlations of scores at the middles `x` of their intervals, undoing what that loses."""
        squares, counts = x.square().T @ drawn, drawn.T @ drawn
        reliability = (squares.diagonal() / (counts.diagonal() + 1e-6)).clamp(_LEAST_RELIABILITY, 1)
        correlations = x.T @ x / (squares * squares.T * reliability * reliability[:, None] + 1e-12).sqrt()
        # Pairs are seen on different rows, so their correlations need not fit each other.
        variances, axes = torch.linalg.eigh((correlations * counts / (counts + 0.5)).clamp(-1, 1).fill_diagonal_(1))
        root = axes * variances.clamp(min=_LEAST_VARIANCE).sqrt() @ axes.T
        self.mixing.copy_(root / root.norm(dim=0))

    def _velocity(self, given: tuple[Tensor, ...], x: Tensor, t: Tensor) -> Tensor:
        """The context shifts the first layer and scales the second, so that it can set how strong a tie is."""
        shift, gain = given
        time = self.time(join((t * self.frequencies).sin(), (t * self.frequencies).cos()))
        hidden = self.middle((self.noisy(x) + shift + time).relu()).relu()
        return torch.addmm(self.out.bias * self.trust, hidden * (1 + gain), self.out.weight.T * self.trust)
