"""Small parts that the network is built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

_MASKS = 2**21


def table(values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
    """A constant that moves between devices with its module."""
    return nn.Buffer(torch.tensor(np.asarray(values).copy(), dtype=dtype), persistent=False)


def selection(sources: ArrayLike, count: int) -> Tensor:
    """A matrix whose product picks the given columns out of `count`; quicker than indexing, in torch and ONNX."""
    return table(np.arange(count)[:, None] == np.asarray(sources, dtype=int))


class Selection(nn.Module):
    """Picks columns. Where that is all of them, it adds no node to the exported graph."""

    def __init__(self, sources: np.ndarray, count: int) -> None:
        super().__init__()
        self.matrix, self.is_all = selection(sources, count), np.array_equal(sources, np.arange(count))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs if self.is_all else inputs @ self.matrix

    def spread(self, picked: Tensor) -> Tensor:
        """Back in their places, with 0 in the others."""
        return picked if self.is_all else picked @ self.matrix.T


def one_node(operator: str, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """`function`, exported as ONNX's own operator for it. A lone patient's step takes as long as it has nodes."""

    class Node(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, inputs: Tensor) -> Tensor:
            return function(inputs)

        @staticmethod
        def symbolic(graph: Any, inputs: Any) -> Any:
            return graph.op(operator, inputs).setType(inputs.type())

    return Node.apply


hardmax = one_node("Hardmax", lambda logits: torch.zeros_like(logits).scatter(1, logits.argmax(1, keepdim=True), 1.0))
asinh, sinh = one_node("Asinh", torch.asinh), one_node("Sinh", torch.sinh)


def rough(module: nn.Module, inputs: Tensor) -> torch.autocast:
    """While training, bfloat16 on a CPU that has instructions for it. On any other it is far slower."""
    return torch.autocast("cpu", enabled=module.training and inputs.is_cpu and torch.cpu._is_avx512_bf16_supported())


class Hidden(nn.Linear):
    """A linear layer inside the network, where a little rounding does no harm."""

    def forward(self, inputs: Tensor) -> Tensor:
        with rough(self, inputs):
            return super().forward(inputs).float()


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
