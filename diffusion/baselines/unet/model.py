"""A trained U-Net, and sampling from it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from diffusion.baselines import weights
from diffusion.baselines.base import Baseline
from diffusion.baselines.columns import Schema
from diffusion.baselines.grid import UNLESS_STATED, Grid
from diffusion.baselines.stored import read_settings
from diffusion.baselines.unet.network import UNet
from diffusion.baselines.unet.process import alpha_bars, reverse
from diffusion.baselines.unet.settings import Settings
from healthgym_env.errors import HealthGymError
from healthgym_env.models import ModelFile


def lay_out(schema: Schema, settings: Settings, source: str) -> tuple[Grid, Callable[[], UNet]]:
    """The matrices, and what builds a network for them."""
    rows = schema.longest
    lengths = settings.lengths or (rows, max(rows // 4, 1), max(rows // 16, 1))
    if lengths[0] < rows:
        raise HealthGymError(f"{source}: stays have up to {rows} rows, but `lengths` has room for {lengths[0]}.")
    grid = Grid(schema, settings.bin_doses, settings.grid_version, padded=schema.shortest < rows)
    width = settings.width or min(16 * (grid.features // 16 + 1), 1024)
    grid.check_size(lengths[0], width, source)
    return grid, partial(UNet, grid.features, lengths, width)


class UNetModel(Baseline):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.settings = read_settings(Settings, UNLESS_STATED | file.settings, file.name)
        self.grid, build = lay_out(self.schema, self.settings, file.name)
        self.network = weights.restored(build, file)
        cells = self.network.length * max(self.network.width, self.grid.features)
        self.batch = max(1, 2 ** (22 if weights.device().type == "cuda" else 17) // cells)  # on a CPU, within its cache

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        settings, shape = self.settings, (count, self.network.length, self.grid.features)
        with torch.inference_mode():
            schedule = alpha_bars(settings.levels)
            x_0 = reverse(self.network, schedule, shape, weights.torch_rng(rng), settings.passes, settings.clip)
        matrices = weights.finite(x_0, self.file)
        lengths = self.grid.lengths(matrices)
        return self.grid.decode(matrices, lengths), lengths
