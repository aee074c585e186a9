"""Rebuild the stored datasets, their checksums and the normalising scores from the shipped models.

python scripts/build_datasets.py [hiv] [hypotension] [sepsis]
"""

import argparse
from pathlib import Path

import msgspec
import numpy as np

from healthgym_env import Cohort, collect, load_model, reference_policy, rollout
from healthgym_env.files import atomic_path, write_text
from healthgym_env.offline import packing, stored
from healthgym_env.policies import Policy, Rule
from healthgym_env.tasks import BUILT_IN, format_task

PATIENTS = {"hiv": 2000, "hypotension": 1500, "sepsis": 2000}  # as many as the package has room for
SCORE_SEED = 0
FIRST_LOG_SEED = 1_000_001  # far from the seeds that people evaluate on, so that no agent meets its own patients


def behaviour(task: str, name: str) -> Policy:
    if name == "clinician":
        return Rule(lambda view: packing.storable(view.clinician_probs))
    return reference_policy(task, name)


def store(log: Cohort, path: Path) -> str:
    """Write a log, having checked that it comes back as it was, and give its checksum."""
    content = packing.pack(log)
    back = packing.unpack(content, log.task, log.source)
    np.testing.assert_allclose(back.values, log.values, rtol=1e-12)
    np.testing.assert_allclose(back.action_probs, log.action_probs, rtol=1e-6)
    with atomic_path(path) as partial:
        partial.write_bytes(content)
    print(f"{path.name}: {len(log):,} stays, {len(log.values):,} rows, {len(content) / 1e6:.2f} MB")
    return stored.checksum(content)


def build(task: str) -> None:
    checksums = {
        name: store(collect(behaviour(task, name), task, PATIENTS[task], seed), stored.dataset_path(task, name))
        for seed, name in enumerate(stored.POLICIES, FIRST_LOG_SEED)
    }
    random, expert = (rollout(name, task, stored.SCALE_PATIENTS, SCORE_SEED).value for name in ("random", "expert"))
    print(f"{task}: random {random}, expert {expert}")
    index = stored.Index(made_from(task), checksums, random.mean, expert.mean)
    write_text(stored.index_path(task), msgspec.json.format(msgspec.json.encode(index).decode()) + "\n")


def made_from(task: str) -> dict[str, str]:
    """Of the model, everything but its card, which changes no patient."""
    file = load_model(task).file
    arrays = {name: array.tobytes() for name, array in file.arrays.items()}
    content = msgspec.msgpack.encode([format_task(file.task), file.settings, arrays, file.graphs], order="sorted")
    return {"model": stored.checksum(content), "expert": repr(reference_policy(task, "expert"))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=BUILT_IN)
    for name in parser.parse_args().tasks:
        build(name)
