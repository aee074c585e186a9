from argparse import ArgumentParser, Namespace
from contextlib import redirect_stderr
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import Any

import gymnasium as gym

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import atomic_path, check_writable
from healthgym_env.models import load_cohort
from healthgym_env.policies import collect, rollout
from healthgym_env.simulation.hiv_reference import reference_cohort

LEARNED, REFERENCE = "HealthGym-HIV-v0", "HealthGym-HIV-Reference-v0"
SEED = 1  # the shipped model was trained on the reference patients of seed 0
TRIAL_SEED = 2  # other patients than the agent learned from
PREVIEW_MONTHS = 5
MIN_PATIENTS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("healthgym-demo"), help="the folder (default: %(default)s)")
    parser.add_argument("--patients", type=int, default=8916, help="how many to sample (default: %(default)s)")
    parser.add_argument("--updates", type=int, help="how long the agent trains (default: 1000)")


def run(args: Namespace) -> None:
    if args.patients < MIN_PATIENTS or (args.updates is not None and args.updates < 1):
        raise HealthGymError(f"The demo needs at least {MIN_PATIENTS} patients and 1 update.")
    patients, trajectories, heatmaps = (args.out / n for n in ("patients.parquet", "trajectories.png", "heatmaps.png"))
    for path in (patients, trajectories, heatmaps):
        check_writable(path)
    _say("No real patient appears here: the HIV model learned from a simulator. Not for clinical decisions.")

    _say(f"\n1. Sampling {args.patients:,} synthetic patients")
    synthetic = load_cohort("hiv", args.patients, SEED)
    synthetic.save(patients)
    _say(f"{synthetic}\nWrote {patients}")

    _say(f"\n2. Stepping {LEARNED} with the treatment that its clinician favours")
    _step_environment()

    _say("\n3. Training d3rlpy's BCQ on the synthetic patients")
    agent = _train_agent(synthetic, args.updates)
    _draw_trajectories(agent, trajectories)

    _say("\n4. Comparing tabular agents. 'Real' patients come from the simulator that the model learned from.")
    _compare_policies(synthetic, heatmaps)


def _step_environment() -> None:
    env = gym.make(LEARNED, render_mode="ansi")
    _, info = env.reset(seed=SEED)
    rewards = []
    for _ in range(PREVIEW_MONTHS):
        _, reward, _, _, info = env.step(info["clinician_probs"].argmax())
        rewards.append(f"{float(reward):.2f}")
    _say(f"{env.render()}Rewards: {', '.join(rewards)}")


def _train_agent(synthetic: Cohort, updates: int | None) -> Any:
    from evaluation.policies import train_agent

    with redirect_stderr(StringIO()):  # d3rlpy imports the old Gym, which prints advice that is not meant for our user
        import_module("d3rlpy")
    agent = train_agent(synthetic, "bcq", seed=SEED, updates=updates)
    for env in (LEARNED, REFERENCE):
        learned, clinician = (
            rollout(policy, env, min(len(synthetic), 1000), TRIAL_SEED) for policy in (agent, "clinician")
        )
        _say(
            f"Mean return in {env}: agent {learned.value.mean:.0f}, clinician {clinician.value.mean:.0f}, "
            f"gain {learned - clinician:.0f}"
        )
    return agent


def _draw_trajectories(agent: Any, path: Path) -> None:
    from evaluation.policies.trajectories import draw_trajectories

    logs = {
        name: collect(policy, LEARNED, 300, TRIAL_SEED) for name, policy in (("clinician", "clinician"), ("BCQ", agent))
    }
    figure = draw_trajectories(logs, ("VL", "CD4"), stays=range(3))
    figure.suptitle(f"The same synthetic patients under two policies, in {LEARNED}")
    _save(figure, path)


def _compare_policies(synthetic: Cohort, path: Path) -> None:
    from evaluation.policies import compare_policies

    comparison = compare_policies(reference_cohort(len(synthetic), SEED), synthetic, seed=SEED)
    _say(str(comparison))
    figure = comparison.figure()
    figure.supxlabel("'Real' patients here are simulated, by the HIV reference simulator.", fontsize=9)
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    with atomic_path(path) as partial:
        figure.savefig(partial)
    _say(f"Wrote {path}")


def _say(text: str) -> None:
    print(text, flush=True)  # through a pipe as well, each step shows before it runs
