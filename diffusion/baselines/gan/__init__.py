"""The Health Gym GAN of Kuo et al.: a recurrent Wasserstein GAN with a gradient penalty and a correlation loss."""

from diffusion.baselines.gan.model import GANModel as restore
from diffusion.baselines.gan.training import fit

__all__ = ["fit", "restore"]
