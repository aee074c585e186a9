"""The stepwise generator's tuned constants. They are its settings, and are saved in the model file."""

from typing import Annotated

from msgspec import Meta, Struct

_Width = Annotated[int, Meta(ge=4, le=2048)]
_Few = Annotated[int, Meta(ge=0, le=64)]
_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[float, Meta(gt=0)]


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    # The model. A 0 leaves that part out.
    width: _Width = 128  # of the hidden layers
    memory: Annotated[int, Meta(ge=0, le=2048)] = 64  # the LSTM's width
    lags: _Few = 4  # earlier rows at which each column's events are looked up
    pairs: Annotated[float, Meta(ge=0, le=8)] = 0.8  # pairs with running features of their own, for each column
    earlier: _Few = 8  # readings that a number may come back to
    follows: Annotated[float, Meta(gt=0, le=1)] = 0.5  # a number that others explain this well is drawn after them
    denoiser_width: _Width = 64
    passes: _Few = 4  # of the denoiser, for each row

    # The regressions, with the scales of the priors on their slopes.
    regression_steps: _Count = 200  # of L-BFGS
    choice_prior: _Positive = 1.5  # in log-odds; twice this for the row's earlier choices
    location_prior: _Positive = 0.7  # in normal scores
    scale_prior: _Positive = 0.1  # in log standard deviations

    # The network.
    epochs: _Count = 40
    batch_rows: Annotated[int, Meta(ge=16)] = 2048
    learning_rate: _Positive = 8e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 1.25
    cooling: Annotated[float, Meta(gt=0, lt=1)] = 0.35  # the share of the updates that are made on everyone
    validation: Annotated[float, Meta(gt=0, le=0.5)] = 0.15  # the share of people who judge the network
    doubt: Annotated[float, Meta(ge=0)] = 1.5  # standard errors that are taken off their gain

    calibration_rounds: _Count = 8
    calibration_rows: _Count = 200_000  # in the last round
