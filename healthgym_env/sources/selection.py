"""Applying a cohort's rules, and keeping count of the stays that each one drops."""

from dataclasses import dataclass, field

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.sources.database import Database


@dataclass
class Attrition:
    stays: int  # in the source
    dropped: dict[str, int] = field(default_factory=dict)  # by each rule, in the order applied

    @property
    def kept(self) -> int:
        return self.stays - sum(self.dropped.values())

    def __str__(self) -> str:
        dropped = [f"{-count:>9,}  {reason}" for reason, count in self.dropped.items()]
        return "\n".join([f"{self.stays:>9,}  ICU stays", *dropped, f"{self.kept:>9,}  kept"])


class Selection:
    def __init__(self, db: Database, relaxed: bool) -> None:
        self._db, self.relaxed = db, relaxed
        self.attrition = Attrition(db.count("stays"))
        if repeated := db.sql("SELECT stay FROM stays GROUP BY stay HAVING count(*) > 1 LIMIT 1").fetchall():
            raise HealthGymError(f"{db.folder}: stay {repeated[0][0]}, its patient or its admission is listed twice.")

    def require(self, condition: str, otherwise: str) -> None:
        """Drop the stays for which a condition in SQL is false or unknown."""
        self._count(otherwise, self._db.sql(f"DELETE FROM stays WHERE ({condition}) IS NOT TRUE").fetchall()[0][0])

    def keep(self, cohort: Cohort, stays: np.ndarray, otherwise: str) -> Cohort:
        """The same, for a rule on binned rows. `stays` is a mask."""
        self._count(otherwise, int((~stays).sum()))
        return cohort.take(stays)

    def _count(self, reason: str, dropped: int) -> None:
        self.attrition.dropped[reason] = dropped
        if not self.attrition.kept:
            hint = "" if self.relaxed else "\nThe relaxed rules (--relaxed) may keep some."
            raise HealthGymError(f"{self._db.folder}: no stay meets the cohort's rules.\n{self.attrition}{hint}")
