"""Small parts that the network is built from."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

_MASKS = 2**21


def table(values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
    """A constant that moves between devices with its module."""
    return nn.Buffer(torch.tensor(np.array(values), dtype=dtype), persistent=False)


def selection(sources: ArrayLike, count: int) -> Tensor:
    """A matrix whose product picks the given columns out of `count`; quicker than indexing, in torch and ONNX."""
    return table(np.arange(count)[:, None] == np.asarray(sources, dtype=int))


class Hardmax(torch.autograd.Function):
    """1 at each row's largest entry and 0 elsewhere, exported as ONNX's one node for that."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter(1, logits.argmax(1, keepdim=True), 1.0)

    @staticmethod
    def symbolic(graph: Any, logits: Any) -> Any:
        return graph.op("Hardmax", logits).setType(logits.type())


class Readout(nn.Linear):
    """A linear layer that starts at zero."""


class MaskedLinear(nn.Module):
    """A linear map with only the connections in `mask` (inputs, outputs). It starts at zero."""

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__()
        self.mask = table(mask)
        self.weight = nn.Parameter(torch.zeros(mask.shape))

    def matrix(self) -> Tensor:
        return self.weight * self.mask

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.matrix()


class Dropout(nn.Module):
    """Dropout from the fit's own generator, so that torch's global one is neither used nor seeded."""

    def __init__(self, share: float, generator: torch.Generator) -> None:
        super().__init__()
        self.share, self.generator = share, generator
        # Drawing masks afresh takes an eighth of an update; a random stretch of one long mask is free.
        self.masks = table((np.random.default_rng(0).random(_MASKS if share else 0) >= share) / (1 - share))

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.share):
            return inputs
        start = int(torch.randint(_MASKS // 2, (), generator=self.generator, device=inputs.device))
        masks = self.masks if inputs.numel() <= _MASKS // 2 else self.masks.repeat(2 + inputs.numel() // _MASKS)
        return inputs * masks[start : start + inputs.numel()].view(inputs.shape)


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    for module in network.modules():
        for weight in module.parameters(recurse=False):
            if weight.ndim == 1 or isinstance(module, Readout | MaskedLinear):
                nn.init.zeros_(weight)
            else:
                nn.init.normal_(weight, std=max(weight.shape[1], 16) ** -0.5, generator=generator)
