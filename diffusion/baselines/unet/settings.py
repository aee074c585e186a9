"""Defaults that a CPU can train, and the paper's own settings (Sections 6.1 and C.2) as presets."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from diffusion.baselines.grid import GridVersion
from healthgym_env.limits import MAX_STAY_ROWS

Length = Annotated[int, Meta(ge=1, le=MAX_STAY_ROWS)]
Levels = Annotated[int, Meta(ge=1, le=4000)]
Weight = Annotated[float, Meta(ge=0, le=1000)]

DEFAULT_UPDATES = 4000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    width: Annotated[int, Meta(ge=2, le=1024)] | None = None  # latent features; None: a little over the input's
    lengths: tuple[Length, Length, Length] | None = None  # at each resolution; None: the longest stay, 1/4, 1/16
    levels: Levels = 500  # T
    passes: Levels | None = 20  # of the network when sampling; None: one a level
    clip: bool = True
    bin_doses: bool = True
    grid_version: GridVersion = 2
    loss_weights: tuple[Weight, Weight, Weight] = (1, 0.2, 0.1)  # noise, reconstruction, projected reconstruction
    batch: Annotated[int, Meta(ge=1, le=1024)] = 8
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 5e-3
    decay: bool = True  # of the learning rate, linearly to 0
    epochs: Annotated[int, Meta(ge=1)] | None = None  # where no budget is given; None: DEFAULT_UPDATES

    def __post_init__(self) -> None:
        if self.lengths and sorted(self.lengths, reverse=True) != list(self.lengths):
            raise ValueError("`lengths` must not rise")


_PAPER = {
    "width": 256,
    "passes": None,
    "clip": False,
    "loss_weights": (1, 20, 10),
    "learning_rate": 1e-3,
    "decay": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "hypotension": _PAPER | {"lengths": (48, 12, 3), "levels": 1000, "batch": 128, "epochs": 5000},
    "hiv": _PAPER | {"lengths": (100, 10, 3), "levels": 500, "batch": 128, "epochs": 3000},
    "sepsis": _PAPER | {"lengths": (20, 5, 3), "levels": 400, "batch": 32, "epochs": 2000, "bin_doses": False},
}
