"""Tasks to and from TOML."""

from pathlib import Path

import msgspec

from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.tasks.task import Task

TaskLike = Task | PathLike
BUILT_IN = ("hiv", "hypotension", "sepsis")


def load_task(task: TaskLike) -> Task:
    """A built-in task by name, or the task in a TOML file."""
    if isinstance(task, Task):
        return task
    path = Path(__file__).with_name(f"{task}.toml") if task in BUILT_IN else Path(task)
    return parse_task(path.read_bytes(), source=str(task))


def parse_task(text: bytes | str, source: str) -> Task:
    try:
        return msgspec.toml.decode(text, type=Task)
    except msgspec.DecodeError as error:
        raise HealthGymError(f"{source}: {error}") from None


def format_task(task: Task) -> str:
    return msgspec.toml.encode(task).decode()
