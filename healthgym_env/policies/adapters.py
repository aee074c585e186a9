"""Other libraries' agents as policies. They are known by their methods, so none of those libraries is imported."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from healthgym_env.arguments import check_switches
from healthgym_env.errors import HealthGymError
from healthgym_env.policies.policy import Mixture, Policy, Rule, View
from healthgym_env.policies.reference import NamedPolicy, constant


def as_policy(agent: Any, *, batched: bool = True, deterministic: bool = True) -> Policy:
    """A policy from any of these:

    - a reference policy's name, an action id, or a treatment as `Task.encode_action` takes it;
    - a d3rlpy or Stable-Baselines3 agent; the latter acts by its probabilities if not `deterministic`;
    - an object with `action_probs(observations)` or `predict(observations)`;
    - a function from observations to action ids or probabilities; of one observation if not `batched`.
    """
    check_switches(batched=batched, deterministic=deterministic)
    if hasattr(agent, "set_training_mode") or hasattr(agent, "get_vec_normalize_env"):
        return _StableBaselines(agent, deterministic)
    if not deterministic:
        raise HealthGymError("deterministic=False is for Stable-Baselines3 agents. Others can give probabilities.")
    if isinstance(agent, Policy):
        return agent
    if isinstance(agent, str):
        return NamedPolicy(agent)
    if isinstance(agent, Integral):
        return constant(int(agent))
    if isinstance(agent, Mapping):
        return Rule(lambda view: np.full(len(view), view.task.encode_action(agent)))
    if hasattr(agent, "create_impl"):
        return _from_d3rlpy(agent)
    function = getattr(agent, "action_probs", None) or getattr(agent, "predict", agent)
    if not callable(function):
        raise HealthGymError(f"A {type(agent).__name__} is not a policy: it is no function, and has no `predict`.")
    return _Function(function, batched)


def mix(usual: Any, other: Any, share: float) -> Policy:
    """At each step, follow `other` with probability `share`. With "random" as `other`, this is epsilon-greedy."""
    return Mixture(as_policy(usual), as_policy(other), share)


@dataclass(frozen=True)
class _Function(Policy):
    function: Callable[[np.ndarray], Any]
    batched: bool

    def act(self, view: View, memory: None) -> tuple[np.ndarray, None]:
        if self.batched:
            try:
                answer = self.function(view.observations)
            except (IndexError, TypeError, ValueError) as error:
                error.add_note("The policy got a batch. If it takes one observation, use as_policy(f, batched=False).")
                raise
            if np.ndim(answer):  # one action for a whole batch can only come from a function of one observation
                return answer, None
        return np.array([self.function(observation) for observation in view.observations]), None


def _from_d3rlpy(agent: Any) -> Policy:
    if not hasattr(agent, "predict_value") or agent.get_action_type().name != "DISCRETE":
        raise HealthGymError(f"{type(agent).__name__} is not one of d3rlpy's discrete Q-learning or cloning agents.")

    def predict(view: View) -> np.ndarray:
        if agent.impl is None:
            raise HealthGymError(f"This {type(agent).__name__} has not been trained: call its `fit` first.")
        _check_spaces(view, agent.observation_shape, agent.action_size)
        return agent.predict(view.observations)

    return Rule(predict)


class _StableBaselines(Policy):
    """An algorithm or its policy, with sb3-contrib's masked and recurrent kinds."""

    def __init__(self, agent: Any, deterministic: bool) -> None:
        self._network, self._deterministic = getattr(agent, "policy", agent), deterministic
        self._normalizer = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
        self._masked = "action_masks" in inspect.signature(self._network.predict).parameters
        if not deterministic and (
            not hasattr(self._network, "get_distribution") or hasattr(self._network, "lstm_actor")
        ):
            raise HealthGymError(f"{type(agent).__name__} does not give its probabilities: use deterministic=True.")

    def act(self, view: View, memory: tuple[np.ndarray, ...] | None) -> tuple[np.ndarray, Any]:
        network, observations = self._network, view.observations
        _check_spaces(view, network.observation_space.shape, getattr(network.action_space, "n", None))
        if self._normalizer is not None:
            observations = self._normalizer.normalize_obs(observations)
        masks = {"action_masks": view.action_mask} if self._masked else {}
        if self._deterministic:
            actions, state = network.predict(observations, _swapped(memory), deterministic=True, **masks)
            return actions, _swapped(state)
        network.set_training_mode(False)
        distribution = network.get_distribution(network.obs_to_tensor(observations)[0], **masks).distribution
        return distribution.probs.detach().cpu().numpy(), None


def _swapped(state: tuple[np.ndarray, ...] | None) -> tuple[np.ndarray, ...] | None:
    """An LSTM's state is (layers, patients, width), and a memory has the patients first."""
    return None if state is None else tuple(np.ascontiguousarray(part.swapaxes(0, 1)) for part in state)


def _check_spaces(view: View, shape: Any, actions: int | None) -> None:
    if (tuple(shape), actions) != (view.observations.shape[1:], view.task.action_count):
        raise HealthGymError(
            f"The agent takes observations of shape {tuple(shape)} and has {actions} actions, but here they are "
            f"{view.observations.shape[1:]} and {view.task.action_count}. Use the task and history= that it learned on."
        )
