"""The policies that every result is set beside."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from healthgym_env.errors import HealthGymError
from healthgym_env.policies.policy import Policy, Rule, View
from healthgym_env.policies.rules import GUIDELINES
from healthgym_env.tasks import Task, TaskLike, load_task

EXPERTS = Path(__file__).with_name("experts")  # each task's tuned rule, as JSON


def reference_policy(task: TaskLike, name: str) -> Policy:
    """One of the policies that `reference_names` lists for the task."""
    task = load_task(task)
    policies = _policies(task)
    if name not in policies:
        raise HealthGymError(f"Task {task.name!r} has no reference policy {name!r}. It has: {', '.join(policies)}.")
    return policies[name]()


def reference_names(task: TaskLike) -> tuple[str, ...]:
    """Every task has "random" and "clinician". Doses add "never" and "maximum", a built-in task the other two."""
    return tuple(_policies(load_task(task)))


class NamedPolicy(Policy):
    """The reference policy of a name, for whichever task it meets."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._found: tuple[Task, Policy] | None = None

    def act(self, view: View, memory: object) -> tuple[np.ndarray, object]:
        if self._found is None or self._found[0] is not view.task:
            self._found = view.task, reference_policy(view.task, self._name)
        return self._found[1].act(view, memory)


def constant(action: int) -> Policy:
    return Rule(lambda view: np.full(len(view), action))


def _policies(task: Task) -> dict[str, Callable[[], Policy]]:
    policies: dict[str, Callable[[], Policy]] = {
        "random": lambda: Rule(lambda view: np.full((len(view), task.action_count), 1 / task.action_count)),
        "clinician": lambda: Rule(lambda view: view.clinician_probs),
    }
    if task.actions and all(variable.is_numeric or variable.ordered for variable in task.actions):
        policies |= {"never": lambda: constant(0), "maximum": lambda: constant(task.action_count - 1)}
    if task.name in GUIDELINES and task.actions == load_task(task.name).actions:
        guideline = GUIDELINES[task.name]
        policies["guideline"] = lambda: guideline
        policies["expert"] = lambda: msgspec.json.decode(
            (EXPERTS / f"{task.name}.json").read_bytes(), type=type(guideline)
        )
    return policies
