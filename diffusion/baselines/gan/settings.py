"""Defaults that a CPU can train, and the settings in the authors' public code as presets."""

from typing import Annotated, Any

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Momentum = Annotated[float, Meta(ge=0, lt=1)]

DEFAULT_UPDATES = 6000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    width: Annotated[int, Meta(ge=2, le=1024)] = 64  # of the noise and of every layer
    bin_doses: bool = True
    curriculum: tuple[Count, ...] = (
        1,
        2,
        3,
        5,
        10,
        20,
    )  # windows to learn first, each for an equal share of the budget
    critic_updates: Count = 2  # for each update of the generator
    penalty_weight: Weight = 10
    correlation_weight: Weight = 10
    batch: Annotated[int, Meta(ge=2, le=1024)] = 32
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-3
    betas: tuple[Momentum, Momentum] = (0.5, 0.99)
    decay: bool = True  # of the learning rate, linearly to 0
    epochs: Count | None = None  # at each length, where no budget is given; None: DEFAULT_UPDATES in all


_CODE = {"width": 128, "critic_updates": 5, "learning_rate": 1e-3, "betas": (0.9, 0.99), "decay": False}
PRESETS: dict[str, dict[str, Any]] = {
    "hypotension": _CODE
    | {"curriculum": (1, 2, 3, 5, 10, 20, 30, 40), "correlation_weight": 1, "batch": 128, "epochs": 5000},
    "sepsis": _CODE | {"curriculum": (), "correlation_weight": 10, "batch": 32, "epochs": 200, "bin_doses": False},
}
