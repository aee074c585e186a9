"""Giving a network its weights, fresh or stored, without touching torch's global generator."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from diffusion.baselines.stored import read_array
from healthgym_env.errors import HealthGymError
from healthgym_env.models import ModelFile

N = TypeVar("N", bound=nn.Module)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def torch_rng(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator(device()).manual_seed(int(rng.integers(2**63)))


@torch.no_grad()
def initialised(build: Callable[[], N], rng: torch.Generator) -> N:
    """The network, with weights from the distributions that torch uses by default."""
    with torch.device("meta"):
        network = build()
    for module in network.to_empty(device=device()).modules():
        parameters = list(module.parameters(recurse=False))
        if isinstance(module, nn.LayerNorm):
            module.reset_parameters()
        elif parameters:
            bound = (module.hidden_size if isinstance(module, nn.LSTM) else parameters[0][0].numel()) ** -0.5
            for parameter in parameters:
                parameter.uniform_(-bound, bound, generator=rng)
    return network


def to_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise HealthGymError("Training diverged. Try a lower `learning_rate`.")
    return {f"network.{name}": weight.cpu().numpy() for name, weight in network.state_dict().items()}


def restored(build: Callable[[], N], file: ModelFile) -> N:
    """Nothing is allocated for a weight until the file is seen to hold it."""
    with torch.device("meta"):
        network = build()
    weights = {
        name: torch.tensor(read_array(file, f"network.{name}", np.float32, *weight.shape))
        for name, weight in network.state_dict().items()
    }
    network.load_state_dict(weights, assign=True)
    return network.to(device()).eval().requires_grad_(False)


def finite(output: torch.Tensor, file: ModelFile) -> np.ndarray:
    if not output.isfinite().all():
        raise HealthGymError(f"{file.name}: its network overflows. It is damaged, or its training diverged.")
    return output.cpu().numpy()
