"""A cohort to Minari and back. Minari is an optional extra, imported where it is used."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.envs.making import make_env, names_env
from healthgym_env.errors import HealthGymError, notify
from healthgym_env.models import ModelLike
from healthgym_env.observations import LIMIT
from healthgym_env.offline.arrays import Transitions, transitions
from healthgym_env.offline.provenance import env_of, name_of
from healthgym_env.offline.stored import SCALE_PATIENTS, read_index
from healthgym_env.registration import ENV_IDS
from healthgym_env.rewards import RewardLike
from healthgym_env.tasks import format_task, parse_task

if TYPE_CHECKING:
    from minari import MinariDataset
    from minari.data_collector import EpisodeBuffer

_KEY = "healthgym"
_SCORE_SETTINGS = {"ref_min_score", "ref_max_score", "expert_policy"}


def to_minari(
    cohort: Cohort,
    dataset_id: str,
    env: gym.Env | ModelLike | None = None,
    *,
    reward: RewardLike = None,
    history: int = 1,
    **metadata: Any,
) -> MinariDataset:
    """Write a new local Minari dataset. `metadata` goes to `minari.create_dataset_from_buffers`.

    `env` is what `recover_environment` will make: an id or a model's path, and by default the one that the cohort is a
    log of, or its built-in task's. An environment that is already made brings its own reward and history.
    """
    minari = _import_minari()
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (TypeError, ValueError):
        raise HealthGymError(f"{dataset_id!r} is not a Minari id, which looks like 'hiv/mine-v0'.") from None
    folder = minari.storage.get_dataset_path(dataset_id)
    if folder.exists():
        raise HealthGymError(f"Minari has {dataset_id!r} already, in {folder}. Choose another name or version.")

    env = _made(env_of(cohort) if env is None else env, reward, history)
    if env is None:
        notify(f"{cohort.source}: its environment is not known. To make it recoverable, pass env=.")
    found = transitions(cohort, reward, history) if env is None else _transitions_in(env, cohort)
    spec = None if env is None else _plain_spec(env)
    size = found.row_observations.shape[1:]
    spaces = {
        "observation_space": gym.spaces.Box(-LIMIT, LIMIT, size) if env is None else env.observation_space,
        "action_space": gym.spaces.Discrete(cohort.task.action_count),
    }
    stays = np.flatnonzero(cohort.lengths > 1)
    about = {
        "task": format_task(cohort.task),
        "source": cohort.source,
        "ids": cohort.ids[stays].tolist(),
        "persons": None if cohort.persons is None else cohort.persons[stays].tolist(),
    }
    scores = {} if env is None or metadata.keys() & _SCORE_SETTINGS else _reference_scores(env)
    settings = {"description": cohort.source, "env": spec, **spaces, **scores, **metadata}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"`\w+` is set to None|env_spec is None")
            dataset = minari.create_dataset_from_buffers(dataset_id, _episodes(found, stays), **settings)
        dataset.storage.update_metadata({_KEY: about})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # half a dataset would load as if it were whole
        raise
    return dataset


def from_minari(dataset: MinariDataset | str) -> Cohort:
    """The cohort that `to_minari` wrote; from a filtered dataset, the stays that it kept."""
    if isinstance(dataset, str):
        try:
            dataset = _import_minari().load_dataset(dataset)
        except FileNotFoundError:
            raise HealthGymError(f"Minari has no local dataset {dataset!r}.") from None
    about = dataset.storage.metadata.get(_KEY)
    if about is None or len(about["ids"]) != dataset.storage.total_episodes:
        raise HealthGymError(f"Minari dataset {dataset.id!r} was not written by to_minari, or has grown since.")
    if not len(dataset):
        raise HealthGymError(f"Minari dataset {dataset.id!r} has no episodes left.")
    infos = [episode.infos for episode in dataset.iterate_episodes()]
    kept = dataset.episode_indices
    return Cohort(
        parse_task(about["task"], source=f"Minari dataset {dataset.id!r} (its task)"),
        np.concatenate([info["logged_row"] for info in infos]),
        np.array([len(info["logged_row"]) for info in infos]),
        np.array(about["ids"])[kept],
        about["source"],
        None if about["persons"] is None else np.array(about["persons"])[kept],
        np.concatenate([info["action_probs"] for info in infos]) if "action_probs" in infos[0] else None,
    )


def _import_minari() -> Any:
    try:
        import minari
    except ModuleNotFoundError:
        raise HealthGymError("Minari is not installed. Install Health Gym with its `minari` extra.") from None
    return minari


def _made(env: Any, reward: RewardLike, history: int) -> gym.Env | None:
    if names_env(env):
        return make_env(env, history=history, reward=reward)
    if not isinstance(env, gym.Env | None):
        raise HealthGymError(f"env is a single environment, its id, a model or its path, not {env!r}.")
    if env is not None and (reward is not None or history != 1):
        raise HealthGymError("The environment is already made: give reward and history to gym.make instead.")
    return env


def _transitions_in(env: gym.Env, cohort: Cohort) -> Transitions:
    inner: Any = env.unwrapped
    if inner.task.columns != cohort.task.columns or inner.task.horizon != cohort.task.horizon:
        raise HealthGymError(f"{cohort.source}: its task {cohort.task.name!r} is not the environment's.")
    if env.spec is None or env.spec.additional_wrappers:
        raise HealthGymError("Pass the environment as gym.make gave it: the dataset would not show a wrapper's work.")
    return transitions(cohort, inner.reward, inner.history)


def _reference_scores(env: gym.Env) -> dict[str, Any]:
    """The ends of `normalized_score`'s scale, which holds for a built-in environment's own patients and reward."""
    inner: Any = env.unwrapped
    if (
        name_of(inner) != ENV_IDS.get(inner.task.name)
        or inner.spec.kwargs.get("reward") not in (None, inner.task.reward.name)
        or (env.spec and env.spec.max_episode_steps)
    ):
        return {}
    index = read_index(inner.task.name)
    return {
        "ref_min_score": index.random_return,
        "ref_max_score": index.expert_return,
        "num_episodes_average_score": SCALE_PATIENTS,
    }


def _plain_spec(env: gym.Env) -> gym.envs.registration.EnvSpec:
    """The environment's spec as JSON can hold it, with paths that work from any folder."""
    assert env.spec is not None
    kwargs = dict(env.spec.kwargs)
    if callable(kwargs.get("reward")):
        del kwargs["reward"]
        notify("Minari cannot store a reward function: pass it again, as recover_environment(reward=f).")
    for name in kwargs.keys() & {"model", "data", "task"}:
        if isinstance(kwargs[name], str) and Path(kwargs[name]).is_file():
            kwargs[name] = str(Path(kwargs[name]).resolve())
    return replace(env.spec, kwargs={name: _plain(name, value) for name, value in kwargs.items()})


