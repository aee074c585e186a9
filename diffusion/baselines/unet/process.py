"""The forward and reverse processes of Kuo et al.'s diffusion model, in their symbols. Level t is at place t - 1."""

from collections.abc import Callable

import torch
from torch import Tensor

# (x_t, each one's place t - 1) -> the noise that x_t is thought to hold
NoiseEstimator = Callable[[Tensor, Tensor], Tensor]


def alpha_bars(levels: int, first_beta: float = 1e-4, last_beta: float = 0.01) -> Tensor:
    """The share of the signal's variance that is left at each level of the linear schedule. (levels,) float64"""
    return (1 - torch.linspace(first_beta, last_beta, levels, dtype=torch.float64)).cumprod(0)


def diffuse(x_0: Tensor, alpha_bar: Tensor, epsilon: Tensor) -> Tensor:
    """x_t, by Equation 7."""
    return alpha_bar.sqrt() * x_0 + (1 - alpha_bar).sqrt() * epsilon


def reconstruct(x_t: Tensor, alpha_bar: Tensor, epsilon: Tensor) -> Tensor:
    """x_0 in one step, by Equation 11."""
    return (x_t - (1 - alpha_bar).sqrt() * epsilon) / alpha_bar.sqrt()


def reverse(
    estimate: NoiseEstimator,
    schedule: Tensor,
    shape: tuple[int, ...],
    rng: torch.Generator,
    passes: int | None = None,
    clip: bool = False,
) -> Tensor:
    """Draw x_0 by Algorithm 2, or in fewer `passes` over evenly spaced levels. `clip` holds x_0 to [0, 1].

    Without `clip`, the mean of Equation 5 is that of Equation 9. A stride is one step with a larger beta.
    """
    places = torch.linspace(len(schedule) - 1, 0, min(passes or len(schedule), len(schedule))).round().long().tolist()
    x = torch.randn(shape, generator=rng, device=rng.device)
    for place, lower in zip(places, [*places[1:], None], strict=True):
        now = schedule[place]
        x_0 = reconstruct(x, now, estimate(x, torch.full(shape[:1], place, device=rng.device)))
        x_0 = x_0.clamp(0, 1) if clip else x_0
        if lower is not None:
            then = schedule[lower]
            beta = 1 - now / then
            mean = (then.sqrt() * beta * x_0 + (1 - beta).sqrt() * (1 - then) * x) / (1 - now)
            # Equation 9's variance is beta. Over a long stride that is more noise than the lower level holds.
            variance = beta if place - lower == 1 else beta * (1 - then) / (1 - now)
            x = mean + variance.sqrt() * torch.randn(shape, generator=rng, device=rng.device)
    return x_0
