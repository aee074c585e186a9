"""The benchmark: logs that ship with the package, and the scale that scores are reported on."""

import hashlib
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.offline.packing import unpack
from healthgym_env.offline.provenance import ENV_IDS, LOG_OF
from healthgym_env.tasks import load_task

FOLDER = Path(__file__).with_name("datasets")
VERSION = "v0"
POLICIES = ("random", "clinician", "expert")
DATASETS = tuple(f"{task}/{policy}-{VERSION}" for task in ENV_IDS for policy in POLICIES)

Returns = TypeVar("Returns", float, np.ndarray)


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


def normalized_score(task: str, returns: Returns) -> Returns:
    """Undiscounted returns under the task's own reward, on the scale where random is 0 and the expert 100.

    `task` is a built-in task's name, its environment's id, or a dataset's name.
    """
    tasks = {name: name for name in ENV_IDS} | {env: name for name, env in ENV_IDS.items()}
    tasks |= {name: name.partition("/")[0] for name in DATASETS}
    if not isinstance(task, str) or task not in tasks:
        raise HealthGymError(f"{task!r} has no normalised score. These have: {', '.join(tasks)}.")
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
