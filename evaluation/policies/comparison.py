"""Train one agent on real and on synthetic stays, and set their difference beside that of two real samples."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from evaluation.ope.fitted import FittedQ, long_stays
from evaluation.policies.agents import AgentLike, agent_name, check_agent, learn
from evaluation.policies.experience import Experience
from evaluation.policies.result import SOURCES, PolicyComparison
from healthgym_env.cohort import Cohort
from healthgym_env.envs.making import names_env
from healthgym_env.errors import HealthGymError
from healthgym_env.offline import Transitions
from healthgym_env.policies import rollout
from healthgym_env.policies.stage import EnvLike, stage_of
from healthgym_env.rewards import RewardLike

MIN_STAYS = 20  # for each agent
MIN_REAL_PEOPLE = 50
# Larger cohorts are sampled down to these, which bounds time and memory.
MAX_ROWS = 1_000_000
MAX_HOLDOUT_ROWS = 100_000
ROLLOUT_PATIENTS = 1_000
ROLLOUT_SEED = 1_000_000  # added to the seed, since a cohort drawn with that seed holds the very same patients


def compare_policies(
    real: Cohort,
    synthetic: Cohort,
    *,
    agent: AgentLike = "tabular",
    holdout: Cohort | None = None,
    env: EnvLike | None = None,
    reward: RewardLike = None,
    history: int = 1,
    seeds: int | None = None,
    seed: int = 0,
    updates: int | None = None,
) -> PolicyComparison:
    """Whether `synthetic` teaches the policy that `real` does.

    Each of `seeds` repeats (10 for the tabular agent, 3 for others) trains four agents on equally many stays: on two
    disjoint real samples, on a synthetic one, and on the second real one with its rewards shuffled. All act on the rows
    of `holdout`, by default a fifth of `real`. Their values come from `env` if given, and else from those rows.
    """
    check_agent(agent, updates, seed)
    seeds = (10 if agent_name(agent) == "tabular" else 3) if seeds is None else seeds
    if not (isinstance(seeds, Integral) and seeds >= 1):
        raise HealthGymError(f"`seeds` counts the repeats, so it must be a whole number of 1 or more, not {seeds!r}.")
    real_log, synthetic_log, test = (
        long_stays(cohort, reward, history) for cohort in _cohorts(real, synthetic, holdout, seed)
    )
    stays = min(_person_count(real_log.cohort) // 2, len(synthetic_log.cohort))
    if stays < MIN_STAYS:
        raise HealthGymError(
            f"Each agent would learn from {stays} stays of two rows or more; comparing policies needs {MIN_STAYS}."
        )

    simulate = None if env is None else _simulation(env, real, reward, history, seed)
    rng = np.random.default_rng(seed)
    agents = [
        learn(experience, agent, updates, agent_seed)
        for _ in range(seeds)
        for experience, agent_seed in _samples(real_log, synthetic_log, stays, rng)
    ]
    actions = [trained.predict(test.observations) for trained in agents]
    if simulate is None:
        values, clinician = FittedQ(test, 1.0).values(actions), float(test.returns().mean())
        method = f"a rough estimate, by fitted Q on {len(test.cohort):,} held-out stays, which confounding can bias"
    else:
        values, clinician = np.array([simulate(trained) for trained in agents]), simulate("clinician")
        method = f"the mean return of {ROLLOUT_PATIENTS:,} simulated patients"
    return PolicyComparison.of(
        real.task,
        agent_name(agent),
        stays,
        logged=test.actions,
        actions=np.reshape(actions, (seeds, len(SOURCES), -1)),
        values=values.reshape(seeds, len(SOURCES)),
        clinician_value=clinician,
        value_method=method,
    )


def _cohorts(real: Cohort, synthetic: Cohort, holdout: Cohort | None, seed: int) -> tuple[Cohort, Cohort, Cohort]:
    """Real training stays, synthetic stays and held-out stays."""
    if not all(isinstance(cohort, Cohort) for cohort in (real, synthetic, *([] if holdout is None else [holdout]))):
        raise HealthGymError("Policies are compared on cohorts: use healthgym_env.read_cohort for a table or a file.")
    if not real.task.actions:
        raise HealthGymError(f"Task {real.task.name!r} has no variable with the role 'action', so it has no policies.")
    for other in (synthetic, holdout):
        if other is not None and (other.task.columns, other.task.horizon) != (real.task.columns, real.task.horizon):
            raise HealthGymError(f"{other.source}: its task differs from the real cohort's. Read it with that one's.")
    if (people := len(np.unique(real.people[real.lengths > 1]))) < MIN_REAL_PEOPLE:
        raise HealthGymError(
            f"{people} real people have stays of two rows or more; comparing policies needs {MIN_REAL_PEOPLE}."
        )
    training, holdout = real.split(0.2, seed) if holdout is None else (real, holdout)
    return (
        _at_most(training, MAX_ROWS, seed),
        _at_most(synthetic, MAX_ROWS, seed),
        _at_most(holdout, MAX_HOLDOUT_ROWS, seed),
    )


def _simulation(env: EnvLike, real: Cohort, reward: RewardLike, history: int, seed: int) -> Callable[[Any], float]:
    """A function from a policy to its mean return. An environment that is already made keeps its own reward."""
    settings: dict[str, Any] = {"reward": reward, "history": history} if names_env(env) else {}
    stage = stage_of(env, **settings)
    if (stage.simulator.task.columns, stage.history) != (real.task.columns, history):
        raise HealthGymError(f"{real.source}: its task, or history={history}, is not the environment's.")
    return lambda policy: rollout(policy, env, ROLLOUT_PATIENTS, ROLLOUT_SEED + seed, **settings).value.mean


def _samples(
    real: Transitions, synthetic: Transitions, stays: int, rng: np.random.Generator
) -> Iterator[tuple[Experience, int]]:
    """What each of `SOURCES` learns from, and its seed. The control differs from the second sample in rewards alone."""
    cohort = real.cohort
    in_first = (rng.permutation(_person_count(cohort)) % 2 == 0)[cohort.people]
    first, second, drawn = (
        rng.choice(places, stays, replace=False)
        for places in (np.flatnonzero(in_first), np.flatnonzero(~in_first), np.arange(len(synthetic.cohort)))
    )
    seeds = rng.integers(2**31, size=3).tolist()
    yield Experience.of(real, first), seeds[0]
    yield (experience := Experience.of(real, second)), seeds[1]
    yield Experience.of(synthetic, drawn), seeds[2]
    yield experience.shuffled(rng), seeds[1]


def _at_most(cohort: Cohort, rows: int, seed: int) -> Cohort:
    """A random sample of whole stays, of about that many rows."""
    count = max(rows * len(cohort) // len(cohort.values), 4 * MIN_REAL_PEOPLE)
    if count >= len(cohort):
        return cohort
    return cohort.take(np.sort(np.random.default_rng(seed).choice(len(cohort), count, replace=False)))


def _person_count(cohort: Cohort) -> int:
    return int(cohort.people.max()) + 1
