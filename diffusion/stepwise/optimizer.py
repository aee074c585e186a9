"""Muon for the hidden matrices and AdamW for the rest. torch's own Muon uses bfloat16, which many CPUs are slow at."""

import torch
from torch import Tensor, nn

_MOMENTUM, _SQUARES = 0.95, 0.99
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

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._parameters = list(network.parameters())
        self._decay = weight_decay
        self.weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self.momentum, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        hidden = [module for module in network.modules() if type(module) in (nn.Linear, nn.LSTM)]
        self._matrices = {weight for module in hidden for weight in module.parameters() if weight.ndim == 2}
        self._matrices = {weight for weight in self._matrices if min(weight.shape) >= 16}
        self._decayed = torch.cat(
            [torch.full_like(p, 1 if p in self._matrices else 0.05 * (p.ndim == 2)).flatten() for p in self._parameters]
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
        self.weights.sub_(change.addcmul_(self.weights, self._decayed, value=self._decay), alpha=rate)
