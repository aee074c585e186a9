"""The diffusion model of Kuo, Jorm and Barbieri, which denoises a whole stay at once."""

from diffusion.baselines.unet.model import UNetModel as restore
from diffusion.baselines.unet.training import fit

__all__ = ["fit", "restore"]
