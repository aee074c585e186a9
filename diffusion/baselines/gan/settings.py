"""Defaults that a CPU can train, and the settings in the authors' public code as presets."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from diffusion.baselines.grid import GridVersion

Count = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Momentum = Annotated[float, Meta(ge=0, lt=1)]
Bound = Annotated[float, Meta(ge=-10, le=10)]

DEFAULT_UPDATES = 6000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    width: Annotated[int, Meta(ge=2, le=1024)] = 48  # of the noise and of every layer
    noise: tuple[Bound, Bound] = (-3, 3)  # the ends of the uniform input
    gumbel: Weight = 0.3  # the temperature of a Gumbel softmax over levels; 0 for a plain one
    bin_doses: bool = True
    grid_version: GridVersion = 2
    curriculum: tuple[Count, ...] = (1, 1, 2, 2, 4, 4, 8)  # windows before whole stays, in equal shares of the budget
    standardise: bool = True  # the critic sees numerics in standard deviations; if not, in [0, 1]
    every_row: bool = True  # the critic scores each row; if not, only its last state in each direction
    critic_updates: Count = 2  # for each update of the generator
    penalty_weight: Weight = 10
    correlation_weight: Weight = 1
    batch: Annotated[int, Meta(ge=2, le=1024)] = 48
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 3e-3
    betas: tuple[Momentum, Momentum] = (0.0, 0.9)
    decay: bool = True  # of the learning rate, linearly to 0
    epochs: Count | None = None  # at each length, where no budget is given; None: DEFAULT_UPDATES in all


_CODE = {
    "width": 128,
    "noise": (0, 1),
    "gumbel": 0,
    "standardise": False,
    "every_row": False,
    "critic_updates": 5,
    "learning_rate": 1e-3,
    "betas": (0.9, 0.99),
    "decay": False,
}
_WINDOWS = (1, 2, 3, 5, 10, 20, 30, 40)
PRESETS: dict[str, dict[str, Any]] = {
    "hypotension": _CODE | {"curriculum": _WINDOWS, "correlation_weight": 1, "batch": 128, "epochs": 5000},
    "sepsis": _CODE | {"curriculum": (), "correlation_weight": 10, "batch": 32, "epochs": 200, "bin_doses": False},
}
