"""Muon for the hidden matrices and AdamW for the rest. torch's own Muon uses bfloat16, which many CPUs are slow at."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from diffusion.stepwise.layers import Hidden, MaskedLinear, Readout
from diffusion.stepwise.network import Network

_MOMENTUM, _SQUARES = 0.95, 0.999
_DIRECT_SPEED = 5  # weights that are log-odds themselves have far to go
_LIGHT_DECAY = 0.05
_TYPICAL_ROWS, _MOST_SCARCITY = 130_000, 8
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimizer:
    """Keeps every weight in one flat tensor, so that averaging, sharing and saving them are single operations."""

    def __init__(self, network: Network, weight_decay: float, rows: int) -> None:
        self._parameters = list(network.parameters())
        # The fewer the rows, the sooner they are learned by heart, so the weights move slower and are held back harder.
        scarcity = min((_TYPICAL_ROWS / rows) ** 0.5, _MOST_SCARCITY)
        self._decay, self._pace = weight_decay * scarcity, max(scarcity, 1) ** -0.5
        self.weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self.momentum, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        hidden = [module for module in network.modules() if type(module) in (Hidden, nn.Linear, nn.LSTM)]
        weights = [weight for module in hidden for weight in module.parameters()]
        self._matrices = {weight for weight in weights if weight.ndim == 2 and min(weight.shape) >= 16}
        direct = {module.weight for module in network.modules() if isinstance(module, MaskedLinear)}
        direct |= {module.bias for module in network.modules() if isinstance(module, Readout)}

        def spread(value_of: Callable[[nn.Parameter], float]) -> Tensor:
            return torch.cat([torch.full_like(weight, value_of(weight)).flatten() for weight in self._parameters])

        speeds = dict.fromkeys(direct, float(_DIRECT_SPEED))
        speeds[network.history.hints.weight] /= max(scarcity, 1)  # they are many, and would fit single people
        self._speeds = spread(lambda weight: speeds.get(weight, 1))
        self._decayed = spread(
            lambda weight: 1 if weight in self._matrices else _LIGHT_DECAY * scarcity * (weight.ndim == 2)
        )

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: float, update: int) -> None:
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        self.squares.lerp_(gradient.square(), 1 - _SQUARES)
        ahead = gradient.lerp(self.momentum, _MOMENTUM)
        change = (
            ahead / (1 - _MOMENTUM ** (update + 2)) / ((self.squares / (1 - _SQUARES ** (update + 1))).sqrt() + 1e-8)
        )
        sizes = [parameter.numel() for parameter in self._parameters]
        for parameter, direction, part in zip(self._parameters, ahead.split(sizes), change.split(sizes), strict=True):
            if parameter in self._matrices:
                # This factor gives the update AdamW's usual size, so that one rate serves both.
                part.copy_(orthogonalise(direction.view_as(parameter)).flatten() * 0.2 * max(parameter.shape) ** 0.5)
        self.weights.sub_(
            change.mul_(self._speeds).addcmul_(self.weights, self._decayed, value=self._decay), alpha=rate * self._pace
        )
