"""Do tabular agents from real and synthetic data disagree more than agents from two real samples?

Prints a Markdown table, and exits with 1 if the ratio for HIV or icu48 is above the limit.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from icu_cohorts import pool

from evaluation.policies import compare_policies
from evaluation.policies.result import LIMIT
from healthgym_env import Cohort, load_cohort, load_model, read_cohort
from healthgym_env.simulation.hiv_reference import reference_cohort


def cases(arguments: argparse.Namespace) -> Iterator[tuple[str, Cohort, Cohort]]:
    """A name, the cohort that a model learned from, and as many of the model's patients."""
    source = reference_cohort(8916, seed=0)
    yield "hiv", source, load_cohort(arguments.hiv, len(source), arguments.seed)
    yield "hiv, a second reference cohort", source, reference_cohort(len(source), seed=1 + arguments.seed)
    if arguments.icu48:
        model = load_model(arguments.icu48[0])
        source = read_cohort(arguments.icu48[1], model.task)
        yield "icu48", source, model.sample(len(source), arguments.seed)
    if arguments.open_data:
        for task in ("hypotension", "sepsis"):
            source = pool(task, arguments.open_data).cohort
            yield task, source, load_cohort(task, len(source), arguments.seed)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hiv", default="hiv", help="a model of the reference cohort (default: the shipped one)")
    parser.add_argument("--icu48", nargs=2, metavar=("MODEL", "TRAIN"), help="a model, and the table it learned from")
    parser.add_argument(
        "--open-data", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA") or None, help="the ICU demos"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    print("| Cohort | Stays each | Two real samples | Synthetic | Ratio | Shuffled rewards | Ratio | Verdict | CPU s |")
    print("|---" * 9 + "|")
    passed = True
    for name, real, synthetic in cases(arguments):
        started = time.process_time()
        found = compare_policies(real, synthetic, seed=arguments.seed)
        floor, copy, control = (found.disagreement[key].mean() for key in ("real", "synthetic", "shuffled"))
        print(
            f"| {name} | {found.stays:,} | {floor:.1%} | {copy:.1%} | {found.ratio:.2f} | {control:.1%} "
            f"| {found.control_ratio:.2f} | {found.verdict} | {time.process_time() - started:.1f} |",
            flush=True,
        )
        passed &= name not in ("hiv", "icu48") or found.ratio <= LIMIT
    return passed


if __name__ == "__main__":
    sys.exit(not main())
