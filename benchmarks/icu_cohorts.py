"""The open ICU demos, pooled: what the shipped hypotension and sepsis models are trained on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.sources import extract

FOLDERS = {"mimic3": "mimic3_demo", "mimic4-meds": "mimic4_demo_meds", "eicu": "eicu_demo"}


@dataclass(frozen=True)
class Pool:
    cohort: Cohort  # stays whose doses are known
    undosed: Cohort  # other people's stays, which meet the rules but whose doses are not known
    stays: dict[str, int]  # of `cohort`, by source


def pool(task: str, open_data: Path) -> Pool:
    parts = []
    for source, folder in FOLDERS.items():
        part = extract(task, source, open_data / folder, relaxed=True, keep_undosed=True).cohort
        ids, persons = (np.array([f"{source} {name}" for name in names]) for names in (part.ids, part.persons))
        parts.append(replace(part, ids=ids, persons=persons, source="real, from the open ICU demos"))
    everyone = Cohort.concat(parts)
    dosed = everyone.measured(everyone.task.actions[0].name)[everyone.starts]
    strangers = ~np.isin(everyone.people, everyone.people[dosed])
    counts = {source: int(np.char.startswith(everyone.ids[dosed], source).sum()) for source in FOLDERS}
    return Pool(everyone.take(dosed), everyone.take(strangers), counts)
