"""Rebuild the shipped HIV model from the reference simulator's patients. No real patient is involved."""

import argparse
from pathlib import Path

import diffusion
import healthgym_env
from healthgym_env.simulation.hiv_reference import reference_cohort

PATIENTS, SEED = 8916, 0
# Three numbers need only a small network, and a small one steps faster.
SETTINGS = {"width": 80, "memory": 40, "denoiser_width": 32, "passes": 2, "follows": 1, "batch_rows": 4096}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(healthgym_env.__file__).with_name("models") / "hiv.hgym")
    parser.add_argument("--updates", type=int, default=2400)
    args = parser.parse_args()

    model = diffusion.fit(reference_cohort(PATIENTS, SEED), SEED, updates=args.updates, **SETTINGS)
    model.card.update(
        trained_on=f"{PATIENTS:,} simulated HIV patients (no real ones)",
        sources=["Health Gym's own mechanistic HIV reference simulator"],
        licence="MIT",
        limits="It knows only what the reference simulator assumes. Not for clinical decisions.",
        rebuild="python scripts/build_hiv_model.py",
    )
    model.save(args.out)


if __name__ == "__main__":
    main()
