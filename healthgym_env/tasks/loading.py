"""Tasks to and from TOML."""

import os
import tomllib
from pathlib import Path

import msgspec

from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.limits import MAX_TASK_BYTES
from healthgym_env.tasks.shorthand import Fields, expand_actions, expand_id
from healthgym_env.tasks.task import Task
from healthgym_env.tasks.validation import omissions
from healthgym_env.tasks.variable import Variable

TaskLike = Task | PathLike
BUILT_IN = ("hiv", "hypotension", "sepsis")


def load_task(task: TaskLike) -> Task:
    """A built-in task by name, or the task in a TOML file."""
    if isinstance(task, Task):
        return task
    if not isinstance(task, str | os.PathLike):
        raise HealthGymError(f"A task is a name, a path or a Task, not a {type(task).__name__}.")
    path = Path(__file__).with_name(f"{task}.toml") if task in BUILT_IN else Path(task)
    if not path.is_file():
        raise HealthGymError(f"{task}: there is no such task file. The built-in tasks are {', '.join(BUILT_IN)}.")
    with path.open("rb") as file:
        return parse_task(file.read(MAX_TASK_BYTES + 1), source=str(task), complete=False)


def parse_task(text: bytes | str, source: str, complete: bool = True) -> Task:
    """With `complete`, refuse a task that leaves its levels, dose bins or horizon to be filled in from a table."""
    try:
        if len(text) > MAX_TASK_BYTES:
            raise HealthGymError(f"is past the limit of {MAX_TASK_BYTES >> 20} MB for a task")
        fields = expand_id(expand_actions(tomllib.loads(text if isinstance(text, str) else text.decode("utf-8-sig"))))
        for place, variable in enumerate(fields["variables"]):
            _check_fields(variable, place)
        task = msgspec.convert(fields, Task)
        if not task.declared:
            raise HealthGymError("the task has no variable that is not ignored")
        if complete and (omission := next(omissions(task), None)):
            raise HealthGymError(omission)
        return task
    except UnicodeDecodeError:
        raise HealthGymError(f"{source}: is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise HealthGymError(f"{source}: is not valid TOML: {error}.") from None
    except SystemError:  # how msgspec 0.19 reports it
        raise HealthGymError(f"{source}: holds a number that is too large.") from None
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise HealthGymError(f"{source}: {str(error).rstrip('.')}.") from None


def format_task(task: Task) -> str:
    return msgspec.toml.encode(task).decode()


def _check_fields(variable: Fields, place: int) -> None:
    """So that a message names the variable, and not its place in a list."""
    try:
        msgspec.convert(variable, Variable)
    except msgspec.ValidationError as error:
        raise HealthGymError(f"variable {variable.get('name', place + 1)!r}: {error}") from None
