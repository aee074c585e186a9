"""What is counted from a cohort before any training: quantiles, lengths, and which columns go together."""

from diffusion.schema.columns import TokenColumn
from diffusion.schema.schema import Schema

__all__ = ["Schema", "TokenColumn"]
