"""Diffusion of one row's standardised numbers, on the path x(t) = cos(t) x + sin(t) noise for t in [0, pi/2]."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from diffusion.stepwise.layers import Dropout, Hidden, Readout, table

_FREQUENCIES = (1.0, 2.0, 4.0, 8.0)


def solve(velocity: Callable[[Tensor, float], Tensor], x: Tensor, passes: int) -> Tensor:
    """Carry noise `x` from t = pi/2 to data at t = 0, by second-order Adams-Bashforth steps."""
    size = math.pi / 2 / passes
    before = None
    for step in range(passes):
        now = velocity(x, math.pi / 2 - step * size)
        x = x - size * now if before is None else x - 1.5 * size * now + 0.5 * size * before
        before = now
    return x


class Denoiser(nn.Module):
    """Predicts the velocity dx/dt. Untrained it predicts 0, which is exact for data that is like the noise."""

    def __init__(self, mixing: np.ndarray, context: int, width: int, passes: int, dropout: Dropout) -> None:
        super().__init__()
        self.passes, self.dropout = passes, dropout
        self.mixing, numbers = table(mixing), len(mixing)
        self.frequencies = table([_FREQUENCIES])
        self.given = Hidden(context, width)
        self.time = nn.Linear(2 * len(_FREQUENCIES), width)
        self.noisy = nn.Linear(numbers, width, bias=False)
        self.middle = Hidden(width, width)
        self.out = Readout(width, numbers)

    def loss(self, context: Tensor, x: Tensor, drawn: Tensor) -> Tensor:
        """(rows, context), (rows, numbers), (rows, numbers) 1 where a number is drawn -> (rows,)"""
        generator = self.dropout.generator
        t = torch.rand(len(x), 1, generator=generator, device=x.device) * (math.pi / 2)
        noise = torch.randn(x.shape, generator=generator, device=x.device) @ self.mixing
        noisy, target = t.cos() * x + t.sin() * noise, t.cos() * noise - t.sin() * x
        predicted = self._velocity(self.given(self.dropout(context)), noisy * drawn, self._embed(t))
        return ((predicted - target).square() * drawn).sum(1)

    def forward(self, context: Tensor, noise: Tensor, drawn: Tensor) -> Tensor:
        given = self.given(context)

        def velocity(x: Tensor, t: float) -> Tensor:
            return self._velocity(given, x * drawn, self._embed(torch.full((1, 1), t)))

        return solve(velocity, noise @ self.mixing, self.passes)

    def _embed(self, t: Tensor) -> Tensor:
        return self.time(torch.cat([(t * self.frequencies).sin(), (t * self.frequencies).cos()], 1))

    def _velocity(self, given: Tensor, x: Tensor, time: Tensor) -> Tensor:
        hidden = torch.addmm(given, x, self.noisy.weight.T) + time
        return self.out(self.dropout(self.middle(hidden.relu()).relu()))
