"""Offline RL: train d3rlpy's BCQ on a stored log of clinicians, then score it in the environment.

python examples/offline_bcq.py [--task hiv|hypotension|sepsis] [--updates N] [--patients N]

This is d3rlpy's own training loop. Where a change pays off many steps later, as on HIV, prefer
`evaluation.train_agent`, which learns from longer spans.
"""

import argparse

import d3rlpy

import healthgym_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--task", default="hypotension")
parser.add_argument("--updates", type=int, default=2000)
parser.add_argument("--patients", type=int, default=2000)
args = parser.parse_args()

dataset = healthgym_env.load_dataset(f"{args.task}/clinician-v0").to_d3rlpy()

d3rlpy.seed(0)
agent = d3rlpy.algos.DiscreteBCQConfig(
    batch_size=256,
    learning_rate=3e-3,
    gamma=0.95,
    # Each copy carries a reward one step further back. d3rlpy's own 8,000 would make none in so short a run.
    target_update_interval=50,
    # Allow any action that is a thousandth as likely as the clinicians' favourite. They seldom start or change a
    # treatment in any one step, so under d3rlpy's own 0.3 the agent never would.
    action_flexibility=0.001,
    share_encoder=False,
    beta=0,
    encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
    observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(eps=0.1),
    # Small rewards keep errors in the quadratic part of the Huber loss, which otherwise ignores rare harm.
    reward_scaler=d3rlpy.preprocessing.StandardRewardScaler(multiplier=0.03),
).create()
agent.fit(
    dataset,
    n_steps=args.updates,
    n_steps_per_epoch=args.updates,  # with fewer steps than an epoch has, d3rlpy does no update at all
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
)

learned = healthgym_env.rollout(agent, args.task, args.patients)
clinician = healthgym_env.rollout("clinician", args.task, args.patients)
print("BCQ:", learned)
print("Clinician:", clinician)
print("Gain on the same patients:", learned - clinician)
print(f"Normalised score: {healthgym_env.normalized_score(args.task, learned.value.mean):.0f}")
