"""Muon for the hidden matrices and AdamW for the rest. torch's own Muon uses bfloat16, which many CPUs are slow at."""

import torch
from torch import Tensor, nn

from diffusion.stepwise.config import Config
from diffusion.stepwise.model.heads import Tile
from diffusion.stepwise.model.layers import Hidden, low_precision

_MOMENTUM, _SQUARES = 0.95, 0.999
_LIGHT_DECAY, _SLOPE_SPEED = 0.05, 2
_TYPICAL_ROWS, _MOST_SCARCITY = 130_000, 8
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    with low_precision(x):
        for _ in range(steps):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Optimizer:
    """Keeps every weight in one flat tensor, so that averaging, sharing and saving them are single operations.

    Weight decay pulls towards the regressions, which it leaves whole.
    """

    def __init__(self, network: nn.Module, config: Config, rows: int) -> None:
        self._parameters = list(network.parameters())
        self.weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self.momentum, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        hidden = [module for module in network.modules() if isinstance(module, Hidden | nn.LSTM)]
        weights = [weight for module in hidden for weight in module.parameters()]
        self._matrices = {weight for weight in weights if weight.ndim == 2 and min(weight.shape) >= 16}
        slopes = {module.learned for module in network.modules() if isinstance(module, Tile)}

        # The fewer the rows, the sooner they are learned by heart, so the weights move slower and are held back harder.
        scarcity = min((_TYPICAL_ROWS / rows) ** 0.5, _MOST_SCARCITY)
        self._pace = max(scarcity, 1) ** -0.5
        speeds, decays = [], []
        for weight in self._parameters:
            decay = 1 if weight in self._matrices else _LIGHT_DECAY * scarcity * (weight.ndim == 2)
            speeds.append(torch.full_like(weight, _SLOPE_SPEED / max(scarcity, 1) if weight in slopes else 1))
            decays.append(torch.full_like(weight, config.weight_decay * scarcity * decay))
        self._speeds, self._decays = (nn.utils.parameters_to_vector(parts) for parts in (speeds, decays))

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: float, update: int) -> None:
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        self.squares.lerp_(gradient.square(), 1 - _SQUARES)
        ahead = gradient.lerp(self.momentum, _MOMENTUM)
        spread = (self.squares / (1 - _SQUARES ** (update + 1))).sqrt_().add_(1e-8)
        change = ahead / (1 - _MOMENTUM ** (update + 2)) / spread
        sizes = [parameter.numel() for parameter in self._parameters]
        for parameter, direction, part in zip(self._parameters, ahead.split(sizes), change.split(sizes), strict=True):
            if parameter in self._matrices:
                # This factor gives the update AdamW's usual size, so that one rate serves both.
                part.copy_(orthogonalise(direction.view_as(parameter)).flatten() * 0.2 * max(parameter.shape) ** 0.5)
        self.weights.sub_(change.mul_(self._speeds).addcmul_(self.weights, self._decays), alpha=rate * self._pace)
