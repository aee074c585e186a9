"""The benchmark: logs that ship with the package, and the scale that scores are reported on."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.offline.packing import unpack
from healthgym_env.offline.provenance import LOG_OF
from healthgym_env.registration import ENV_IDS
from healthgym_env.rewards import Reward
from healthgym_env.tasks import load_task

if TYPE_CHECKING:
    from healthgym_env.policies import Estimate, Rollout

FOLDER = Path(__file__).with_name("datasets")
VERSION = "v0"
SCALE_PATIENTS = 5_000  # over whom the returns at the two ends of the scale are averaged
POLICIES = ("random", "clinician", "expert")
DATASETS = tuple(f"{task}/{policy}-{VERSION}" for task in ENV_IDS for policy in POLICIES)


class Index(msgspec.Struct):
    """What is stored for one task."""

    made_from: dict[str, str]  # the SHA-256 of the model, and the settings of the expert
    checksums: dict[str, str]  # the SHA-256 of each policy's file
    random_return: float
    expert_return: float


def load_dataset(name: str) -> Cohort:
    """A stored log such as "hiv/clinician-v0", with the probability of every action on every row."""
    if name not in DATASETS:
        raise HealthGymError(f"There is no dataset {name!r}. There are: {', '.join(DATASETS)}.")
    task, policy = name.removesuffix(f"-{VERSION}").split("/")
    path = dataset_path(task, policy)
    content = path.read_bytes()
    if checksum(content) != read_index(task).checksums[policy]:
        raise HealthGymError(f"{path}: does not match its checksum. Install Health Gym again.")
    return unpack(content, load_task(task), f"{name}: {LOG_OF}{ENV_IDS[task]}")


def normalized_score(task: str, returns: ArrayLike | Rollout | Estimate) -> Any:
    """Undiscounted returns under the task's own reward, on the scale where random is 0 and the expert 100.

    `task` is a built-in task's name, its environment's id, or a dataset's name. An array gives an array of scores. A
    rollout, or its `value`, gives the score of its mean return.
    """
    from healthgym_env.policies import Estimate, Rollout  # which import this package

    tasks = {name: name for name in ENV_IDS} | {env: name for name, env in ENV_IDS.items()}
    tasks |= {name: name.partition("/")[0] for name in DATASETS}
    if not isinstance(task, str) or task not in tasks:
        raise HealthGymError(f"{task!r} has no normalised score. These have: {', '.join(tasks)}.")
    if isinstance(returns, Rollout):
        if (returns.task, returns.reward, returns.discount) != (tasks[task], Reward(load_task(tasks[task])).name, 1):
            raise HealthGymError(
                f"The scale is for undiscounted returns of task {tasks[task]!r}, under its own reward. This rollout "
                f"is of task {returns.task!r}, with the reward {returns.reward} and a discount of {returns.discount}."
            )
        returns = returns.value
    if isinstance(returns, Estimate):
        returns = returns.mean
    if np.asarray(returns).dtype.kind not in "iuf":
        raise HealthGymError("A score is of numbers, or of one rollout or its value.")
    index = read_index(tasks[task])
    return 100 * (np.subtract(returns, index.random_return) / (index.expert_return - index.random_return))


def read_index(task: str) -> Index:
    return msgspec.json.decode(index_path(task).read_bytes(), type=Index)


def index_path(task: str) -> Path:
    return FOLDER / f"{task}.json"


def dataset_path(task: str, policy: str) -> Path:
    return FOLDER / f"{task}-{policy}-{VERSION}.xz"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
