"""A trained GAN, and sampling from it. The critic is not kept."""

import numpy as np
import torch

from diffusion.baselines import weights
from diffusion.baselines.base import Baseline
from diffusion.baselines.gan.networks import Generator
from diffusion.baselines.gan.settings import Settings
from diffusion.baselines.grid import MAX_CELLS, UNLESS_STATED, Grid
from diffusion.baselines.stored import read_settings
from healthgym_env.models import ModelFile


class GANModel(Baseline):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        settings = read_settings(Settings, UNLESS_STATED | file.settings, file.name)
        self.grid = Grid(self.schema, settings.bin_doses, settings.grid_version)
        self.grid.check_size(self.schema.longest, settings.width, file.name)
        self.generator = weights.restored(lambda: Generator(self.grid, settings), file)
        self.batch = MAX_CELLS // (self.schema.longest * max(settings.width, self.grid.features))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        lengths, noise = rng.choice(self.schema.lengths, count, p=self.schema.length_shares), weights.torch_rng(rng)
        matrices = np.zeros((count, lengths.max(), self.grid.features), dtype=np.float32)
        for length, stays in zip(*np.unique(lengths, return_counts=True), strict=True):
            with torch.inference_mode():
                matrices[lengths == length, :length] = weights.finite(self.generator(stays, length, noise), self.file)
        return self.grid.decode(matrices, lengths), lengths
