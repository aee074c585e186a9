"""ICU cohorts from MIMIC-III, MIMIC-IV and eICU."""

from dataclasses import dataclass
from pathlib import Path

from healthgym_env.arguments import check_switches
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.files import PathLike
from healthgym_env.sources import eicu, events, meds, mimic3, mimic4
from healthgym_env.sources.cohorts import Extractor
from healthgym_env.sources.database import open_database
from healthgym_env.sources.selection import Attrition, Selection
from healthgym_env.tasks import load_task

__all__ = ["COHORTS", "SOURCES", "Attrition", "Extraction", "extract"]

COHORTS = {"hypotension": Extractor.hypotension, "sepsis": Extractor.sepsis}
SOURCES: dict[str, events.Source] = {"mimic3": mimic3, "mimic4": mimic4, "mimic4-meds": meds, "eicu": eicu}


@dataclass(frozen=True)
class Extraction:
    cohort: Cohort
    attrition: Attrition
    files: frozenset[Path]  # that were read


def extract(task: str, source: str, folder: PathLike, relaxed: bool = False, keep_undosed: bool = False) -> Extraction:
    """Build a task's cohort from a folder of a source's tables, by the published rules unless `relaxed`.

    Stays whose doses are unknown are dropped. `keep_undosed` keeps them with blank doses, for uses that need none.
    """
    check_switches(relaxed=relaxed, keep_undosed=keep_undosed)
    for name, known in ((task, COHORTS), (source, SOURCES)):
        if name not in known:
            raise HealthGymError(f"Cannot extract {name!r}: choose from {', '.join(known)}.")
    with open_database(folder) as db:
        events.start_stream(db)
        SOURCES[source].stays(db)
        selection = Selection(db, relaxed)
        origin = f"real, extracted from {source} in {folder}"
        cohort = COHORTS[task](Extractor(db, SOURCES[source], load_task(task), selection, keep_undosed, origin))
    return Extraction(cohort, selection.attrition, frozenset(db.files))
