"""Rebuild the shipped hypotension and sepsis models, with their cards, from the open ICU demos.

OPEN_DATA holds mimic3_demo/, mimic4_demo_meds/ and eicu_demo/. Prints each card's scores as Markdown tables.
"""

import argparse
from pathlib import Path

from icu_cohorts import pool
from icu_scores import Scores, against_training, cross_validated

import diffusion
import healthgym_env.models
from healthgym_env.cohort import Cohort
from healthgym_env.models import Model

# Small networks, for a few hundred stays. Sepsis has more variables on fewer rows, so it remembers people sooner.
SMALL = {"denoiser_width": 32, "passes": 4, "weight_decay": 2}
SETTINGS = {
    "hypotension": SMALL | {"updates": 600, "width": 64, "memory": 32},
    "sepsis": SMALL | {"updates": 240, "width": 32, "memory": 16},
}
LICENCE = "Contains information from the databases under `attribution`, which are available under the ODbL 1.0."
ATTRIBUTION = [
    "MIMIC-III Clinical Database Demo 1.4 (Johnson et al.), PhysioNet, ODbL 1.0",
    "MIMIC-IV Clinical Database Demo (Johnson et al.), PhysioNet, ODbL 1.0",
    "eICU Collaborative Research Database Demo 2.0 (Pollard et al.), PhysioNet, ODbL 1.0",
    "Hourly eICU values from the demo data of YAIB (van de Water et al.)",
]
LIMITS = [
    "Not for clinical decisions.",
    "A few hundred stays under relaxed cohort rules, so it is not the published cohort.",
    "The MIMIC-III demo holds only people who eventually died.",
    "eICU stays whose doses could not be told were left out, and those were often the treated ones.",
    "Samples mimic the source, confounding included. Treatment effects in the environment are declared assumptions.",
    "The privacy scores are from attacks on cross-validated models, and are no formal guarantee.",
]


def build(task: str, open_data: Path, folds: int) -> Model:
    pooled = pool(task, open_data)

    def train(cohort: Cohort) -> Model:
        return diffusion.fit(cohort, seed=0, pretrain=pooled.undosed, progress=False, **SETTINGS[task])

    model = train(pooled.cohort)
    scores = against_training(model, pooled.cohort) | (cross_validated(train, pooled.cohort, folds) if folds else {})
    model.card.update(
        trained_on=f"{len(pooled.cohort)} real ICU stays from the open MIMIC-III, MIMIC-IV and eICU demos",
        sources=pooled.stays,
        pretrained_on=f"{len(pooled.undosed)} stays of other people in those demos, whose doses are unknown",
        licence=LICENCE,
        attribution=ATTRIBUTION,
        command="python benchmarks/build_icu_models.py OPEN_DATA",
        folds=folds,
        scores={part: {name: round(value, 3) for name, value in found.items()} for part, found in scores.items()},
        limits=LIMITS,
    )
    return model


def tables(scores: dict[str, Scores]) -> str:
    """One table for each set of parts that have the same figures."""
    lines = []
    for names in dict.fromkeys(tuple(found) for found in scores.values()):
        parts = [part for part, found in scores.items() if tuple(found) == names]
        lines += ["", f"| | {' | '.join(part.capitalize() for part in parts)} |", "|---" * (len(parts) + 1) + "|"]
        lines += [f"| {name} | {' | '.join(f'{scores[part][name]:.3g}' for part in parts)} |" for name in names]
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--tasks", nargs="+", default=["hypotension", "sepsis"])
    parser.add_argument("--folds", type=int, default=3, help="0 leaves out the scores on held-out people")
    parser.add_argument("--out", type=Path, default=Path(healthgym_env.models.__file__).parent)
    args = parser.parse_args()
    for task in args.tasks:
        model = build(task, args.open_data, args.folds)
        model.save(args.out / f"{task}.hgym")
        card = model.card
        print(f"\n{task}: {card['trained_on']} {card['sources']}; {card['people']} people, {card['rows']:,} rows")
        print(f"Pre-trained on {card['pretrained_on']}\n{tables(card['scores'])}", flush=True)
