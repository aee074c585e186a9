"""Training d3rlpy's agents quickly and repeatably. Importing this module imports d3rlpy, which takes seconds."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from d3rlpy import algos
from d3rlpy.base import LearnableConfig
from d3rlpy.constants import ActionSpace
from d3rlpy.dataset import BasicTransitionPicker, Episode, TransitionMiniBatch
from d3rlpy.models import VectorEncoderFactory
from d3rlpy.optimizers import AdamWFactory, CosineAnnealingLRFactory
from d3rlpy.preprocessing import MultiplyRewardScaler, StandardObservationScaler

from evaluation.ope.features import scaling
from evaluation.policies.batches import Batches
from evaluation.policies.experience import Experience
from healthgym_env.errors import HealthGymError

UPDATES = 1_000
DISCOUNT = 0.95
TARGET_COPIES = 20  # each copy carries a reward one span further back
LONGEST_SPAN = 8
CHANGE_SHARE = 0.5
REWARD_SCALE = 0.03  # keeps errors in the quadratic part of d3rlpy's Huber loss, which otherwise ignores rare harm
_SCALING_ROWS = 50_000

_AGENTS: dict[str, tuple[type[LearnableConfig], dict[str, Any]]] = {
    "bc": (algos.DiscreteBCConfig, {"beta": 0.0}),
    "bcq": (algos.DiscreteBCQConfig, {"beta": 0.0, "action_flexibility": 0.1, "share_encoder": False}),
    "cql": (algos.DiscreteCQLConfig, {"alpha": 0.03}),
    "dqn": (algos.DQNConfig, {}),
}


def fit_deep(
    experience: Experience, agent: str | LearnableConfig, updates: int | None, seed: int
) -> algos.QLearningAlgoBase:
    """Feeds d3rlpy's own update from arrays: its `fit` builds each batch row by row, from the global generator."""
    updates = UPDATES if updates is None else updates
    config = default_config(agent, experience, updates) if isinstance(agent, str) else deepcopy(agent)
    algo = config.create() if isinstance(config, LearnableConfig) else None
    if not isinstance(algo, algos.QLearningAlgoBase) or algo.get_action_type() == ActionSpace.CONTINUOUS:
        raise HealthGymError(f"{type(agent).__name__} is not the config of a d3rlpy agent for discrete actions.")
    log = experience.log
    for scaler in (config.observation_scaler, config.reward_scaler):
        if scaler and not scaler.built:
            scaler.fit_with_transition_picker(_episodes(experience), BasicTransitionPicker())

    if isinstance(agent, str) and agent != "bc":
        batches = Batches.of_decisions(experience, DISCOUNT, LONGEST_SPAN, CHANGE_SHARE)
    else:
        batches = Batches.plain(experience)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        algo.create_impl(log.row_observations.shape[1:], log.cohort.task.action_count)
        for batch in batches.draw(config.batch_size, updates, np.random.default_rng(seed)):
            algo.update(TransitionMiniBatch(**batch, transitions=[]))
    return algo


def default_config(name: str, experience: Experience, updates: int) -> LearnableConfig:
    """Settings that learn in a thousand updates, where d3rlpy's own are made for millions."""
    kind, settings = _AGENTS[name]
    rows = np.random.default_rng(0).choice(experience.rows, min(len(experience), _SCALING_ROWS), replace=False)
    settings = settings | {
        "batch_size": 512,
        "learning_rate": 1e-2,
        "encoder_factory": VectorEncoderFactory([64, 64]),
        "optim_factory": AdamWFactory(weight_decay=0.3, lr_scheduler_factory=CosineAnnealingLRFactory(updates)),
        "observation_scaler": StandardObservationScaler(*scaling(experience.log.row_observations[rows])),
    }
    if name != "bc":
        settings |= {
            "gamma": DISCOUNT,
            "target_update_interval": max(1, updates // TARGET_COPIES),
            "reward_scaler": MultiplyRewardScaler(REWARD_SCALE / (float(experience.rewards.std()) or 1.0)),
        }
    return kind(**settings)


def _episodes(experience: Experience) -> list[Episode]:
    """For fitting scalers only: every episode is marked terminal, so that all of its rows count."""
    cuts = np.flatnonzero(np.diff(experience.rows) > 1) + 1
    parts = (experience.log.row_observations[experience.rows], experience.actions[:, None], experience.rewards[:, None])
    return [Episode(*stay, True) for stay in zip(*(np.split(part, cuts) for part in parts), strict=True)]
