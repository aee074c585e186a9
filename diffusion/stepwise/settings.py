"""What a user may set on the stepwise generator."""

from typing import Annotated

from msgspec import Meta, Struct

_Width = Annotated[int, Meta(ge=4, le=2048)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    width: _Width = 128
    memory: _Width = 64  # the LSTM's width
    denoiser_width: _Width = 96
    passes: Annotated[int, Meta(ge=1, le=64)] = 6
    follows: Annotated[float, Meta(gt=0, le=1)] = 0.5  # a number that others explain this well is drawn after them
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    learning_rate: Annotated[float, Meta(gt=0)] = 8e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 1.25
    batch_rows: Annotated[int, Meta(ge=16)] = 2048
    validation: Annotated[float, Meta(gt=0, le=0.5)] = 0.1  # the share of people who decide when to stop
    calibration_rounds: Annotated[int, Meta(ge=0)] = 8
