"""Is an agent trained on synthetic patients as good as one trained on the patients that they copy?

    python examples/real_against_synthetic.py [--agent bcq] [--patients N] [--seeds N] [--updates N] [--out DIR]

The HIV reference simulator stands in for the real world here, so every agent's true value is known. With your own
data, use `healthgym_env.read_cohort` for `real`, and leave `env` out.
"""

import argparse

import evaluation
import healthgym_env
from healthgym_env.simulation.hiv_reference import reference_cohort

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--agent", default="bcq", help="tabular, bc, bcq, cql or dqn")
parser.add_argument("--patients", type=int, default=8916)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--updates", type=int)
parser.add_argument("--out", default="real-against-synthetic")
args = parser.parse_args()

real = reference_cohort(args.patients, seed=0)  # the shipped model learned from these
synthetic = healthgym_env.load_cohort("hiv", args.patients, seed=0)

comparison = evaluation.compare_policies(
    real, synthetic, agent=args.agent, env="HealthGym-HIV-Reference-v0", seeds=args.seeds, updates=args.updates
)
print(comparison)
comparison.save(args.out)
print(f"Wrote heatmaps.png and policies.json to {args.out}")
