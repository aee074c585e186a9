"""Train one agent on real and on synthetic stays, and set their difference beside that of two real samples."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from evaluation.ope.fitted import FittedQ, long_stays
from evaluation.policies.agents import AgentLike, agent_name, check_agent, learn
from evaluation.policies.experience import Experience
from evaluation.policies.result import SOURCES, PolicyComparison
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.models import Model
from healthgym_env.offline import Transitions
from healthgym_env.policies import rollout
from healthgym_env.policies.stage import EnvLike
from healthgym_env.rewards import RewardLike

MIN_STAYS = 20  # for each agent
MIN_REAL_PEOPLE = 50
# Larger cohorts are sampled down to these, which bounds time and memory.
MAX_ROWS = 1_000_000
MAX_HOLDOUT_ROWS = 100_000
ROLLOUT_PATIENTS = 1_000


def compare_policies(
    real: Cohort,
    synthetic: Cohort,
    *,
    agent: AgentLike = "tabular",
    holdout: Cohort | None = None,
    env: EnvLike | None = None,
    reward: RewardLike = None,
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
    real_log, synthetic_log, test = _logs(real, synthetic, holdout, reward, seed)
    stays = min(_person_count(real_log.cohort) // 2, len(synthetic_log.cohort))
    if stays < MIN_STAYS:
        raise HealthGymError(
            f"Each agent would learn from {stays} stays of two rows or more; comparing policies needs {MIN_STAYS}."
        )

    def returns(policy: Any) -> float:
        assert env is not None
        settings: dict[str, Any] = {"reward": reward} if reward is not None and isinstance(env, str | Model) else {}
        return rollout(policy, env, ROLLOUT_PATIENTS, seed, **settings).value.mean

    clinician = float(test.returns().mean()) if env is None else returns("clinician")  # a wrong env fails here, early
    rng = np.random.default_rng(seed)
    agents = [
        learn(experience, agent, updates, agent_seed)
        for _ in range(seeds)
        for experience, agent_seed in _samples(real_log, synthetic_log, stays, rng)
    ]
    actions = [trained.predict(test.observations) for trained in agents]
    values = FittedQ(test, 1.0).values(actions) if env is None else np.array([returns(trained) for trained in agents])
    return PolicyComparison.of(
        real.task,
        agent_name(agent),
        stays,
        logged=test.actions,
        actions=np.reshape(actions, (seeds, len(SOURCES), -1)),
        values=values.reshape(seeds, len(SOURCES)),
        clinician_value=clinician,
        value_method=(
            f"estimated by fitted Q evaluation on {len(test.cohort):,} held-out stays, which confounding can bias"
            if env is None
            else f"the mean return of {ROLLOUT_PATIENTS:,} simulated patients"
        ),
    )


def _logs(
    real: Cohort, synthetic: Cohort, holdout: Cohort | None, reward: RewardLike, seed: int
) -> tuple[Transitions, Transitions, Transitions]:
    """Real training stays, synthetic stays and held-out stays."""
    for other in (synthetic, holdout):
        if other is not None and (other.task.columns, other.task.horizon) != (real.task.columns, real.task.horizon):
            raise HealthGymError(f"{other.source}: its task differs from that of {real.source}.")
    usable = long_stays(_at_most(real, MAX_ROWS, seed), reward).cohort
    if (people := _person_count(usable)) < MIN_REAL_PEOPLE:
        raise HealthGymError(
            f"{people} real people have stays of two rows or more; comparing policies needs {MIN_REAL_PEOPLE}."
        )
    training, holdout = usable.split(0.2, seed) if holdout is None else (usable, holdout)
    return (
        long_stays(training, reward),
        long_stays(_at_most(synthetic, MAX_ROWS, seed), reward),
        long_stays(_at_most(holdout, MAX_HOLDOUT_ROWS, seed), reward),
    )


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
