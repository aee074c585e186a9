"""Small parts that the network is built from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

_LARGEST_PRODUCT = 20_000  # cells of a matrix by which `Pick` multiplies, instead of indexing


def table(values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
    """A constant that moves between devices with its module."""
    return nn.Buffer(torch.tensor(np.asarray(values).copy(), dtype=dtype), persistent=False)


def join(*parts: Tensor) -> Tensor:
    """Side by side, in the precision of the first."""
    return torch.cat([part if part.dtype == parts[0].dtype else part.to(parts[0].dtype) for part in parts], -1)


def low_precision(inputs: Tensor, wanted: bool = True) -> torch.autocast:
    """bfloat16 for matrix products, on a CPU that has instructions for it. On any other it is far slower."""
    return torch.autocast("cpu", enabled=wanted and inputs.is_cpu and torch.cpu._is_avx512_bf16_supported())


class Hidden(nn.Linear):
    """A linear layer inside the network, as against one that gives its outputs."""


class Pick(nn.Module):
    """Takes the given places out of a last axis of `count`, in whichever way is quickest in torch and ONNX."""

    def __init__(self, places: ArrayLike, count: int) -> None:
        super().__init__()
        places = np.asarray(places, dtype=int)
        start = int(places[0]) if len(places) else 0
        self.run = slice(start, start + len(places)) if (np.diff(places) == 1).all() else None
        self.places, self.everything = table(places, torch.int64), slice(0, count)
        self.matrix = table(np.arange(count)[:, None] == places) if count * len(places) < _LARGEST_PRODUCT else None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.run is not None:
            return inputs if self.run == self.everything else inputs[..., self.run]
        if self.matrix is not None and inputs.dtype == torch.float32:
            return inputs @ self.matrix
        return inputs.index_select(inputs.ndim - 1, self.places)


class Indicators(nn.Module):
    """1 where each of the `places` holds its own one of the `numbers`. (..., count) -> (..., places)"""

    def __init__(self, places: Sequence[int] | np.ndarray, numbers: ArrayLike, count: int) -> None:
        super().__init__()
        self.pick, self.numbers = Pick(places, count), table(numbers)

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.pick(inputs.float()) == self.numbers).float()


class Hardmax(torch.autograd.Function):
    """1 at each row's largest entry. It is exported as one node, since a lone patient's step takes time for each."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        return torch.zeros_like(logits).scatter(1, logits.argmax(1, keepdim=True), 1.0)

    @staticmethod
    def symbolic(graph: Any, logits: Any) -> Any:
        return graph.op("Hardmax", logits).setType(logits.type())


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Hidden weights are drawn. All others start at 0, so that an untrained network adds nothing to the regressions."""
    for module in network.modules():
        for weight in module.parameters(recurse=False):
            if weight.ndim == 2 and isinstance(module, Hidden | nn.LSTM):
                nn.init.normal_(weight, std=max(weight.shape[1], 16) ** -0.5, generator=generator)
            else:
                nn.init.zeros_(weight)
