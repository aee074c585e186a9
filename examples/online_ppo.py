"""Online RL: train Stable-Baselines3's PPO in the learned HIV environment, then test it in the reference simulator.

python examples/online_ppo.py [--steps N] [--patients N] [--seed S]
"""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import healthgym_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--patients", type=int, default=2000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

# Observations are scaled already. Returns run to hundreds, which the value network learns far sooner once scaled.
envs = VecNormalize(make_vec_env("HealthGym-HIV-v0", n_envs=16, seed=args.seed), norm_obs=False, gamma=0.95)
agent = PPO(
    "MlpPolicy", envs, n_steps=128, batch_size=256, learning_rate=1e-3, gamma=0.95, seed=args.seed, device="cpu"
)
agent.learn(args.steps)

for env in ("HealthGym-HIV-v0", "HealthGym-HIV-Reference-v0"):
    # Another seed than in training, for patients that the agent has not met.
    ppo, random = (
        healthgym_env.rollout(policy, env, args.patients, seed=args.seed + 100) for policy in (agent, "random")
    )
    print(f"{env}: PPO {ppo.value:.0f}, random {random.value:.0f}, gain {ppo - random:.0f}")
