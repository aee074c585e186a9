"""One way to train any agent on a cohort."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from evaluation.policies.experience import Experience
from evaluation.policies.tabular import TabularConfig, fit_tabular
from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.offline import transitions
from healthgym_env.rewards import RewardLike

if TYPE_CHECKING:
    from d3rlpy.base import LearnableConfig

AGENTS = ("tabular", "bc", "bcq", "cql", "dqn")
AgentLike: TypeAlias = "str | TabularConfig | LearnableConfig"


def train_agent(
    cohort: Cohort,
    agent: AgentLike = "bcq",
    *,
    seed: int = 0,
    updates: int | None = None,
    reward: RewardLike = None,
    history: int = 1,
) -> Any:
    """A trained d3rlpy agent or `TabularAgent`; both have `predict(observations)`. One seed gives one agent.

    `agent` is a name in `AGENTS`, a `TabularConfig`, or a d3rlpy config, which is used as it stands.
    """
    check_agent(agent, updates, seed)
    return learn(Experience.of(transitions(cohort, reward, history)), agent, updates, seed)


def learn(experience: Experience, agent: AgentLike, updates: int | None, seed: int) -> Any:
    config = TabularConfig() if agent == "tabular" else agent
    if isinstance(config, TabularConfig):
        return fit_tabular(experience, config, seed)
    from evaluation.policies.deep import fit_deep

    return fit_deep(experience, config, updates, seed)


def agent_name(agent: AgentLike) -> str:
    if isinstance(agent, TabularConfig):
        return "tabular"
    return agent if isinstance(agent, str) else type(agent).__name__.removesuffix("Config")


def check_agent(agent: AgentLike, updates: int | None, seed: int) -> None:
    if isinstance(agent, str) and agent not in AGENTS:
        raise HealthGymError(f"There is no agent named {agent!r}. There are: {', '.join(AGENTS)}; or give a config.")
    if updates is not None and agent_name(agent) == "tabular":
        raise HealthGymError("`updates` is for deep agents. The tabular agent's settings are in TabularConfig.")
    if updates is not None:
        checked_count("updates", updates)
    checked_seed(seed)