def _plain(name: str, setting: Any) -> Any:
    """Minari would leave the whole environment out for one setting that is no JSON, such as a NumPy integer."""
    if isinstance(setting, Mapping):
        return {key: _plain(name, value) for key, value in setting.items()}
    if isinstance(setting, list | tuple | np.ndarray):
        return [_plain(name, value) for value in setting]
    if isinstance(setting, np.generic):
        return setting.item()
    if isinstance(setting, Path):
        return str(setting.resolve())
    if not isinstance(setting, str | int | float | None):
        raise HealthGymError(f"Minari cannot store the environment's {name}: save it, and give gym.make the path.")
    return setting


def _episodes(found: Transitions, stays: np.ndarray) -> Iterator[EpisodeBuffer]:
    from minari.data_collector import EpisodeBuffer

    cohort = found.cohort
    infos = {"logged_row": cohort.values}
    if cohort.action_probs is not None:
        infos["action_probs"] = cohort.action_probs
    per_step: dict[str, Any] = {
        "actions": found.actions,
        "rewards": found.rewards,
        "terminations": found.terminated,
        "truncations": found.truncated,
    }
    for number, stay in enumerate(stays):
        rows = slice(cohort.starts[stay], cohort.ends[stay] + 1)
        steps = slice(cohort.starts[stay] - stay, cohort.ends[stay] - stay)  # each earlier stay has one row more
        yield EpisodeBuffer(
            id=number,
            observations=found.row_observations[rows],
            infos={name: array[rows] for name, array in infos.items()},
            **{name: array[steps] for name, array in per_step.items()},
        )
