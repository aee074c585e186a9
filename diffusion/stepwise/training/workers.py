"""The processes that train together: one, or as many as torchrun started."""

import os

import torch
import torch.distributed as distributed
from torch import Tensor


class Workers:
    def __init__(self) -> None:
        self.count, self.rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
        on_gpu = torch.cuda.is_available()
        self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
        self._owns_group = self.count > 1 and not distributed.is_initialized()

    def __enter__(self) -> "Workers":
        if self._owns_group:
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns_group:
            distributed.destroy_process_group()

    def average(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(tensor)
            tensor /= self.count
        return tensor

    def share(self, network: torch.nn.Module) -> None:
        """Give every process the first one's network."""
        for tensor in network.state_dict().values() if self.count > 1 else ():
            distributed.broadcast(tensor, 0)

    def agree(self, number: float) -> float:
        """One number for all, so that they stop together."""
        if self.count == 1:
            return number
        return float(self.average(torch.tensor(number, dtype=torch.float64, device=self.device)))
